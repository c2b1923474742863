"""The turns of monitored sessions."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import msgspec

from tracegrade.adapters.store.database import Executor, insert_rows
from tracegrade.core.pipeline.dimensions import decode_dimensions, encode_dimensions, segment_of, unnamed
from tracegrade.core.pipeline.outcome import SessionTurn
from tracegrade.core.pipeline.sample_size import within_limit
from tracegrade.core.pipeline.sessions import MAX_EPISODE_SECONDS, Episode
from tracegrade.core.traces.model import Trace

_COLUMNS = {
    "monitor": "text",
    "session_key": "text",
    "trace_id": "text",
    "time": "float8",
    "probability": "float8",
    "draw": "float8",
    "policy_version": "text",
    "segment": "text",
    "dimensions": "json",
    "cluster": "int8",
    "incomplete": "bool",
}
_NAMES = ", ".join(_COLUMNS)
_CLOSING_LOCK = 0x7365_7373


class TurnState(msgspec.Struct):
    unit_id: str | None  # None while its episode is open
    probability: float
    sampled: bool
    incomplete: bool


async def insert_turns(db: Executor, turns: Sequence[SessionTurn]) -> set[tuple[str, str]]:
    """Returns the (monitor, session key) pairs whose content must be kept."""
    await insert_rows(db, "session_turns", _COLUMNS, map(_row, turns), "ON CONFLICT DO NOTHING")
    rows = await db.fetch(
        """SELECT DISTINCT monitor, session_key FROM session_turns
           WHERE unit_id IS NULL AND draw < probability
             AND (monitor, session_key) IN (SELECT * FROM unnest($1::text[], $2::text[]))""",
        [turn.monitor for turn in turns],
        [turn.session_key for turn in turns],
    )
    return {(monitor, key) for monitor, key in rows}


async def due_sessions(tx: Executor, monitor: str, idle: float, clock: float, limit: int) -> list[str]:
    """Sessions with an episode that has ended by `clock`."""
    rows = await tx.fetch(
        """SELECT DISTINCT session_key FROM session_turns turn
           WHERE monitor = $1 AND unit_id IS NULL AND time <= $3::float8 - least($2::float8, $4::float8)
             AND (time <= $3::float8 - $4::float8 OR NOT EXISTS (
                 SELECT FROM session_turns later
                 WHERE later.monitor = $1 AND later.session_key = turn.session_key AND later.unit_id IS NULL
                   AND later.time > turn.time AND later.time < turn.time + $2::float8))
           LIMIT $5""",
        monitor,
        idle,
        clock,
        MAX_EPISODE_SECONDS,
        limit,
    )
    return [key for (key,) in rows]


async def hold_off_closing(tx: Executor) -> None:
    """No other transaction closes an episode until this one ends."""
    await tx.execute("SELECT pg_advisory_xact_lock($1)", _CLOSING_LOCK)


async def lock_open_turns(tx: Executor, monitor: str, session_keys: Collection[str]) -> list[SessionTurn]:
    """By session, in time order. One closer runs at a time, so that no episode is split between two."""
    await hold_off_closing(tx)
    rows = await tx.fetch(
        f"""SELECT {_NAMES} FROM session_turns WHERE monitor = $1 AND session_key = ANY($2::text[]) AND unit_id IS NULL
            ORDER BY session_key, time, position""",
        monitor,
        list(session_keys),
    )
    return [_turn(dict(row)) for row in rows]


def _row(turn: SessionTurn) -> list[object]:
    values = msgspec.structs.asdict(turn)
    values |= {"segment": segment_of(turn.dimensions), "dimensions": encode_dimensions(turn.dimensions)}
    return [values[name] for name in _COLUMNS]


def _turn(values: dict[str, Any]) -> SessionTurn:
    segment = values.pop("segment")
    values["dimensions"] = decode_dimensions(values["dimensions"]) or unnamed(segment)
    return SessionTurn(**values)


async def close_turns(tx: Executor, monitor: str, episodes: Iterable[tuple[Episode, bool]]) -> None:
    """Each turn takes its episode's id, probability and wholeness."""
    rows = [
        (turn.trace_id, episode.unit_id, episode.turns[0].probability, not whole)
        for episode, whole in episodes
        for turn in episode.turns
    ]
    if rows:
        await tx.execute(
            """UPDATE session_turns turn
               SET unit_id = new.unit_id, probability = new.probability, incomplete = new.incomplete
               FROM unnest($2::text[], $3::text[], $4::float8[], $5::bool[])
                   AS new (trace_id, unit_id, probability, incomplete)
               WHERE turn.monitor = $1 AND turn.trace_id = new.trace_id""",
            monitor,
            *zip(*rows, strict=True),
        )


async def rewrite_turns(tx: Executor, turns: Mapping[str, Trace]) -> None:
    """Replaces their kept content. Search terms that were made from the old content are made again."""
    for unit_id in sorted(turns):
        await tx.execute(
            """WITH stale AS (DELETE FROM unit_terms WHERE unit_id = $1 RETURNING unit_id),
                    queued AS (INSERT INTO unindexed (unit_id) SELECT unit_id FROM stale)
               UPDATE samples SET content = $2::text::json WHERE unit_id = $1""",
            unit_id,
            within_limit(msgspec.json.encode(turns[unit_id])).decode(),
        )


async def turn_states(db: Executor, trace_id: str) -> dict[str, TurnState]:
    rows = await db.fetch(
        "SELECT monitor, unit_id, probability, draw < probability, incomplete FROM session_turns WHERE trace_id = $1",
        trace_id,
    )
    return {monitor: TurnState(*state) for monitor, *state in rows}
