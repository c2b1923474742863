"""Eight separate questions, each answered from its own evidence. None stands in for another."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cronsim import CronSim
from msgspec import Struct

from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.evidence import (
    LaneEvidence,
    evidence_about,
    evidence_scopes,
    latest_id,
    unsettled_ids,
)
from tracegrade.core.config.lanes import (
    Expectation,
    ItemExpectation,
    RunExpectation,
    RuntimeExpectation,
    SignOffExpectation,
)
from tracegrade.core.formats import moment
from tracegrade.core.pipeline.effects import FEEDBACK
from tracegrade.features.monitoring.rates import Series, State, load_series
from tracegrade.features.runtime import Runtime

_MAX_LISTED = 20
_EARLIEST = datetime.min.replace(tzinfo=UTC)

# Each lane's kinds of evidence, and what is assumed of a scope that is not declared.
_LANES: dict[str, tuple[tuple[str, ...], Expectation]] = {
    "offline_quality": (("offline_quality",), RunExpectation()),
    "regression": (("regression",), RunExpectation()),
    "live_quality": ((), Expectation()),
    "runtime": (("heartbeat", "progress"), RuntimeExpectation()),
    "effect": (("effect", "receipt"), ItemExpectation()),
    "deliverable": (("artifact", "acceptance"), ItemExpectation()),
    "review": (("review",), SignOffExpectation()),
    "authority": (("approval",), SignOffExpectation()),
}
_NAMES = {
    "offline_quality": "offline run",
    "regression": "comparison with a baseline",
    "live_quality": "live verdicts",
    "progress": "progress receipt",
    "receipt": "destination receipt",
    "artifact": "artifact checksum",
    "acceptance": "acceptance result",
}


class Lane(Struct, kw_only=True):
    lane: str
    scope: str | None
    state: State
    expected: bool  # only an expected lane escalates or blocks a gate
    evidence_at: datetime | None = None
    missing: list[str] = []
    failures: list[str] = []
    labels: dict[str, str] = {}


class Need(NamedTuple):
    """One piece of evidence that a lane requires."""

    kind: str
    id: str = ""
    since: datetime = _EARLIEST
    signers: Sequence[str] = ()
    bound_to: str | None = None  # the kind whose checksum or idempotency key it must repeat


def overall(lanes: Iterable[Lane]) -> State:
    states = {lane.state for lane in lanes if lane.expected}
    return "fail" if "fail" in states else "unknown" if "unknown" in states else "pass"


async def evaluate_lanes(
    runtime: Runtime, release: Sequence[LaneEvidence] = (), series: Sequence[Series] | None = None
) -> list[Lane]:
    """Every lane, once for each of its scopes.

    `release` is a gate's own evidence about one version. It replaces what is stored for its scope,
    other runs and sign-offs must name that version, and live quality counts only if it is declared.
    """
    config, now = runtime.config, datetime.now(UTC)
    live = _live_evidence(await load_series(runtime) if series is None else series)
    stored = await evidence_scopes(
        runtime.db, [k for kinds, _ in _LANES.values() for k in kinds], _MAX_LISTED
    )
    lanes: list[Lane] = []
    for lane, (kinds, default) in _LANES.items():
        own = {item.scope: item for item in release if item.kind == lane}
        lanes += (evaluate(lane, scope, [Need(lane, item.id)], [item], True) for scope, item in own.items())
        declared: dict[str, Expectation] = getattr(config.lanes, lane)
        found = config.monitors if lane == "live_quality" else [scope for k, scope in stored if k in kinds]
        scopes = dict.fromkeys(() if own else found, default) | declared
        if not scopes and not own:
            lanes.append(Lane(lane=lane, scope=None, state="unknown", expected=False))
        for scope, expectation in scopes.items():
            if scope in own:
                continue
            expected = scope in declared and (expectation.gate or not release)
            labels = expectation.labels
            if lane == "live_quality":
                evidence = [item for item in live if item.scope == scope]
                needs = [Need(lane, item.id) for item in evidence] or [Need(lane)]
                expected |= not release
                labels = (config.monitors[scope].labels if scope in config.monitors else {}) | labels
            else:
                version = release[0].id if release else None
                needs = await _needs(runtime.db, scope, kinds, expectation, now, version)
                evidence = await evidence_about(runtime.db, scope, kinds, {need.id for need in needs})
            lanes.append(evaluate(lane, scope, needs, evidence, expected, labels))
    return lanes


def evaluate(
    lane: str,
    scope: str,
    needs: Sequence[Need],
    evidence: Sequence[LaneEvidence],
    expected: bool,
    labels: dict[str, str] | None = None,
) -> Lane:
    missing: list[str] = []
    failures: list[str] = []
    for need in needs:
        what = _NAMES.get(need.kind, need.kind) + (f" for {need.id}" if need.id else "")
        about = [item for item in evidence if item.id == need.id]
        offered = [item for item in about if item.kind == need.kind]
        signed = [item for item in offered if not need.signers or item.signer in need.signers]
        claims = [item for item in about if item.kind == need.bound_to]
        bound = [item for item in signed if all(_proves(item, claim) for claim in claims)]
        fresh = [item for item in bound if item.time >= need.since]
        if refusals := [item for item in fresh if item.ok is False]:
            failures += (f"{what}: {_why(item, 'failed')}" for item in refusals)
        elif undecided := [item for item in fresh if item.ok is None]:
            missing.append(f"{what}: {_why(undecided[0], 'undecided')}")
        elif not signed:
            missing.append(what + (f" by {' or '.join(need.signers)}" if need.signers else ""))
        elif not bound:
            missing.append(f"{what} that matches the latest {_NAMES.get(need.bound_to or '', need.bound_to)}")
        elif not fresh:
            missing.append(f"fresh {what} (since {moment(need.since, seconds=True)})")
    return Lane(
        lane=lane,
        scope=scope,
        state="fail" if failures else "unknown" if missing else "pass",
        expected=expected,
        evidence_at=max((item.time for item in evidence if item.time > _EARLIEST), default=None),
        missing=missing,
        failures=failures,
        labels=labels or {},
    )


def _proves(proof: LaneEvidence, claim: LaneEvidence) -> bool:
    """Whether a receipt or acceptance is about this very effect or artifact.

    One that names no checksum or key counts, unless the claim got a new checksum or key after it.
    """
    if proof.binding is None:
        return proof.time >= (claim.rebound_at or _EARLIEST)
    return claim.binding in (None, proof.binding)


def _why(item: LaneEvidence, otherwise: str) -> str:
    return item.detail or (f"refused by {item.signer}" if item.signer else otherwise)


async def _needs(
    db: Executor,
    scope: str,
    kinds: Sequence[str],
    expectation: Expectation,
    now: datetime,
    version: str | None,
) -> list[Need]:
    if isinstance(expectation, RuntimeExpectation):
        return _runtime_needs(expectation, now)
    assert isinstance(expectation, RunExpectation | ItemExpectation)
    since = now - timedelta(seconds=expectation.freshness)
    signers = expectation.by if isinstance(expectation, SignOffExpectation) else []
    if isinstance(expectation, RunExpectation):
        ids = [version] if version else await latest_id(db, scope, kinds)
    elif isinstance(expectation, SignOffExpectation):
        ids = [version] if version else expectation.ids or await latest_id(db, scope, kinds)
    else:
        unsettled = await unsettled_ids(db, scope, kinds, since, _MAX_LISTED)
        ids = [*expectation.ids, *unsettled, *await latest_id(db, scope, kinds)]
    *claims, proof = kinds
    needs: list[Need] = []
    for id in dict.fromkeys(ids or [""]):
        # A receipt proves its effect, so the effect need not have been announced.
        needs += (Need(kind, id) for kind in claims if kind != "effect")
        needs.append(Need(proof, id, since, signers, next(iter(claims), None)))
    return needs


def _runtime_needs(expectation: RuntimeExpectation, now: datetime) -> list[Need]:
    needs = [Need("heartbeat", since=now - timedelta(seconds=expectation.heartbeat))]
    due = [now - timedelta(seconds=expectation.progress)] if expectation.progress else []
    if expectation.schedule:
        due.append(
            next(CronSim(expectation.schedule, now - timedelta(seconds=expectation.grace), reverse=True))
        )
    return [*needs, Need("progress", since=max(due))] if due else needs


def _live_evidence(series: Iterable[Series]) -> list[LaneEvidence]:
    return [
        LaneEvidence(
            scope=one.monitor,
            kind="live_quality",
            id=one.grader,
            time=one.last_verdict_at or _EARLIEST,
            ok={"pass": True, "fail": False}.get(one.state),
            detail=one.reason,
        )
        for one in series
        # Feedback is sparse by nature: its silence says nothing.
        if one.current and (one.grader != FEEDBACK or one.state != "unknown")
    ]
