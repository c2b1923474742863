"""Removes one user's, session's or trace's content everywhere, and keeps it from coming back."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct

from tracegrade.adapters.store.audit import record_change
from tracegrade.adapters.store.database import Database, Executor, insert_rows
from tracegrade.adapters.store.datasets import erase_cases
from tracegrade.adapters.store.inbox_erasure import blank_in_inbox
from tracegrade.adapters.store.samples import delete_samples
from tracegrade.adapters.store.sessions import hold_off_closing
from tracegrade.core.actor import Actor

Subject = Literal["user", "session", "trace"]

_SESSIONS_OF_USER = """SELECT session_key FROM samples WHERE user_key = $1
    UNION SELECT session_key FROM topic_requests WHERE user_key = $1
    UNION SELECT session_key FROM parked WHERE user_key = $1"""


class ErasureReceipt(Struct):
    """`key` is the trace id, or the pseudonym of the user or session."""

    subject: Subject
    key: str
    erased_by: str
    time: datetime
    removed: dict[str, int]


async def erase(
    db: Database, subject: Subject, key: str, actor: Actor, more_traces: Iterable[str] = ()
) -> ErasureReceipt:
    """Safe to repeat, which also finishes an erasure that was interrupted.

    `more_traces` are theirs too, though no stored row says so.
    """
    user_key, session_key = (key if subject == kind else None for kind in ("user", "session"))
    await _block(db, subject, [key])
    trace_ids = await _trace_ids(db, user_key, session_key) if subject != "trace" else [key]
    trace_ids = sorted({*trace_ids, *more_traces})
    # Their traces can come back without the id: as one span, a case or feedback.
    await _block(db, "trace", trace_ids)
    waiting_spans = await blank_in_inbox(db, trace_ids)
    async with db.transaction() as tx:
        await hold_off_closing(tx)
        episodes = await tx.fetch(
            """SELECT DISTINCT unit_id, samples.trace_id FROM session_turns turn JOIN samples USING (unit_id)
               WHERE turn.trace_id = ANY($1::text[])""",
            trace_ids,
        )
        units = await tx.fetch("SELECT unit_id FROM samples WHERE trace_id = ANY($1::text[])", trace_ids)
        unit_ids = [row["unit_id"] for row in (*units, *episodes)]
        labels = await tx.fetchval("SELECT count(*) FROM labels WHERE unit_id = ANY($1::text[])", unit_ids)
        samples, verdicts = await delete_samples(tx, unit_ids)
        # A case harvested from a session carries the id of its last turn.
        case_traces = [*trace_ids, *(row["trace_id"] for row in episodes)]
        cases = await erase_cases(tx, case_traces, user_key, session_key)
        feedback = await tx.fetch(
            "DELETE FROM feedback WHERE trace_id = ANY($1::text[]) RETURNING 1", trace_ids
        )
        requests = await tx.fetch(
            "DELETE FROM topic_requests WHERE trace_id = ANY($1::text[]) RETURNING 1", trace_ids
        )
        # An open turn stays, so that the rest of its session is graded `unknown` and not as if it were whole.
        turns = await tx.fetch(
            """DELETE FROM session_turns
               WHERE session_key = $2 OR trace_id = ANY($1::text[]) AND unit_id IS NOT NULL RETURNING 1""",
            trace_ids,
            session_key,
        )
        parts = await tx.fetch(
            """UPDATE parked SET content = NULL
               WHERE trace_id = ANY($1::text[]) AND content IS NOT NULL RETURNING spans""",
            trace_ids,
        )
        removed = {
            "samples": samples,
            "verdicts": verdicts,
            "labels": labels,
            "dataset_cases": cases,
            "feedback": len(feedback),
            "topic_requests": len(requests),
            "session_turns": len(turns),
            "waiting_spans": waiting_spans + sum(spans for (spans,) in parts),
        }
        await record_change(tx, actor, "erase", f"{subject} {key}", **removed)
        return ErasureReceipt(subject, key, actor.name, await tx.fetchval("SELECT now()"), removed)


async def _block(db: Database, subject: Subject, keys: Iterable[str]) -> None:
    """From now on the trigger `skip_erased` drops their rows. The lock waits for writers that began earlier."""
    async with db.transaction() as tx:
        await tx.execute("SELECT pg_advisory_xact_lock(hashtext('erasures'))")
        rows = ((subject, key) for key in keys)
        await insert_rows(tx, "erasures", {"kind": "text", "key": "text"}, rows, "ON CONFLICT DO NOTHING")


async def sessions_of_user(db: Executor, user_key: str) -> set[str]:
    return {key for (key,) in await db.fetch(_SESSIONS_OF_USER, user_key) if key}


async def _trace_ids(db: Executor, user_key: str | None, session_key: str | None) -> list[str]:
    """A user's include the turns of their sessions that name no user."""
    rows = await db.fetch(
        f"""SELECT trace_id FROM samples WHERE user_key = $1 OR session_key = $2
           UNION SELECT trace_id FROM samples WHERE user_key IS NULL AND session_key IN ({_SESSIONS_OF_USER})
           UNION SELECT trace_id FROM topic_requests WHERE user_key = $1 OR session_key = $2
           UNION SELECT trace_id FROM topic_requests WHERE user_key IS NULL AND session_key IN ({_SESSIONS_OF_USER})
           UNION SELECT trace_id FROM parked WHERE user_key = $1 OR session_key = $2
           UNION SELECT trace_id FROM parked GROUP BY trace_id
                 HAVING count(user_key) = 0 AND bool_or(session_key IN ({_SESSIONS_OF_USER}))
           UNION SELECT trace_id FROM cases WHERE (user_key = $1 OR session_key = $2) AND trace_id IS NOT NULL
           UNION SELECT trace_id FROM feedback WHERE user_key = $1 OR session_key = $2""",
        user_key,
        session_key,
    )
    return [trace_id for (trace_id,) in rows]
