"""Verdicts on kept samples."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import asyncpg
import msgspec

from tracegrade.adapters.store.database import Executor, insert_rows, storable, timestamp, to_json
from tracegrade.core.grading.verdict import JudgeCall, Outcome
from tracegrade.core.pipeline.dimensions import decode_dimensions, encode_dimensions
from tracegrade.core.pipeline.effects import KeptVerdict, Origin

_COLUMNS = {
    "unit_id": "text",
    "monitor": "text",
    "grader": "text",
    "grader_version": "text",
    "origin": "text",
    "policy_version": "text",
    "time": "timestamptz",
    "segment": "text",
    "weight": "float8",
    "cluster": "int8",
    "verdict": "text",
    "score": "float8",
    "explanation": "text",
    "judge_model": "text",
    "calls": "json",
    "disagreement": "bool",
    "value": "float8",
    "label": "text",
    "dimensions": "json",
    "keep_chance": "float8",
}


class StoredVerdict(msgspec.Struct):
    unit_id: str
    monitor: str
    grader: str
    grader_version: str
    origin: Origin
    policy_version: str
    time: datetime
    segment: str
    weight: float
    cluster: int | None
    verdict: Outcome
    score: float | None
    explanation: str
    judge_model: str | None
    calls: list[JudgeCall]
    disagreement: bool
    value: float | None = None
    label: str | None = None
    dimensions: dict[str, str] = {}
    # Weight by its inverse for shares of the traffic. 0 if no random draw kept it; None if that is not known.
    keep_chance: float | None = None

    @classmethod
    def from_row(cls, row: asyncpg.Record) -> "StoredVerdict":
        values: dict[str, Any] = {name: row[name] for name in _COLUMNS}
        values["calls"] = msgspec.json.decode(row["calls"], type=list[JudgeCall])
        values["dimensions"] = dict(decode_dimensions(row["dimensions"]))
        return cls(**values)


async def insert_verdicts(db: Executor, verdicts: Iterable[KeptVerdict]) -> None:
    """Those on a sample that was erased or has expired are left out: an explanation may quote it."""
    tail = (
        "WHERE EXISTS (SELECT FROM samples WHERE unit_id = new.unit_id FOR KEY SHARE) ON CONFLICT DO NOTHING"
    )
    await insert_rows(db, "verdicts", _COLUMNS, map(_row, verdicts), tail)


async def verdicts_of(db: Executor, unit_ids: Iterable[str]) -> list[StoredVerdict]:
    rows = await db.fetch(
        "SELECT * FROM verdicts WHERE unit_id = ANY($1::text[]) ORDER BY unit_id, monitor, grader",
        list(unit_ids),
    )
    return [StoredVerdict.from_row(row) for row in rows]


def _row(kept: KeptVerdict) -> tuple[object, ...]:
    attribution, verdict, keep_chance = kept.attribution, kept.verdict, kept.keep_chance
    if keep_chance is None:
        keep_chance = 1 / attribution.weight if attribution.weight else 0.0
    return (
        kept.unit_id,
        attribution.monitor,
        attribution.grader,
        attribution.grader_version,
        attribution.origin,
        attribution.policy_version,
        timestamp(attribution.time),
        attribution.segment,
        attribution.weight,
        attribution.cluster,
        verdict.verdict,
        verdict.score,
        storable(verdict.explanation),
        verdict.judge_model,
        to_json(verdict.calls),
        verdict.disagreement,
        verdict.value,
        verdict.label and storable(verdict.label),
        encode_dimensions(attribution.dimensions),
        keep_chance,
    )
