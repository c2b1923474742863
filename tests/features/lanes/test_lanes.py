import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.features.monitoring.support import CONFIG, NOW, Scrape, post
from tracegrade.adapters.store.audit import recent_changes
from tracegrade.adapters.store.evidence import LaneEvidence, record_evidence
from tracegrade.core.actor import Actor
from tracegrade.core.errors import BadInput
from tracegrade.features.lanes.evidence import accept_evidence
from tracegrade.features.lanes.states import evaluate_lanes, overall

LANES = """
lanes:
  offline_quality: {golden: }
  regression: {golden: }
  runtime: {agent: {schedule: "0 * * * *", heartbeat: 5m, labels: {team: platform}}}
  effect: {agent: }
  deliverable: {agent: }
  review: {agent: }
  authority: {agent: {by: [owner]}}
"""


def ago(**interval):
    return datetime.now(UTC) - timedelta(**interval)


@pytest.fixture
async def runtime(make_runtime):
    return await make_runtime(CONFIG + LANES)


async def send(runtime, *items, admin=True):
    payload = json.dumps([{"scope": "agent"} | item for item in items], default=str).encode()
    return await accept_evidence(runtime.db, payload, Actor("admin token", "role"), admin=admin)


async def lane(runtime, name, release=()):
    [found] = [one for one in await evaluate_lanes(runtime, release) if one.lane == name]
    return found


def run(kind="offline_quality", version="v2", ok=True):
    return LaneEvidence(scope="golden", kind=kind, id=version, ok=ok, time=ago(seconds=0))


async def test_a_passing_score_decides_only_its_own_lane(runtime):
    await post(runtime, [NOW], {"pass": 100})
    await record_evidence(runtime.db, [run(), run("regression")])
    await send(
        runtime,
        {"kind": "progress", "run_id": "r1"},
        {"kind": "heartbeat", "time": ago(minutes=6)},
        {"kind": "effect", "id": "refund-1", "idempotency_key": "k1"},
        {"kind": "acceptance", "id": "report", "ok": True},
        {"kind": "review", "id": "v2", "by": "reviewer", "ok": True},
        {"kind": "approval", "id": "v2", "by": "owner", "ok": True},
    )
    lanes = await evaluate_lanes(runtime)
    assert [one.lane for one in lanes if one.state == "pass"] == [
        "offline_quality",
        "regression",
        "live_quality",
        "review",
        "authority",
    ]
    assert {
        one.lane: [what.split(" (")[0] for what in one.missing] for one in lanes if one.state == "unknown"
    } == {
        "runtime": ["fresh heartbeat"],
        "effect": ["destination receipt for refund-1"],
        "deliverable": ["artifact checksum for report"],
    }
    assert all(one.evidence_at for one in lanes)
    assert overall(lanes) == "unknown"
    assert (await Scrape.of(runtime)).value(
        "lane_state", lane="runtime", state="unknown", team="platform"
    ) == 1

    await send(
        runtime,
        {"kind": "heartbeat"},
        {"kind": "receipt", "id": "refund-1", "idempotency_key": "k1"},
        {"kind": "artifact", "id": "report", "checksum": "abc"},
    )
    assert overall(await evaluate_lanes(runtime)) == "pass"


async def test_a_scheduled_run_must_report_progress(runtime):
    await send(runtime, {"kind": "heartbeat"}, {"kind": "progress", "run_id": "r1", "time": ago(minutes=75)})
    assert (await lane(runtime, "runtime")).missing[0].startswith("fresh progress receipt")
    await send(runtime, {"kind": "progress", "run_id": "r2", "ok": False})
    assert (await lane(runtime, "runtime")).failures == ["progress receipt: run r2 failed"]


async def test_one_lost_effect_shows_among_many_delivered(runtime):
    await send(runtime, {"kind": "effect", "id": "lost", "time": ago(hours=2)})
    await send(
        runtime, *({"kind": "receipt", "id": f"unannounced{n}", "idempotency_key": n} for n in range(50))
    )
    for kind in "effect", "receipt":
        await send(runtime, *({"kind": kind, "id": n, "idempotency_key": n} for n in range(200)))
    assert (await lane(runtime, "effect")).missing == ["destination receipt for lost"]


async def test_proof_must_be_of_the_same_thing(runtime):
    await send(
        runtime,
        {"kind": "effect", "id": "e", "idempotency_key": "k1"},
        {"kind": "receipt", "id": "e", "idempotency_key": "k2"},
        {"kind": "artifact", "id": "report", "checksum": "new"},
        {"kind": "acceptance", "id": "report", "checksum": "old", "ok": True},
    )
    assert [(await lane(runtime, name)).state for name in ("effect", "deliverable")] == ["unknown", "unknown"]


async def test_a_replaced_artifact_needs_a_new_acceptance(runtime):
    artifact, acceptance = (
        {"kind": "artifact", "id": "report"},
        {"kind": "acceptance", "id": "report", "ok": True},
    )
    await send(runtime, artifact | {"checksum": "old"}, acceptance)
    await send(runtime, artifact | {"checksum": "new"})
    await send(runtime, artifact | {"id": "other", "checksum": "x"}, acceptance | {"id": "other"})
    assert (await lane(runtime, "deliverable")).missing == [
        "acceptance result for report that matches the latest artifact checksum"
    ]
    await send(runtime, acceptance)
    assert (await lane(runtime, "deliverable")).state == "pass"


async def test_a_gate_does_not_take_another_versions_comparison(runtime):
    await record_evidence(runtime.db, [run("regression", "v1")])
    assert (await lane(runtime, "regression", [run()])).missing == ["comparison with a baseline for v2"]


async def test_the_latest_evidence_wins_whatever_order_it_arrives_in(runtime):
    review = {"kind": "review", "id": "v2", "by": "first"}
    await send(runtime, review | {"ok": False}, {"kind": "review", "id": "v2", "by": "second", "ok": True})
    await send(runtime, review | {"ok": True, "time": ago(hours=1)})
    assert (await lane(runtime, "review")).failures == ["review for v2: refused by first"]
    await send(runtime, review | {"ok": True})
    assert (await lane(runtime, "review")).state == "pass"


async def test_a_gate_needs_the_named_approvers_word_on_its_own_version(runtime):
    approval = {"kind": "approval", "ok": True}
    await send(runtime, approval | {"id": "v1", "by": "owner"}, approval | {"id": "v2", "by": "someone"})
    assert (await lane(runtime, "authority", [run()])).missing == ["approval for v2 by owner"]
    assert (await lane(runtime, "authority", [run(version="v1")])).state == "pass"


async def test_undeclared_lanes_neither_escalate_nor_block(make_runtime):
    runtime = await make_runtime(CONFIG)
    await send(runtime, {"kind": "receipt", "id": "e", "idempotency_key": "k", "ok": False})
    lanes = await evaluate_lanes(runtime, [run()])
    assert len(lanes) == 8
    assert [one.lane for one in lanes if one.expected] == ["offline_quality"]
    assert (lanes[4].lane, lanes[4].state, overall(lanes)) == ("effect", "fail", "pass")
    assert {sample.labels["lane"] for sample in (await Scrape.of(runtime)).find("lane_state")} == {
        "live_quality"
    }


async def test_sign_offs_need_the_admin_token_and_are_audited(runtime):
    approval = {"kind": "approval", "id": "v2", "by": "owner", "ok": True}
    receipt = await send(runtime, {"kind": "heartbeat"}, approval, admin=False)
    assert (receipt.accepted, receipt.rejected) == (
        1,
        ["item 2: evidence of kind approval needs the admin token"],
    )
    assert (await lane(runtime, "authority")).state == "unknown"
    await send(runtime, approval)
    [change] = await recent_changes(runtime.db, 10)
    assert (change.action, change.subject, change.detail) == (
        "approval",
        "agent/v2",
        {"by": "owner", "ok": True},
    )


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"kind": "receipt", "id": "e"}, "needs idempotency_key"),
        ({"kind": "progress"}, "needs run_id"),
        ({"kind": "offline_quality", "id": "v2"}, "kind"),
        ({"kind": "heartbeat", "time": ago(days=-1)}, "future"),
        ({"kind": "heartbeat", "time": "0001-01-01T00:00:00+14:00"}, "time"),
        ({"kind": "heartbeat", "scope": "no spaces"}, "scope"),
    ],
)
async def test_unusable_evidence_is_refused_with_its_cause(runtime, item, message):
    with pytest.raises(BadInput, match=message):
        await send(runtime, item)


async def test_nul_in_evidence_stops_nothing(runtime):
    await send(runtime, {"kind": "receipt", "id": "a\x00b", "idempotency_key": "\x00"})
    await send(runtime, {"kind": "review", "id": "a\x00b", "by": "\x00", "ok": True})
    assert [(await lane(runtime, name)).state for name in ("effect", "review")] == ["pass", "pass"]


async def test_someone_behind_a_proxy_cannot_approve_as_another(runtime):
    approval = json.dumps({"scope": "agent", "kind": "approval", "id": "v1", "by": "owner", "ok": True})
    await accept_evidence(runtime.db, approval.encode(), Actor("intern", "vouched"), admin=True)
    assert (await lane(runtime, "authority")).missing == ["approval for v1 by owner"]
    await accept_evidence(runtime.db, approval.encode(), Actor("owner", "vouched"), admin=True)
    assert (await lane(runtime, "authority")).state == "pass"
