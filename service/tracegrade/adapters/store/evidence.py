"""Evidence for the lanes."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

import msgspec

from tracegrade.adapters.store.database import Executor, insert_rows, storable

_COLUMNS = {
    "scope": "text",
    "kind": "text",
    "id": "text",
    "signer": "text",
    "time": "timestamptz",
    "ok": "bool",
    "binding": "text",
    "detail": "text",
    "rebound_at": "timestamptz",
}
_FIELDS = ", ".join(_COLUMNS)


class LaneEvidence(msgspec.Struct, kw_only=True):
    scope: str
    kind: str
    id: str = ""  # what it is about: an effect, an artifact, a version
    signer: str = ""
    time: datetime
    ok: bool | None = True  # None: it could not be decided
    binding: str | None = None  # a checksum or an idempotency key
    detail: str = ""
    rebound_at: datetime | None = None  # when the binding last changed; the store sets it


async def record_evidence(db: Executor, evidence: Iterable[LaneEvidence]) -> None:
    """The latest by its own time is kept, so repeated or reordered delivery changes nothing."""
    rows = (
        [storable(value) if isinstance(value, str) else value for value in msgspec.structs.astuple(item)]
        for item in sorted(evidence, key=lambda item: item.time)
    )
    latest = {tuple(row[:4]): row for row in rows}
    await insert_rows(
        db,
        "evidence",
        _COLUMNS,
        (latest[key] for key in sorted(latest)),
        """ON CONFLICT (scope, kind, id, signer) DO UPDATE
           SET (time, ok, binding, detail) = (excluded.time, excluded.ok, excluded.binding, excluded.detail),
               rebound_at = CASE WHEN excluded.binding <> evidence.binding THEN excluded.time
                                 ELSE evidence.rebound_at END
           WHERE excluded.time >= evidence.time""",
    )


async def evidence_scopes(db: Executor, kinds: Collection[str], limit: int) -> list[tuple[str, str]]:
    """Up to `limit` (kind, scope) pairs of each kind, found by skipping through the index."""
    rows = await db.fetch(
        """WITH RECURSIVE found (kind, scope, number) AS (
               SELECT kind, '', 0 FROM unnest($1::text[]) AS kind
               UNION ALL
               SELECT kind, (SELECT min(scope) FROM evidence e WHERE e.kind = f.kind AND e.scope > f.scope),
                      number + 1
               FROM found f WHERE scope IS NOT NULL AND number < $2)
           SELECT kind, scope FROM found WHERE scope > ''""",
        list(kinds),
        limit,
    )
    return [(kind, scope) for kind, scope in rows]


async def evidence_about(
    db: Executor, scope: str, kinds: Collection[str], ids: Collection[str]
) -> list[LaneEvidence]:
    rows = await db.fetch(
        f"""SELECT {_FIELDS} FROM evidence
            WHERE scope = $1 AND kind = ANY($2::text[]) AND id = ANY($3::text[])""",
        scope,
        list(kinds),
        [storable(id) for id in ids],
    )
    return [LaneEvidence(**row) for row in rows]


async def latest_id(db: Executor, scope: str, kinds: Collection[str]) -> list[str]:
    """The item that was last heard of, if any."""
    rows = await db.fetch(
        """SELECT id FROM unnest($2::text[]) AS wanted, LATERAL (
               SELECT id, time FROM evidence WHERE scope = $1 AND kind = wanted
               ORDER BY time DESC LIMIT 1) latest
           ORDER BY time DESC LIMIT 1""",
        scope,
        list(kinds),
    )
    return [row["id"] for row in rows]


async def unsettled_ids(
    db: Executor, scope: str, kinds: Sequence[str], since: datetime, limit: int
) -> list[str]:
    """Recent items that lack one of two kinds of evidence, or whose evidence is negative or disagrees.

    Those that failed come first, then those that have waited longest.
    """
    rows = await db.fetch(
        """SELECT id FROM evidence WHERE scope = $1 AND kind IN ($2, $3) AND time >= $4
           GROUP BY id
           HAVING count(*) < 2 OR NOT bool_and(ok) OR min(binding COLLATE "C") <> max(binding COLLATE "C")
               OR max(rebound_at) > min(time) AND count(binding) < 2
           ORDER BY bool_and(ok), bool_or(kind = $3), min(time) LIMIT $5""",
        scope,
        *kinds,
        since,
        limit,
    )
    return [row["id"] for row in rows]


async def expire_evidence(db: Executor, before: datetime) -> None:
    await db.execute("DELETE FROM evidence WHERE time < $1", before)
