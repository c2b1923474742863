"""Verdicts on kept samples."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import asyncpg
import msgspec

from tracegrade.adapters.store.database import Executor, insert_rows, storable, timestamp, to_json
from tracegrade.core.grading.verdict import JudgeCall, Outcome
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

    @classmethod
    def from_row(cls, row: asyncpg.Record) -> "StoredVerdict":
        values: dict[str, Any] = {name: row[name] for name in _COLUMNS}
        values["calls"] = msgspec.json.decode(row["calls"], type=list[JudgeCall])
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
    attribution, judgement = kept.attribution, kept.judgement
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
        judgement.verdict,
        judgement.score,
        storable(judgement.explanation),
        judgement.judge_model,
        to_json(judgement.calls),
        judgement.disagreement,
    )
