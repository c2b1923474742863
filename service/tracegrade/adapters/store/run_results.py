"""What each case of a run came to."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from tracegrade.adapters.store.database import Executor, insert_rows, storable, to_json
from tracegrade.adapters.store.runs import Run
from tracegrade.core.grading.verdict import JudgeCall, Outcome

_COLUMNS = {
    "run": "int8",
    "case_id": "text",
    "digest": "text",
    "category": "text",
    "outcome": "text",
    "marks": "json",
    "cost_usd": "float8",
    "answer": "json",
    "trace_id": "text",
    "user_key": "text",
    "session_key": "text",
}


class Mark(Struct, omit_defaults=True, gc=False):
    """One grader's verdict on one case."""

    verdict: Outcome
    score: float | None = None
    explanation: str = ""
    calls: tuple[JudgeCall, ...] = ()
    votes: tuple[int, int] | None = None  # of a judge's samples: those that passed, and those that decided


class Result(Struct, gc=False):
    case_id: str
    digest: str
    category: str | None
    outcome: Outcome | None  # None until the judges have answered
    marks: dict[str, Mark]
    cost_usd: float | None
    answer: dict[str, Any] | None = None


Owner = tuple[
    str | None, str | None, str | None
]  # what erasure looks for: a trace id, user key and session key

_decode_marks = msgspec.json.Decoder(dict[str, Mark]).decode


async def insert_results(db: Executor, run: Run, results: Iterable[tuple[Result, Owner]]) -> None:
    rows = (
        (
            run.number,
            r.case_id,
            r.digest,
            r.category,
            r.outcome,
            to_json(r.marks),
            r.cost_usd,
            to_json(r.answer),
            *owner,
        )
        for r, owner in results
    )
    await insert_rows(db, "run_results", _COLUMNS, rows, "ON CONFLICT DO NOTHING")


async def update_marks(db: Executor, run: Run, results: Sequence[Result]) -> None:
    await db.execute(
        """UPDATE run_results r SET outcome = new.outcome, marks = new.marks
           FROM unnest($2::text[], $3::text[], $4::json[]) AS new (case_id, outcome, marks)
           WHERE run = $1 AND r.case_id = new.case_id AND r.outcome IS NULL""",
        run.number,
        [result.case_id for result in results],
        [result.outcome for result in results],
        [to_json(result.marks) for result in results],
    )


async def answered_ids(db: Executor, run: Run) -> set[str]:
    return {row[0] for row in await db.fetch("SELECT case_id FROM run_results WHERE run = $1", run.number)}


async def count_results(db: Executor, run: Run) -> tuple[int, int]:
    """How many cases are answered, and how many of those are graded."""
    [(answered, graded)] = await db.fetch(
        "SELECT count(*), count(outcome) FROM run_results WHERE run = $1", run.number
    )
    return answered, graded


async def load_results(
    db: Executor,
    run: Run,
    *,
    answers: bool = False,
    outcome: str | None = None,
    case_ids: Sequence[str] | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[Result]:
    """In order of id. The outcome `pending` picks those that wait for a judge."""
    rows = await db.fetch(
        f"""SELECT case_id, digest, category, outcome, marks, cost_usd, {"answer" if answers else "NULL"}
            FROM run_results WHERE run = $1 AND ($2::text IS NULL OR coalesce(outcome, 'pending') = $2)
                                            AND ($3::text[] IS NULL OR case_id = ANY($3))
            ORDER BY case_id LIMIT $4 OFFSET $5""",
        run.number,
        outcome,
        None if case_ids is None else [storable(case_id) for case_id in case_ids],
        limit,
        offset,
    )
    return [
        Result(
            name,
            digest,
            category,
            overall,
            _decode_marks(marks),
            cost,
            answer and msgspec.json.decode(answer),
        )
        for name, digest, category, overall, marks, cost, answer in rows
    ]
