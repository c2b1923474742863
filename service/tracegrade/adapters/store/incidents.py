"""Incidents: one row for each time an alert fires."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

import asyncpg
import msgspec

from tracegrade.adapters.store.database import Executor, storable, to_json
from tracegrade.adapters.store.verdicts import StoredVerdict
from tracegrade.core.errors import NotFound
from tracegrade.core.stats.shift.alarm import Shift


class CauseDetail(msgspec.Struct):
    """Of the part of the traffic that `cause` names. Rates are of the same kind as the incident's."""

    rate_before: float | None  # null if it had no traffic
    rate_after: float
    share_of_excess: float  # of the extra failures
    share_of_traffic: float
    grew_from: float | None = None  # its earlier share of the traffic, if the cause is that the mix moved


class NewValue(msgspec.Struct):
    field: str
    value: str


class Incident(msgspec.Struct, kw_only=True):
    """Rates are pass rates; for `missing`, the unknown and error share; for `judge_drift`, agreement.

    For `shift`, they are the mean or the share that `shift` names.
    """

    id: str
    monitor: str
    grader: str
    grader_version: str  # the one it fired under; it stays open across later ones
    kind: str
    started_at: datetime  # an estimate
    fired_at: datetime
    resolved_at: datetime | None = None
    resolution: str | None = None
    rate_before: float | None = None
    rate_after: float | None = None
    segment: str | None = None  # the cause's value of a `segment_by` field
    trace_ids: list[str] = []
    rate_now: float | None = None  # since the rate last changed; this is what accepting adopts
    cause: dict[str, str] | None = None  # null if no part of the traffic stands out
    cause_detail: CauseDetail | None = None
    cause_pending: bool = False  # a search is waiting its turn, so a null `cause` says nothing yet
    new_values: list[NewValue] = []  # first seen near the start
    in_backlog: bool = False  # it pages only if it is still open when the backlog has been read
    shift: Shift | None = None
    users: int | None = (
        None  # who had asked about a `new_topic` when it fired; null if the requests do not tell
    )

    @property
    def who_asked(self) -> str:
        """Of a `new_topic`."""
        if self.users is None:
            return "cannot tell how many people asked: without user ids, it may be one"
        return f"about {self.users} users had asked"


_FIELDS = Incident.__struct_fields__
_JSON: dict[str, Any] = {
    "cause": dict[str, str] | None,
    "cause_detail": CauseDetail | None,
    "new_values": list[NewValue],
    "shift": Shift | None,
}
_SAVE = f"""INSERT INTO incidents ({", ".join(_FIELDS)})
            VALUES ({", ".join(f"${number}" for number in range(1, len(_FIELDS) + 1))})
            ON CONFLICT (id) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _FIELDS[1:])}"""


async def save_incidents(db: Executor, incidents: Iterable[Incident]) -> None:
    """Pass them oldest first: an incident must be resolved before the next of its kind opens."""
    for incident in incidents:
        values = msgspec.structs.asdict(incident)
        await db.execute(_SAVE, *(values | {name: to_json(values[name]) for name in _JSON}).values())


def _from_row(row: asyncpg.Record) -> Incident:
    decoded = {name: msgspec.json.decode(row[name], type=shape) for name, shape in _JSON.items()}
    return Incident(**dict(row) | decoded)


async def find_incidents(
    db: Executor,
    monitor: str | None = None,
    grader: str | None = None,
    *,
    open_only: bool = False,
    since: datetime | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[Incident]:
    """Open ones first, then the newest. `since` leaves out those resolved before it."""
    rows = await db.fetch(
        """SELECT * FROM incidents
           WHERE monitor = coalesce($1, monitor) AND grader = coalesce($2, grader)
             AND (resolved_at IS NULL OR NOT $3 AND resolved_at >= coalesce($4, resolved_at))
           ORDER BY resolved_at IS NOT NULL, fired_at DESC, id LIMIT $5 OFFSET $6""",
        monitor and storable(monitor),
        grader and storable(grader),
        open_only,
        since,
        limit,
        offset,
    )
    return [_from_row(row) for row in rows]


async def next_pending_cause(db: Executor) -> Incident | None:
    """Open incidents first, and of those the ones that have no cause yet."""
    row = await db.fetchrow(
        """SELECT * FROM incidents WHERE cause_pending
           ORDER BY resolved_at IS NOT NULL, cause::text <> 'null', fired_at, id LIMIT 1"""
    )
    return _from_row(row) if row else None


async def require_incident(db: Executor, id: str) -> Incident:
    row = await db.fetchrow("SELECT * FROM incidents WHERE id = $1", storable(id))
    if row is None:
        raise NotFound("there is no such incident")
    return _from_row(row)


async def incident_verdicts(
    db: Executor, incident: Incident, versions: Collection[str], outcomes: Collection[str], limit: int
) -> list[StoredVerdict]:
    """The latest live verdicts with these outcomes while it lasted, and those on its own examples."""
    rows = await db.fetch(
        """SELECT * FROM (
               SELECT DISTINCT ON (unit_id) * FROM (
                   SELECT v.* FROM unnest($3::text[]) AS version, unnest($4::text[]) AS outcome, LATERAL (
                       SELECT * FROM verdicts
                       WHERE (monitor, grader, grader_version, verdict) = ($1, $2, version, outcome)
                         AND origin = 'live' AND time >= $5 AND time <= coalesce($6::timestamptz, 'infinity')
                       ORDER BY time DESC LIMIT $8) v
                   UNION ALL
                   SELECT v.* FROM samples s JOIN verdicts v USING (unit_id)
                   WHERE s.trace_id = ANY($7::text[]) AND (monitor, grader, origin) = ($1, $2, 'live')
                     AND (verdict = ANY($4) OR cardinality($4) = 0)) found) once
           ORDER BY time DESC, unit_id LIMIT $8""",
        incident.monitor,
        incident.grader,
        list(versions),
        list(outcomes),
        incident.started_at,
        incident.resolved_at,
        incident.trace_ids,
        limit,
    )
    return [StoredVerdict.from_row(row) for row in rows]


async def example_traces(
    db: Executor,
    incident: Incident,
    outcomes: Collection[str],
    since: datetime,
    part: Mapping[str, str],
    limit: int,
) -> list[str]:
    """Kept traces with one of these outcomes, from `since` until it fired. Those of `part` come first."""
    rows = await db.fetch(
        """SELECT trace_id FROM unnest($4::text[]) AS outcome, LATERAL (
               SELECT unit_id, time, dimensions FROM verdicts
               WHERE (monitor, grader, grader_version, verdict) = ($1, $2, $3, outcome) AND origin = 'live'
                 AND time >= $5 AND time < $6
               ORDER BY time DESC LIMIT 1000) recent
           JOIN samples USING (unit_id)
           GROUP BY trace_id
           ORDER BY bool_or(dimensions::jsonb @> $7::text::jsonb) DESC, max(recent.time) DESC, trace_id LIMIT $8""",
        incident.monitor,
        incident.grader,
        incident.grader_version,
        list(outcomes),
        since,
        incident.fired_at,
        to_json(part),
        limit,
    )
    return [row["trace_id"] for row in rows]


async def shift_examples(db: Executor, incident: Incident, part: Mapping[str, str], limit: int) -> list[str]:
    """Kept traces from before it fired that show what moved: those of `part` first, then the most extreme."""
    shift = incident.shift
    assert shift
    rows = await db.fetch(
        """SELECT trace_id FROM unnest($4::text[]) AS outcome, LATERAL (
               SELECT unit_id, dimensions, coalesce(value, score) AS number FROM verdicts
               WHERE (monitor, grader, grader_version, verdict) = ($1, $2, $3, outcome) AND origin = 'live'
                 AND time >= $5 AND time < $6 AND ($9::text IS NULL OR (label = $9) = $10)
               ORDER BY time DESC LIMIT 1000) recent
           JOIN samples USING (unit_id)
           GROUP BY trace_id
           ORDER BY bool_or(dimensions::jsonb @> $7::text::jsonb) DESC,
                    max(CASE WHEN $11 THEN CASE WHEN $10 THEN number ELSE -number END END) DESC, trace_id
           LIMIT $8""",
        incident.monitor,
        incident.grader,
        incident.grader_version,
        ["unknown"] if shift.of == "unknown" else ["pass", "fail"],
        incident.started_at,
        incident.fired_at,
        to_json(part),
        limit,
        shift.name if shift.of == "label" else None,
        shift.rising,
        shift.of in ("value", "score"),
    )
    return [row["trace_id"] for row in rows]


async def expire_incidents(db: Executor, before: datetime) -> None:
    await db.execute("DELETE FROM incidents WHERE resolved_at < $1", before)
