"""End users' feedback, held until its trace is known."""

from collections.abc import Collection, Iterable

import msgspec

from tracegrade.adapters.store.database import Executor, insert_rows

_COLUMNS = {
    "trace_id": "text",
    "user_key": "text",
    "session_key": "text",
    "good": "bool",
    "score": "float8",
    "comment": "text",
}


class Feedback(msgspec.Struct):
    trace_id: str
    user_key: str | None
    session_key: str | None
    good: bool
    score: float
    comment: str


async def save_feedback(db: Executor, feedback: Iterable[Feedback]) -> None:
    """The latest on a trace replaces the earlier."""
    latest = {item.trace_id: msgspec.structs.astuple(item) for item in feedback}
    await insert_rows(
        db,
        "feedback",
        _COLUMNS,
        (latest[trace_id] for trace_id in sorted(latest)),
        """ON CONFLICT (trace_id) DO UPDATE
           SET good = excluded.good, score = excluded.score, comment = excluded.comment, waiting = true,
               user_key = coalesce(excluded.user_key, feedback.user_key),
               session_key = coalesce(excluded.session_key, feedback.session_key)""",
    )


async def claim_feedback(
    tx: Executor, limit: int, trace_ids: Collection[str] | None = None
) -> list[tuple[Feedback, bool]]:
    """Waiting feedback whose trace is known, and whether that trace's feedback was counted before."""
    rows = await tx.fetch(
        f"""WITH claimed AS (
                SELECT {", ".join(_COLUMNS)}, counted FROM feedback
                WHERE waiting AND ($2::text[] IS NULL OR trace_id = ANY($2::text[]))
                  AND ((SELECT NOT provisional FROM ledger WHERE trace_id = feedback.trace_id)
                       OR (SELECT true FROM samples WHERE trace_id = feedback.trace_id LIMIT 1))
                LIMIT $1 FOR UPDATE SKIP LOCKED)
            UPDATE feedback SET waiting = false, counted = true, comment = ''
            FROM claimed WHERE feedback.trace_id = claimed.trace_id RETURNING claimed.*""",
        limit,
        None if trace_ids is None else list(trace_ids),
    )
    return [(Feedback(*values), counted) for *values, counted in rows]


async def withdraw_verdicts(tx: Executor, grader: str, verdicts: Collection[tuple[str, str]]) -> None:
    """Delete the grader's verdicts on these units that differ from the (unit id, verdict) given."""
    if verdicts:
        await tx.execute(
            """DELETE FROM verdicts USING unnest($2::text[], $3::text[]) AS new (unit_id, verdict)
               WHERE grader = $1 AND verdicts.unit_id = new.unit_id AND verdicts.verdict <> new.verdict""",
            grader,
            *zip(*verdicts, strict=True),
        )
