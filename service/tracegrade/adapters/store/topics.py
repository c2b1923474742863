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
_WAITING = "(time, id) > ($2, $3) AND time < $4"
_BYTES_EACH = 600  # of text, on average, for the requests that one job holds


class Place(NamedTuple):
    """Of a request, in the order in which they are looked at."""

    time: float
    id: int


class Progress(NamedTuple):
    examined: Place  # its id is 0 before the first look
    until: float  # requests from this time on must wait, since earlier ones may still come
    resting: bool
    waiting: int  # requests between the two, counted up to a limit


class SampledRequests(NamedTuple):
    earlier: list[Request]  # a random sample of those before `requests`
    requests: list[Request]
    examined: int  # how many of `requests` were looked at before
    last: Place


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


async def _first(
    db: Executor, condition: str, order: str, limit: int, *values: object
) -> list[asyncpg.Record]:
    """Of the monitor `$1`. Long requests end it early, with the one that takes their bytes over the bound."""
    return await db.fetch(
        f"""SELECT * FROM (
                SELECT *, sum(octet_length(text)) OVER (ORDER BY {order}) AS bytes FROM (
                    SELECT * FROM topic_requests WHERE monitor = $1 AND {condition}
                    ORDER BY {order} LIMIT {limit}) first) summed
            WHERE bytes - octet_length(text) <= {limit * _BYTES_EACH} ORDER BY {order}""",
        *values,
    )


async def sample_requests(
    db: Executor, monitor: str, since: float, until: float, limit: int
) -> list[Request]:
    """A random sample, oldest first, with weights that make up for the rest."""
    rows = await _first(db, "time >= $2 AND time < $3", "draw", limit + 1, monitor, since, until)
    requests = list(map(_request, rows))
    if rows and (len(rows) > limit or rows[-1]["bytes"] > (limit + 1) * _BYTES_EACH):
        chance = requests.pop().draw  # the first draw that is left out is the chance that the others had
        for request in requests:
            request.weight /= chance
    return sorted(requests, key=lambda request: request.time)


async def progress(db: Executor, monitor: str, until: float, count_up_to: int) -> Progress:
    row = await db.fetchrow(
        """WITH watch AS (
               SELECT coalesce(examined_time, '-infinity') AS examined_time, coalesce(examined, 0) AS examined,
                      coalesce(rest_until > now(), false) AS resting
               FROM (SELECT) one LEFT JOIN topic_watches ON monitor = $1)
           SELECT *, (SELECT count(*) FROM (
               SELECT FROM topic_requests
               WHERE monitor = $1 AND (time, id) > (examined_time, examined) AND time < $2 LIMIT $3) new)
           FROM watch""",
        monitor,
        until,
        count_up_to,
    )
    assert row is not None
    time, id, resting, waiting = row
    return Progress(Place(time, id), until, resting, waiting)


async def load_stretch(
    db: Executor, monitor: str, at: Progress, *, new: int, old: int, sampled: int
) -> SampledRequests:
    """Up to `new` requests that wait, and what came before. Of long requests it takes fewer."""
    fresh = await _first(db, _WAITING, "time, id", new, monitor, *at.examined, at.until)
    seen = await _first(db, "(time, id) <= ($2, $3)", "time DESC, id DESC", old, monitor, *at.examined)
    earlier = []
    if seen:
        earlier = await _first(db, "(time, id) < ($2, $3)", "draw", sampled, monitor, *_place(seen[-1]))
    in_order, last = [*reversed(seen), *fresh], _place(fresh[-1]) if fresh else at.examined
    return SampledRequests(list(map(_request, earlier)), list(map(_request, in_order)), len(seen), last)


def _place(row: asyncpg.Record) -> Place:
    return Place(row["time"], row["id"])


async def advance(tx: Executor, monitor: str, examined: Place, to: Place) -> bool:
    """False if another process has moved on from `examined` meanwhile."""
    moved = await tx.fetchval(
        """INSERT INTO topic_watches (monitor, examined_time, examined, rest_until) VALUES ($1, $3, $4, now())
           ON CONFLICT (monitor) DO UPDATE SET examined_time = $3, examined = $4
           WHERE topic_watches.examined = $2 RETURNING true""",
        monitor,
        examined.id,
        *to,
    )
    return bool(moved)


async def skip_ahead(db: Executor, monitor: str, at: Progress, most_waiting: int) -> None:
    last_skipped = await db.fetchrow(
        f"""SELECT time, id FROM topic_requests WHERE monitor = $1 AND {_WAITING}
            ORDER BY time DESC, id DESC OFFSET $5 LIMIT 1""",
        monitor,
        *at.examined,
        at.until,
        most_waiting,
    )
    if last_skipped:
        await advance(db, monitor, at.examined, _place(last_skipped))


async def rest(db: Executor, monitor: str, seconds: float) -> None:
    await db.execute(
        "UPDATE topic_watches SET rest_until = now() + make_interval(secs => $2) WHERE monitor = $1",
        monitor,
        seconds,
    )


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
