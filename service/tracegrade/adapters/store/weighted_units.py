"""Kept units, each with the share of the traffic that it stands for."""

from collections.abc import Collection
from datetime import datetime

from msgspec import Struct

from tracegrade.adapters.store.database import Executor
from tracegrade.core.grading.verdict import Outcome


class WeightedUnit(Struct):
    unit_id: str
    time: datetime
    segment: str
    grader: str
    verdict: Outcome
    explanation: str
    weight: float  # 0 if it was kept for being unusual, and by no random draw


class UnitSelection(Struct, kw_only=True):
    monitor: str
    outcomes: Collection[str]
    grader: str | None = None
    since: datetime | None = None
    until: datetime | None = None


async def weighted_units(db: Executor, wanted: UnitSelection, limit: int) -> tuple[list[WeightedUnit], int]:
    """Those with such a live verdict, newest first, and how many there are. A unit counts once.

    Past `limit` they are a random sample, and the weights make up for the rest.
    """
    rows = await db.fetch(
        """WITH units AS (
               SELECT unit_id, max(coalesce(keep_chance, 1 / nullif(weight, 0), 0)) AS chance,
                      count(*) OVER () AS total
               FROM verdicts
               WHERE monitor = $1 AND ($2::text IS NULL OR grader = $2) AND verdict = ANY($3::text[])
                 AND origin = 'live' AND time >= coalesce($4::timestamptz, '-infinity')
                 AND time <= coalesce($5::timestamptz, 'infinity')
               GROUP BY unit_id ORDER BY hashtext(unit_id) LIMIT $6)
           SELECT unit_id, v.*, chance, total FROM units, LATERAL (
               SELECT time, segment, grader, verdict, left(explanation, 2000) FROM verdicts
               WHERE unit_id = units.unit_id AND monitor = $1 AND ($2::text IS NULL OR grader = $2)
                 AND verdict = ANY($3::text[]) AND origin = 'live'
               ORDER BY judge_model IS NULL, grader LIMIT 1) v
           ORDER BY time DESC, unit_id""",
        wanted.monitor,
        wanted.grader,
        list(wanted.outcomes),
        wanted.since,
        wanted.until,
        limit,
    )
    total = rows[0]["total"] if rows else 0
    units = []
    for unit_id, time, segment, grader, verdict, explanation, chance, _ in rows:
        weight = total / len(rows) / chance if chance else 0.0
        units.append(WeightedUnit(unit_id, time, segment, grader, verdict, explanation, weight))
    return units, total
