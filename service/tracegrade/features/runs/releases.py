"""Making a version the active one."""

from msgspec import Struct

from tracegrade.adapters.store.audit import record_change
from tracegrade.adapters.store.releases import Release, insert_release
from tracegrade.adapters.store.runs import Run, list_runs
from tracegrade.core.errors import BadInput
from tracegrade.features.runs.gate import Decision, assess, decide, no_run
from tracegrade.features.runs.lifecycle import check_version
from tracegrade.features.runtime import Runtime


class Activation(Struct):
    release: Release | None  # None when the gate refused
    gate: Decision


async def activate(
    runtime: Runtime, version: str, actor: str, override_reason: str | None = None
) -> Activation:
    """Only a version that passes the gate, unless an owner overrides it and says why."""
    check_version(version)
    owners = runtime.config.gate.owners
    if override_reason is not None and not (override_reason.strip() and actor.strip()):
        raise BadInput("an override needs a name and a reason")
    if override_reason is not None and owners and actor not in owners:
        raise BadInput(f"only an owner may override the gate: {', '.join(owners)}")

    decision = await gate_version(runtime, version)
    if decision.state != "pass" and override_reason is None:
        return Activation(None, decision)
    reason = None if decision.state == "pass" else override_reason
    async with runtime.db.transaction() as tx:
        release = await insert_release(tx, version, actor, decision.state, reason)
        action = "release.override" if reason else "release.activate"
        await record_change(tx, actor, action, version, gate=decision.state, reason=reason)
    return Activation(release, decision)


async def gate_version(runtime: Runtime, version: str, *, record: bool = True) -> Decision:
    """The version's latest run on each dataset must pass: a good run cannot hide a bad one."""
    required = runtime.config.gate.datasets
    latest: dict[tuple[str, str | None], Run] = {}
    for run in await list_runs(runtime.db, version=version):
        # A later run of one category counts too, but cannot stand for the whole dataset.
        if (run.dataset, None) not in latest and (not required or run.dataset in required):
            latest.setdefault((run.dataset, run.category), run)
    evidence = [item for run in latest.values() for item in await assess(runtime, run, record=record)]
    datasets = required or dict.fromkeys(dataset for dataset, _ in latest)
    evidence += (no_run(version, dataset) for dataset in datasets if (dataset, None) not in latest)
    return await decide(runtime, evidence or [no_run(version)])
