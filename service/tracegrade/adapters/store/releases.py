"""Which version of the application is active, who made it so, and on what evidence."""

from collections.abc import Sequence

from tracegrade.adapters.store.database import Executor, storable
from tracegrade.core.runs.model import GateState, Release, RunState


async def insert_release(
    db: Executor,
    version: str,
    actor: str,
    gate: GateState,
    override_reason: str | None,
    runs: Sequence[RunState],
    findings: Sequence[str],
) -> Release:
    time = await db.fetchval(
        """WITH made AS (INSERT INTO releases (version, actor, gate, override_reason, findings)
                         VALUES ($1, $2, $3, $4, $5) RETURNING number, time),
                linked AS (INSERT INTO release_runs SELECT number, unnest($6::int8[]) FROM made)
           SELECT time FROM made""",
        storable(version),
        storable(actor),
        gate,
        override_reason and storable(override_reason),
        [storable(finding) for finding in findings],
        [run.number for run in runs],
    )
    return Release(version, time, actor, gate, override_reason, [run.id for run in runs], list(findings))


async def list_releases(db: Executor, limit: int | None, offset: int = 0) -> list[Release]:
    """Newest first, so the first is the active one."""
    rows = await db.fetch(
        """SELECT version, time, actor, gate, override_reason,
                  ARRAY(SELECT id FROM release_runs JOIN runs ON runs.number = run
                        WHERE release = releases.number ORDER BY run DESC), findings
           FROM releases ORDER BY number DESC LIMIT $1 OFFSET $2""",
        limit,
        offset,
    )
    return [Release(*row) for row in rows]


async def active_version(db: Executor) -> str | None:
    return next((release.version for release in await list_releases(db, 1)), None)
