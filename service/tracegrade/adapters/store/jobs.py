"""The judge queue. A claim is a lease: a job whose holder dies becomes available again."""

from collections.abc import Collection, Iterable
from datetime import datetime

import asyncpg
import msgspec

from tracegrade.adapters.store.database import Executor, insert_rows, timestamp, to_json
from tracegrade.core.pipeline.effects import Job, SeriesAttribution

REGRADE, BACKLOG = "(regrade)", "(backlog)"  # accounts that no monitor can be named after
UNSENT = ""  # the batch of a job that is yet to be put in one

_COLUMNS = {
    "unit_id": "text",
    "grader_version": "text",
    "account": "text",
    "time": "timestamptz",
    "postings": "json",
    "batch": "text",
}
_KEY = "jobs.unit_id, jobs.grader_version, jobs.account"
_FIELDS = f"{_KEY}, postings, jobs.queued_at, extract(epoch FROM now() - jobs.queued_at)::float8"
# The queue's statistics are always stale. The first condition keeps every plan for the second one cheap.
_BY_KEY = f"unit_id = ANY($1) AND ({_KEY}) IN (SELECT * FROM unnest($1::text[], $2::text[], $3::text[]))"
_SELECTED = f"""batch IS NULL
    AND ($1::timestamptz IS NULL OR queued_at >= $1) AND ($2::timestamptz IS NULL OR queued_at <= $2)
    AND ($3::bool IS NULL OR (account = '{REGRADE}') = $3) AND ($4::text IS NULL OR grader_version = $4)"""

_decode_attributions = msgspec.json.Decoder(list[SeriesAttribution]).decode

JobKey = tuple[str, str, str]


class QueuedJob(msgspec.Struct):
    unit_id: str
    grader_version: str
    account: str
    attributions: list[SeriesAttribution]
    queued_at: datetime
    waited: float  # seconds in the queue when it was read

    @property
    def key(self) -> JobKey:
        return self.unit_id, self.grader_version, self.account


class JobSelection(msgspec.Struct):
    """A part of the queue; by default all of it. Times are by the database's clock."""

    queued_from: datetime | None = None
    queued_until: datetime | None = None
    regrades: bool | None = None
    grader_version: str | None = None


class Backlog(msgspec.Struct):
    depth: int
    age_seconds: float  # of the job that has waited longest


async def insert_jobs(
    db: Executor, jobs: Iterable[Job], account: str | None = None, batch: str | None = None
) -> None:
    """By default a job is on the account of its first attribution's monitor, or of the backlog."""
    rows = (
        (
            job.unit_id,
            job.grader_version,
            account or (BACKLOG if job.attributions[0].backlog else job.attributions[0].monitor),
            timestamp(min(attribution.time for attribution in job.attributions)),
            to_json(job.attributions),
            batch,
        )
        for job in jobs
    )
    await insert_rows(db, "jobs", _COLUMNS, rows, "ON CONFLICT DO NOTHING")


async def claim_jobs(
    db: Executor, selection: JobSelection, limit: int, lease: float, older_than: float = 0.0
) -> list[QueuedJob]:
    """The longest-available jobs, taken in turns from each account that has any."""
    rows = await db.fetch(
        f"""WITH RECURSIVE accounts (name) AS (  -- a skip scan: one index probe for each account
                SELECT min(account) FROM jobs WHERE batch IS NULL
                UNION ALL
                SELECT (SELECT min(account) FROM jobs WHERE batch IS NULL AND account > name)
                FROM accounts WHERE name IS NOT NULL
            ), turns AS (
                SELECT ready.ctid FROM unnest(ARRAY(TABLE accounts)) AS name, LATERAL (
                    SELECT ctid, available_at FROM jobs
                    WHERE account = name AND available_at <= now() AND {_SELECTED}
                          AND ($7::float8 = 0 OR queued_at < now() - make_interval(secs => $7))
                    ORDER BY available_at LIMIT $5 FOR UPDATE SKIP LOCKED
                ) AS ready
                ORDER BY row_number() OVER (PARTITION BY name ORDER BY available_at), random() LIMIT $5
            )
            UPDATE jobs SET available_at = now() + make_interval(secs => $6)
            WHERE ctid = ANY(ARRAY(TABLE turns)) RETURNING {_FIELDS}""",
        *msgspec.structs.astuple(selection),
        limit,
        lease,
        older_than,
    )
    return _jobs(rows)


async def postpone_jobs(
    db: Executor, keys: Collection[JobKey], seconds: float, batch: str | None = None
) -> None:
    """Make jobs available `seconds` from now: this renews a lease, or ends one."""
    if keys:
        await db.execute(
            f"""UPDATE jobs SET available_at = now() + make_interval(secs => $4), batch = coalesce($5, batch)
                WHERE {_BY_KEY}""",
            *zip(*keys, strict=True),
            seconds,
            batch,
        )


async def delete_jobs(tx: Executor, keys: Collection[JobKey]) -> set[JobKey]:
    """Returns those that were still there: only their verdicts may be stored."""
    if not keys:
        return set()
    rows = await tx.fetch(f"DELETE FROM jobs WHERE {_BY_KEY} RETURNING {_KEY}", *zip(*keys, strict=True))
    return {(unit_id, version, account) for unit_id, version, account in rows}


async def count_jobs(db: Executor, selection: JobSelection) -> int:
    query = f"SELECT count(*) FROM jobs WHERE {_SELECTED}"
    count: int = await db.fetchval(query, *msgspec.structs.astuple(selection))
    return count


async def pending_jobs(db: Executor, unit_ids: Collection[str]) -> list[QueuedJob]:
    return _jobs(
        await db.fetch(f"SELECT {_FIELDS} FROM jobs WHERE unit_id = ANY($1::text[])", list(unit_ids))
    )


async def unfinished_since(db: Executor) -> dict[str, float]:
    """For each grader version with jobs other than regrades, the earliest of their units' times."""
    rows = await db.fetch(
        "SELECT grader_version, min(time) AS time FROM jobs WHERE account <> $1 GROUP BY 1", REGRADE
    )
    return {version: time.timestamp() for version, time in rows}


async def backlogs(db: Executor) -> dict[str, Backlog]:
    """By account. One with no jobs is left out."""
    rows = await db.fetch(
        "SELECT account, count(*), extract(epoch FROM now() - min(queued_at))::float8 FROM jobs GROUP BY 1"
    )
    return {account: Backlog(depth, age) for account, depth, age in rows}


async def regrades_under_way(db: Executor, grader_version: str) -> list[str]:
    """The units."""
    query = "SELECT unit_id FROM jobs WHERE account = $1 AND grader_version = $2"
    return [row["unit_id"] for row in await db.fetch(query, REGRADE, grader_version)]


async def open_batches(db: Executor) -> list[str]:
    return [row["batch"] for row in await db.fetch("SELECT DISTINCT batch FROM jobs WHERE batch IS NOT NULL")]


async def claim_batch(db: Executor, batch: str, limit: int, lease: float) -> list[QueuedJob]:
    rows = await db.fetch(
        f"""UPDATE jobs SET available_at = now() + make_interval(secs => $3) WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM jobs WHERE batch = $1 AND available_at <= now()
                LIMIT $2 FOR UPDATE SKIP LOCKED))
            RETURNING {_FIELDS}""",
        batch,
        limit,
        lease,
    )
    return _jobs(rows)


async def database_time(db: Executor) -> datetime:
    now: datetime = await db.fetchval("SELECT now()")
    return now


def _jobs(rows: Iterable[asyncpg.Record]) -> list[QueuedJob]:
    return [
        QueuedJob(unit_id, version, account, _decode_attributions(attributions), queued_at, waited)
        for unit_id, version, account, attributions, queued_at, waited in rows
    ]
