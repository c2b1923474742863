"""Named tokens, and the console logins that have been ended."""

from datetime import datetime

from msgspec import Struct

from tracegrade.adapters.store.database import Executor, storable
from tracegrade.core.rights import Role

_COLUMNS = "name, role, created_by, created_at, revoked_at"


class Token(Struct):
    name: str
    role: Role
    created_by: str
    created_at: datetime
    revoked_at: datetime | None


def _token(name: str, role: str, created_by: str, created_at: datetime, revoked_at: datetime | None) -> Token:
    return Token(name, Role(role), created_by, created_at, revoked_at)


async def insert_token(db: Executor, digest: bytes, name: str, role: Role, created_by: str) -> Token | None:
    """None if a token in use has the name."""
    row = await db.fetchrow(
        f"""INSERT INTO tokens (digest, name, role, created_by) VALUES ($1, $2, $3, $4)
            ON CONFLICT DO NOTHING RETURNING {_COLUMNS}""",
        digest,
        name,
        role.value,
        storable(created_by),
    )
    return _token(*row) if row else None


async def mark_revoked(db: Executor, name: str) -> Token | None:
    row = await db.fetchrow(
        f"""UPDATE tokens SET revoked_at = now() WHERE lower(name) = lower($1) AND revoked_at IS NULL
            RETURNING {_COLUMNS}""",
        storable(name),
    )
    return _token(*row) if row else None


async def tokens_by_digest(db: Executor) -> dict[bytes, Token]:
    """Those in use, then the revoked ones."""
    rows = await db.fetch(f"SELECT digest, {_COLUMNS} FROM tokens ORDER BY revoked_at DESC, lower(name)")
    return {digest: _token(*columns) for digest, *columns in rows}


async def end_login(db: Executor, login_id: str, expires_at: datetime) -> None:
    # A day late, in case a replica's clock is behind.
    await db.execute("DELETE FROM ended_logins WHERE expires_at < now() - interval '1 day'")
    await db.execute("INSERT INTO ended_logins VALUES ($1, $2) ON CONFLICT DO NOTHING", login_id, expires_at)


async def login_has_ended(db: Executor, login_id: str) -> bool:
    return bool(await db.fetchval("SELECT true FROM ended_logins WHERE id = $1", login_id))
