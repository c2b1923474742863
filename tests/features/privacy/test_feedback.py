import asyncio
import json

import pytest

from tests.support.ledger import forget_ledger
from tracegrade.adapters.store.verdicts import verdicts_of
from tracegrade.core.errors import BadInput
from tracegrade.features.datasets.harvest import harvest
from tracegrade.features.monitoring.feedback import accept_feedback
from tracegrade.features.monitoring.watch import watch
from tracegrade.features.reports.status import status

CONFIG = """
graders: {polite: {type: contains, text: sorry, negate: true}}
monitors:
  support: {where: {service: bot}, graders: [polite], feedback: true, harvest: {dataset: regressions}}
  unkept: {graders: [polite], keep_per_minute: 0}
"""


def trace(trace_id, service="bot"):
    return {"trace_id": trace_id, "service": service, "input": f"Question {trace_id}", "output": "Fine."}


async def send(runtime, *items):
    return await accept_feedback(runtime, json.dumps(items).encode())


async def counts(runtime):
    await watch(runtime)
    series = (await status(runtime)).series
    return {one.monitor: (one.seen, one.passed, one.failed) for one in series if one.grader == "feedback"}


@pytest.fixture
async def runtime(make_runtime):
    return await make_runtime(CONFIG)


async def test_early_and_late_feedback_count_once_for_the_monitors_that_ask(runtime, feed):
    early, late = {"trace_id": "early", "thumbs": "down"}, {"trace_id": "late", "score": 0.8}
    await send(runtime, early, {"trace_id": "never", "thumbs": "up"})
    await feed(runtime, trace("early"), trace("late"), trace("other", service="search"))
    await asyncio.gather(*(send(runtime, late, early, {"trace_id": "other", "score": 0}) for _ in range(4)))
    assert await counts(runtime) == {"support": (2, 1, 1)}


@pytest.mark.parametrize("ledger_has_expired", [False, True])
async def test_bad_feedback_harvests_kept_content(runtime, feed, tables_holding, ledger_has_expired):
    await feed(runtime, trace("t1"))
    if ledger_has_expired:
        await forget_ledger(runtime.db)
    await send(runtime, {"trace_id": "t1", "thumbs": "up"})
    await send(runtime, {"trace_id": "t1", "thumbs": "down", "comment": "Useless, write to ana@corp.io"})
    await harvest(runtime)
    verdicts = await verdicts_of(runtime.db, ["t1"])
    assert {one.verdict for one in verdicts if one.grader == "feedback"} == {"fail"}
    assert await tables_holding("Useless") == {"verdicts", "cases"}
    assert await tables_holding("ana@corp.io") == set()
    assert await counts(runtime) == {"support": (1, 1, 0)}


async def test_a_comment_is_not_kept_without_its_trace(runtime, feed, tables_holding):
    await feed(runtime, trace("t1", service="search"))
    await send(runtime, {"trace_id": "t1", "thumbs": "down", "comment": "Useless\x00"})
    assert await tables_holding("Useless") == set()


@pytest.mark.parametrize(
    ("item", "reason"),
    [
        ({"trace_id": "t"}, "give `thumbs`"),
        ({"trace_id": "t", "score": 4}, "score: .* less than or equal to 1"),
        ({"trace_id": "t", "rating": 1}, "unknown key"),
        ({"thumbs": "up"}, "trace_id"),
    ],
)
async def test_bad_feedback_is_refused_with_its_reason_and_costs_only_itself(runtime, item, reason):
    with pytest.raises(BadInput, match=reason):
        await send(runtime, item)
    receipt = await send(runtime, item, {"trace_id": "t", "thumbs": "up"})
    assert (receipt.accepted, len(receipt.rejected)) == (1, 1)
