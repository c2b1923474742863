"""Runs, and the schedules that start them."""

from datetime import datetime

import asyncpg
import msgspec

from tracegrade.adapters.store.database import Database, Executor, storable, to_json
from tracegrade.adapters.store.search import text_patterns
from tracegrade.core.cases.datasets import CaseSelection
from tracegrade.core.config.datasets import TargetConfig
from tracegrade.core.errors import NotFound
from tracegrade.core.runs.model import RunSettings, RunState, RunStatus, Summary

# A process holds the run that it executes, and renews the hold as it works.
_HOLD = "now() + interval '20 seconds'"
# A foreground run whose hold has lapsed reads as interrupted, since no other process will take it up.
_COLUMNS = """number, id, dataset, dataset_version, category, version, cases, settings, actor,
    CASE WHEN status = 'running' AND NOT background AND held_until < now() THEN 'interrupted' ELSE status END,
    background, started_at, finished_at, problem, summary, schedule"""
# A schedule files its runs under whichever version is active, though its target may already be the next one.
_WATCHES_A_RELEASE = """(schedule IS NOT NULL AND EXISTS (
    SELECT FROM releases WHERE releases.version = runs.version AND releases.time <= runs.started_at))"""

_encode_settings = msgspec.json.Encoder(enc_hook=lambda target: target.model_dump(exclude_none=True)).encode
_decode_settings = msgspec.json.Decoder(RunSettings, dec_hook=lambda _, keys: TargetConfig(**keys)).decode


async def insert_run(
    db: Executor,
    run_id: str,
    selection: CaseSelection,
    version: str,
    cases: int,
    settings: RunSettings,
    actor: str,
    schedule: str | None,
) -> RunState:
    """It waits for `take_run` or `queue_run`."""
    [row] = await db.fetch(
        f"""INSERT INTO runs (id, dataset, dataset_version, category, version, cases, settings, actor,
                              schedule, status, background, held_until)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'running', false, {_HOLD}) RETURNING {_COLUMNS}""",
        run_id,
        *selection,
        storable(version),
        cases,
        _encode_settings(settings).decode(),
        storable(actor),
        schedule,
    )
    return _run(row)


async def find_run(db: Executor, reference: str) -> RunState:
    """By its id, or the latest run of the application version so named, scheduled ones aside."""
    row = await db.fetchrow(
        f"""SELECT {_COLUMNS} FROM runs WHERE id = $1 OR version = $1
            ORDER BY id = $1 DESC, {_WATCHES_A_RELEASE}, number DESC LIMIT 1""",
        storable(reference.strip()),
    )
    if row is None:
        raise NotFound(f"no run has the id or version {reference!r}; `tracegrade runs list` shows them")
    return _run(row)


async def list_runs(
    db: Executor,
    dataset: str | None = None,
    version: str | None = None,
    limit: int | None = None,
    offset: int = 0,
    *,
    search: str | None = None,
    status: RunStatus | None = None,
    own: bool = False,
) -> list[RunState]:
    """Newest first. `own` leaves out what a schedule filed under a version that was already released."""
    rows = await db.fetch(
        f"""SELECT {_COLUMNS} FROM runs
            WHERE ($1::text IS NULL OR dataset = $1) AND ($2::text IS NULL OR version = $2)
              AND status = coalesce($5, status) AND concat_ws(' ', id, version, dataset, actor) ~ ALL($6::text[])
              AND NOT ($7 AND {_WATCHES_A_RELEASE})
            ORDER BY number DESC LIMIT $3 OFFSET $4""",
        dataset and storable(dataset),
        version and storable(version.strip()),
        limit,
        offset,
        status,
        text_patterns(search),
        own,
    )
    return [_run(row) for row in rows]


async def discard_if_repeated(db: Database, run: RunState) -> str | None:
    """Removes a new run if its actor asked for the same one moments ago, and gives that one's id."""
    async with db.transaction() as tx:
        # Two that overlap take turns, and the first to look may not see the other yet. So either may stay.
        await tx.execute("SELECT pg_advisory_xact_lock(hashtext('start ' || $1))", run.actor)
        other: str | None = await tx.fetchval(
            """SELECT other.id FROM runs new JOIN runs other USING (version, actor, dataset, dataset_version)
               WHERE new.number = $1 AND other.number <> $1 AND other.status <> 'cancelled'
                 AND other.started_at > now() - interval '10 seconds'
                 AND other.category IS NOT DISTINCT FROM new.category
                 AND other.settings::text = new.settings::text
               ORDER BY other.number LIMIT 1""",
            run.number,
        )
        if other:
            await tx.execute("DELETE FROM runs WHERE number = $1", run.number)
    return other


async def take_run(db: Executor, run: RunState, holder: str) -> None:
    """Any other holder stops at its next `renew_hold`."""
    await db.execute(
        f"""UPDATE runs
            SET status = 'running', background = false, problem = NULL, holder = $2, held_until = {_HOLD}
            WHERE number = $1 AND status <> 'completed'""",
        run.number,
        holder,
    )


async def queue_run(db: Executor, run: RunState) -> None:
    await db.execute(
        """UPDATE runs
           SET status = 'queued', background = true, problem = NULL, holder = NULL, held_until = NULL
           WHERE number = $1 AND status <> 'completed'""",
        run.number,
    )


async def take_queued_run(db: Executor, holder: str) -> RunState | None:
    """The oldest background run that is waiting, or whose process died."""
    row = await db.fetchrow(
        f"""UPDATE runs SET status = 'running', holder = $1, held_until = {_HOLD} WHERE number = (
                SELECT number FROM runs
                WHERE background AND status IN ('queued', 'running')
                  AND (status = 'queued' OR held_until < now())
                ORDER BY number LIMIT 1 FOR UPDATE SKIP LOCKED)
            RETURNING {_COLUMNS}""",
        holder,
    )
    return None if row is None else _run(row)


async def renew_hold(db: Executor, run: RunState, holder: str) -> bool:
    """False once the run was cancelled or taken over."""
    query = f"UPDATE runs SET held_until = {_HOLD} WHERE number = $1 AND holder = $2 RETURNING true"
    return bool(await db.fetchval(query, run.number, holder))


async def release_run(
    db: Executor,
    run: RunState,
    holder: str,
    status: RunStatus,
    problem: str | None = None,
    summary: Summary | None = None,
) -> None:
    await db.execute(
        """UPDATE runs SET status = $3, problem = $4, summary = $5, holder = NULL, background = $3 = 'queued',
                           finished_at = CASE WHEN $3 = 'completed' THEN now() END
           WHERE number = $1 AND holder = $2""",
        run.number,
        holder,
        status,
        problem and storable(problem),
        summary and to_json(summary),
    )


async def cancel_run(db: Executor, run: RunState) -> None:
    await db.execute(
        "UPDATE runs SET status = 'cancelled', holder = NULL WHERE number = $1 AND status <> 'completed'",
        run.number,
    )


async def lock_schedule(tx: Executor, name: str) -> tuple[datetime, datetime]:
    """When it last fired, or was first seen, and the time now."""
    await tx.execute("INSERT INTO schedules VALUES ($1, now()) ON CONFLICT DO NOTHING", name)
    [(fired_at, now)] = await tx.fetch(
        "SELECT fired_at, now() FROM schedules WHERE name = $1 FOR UPDATE", name
    )
    return fired_at, now


async def mark_fired(tx: Executor, name: str) -> None:
    await tx.execute("UPDATE schedules SET fired_at = now() WHERE name = $1", name)


def _run(row: asyncpg.Record) -> RunState:
    values = dict(zip(RunState.__struct_fields__, row, strict=True))
    values["settings"] = _decode_settings(row["settings"])
    values["summary"] = msgspec.json.decode(row["summary"] or "null", type=Summary | None)
    return RunState(**values)
