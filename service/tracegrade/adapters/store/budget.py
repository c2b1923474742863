"""Spending, reservations and the budget controller's state."""

from collections.abc import Mapping
from datetime import date

import msgspec

from tracegrade.adapters.store.database import Executor, insert_rows


class Spend(msgspec.Struct):
    """An account's use of one day's budget, or an addition to it. The table's comments explain the fields."""

    usd: float = 0.0
    calls: int = 0
    jobs: int = 0
    graded: int = 0
    refused: int = 0


class Activity(msgspec.Struct):
    """An account's running totals over all days, and its waiting jobs."""

    usd: float = 0.0
    calls: int = 0
    graded: int = 0
    arrived: int = 0
    queued: int = 0


_AMOUNTS = {field.name: "int8" if field.type is int else "float8" for field in msgspec.structs.fields(Spend)}
_ADD = "ON CONFLICT (day, account) DO UPDATE SET " + ", ".join(
    f"{name} = spend.{name} + excluded.{name}" for name in _AMOUNTS
)


async def add_spend(db: Executor, additions: Mapping[tuple[date, str], Spend]) -> None:
    # In key order, so that two writers cannot deadlock.
    rows = ((*key, *msgspec.structs.astuple(additions[key])) for key in sorted(additions))
    await insert_rows(db, "spend", {"day": "date", "account": "text"} | _AMOUNTS, rows, _ADD)


async def add_grader_spend(db: Executor, additions: Mapping[str, float]) -> None:
    add = "ON CONFLICT (grader) DO UPDATE SET usd = grader_spend.usd + excluded.usd"
    await insert_rows(db, "grader_spend", {"grader": "text", "usd": "float8"}, sorted(additions.items()), add)


async def spent_by_grader(db: Executor) -> dict[str, float]:
    """Over all time."""
    return {row["grader"]: row["usd"] for row in await db.fetch("SELECT grader, usd FROM grader_spend")}


async def spent_on(db: Executor, day: date) -> dict[str, float]:
    rows = await db.fetch("SELECT account, usd FROM spend WHERE day = $1", day)
    return {row["account"]: row["usd"] for row in rows}


async def refused_jobs(db: Executor) -> int:
    """A running total, over all days and accounts."""
    total: int = await db.fetchval("SELECT coalesce(sum(refused), 0)::int8 FROM spend")
    return total


async def reserved(db: Executor) -> dict[str, float]:
    rows = await db.fetch("SELECT account, sum(usd) FROM reservations WHERE expires_at > now() GROUP BY 1")
    return {row["account"]: row["sum"] for row in rows}


async def set_reservations(db: Executor, holder: str, amounts: Mapping[str, float], seconds: float) -> None:
    """Replace all that a holder has set aside."""
    await db.execute(
        """WITH old AS (DELETE FROM reservations WHERE ctid IN (
               SELECT ctid FROM reservations WHERE holder = $1 OR expires_at < now() FOR UPDATE SKIP LOCKED))
           INSERT INTO reservations
           SELECT $1, *, now() + make_interval(secs => $4) FROM unnest($2::text[], $3::float8[])""",
        holder,
        list(amounts),
        list(amounts.values()),
        seconds,
    )


async def activity(db: Executor) -> dict[str, Activity]:
    """One statement, so that a job which finishes meanwhile is counted once."""
    rows = await db.fetch(
        """SELECT account, sum(usd), sum(calls)::int8, sum(graded)::int8, sum(jobs)::int8, sum(queued)::int8
           FROM (SELECT account, usd, calls, graded, jobs, 0 AS queued FROM spend
                 UNION ALL SELECT account, 0, 0, 0, count(*), count(*) FROM jobs GROUP BY 1) AS parts
           GROUP BY 1"""
    )
    return {account: Activity(*totals) for account, *totals in rows}


async def lock_budget(tx: Executor) -> float:
    """Wait for other reservations to end. Returns when the call rate next allows a call."""
    next_call_at: float = await tx.fetchval("SELECT next_call_at FROM budget FOR UPDATE")
    return next_call_at


async def set_next_call(tx: Executor, time: float) -> None:
    await tx.execute("UPDATE budget SET next_call_at = $1", time)


async def load_pacing(db: Executor) -> tuple[float, str]:
    [(time, state)] = await db.fetch("SELECT time, state FROM pacing")
    return time, state


async def save_pacing(db: Executor, previous_time: float, time: float, state: str) -> None:
    """Of two processes that took the same step, the first one wins."""
    await db.execute("UPDATE pacing SET time = $2, state = $3 WHERE time = $1", previous_time, time, state)
