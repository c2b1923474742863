"""Stored grader and policy versions."""

from collections.abc import Iterable, Mapping
from datetime import datetime

import asyncpg
import msgspec

from tracegrade.adapters.store.database import Executor, insert_rows, storable, to_json
from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.revisions import StoredSpec


class Version(msgspec.Struct):
    name: str  # of the grader, or of the policy's monitor
    version: str
    created_at: datetime
    spec: StoredSpec


async def register_versions(db: Executor, graders: Mapping[str, Grader]) -> None:
    rows = sorted((grader.name, grader.version, to_json(grader.spec)) for grader in graders.values())
    columns = {"grader": "text", "version": "text", "spec": "json"}
    await insert_rows(db, "grader_versions", columns, rows, "ON CONFLICT DO NOTHING")


async def grader_versions(db: Executor, grader: str | None = None) -> list[Version]:
    """Newest first within each grader."""
    return await _page(db, "grader_versions", "grader", grader, None, 0)


async def policy_versions(
    db: Executor, monitor: str | None = None, limit: int | None = None, offset: int = 0
) -> list[Version]:
    """Newest first within each monitor."""
    return await _page(db, "policies", "monitor", monitor, limit, offset)


async def find_version(db: Executor, version: str) -> Version | None:
    """Graders with the same specification share a version: this gives the first of them."""
    rows = await db.fetch(
        """SELECT grader, version, created_at, spec FROM grader_versions WHERE version = $1
           ORDER BY created_at, grader LIMIT 1""",
        storable(version),
    )
    return next(iter(_versions(rows)), None)


async def _page(
    db: Executor, table: str, owner: str, name: str | None, limit: int | None, offset: int
) -> list[Version]:
    rows = await db.fetch(
        f"""SELECT {owner}, version, created_at, spec FROM {table} WHERE $1::text IS NULL OR {owner} = $1
            ORDER BY 1, 3 DESC, 2 LIMIT $2 OFFSET $3""",
        name and storable(name),
        limit,
        offset,
    )
    return _versions(rows)


def _versions(rows: Iterable[asyncpg.Record]) -> list[Version]:
    return [Version(name, version, time, msgspec.json.decode(spec)) for name, version, time, spec in rows]
