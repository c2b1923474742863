"""What `/v1/evidence` accepts."""

import time
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, StringConstraints, model_validator

from tracegrade.adapters.store.audit import record_change
from tracegrade.adapters.store.database import Database
from tracegrade.adapters.store.evidence import LaneEvidence, record_evidence
from tracegrade.core.actor import Actor
from tracegrade.core.errors import BadInput
from tracegrade.core.schema import Name, Section
from tracegrade.features.monitoring.submissions import Receipt, read_submissions

SIGN_OFFS = ("review", "approval")

_CLOCK_SKEW = 300
_REQUIRED = {
    "heartbeat": (),
    "progress": ("run_id",),
    "effect": ("id",),
    "receipt": ("id", "idempotency_key"),
    "artifact": ("id", "checksum"),
    "acceptance": ("id", "ok"),
    "review": ("id", "by", "ok"),
    "approval": ("id", "by", "ok"),
}

Identifier = Annotated[str, StringConstraints(min_length=1, max_length=200)]


class EvidenceSubmission(Section):
    scope: Name
    kind: Literal[
        "heartbeat", "progress", "effect", "receipt", "artifact", "acceptance", "review", "approval"
    ]
    id: Identifier | None = None
    run_id: Identifier | None = None
    idempotency_key: Identifier | None = None
    checksum: Identifier | None = None
    by: Identifier | None = None
    ok: bool | None = None
    time: AwareDatetime | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if absent := [name for name in _REQUIRED[self.kind] if getattr(self, name) is None]:
            raise ValueError(f"evidence of kind {self.kind} needs {' and '.join(absent)}")
        # Evidence from the future would stay fresh without anyone renewing it.
        if self.time and not 0 <= self.time.timestamp() <= time.time() + _CLOCK_SKEW:
            raise ValueError("time is in the future, or before 1970")
        return self

    def evidence(self) -> LaneEvidence:
        about_an_item = "id" in _REQUIRED[self.kind]
        return LaneEvidence(
            scope=self.scope,
            kind=self.kind,
            id=self.id or "" if about_an_item else "",
            signer=self.by or "" if self.kind in SIGN_OFFS else "",
            time=self.time or datetime.now(UTC),
            ok=self.ok is not False,
            binding=self.idempotency_key if self.kind in ("effect", "receipt") else self.checksum,
            detail=f"run {self.run_id} failed" if self.run_id and self.ok is False else "",
        )


async def accept_evidence(db: Database, payload: bytes, actor: Actor, *, admin: bool = False) -> Receipt:
    def read(fields: dict[str, Any]) -> LaneEvidence:
        submission = EvidenceSubmission.model_validate(fields)
        if submission.kind in SIGN_OFFS and not admin:
            raise BadInput(f"evidence of kind {submission.kind} needs the admin token")
        evidence = submission.evidence()
        if evidence.signer:
            evidence.signer = actor.or_typed(evidence.signer).name
        return evidence

    accepted, receipt = read_submissions(payload, "evidence", read)
    async with db.transaction() as tx:
        await record_evidence(tx, accepted)
        for item in accepted:
            if item.kind in SIGN_OFFS:
                await record_change(
                    tx, actor, item.kind, f"{item.scope}/{item.id}", by=item.signer, ok=item.ok
                )
    return receipt
