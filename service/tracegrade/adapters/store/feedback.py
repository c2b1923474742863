"""End users' feedback, held until its trace is known."""

from collections.abc import Collection, Iterable

import msgspec

from tracegrade.adapters.store.database import Executor, insert_rows
from tracegrade.adapters.store.ledger import graded_traces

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


async def waiting_feedback(db: Executor, after: str, limit: int) -> list[str]:
    """The next trace ids, in order, whose feedback has not been attached."""
    query = "SELECT trace_id FROM feedback WHERE waiting AND trace_id > $1 ORDER BY trace_id LIMIT $2"
    return [trace_id for (trace_id,) in await db.fetch(query, after, limit)]


async def claim_feedback(tx: Executor, trace_ids: Collection[str]) -> list[tuple[Feedback, bool]]:
    """Waiting feedback on those of these traces that are known, and whether theirs was counted before."""
    rows = await tx.fetch(
        f"""WITH claimed AS (
                SELECT {", ".join(_COLUMNS)}, counted FROM feedback
                WHERE waiting AND trace_id = ANY($1::text[])
                  AND (trace_id = ANY($2::text[])
                       OR (SELECT true FROM samples WHERE trace_id = feedback.trace_id LIMIT 1))
                FOR UPDATE SKIP LOCKED)
            UPDATE feedback SET waiting = false, counted = true, comment = ''
            FROM claimed WHERE feedback.trace_id = claimed.trace_id RETURNING claimed.*""",
        list(trace_ids),
        list(await graded_traces(tx, trace_ids)),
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
