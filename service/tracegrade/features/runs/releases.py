"""Making a version the active one."""

from msgspec import Struct

from tracegrade.adapters.store import releases as store
from tracegrade.adapters.store.audit import record_change
from tracegrade.adapters.store.database import Database
from tracegrade.core.actor import Actor
from tracegrade.core.errors import BadInput
from tracegrade.core.runs.model import Release
from tracegrade.core.runs.plan import checked_version
from tracegrade.features.runs.gate import GateDecision, gate_version
from tracegrade.features.runtime import Runtime


class Activation(Struct):
    release: Release | None  # None when the gate refused
    gate: GateDecision


async def list_releases(db: Database, limit: int, offset: int = 0) -> list[Release]:
    """The active version, then those before it."""
    return await store.list_releases(db, limit, offset)


async def activate(
    runtime: Runtime, version: str, actor: Actor, override_reason: str | None = None
) -> Activation:
    """Only a version that passes the gate, unless an owner overrides it and says why."""
    version = checked_version(version)
    owners = runtime.config.gate.owners
    if override_reason is not None and not (override_reason.strip() and actor.is_named):
        raise BadInput("an override needs a name and a reason")
    if override_reason is not None and owners and actor.name not in owners:
        raise BadInput(f"only an owner may override the gate: {', '.join(owners)}")

    decision, runs = await gate_version(runtime, version, record=True)
    if decision.state != "pass" and override_reason is None:
        return Activation(None, decision)
    reason = None if decision.state == "pass" else override_reason
    completed = [run for run in runs if run.status == "completed"]
    async with runtime.db.transaction() as tx:
        release = await store.insert_release(
            tx, version, actor.name, decision.state, reason, completed, decision.findings
        )
        action = "release.override" if reason else "release.activate"
        await record_change(tx, actor, action, version, gate=decision.state, reason=reason)
    return Activation(release, decision)
