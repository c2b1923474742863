"""Erasure on request, and the chore that expires old content."""

import logging

from tracegrade.adapters.store.database import Database
from tracegrade.adapters.store.erasure import ErasureReceipt as ErasureReceipt
from tracegrade.adapters.store.erasure import Subject, erase
from tracegrade.adapters.store.retention import expire_rows
from tracegrade.core.actor import Actor
from tracegrade.core.errors import BadInput
from tracegrade.core.reading.records.fields import trace_identifier
from tracegrade.core.redaction.redactor import Redactor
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
    try:
        key = trace_identifier(raw) if subject == "trace" else redactor.pseudonym(raw)
    except ValueError as error:
        raise BadInput(f"the trace id {error}") from None
    return await erase(db, subject, key, actor)


async def expire_content(runtime: Runtime) -> None:
    removed = await expire_rows(runtime.db, runtime.config.retention)
    if any(removed.values()):
        log.info("expired old rows", extra=removed)
