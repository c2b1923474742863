"""Verdict events on their way out. Each sink has its own rows, so none waits for another."""

from collections.abc import Collection, Sequence

import msgspec

from tracegrade.adapters.store.database import Executor, insert_rows
from tracegrade.core.config.events import SinkName
from tracegrade.core.pipeline.effects import Subject
from tracegrade.core.pipeline.events import VerdictEvent

BATCH_EVENTS = 2000  # the most in one row, and in one delivery

_COLUMNS = {"sink": "text", "verdicts": "int4", "events": "bytea"}
_VERSION = b"\x01"
_decode_events = msgspec.msgpack.Decoder(list[VerdictEvent]).decode


def _decode(stored: bytes) -> list[VerdictEvent]:
    """The first release wrote no version. Its rows start with an array's header, which is never this byte."""
    return _decode_events(stored.removeprefix(_VERSION))


async def append_events(tx: Executor, sinks: Collection[SinkName], events: Sequence[VerdictEvent]) -> None:
    rows = []
    for start in range(0, len(events) if sinks else 0, BATCH_EVENTS):
        batch = events[start : start + BATCH_EVENTS]
        encoded = _VERSION + msgspec.msgpack.encode(batch)
        rows += [(sink, len(batch), encoded) for sink in sinks]
    await insert_rows(tx, "outbox", _COLUMNS, rows)


async def postpone_events(
    tx: Executor, sink: SinkName, events: Sequence[VerdictEvent], seconds: float
) -> None:
    """At most one delivery's worth."""
    await tx.execute(
        """INSERT INTO outbox (sink, verdicts, events, not_before)
           VALUES ($1, $2, $3, now() + make_interval(secs => $4))""",
        sink,
        len(events),
        _VERSION + msgspec.msgpack.encode(events),
        seconds,
    )


async def postponed_count(db: Executor, sink: SinkName) -> int:
    query = "SELECT coalesce(sum(verdicts), 0) FROM outbox WHERE sink = $1 AND not_before > now()"
    return int(await db.fetchval(query, sink))


async def has_events(db: Executor, sink: SinkName) -> bool:
    return bool(await db.fetchval("SELECT min(id) FROM outbox WHERE sink = $1 AND not_before <= now()", sink))


async def oldest_events(db: Executor, sink: SinkName) -> tuple[list[int], list[VerdictEvent]]:
    """The ids of as many rows as make one delivery, and their events."""
    rows = await db.fetch(
        """SELECT id, events
           FROM (SELECT id, events, sum(verdicts) OVER (ORDER BY id) AS so_far
                 FROM outbox WHERE sink = $1 AND not_before <= now() ORDER BY id LIMIT $2) AS oldest
           WHERE so_far <= $2 ORDER BY id""",
        sink,
        BATCH_EVENTS,
    )
    return [row["id"] for row in rows], [event for row in rows for event in _decode(row["events"])]


async def delete_events(db: Executor, sink: SinkName, ids: Sequence[int]) -> None:
    """By id, and not up to one: a row with a lower id may have been committed since these were read."""
    await db.execute("DELETE FROM outbox WHERE sink = $1 AND id = ANY($2::int8[])", sink, ids)


async def trim_events(db: Executor, sink: SinkName, limit: int) -> tuple[int, int]:
    """Drop the oldest rows beyond `limit` verdicts, but never the newest. Returns (waiting, dropped)."""
    waiting = await db.fetchval("SELECT coalesce(sum(verdicts), 0) FROM outbox WHERE sink = $1", sink)
    if waiting <= limit:
        return waiting, 0
    dropped = await db.fetchval(
        """WITH dropped AS (
               DELETE FROM outbox WHERE sink = $1 AND id IN (
                   SELECT id FROM (SELECT id, verdicts, sum(verdicts) OVER (ORDER BY id DESC) AS so_far
                                   FROM outbox WHERE sink = $1) AS newest
                   WHERE so_far > greatest($2::int8, verdicts))
               RETURNING verdicts)
           SELECT coalesce(sum(verdicts), 0) FROM dropped""",
        sink,
        limit,
    )
    return max(waiting - dropped, 0), dropped


async def kept_explanations(db: Executor, trace_ids: Collection[str]) -> dict[tuple[str | None, ...], str]:
    """By trace id, span id at span scope, monitor, grader and its version. They were redacted when stored."""
    rows = await db.fetch(
        """SELECT s.trace_id, CASE WHEN s.scope = 'span' THEN substr(unit_id, length(s.trace_id) + 2) END,
                  v.monitor, v.grader, v.grader_version, v.explanation
           FROM samples s JOIN verdicts v USING (unit_id)
           WHERE s.trace_id = ANY($1::text[]) AND v.origin = 'live' AND v.explanation <> ''""",
        list(trace_ids),
    )
    return {tuple(key): explanation for *key, explanation in rows}


async def sample_subjects(db: Executor, unit_ids: Collection[str]) -> dict[str, Subject]:
    """What samples say of where their verdicts belong. They do not know their root span."""
    if not unit_ids:
        return {}
    rows = await db.fetch(
        """SELECT unit_id, trace_id, CASE WHEN scope = 'span' THEN substr(unit_id, length(trace_id) + 2) END
           FROM samples WHERE unit_id = ANY($1::text[])""",
        list(unit_ids),
    )
    return {unit_id: Subject(trace_id, span_id) for unit_id, trace_id, span_id in rows}
