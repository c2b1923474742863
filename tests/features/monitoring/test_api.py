"""The routes, on a running service whose own monitor does the watching."""

import json

from tests.features.monitoring.support import NOW, judged_config, post
from tests.support.service import Service
from tests.support.waiting import eventually


async def test_an_operator_follows_an_alert_and_labels_a_trace(make_runtime, model_server, database_url):
    config = judged_config(model_server, "labels: {team: care}", "lanes: {runtime: {agent: }}")
    runtime = await make_runtime(config)
    await post(runtime, range(NOW - 230, NOW - 30), {"pass": 19, "fail": 1}, "solved")
    await post(runtime, range(NOW - 30, NOW - 10), {"pass": 10, "fail": 10}, "solved")
    with Service(config, database_url) as service:

        def call(path, body=None, expect=200):
            status, text = (
                service.get(path) if body is None else service.post(path, json.dumps(body).encode())
            )
            assert status == expect, text
            return json.loads(text)

        call("/v1/records", [{"trace_id": "t1", "input": "Help", "output": "Done."}])
        eventually(lambda: service.metric("tracegrade_drift_firing", grader="solved", team="care") == 1)
        [incident] = call("/api/incidents?monitor=support&grader=solved&open=true")
        assert call(f"/api/incidents/{incident['id']}")["kind"] == "drift"
        assert call("/api/series/support/solved?window=6h")["incidents"][0]["id"] == incident["id"]
        assert (
            call("/api/series/support/solved/baseline", {"reason": "fine"})["resolved"][0]["id"]
            == incident["id"]
        )

        assert call("/v1/evidence", {"scope": "agent", "kind": "heartbeat"})["accepted"] == 1
        assert [lane["state"] for lane in call("/api/lanes") if lane["lane"] == "runtime"] == ["pass"]

        eventually(lambda: call("/api/status?window=1h")["series"][0]["passed"] == 1)
        assert call("/api/review/good", {"count": 5})["random"] == 1
        assert call("/api/review/good")[0]["trace"]["output"] == "Done."
        call("/api/labels", {"trace_id": "t1", "label": "fail", "by": "script"})
        assert call("/api/labels")[0]["labelled_by"] == "script"
        assert call("/api/calibration/good")["confusion"]["false_pass"] == 1

        call("/api/status?window=soon", expect=400)
        call("/api/calibration/good/check", {}, expect=400)
        for absent in "incidents/%00", "series/support/%00", "calibration/%00":
            call(f"/api/{absent}", expect=404)
