"""What each case of a run came to."""

from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import astuple

from tracegrade.adapters.store.database import Executor, insert_rows, storable, to_json
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.runs.model import CaseResult, ErasureKeys, ResultFilter, RunState

_COLUMNS = {
    "run": "int8",
    "case_id": "text",
    "digest": "text",
    "category": "text",
    "outcome": "text",
    "marks": "json",
    "cost_usd": "float8",
    "answer": "json",
    "trial": "int2",
    "latency_ms": "float8",
    "trace_id": "text",
    "user_key": "text",
    "session_key": "text",
}


class _CompactVerdict(Verdict, frozen=True, omit_defaults=True, gc=False):
    """Most verdicts are a bare pass, and a run can hold millions."""


_decode_marks = msgspec.json.Decoder(dict[str, Verdict]).decode


def _encode_marks(result: CaseResult) -> str:
    return to_json({name: _CompactVerdict(*astuple(verdict)) for name, verdict in result.marks.items()})


async def insert_results(
    db: Executor, run: RunState, results: Iterable[tuple[CaseResult, ErasureKeys]]
) -> None:
    rows = (
        (
            run.number,
            r.case_id,
            r.digest,
            r.category,
            r.outcome,
            _encode_marks(r),
            r.cost_usd,
            to_json(r.answer),
            r.trial,
            r.latency_ms,
            *keys,
        )
        for r, keys in results
    )
    await insert_rows(db, "run_results", _COLUMNS, rows, "ON CONFLICT DO NOTHING")


async def save_judged(db: Executor, run: RunState, results: Sequence[CaseResult]) -> None:
    await db.execute(
        """UPDATE run_results r SET outcome = new.outcome, marks = new.marks
           FROM unnest($2::text[], $3::int2[], $4::text[], $5::json[]) AS new (case_id, trial, outcome, marks)
           WHERE run = $1 AND (r.case_id, r.trial) = (new.case_id, new.trial) AND r.outcome IS NULL""",
        run.number,
        [result.case_id for result in results],
        [result.trial for result in results],
        [result.outcome for result in results],
        [_encode_marks(result) for result in results],
    )


async def answered_trials(db: Executor, run: RunState) -> set[tuple[str, int]]:
    rows = await db.fetch("SELECT case_id, trial FROM run_results WHERE run = $1", run.number)
    return {(case_id, trial) for case_id, trial in rows}


async def count_results(db: Executor, run: RunState) -> tuple[int, int]:
    """How many cases' worth of trials are answered, and how many of those are graded."""
    [(answered, graded)] = await db.fetch(
        "SELECT count(*), count(outcome) FROM run_results WHERE run = $1", run.number
    )
    return answered // run.settings.trials, graded // run.settings.trials


async def load_results(
    db: Executor,
    run: RunState,
    *,
    answers: bool = False,
    outcome: ResultFilter | None = None,
    case_ids: Sequence[str] | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[CaseResult]:
    """In order of id."""
    rows = await db.fetch(
        f"""SELECT case_id, digest, category, outcome, marks, cost_usd, {"answer" if answers else "NULL"},
                   trial, latency_ms
            FROM run_results WHERE run = $1 AND ($2::text IS NULL OR coalesce(outcome, 'pending') = $2)
                                            AND ($3::text[] IS NULL OR case_id = ANY($3))
            ORDER BY case_id, trial LIMIT $4 OFFSET $5""",
        run.number,
        outcome,
        None if case_ids is None else [storable(case_id) for case_id in case_ids],
        limit,
        offset,
    )
    decode = msgspec.json.decode
    return [
        CaseResult(
            name, digest, category, overall, _decode_marks(marks), cost, answer and decode(answer), trial, ms
        )
        for name, digest, category, overall, marks, cost, answer, trial, ms in rows
    ]
