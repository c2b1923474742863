"""The sample of requests, and how far each monitor's have been searched for new topics."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

import asyncpg
import msgspec

from tracegrade.adapters.store.database import Executor, insert_rows, storable, to_json
from tracegrade.core.meaning.requests import Request

_COLUMNS = {
    "monitor": "text",
    "unit_id": "text",
    "trace_id": "text",
    "time": "float8",
    "user_key": "text",
    "session_key": "text",
    "text": "text",
    "weight": "float8",
    "draw": "float8",
    "passed": "json",
}


class Progress(NamedTuple):
    examined: int
    resting: bool
    waiting: int  # requests past `examined`, counted up to a limit


class SampledRequests(NamedTuple):
    earlier: list[Request]  # a random sample of those before `requests`
    requests: list[Request]
    examined: int  # how many of `requests` were looked at before
    last_id: int


async def insert_requests(db: Executor, requests: Iterable[Request]) -> None:
    """A trigger leaves out those of erased users, sessions and traces."""
    rows = (
        (msgspec.structs.asdict(one) | {"text": storable(one.text), "passed": to_json(one.passed)}).values()
        for one in requests
    )
    await insert_rows(db, "topic_requests", _COLUMNS, map(tuple, rows))


def _request(row: asyncpg.Record) -> Request:
    values = {name: row[name] for name in _COLUMNS}
    return Request(**values | {"passed": msgspec.json.decode(row["passed"])})


async def sample_requests(
    db: Executor, monitor: str, since: float, until: float, limit: int
) -> list[Request]:
    """A random sample, oldest first, with weights that make up for the rest."""
    rows = await db.fetch(
        "SELECT * FROM topic_requests WHERE monitor = $1 AND time >= $2 AND time < $3 ORDER BY draw LIMIT $4",
        monitor,
        since,
        until,
        limit + 1,
    )
    requests = [_request(row) for row in rows[:limit]]
    if len(rows) > limit:  # the first draw that was left out is the chance that the others had
        for request in requests:
            request.weight /= rows[limit]["draw"]
    return sorted(requests, key=lambda request: request.time)


async def progress(db: Executor, monitor: str, count_up_to: int) -> Progress:
    row = await db.fetchrow(
        """SELECT coalesce(examined, 0), coalesce(rest_until > now(), false), (
               SELECT count(*) FROM (
                   SELECT FROM topic_requests WHERE monitor = $1 AND id > coalesce(examined, 0) LIMIT $2) new)
           FROM (SELECT) one LEFT JOIN topic_watches ON monitor = $1""",
        monitor,
        count_up_to,
    )
    assert row is not None
    return Progress(*row)


async def load_stretch(
    db: Executor, monitor: str, examined: int, *, new: int, old: int, sampled: int, newest: bool
) -> SampledRequests:
    """Up to `new` requests past the id `examined`, the oldest or the `newest` of them, and what came before."""
    fresh = await db.fetch(
        f"""SELECT * FROM topic_requests WHERE monitor = $1 AND id > $2
            ORDER BY id {"DESC" if newest else ""} LIMIT $3""",
        monitor,
        examined,
        new,
    )
    ids = [row["id"] for row in fresh] or [examined]
    seen = await db.fetch(
        "SELECT * FROM topic_requests WHERE monitor = $1 AND id < $2 ORDER BY id DESC LIMIT $3",
        monitor,
        min(ids),
        old,
    )
    earlier = await db.fetch(
        "SELECT * FROM topic_requests WHERE monitor = $1 AND id < $2 ORDER BY draw LIMIT $3",
        monitor,
        seen[-1]["id"] if seen else 0,
        sampled if len(seen) == old else 0,
    )
    in_order = [*reversed(seen), *sorted(fresh, key=lambda row: (row["time"], row["id"]))]
    return SampledRequests(list(map(_request, earlier)), list(map(_request, in_order)), len(seen), max(ids))


async def advance(tx: Executor, monitor: str, examined: int, to: int, rest_seconds: float) -> bool:
    """False if another process has moved on from `examined` meanwhile."""
    moved = await tx.fetchval(
        """INSERT INTO topic_watches VALUES ($1, $3, now() + make_interval(secs => $4))
           ON CONFLICT (monitor) DO UPDATE SET examined = $3, rest_until = excluded.rest_until
           WHERE topic_watches.examined = $2 RETURNING true""",
        monitor,
        examined,
        to,
        rest_seconds,
    )
    return bool(moved)


async def examples_of(db: Executor, notices: Collection[str]) -> dict[str, list[Request]]:
    """By incident id. Those that were erased or have expired are gone."""
    rows = await db.fetch(
        "SELECT * FROM topic_requests WHERE notice = ANY($1::text[]) ORDER BY id", list(notices)
    )
    found = defaultdict(list)
    for row in rows:
        found[row["notice"]].append(_request(row))
    return found


async def mark_examples(tx: Executor, notice: str, requests: Collection[Request]) -> None:
    await tx.execute(
        """UPDATE topic_requests r SET notice = $1
           FROM unnest($2::text[], $3::text[], $4::text[]) AS given (monitor, trace_id, unit_id)
           WHERE (r.monitor, r.trace_id, r.unit_id) = (given.monitor, given.trace_id, given.unit_id)
             AND notice IS NULL""",
        notice,
        [request.monitor for request in requests],
        [request.trace_id for request in requests],
        [request.unit_id for request in requests],
    )
