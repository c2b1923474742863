"""Erasure on request, and the chore that expires old content."""

import logging

from tracegrade.adapters.store.database import Database
from tracegrade.adapters.store.erasure import ErasureReceipt as ErasureReceipt
from tracegrade.adapters.store.erasure import Subject, erase, sessions_of_user
from tracegrade.adapters.store.inbox_erasure import inbox_owners
from tracegrade.adapters.store.retention import expire_rows
from tracegrade.core.actor import Actor
from tracegrade.core.errors import BadInput
from tracegrade.core.reading.records.fields import trace_identifier
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.features.reports.trace_ids import spellings
from tracegrade.features.runtime import Runtime

log = logging.getLogger(__name__)


async def erase_content(
    db: Database,
    redactor: Redactor,
    actor: Actor,
    *,
    user: str | None = None,
    session: str | None = None,
    trace: str | None = None,
) -> ErasureReceipt:
    ids: dict[Subject, str | None] = {"user": user, "session": session, "trace": trace}
    given = [(subject, raw) for subject, raw in ids.items() if raw and raw.strip()]
    if len(given) != 1:
        raise BadInput("give exactly one id to erase: a user, a session or a trace")
    subject, raw = given[0]
    if subject != "trace":
        key = redactor.pseudonym(raw)
        return await erase(db, subject, key, actor, await _traces_in_inbox(db, redactor, subject, key))
    try:
        key, *others = await spellings(db, trace_identifier(raw.strip()))
    except ValueError as error:
        raise BadInput(f"the trace id {error}") from None
    return await erase(db, subject, key, actor, others)


async def _traces_in_inbox(db: Database, redactor: Redactor, subject: Subject, key: str) -> set[str]:
    """A user's include the turns of their sessions that name no user."""
    theirs, with_a_user = set(), set()
    sessions = await sessions_of_user(db, key) if subject == "user" else {key}
    session_of: dict[str, str] = {}
    async for trace_id, user, session in inbox_owners(db):
        if session:
            session_of[trace_id] = redactor.pseudonym(session)
        if user and subject == "user":
            with_a_user.add(trace_id)
            if redactor.pseudonym(user) == key:
                theirs.add(trace_id)
    sessions |= {session_of[trace_id] for trace_id in theirs & session_of.keys()}
    return theirs | ({trace_id for trace_id, each in session_of.items() if each in sessions} - with_a_user)


async def expire_content(runtime: Runtime) -> None:
    removed = await expire_rows(runtime.db, runtime.config.retention)
    if any(removed.values()):
        log.info("expired old rows", extra=removed)
