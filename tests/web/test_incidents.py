"""What an incident's page says, and what its button ends."""

import json
import re

from tests.features.monitoring.support import CONFIG, NOW, post
from tests.support.service import Service
from tracegrade.features.monitoring.watch import watch

FORM = "application/x-www-form-urlencoded"


async def test_the_page_gives_the_cause_and_accepts_only_its_own_incident(make_runtime, database_url):
    runtime = await make_runtime(CONFIG)
    steady, broken = ((("model", name),) for name in ("steady", "<b>broken"))
    await post(runtime, range(NOW - 230, NOW), {"pass": 19, "fail": 1}, dimensions=steady)
    await post(runtime, range(NOW - 230, NOW - 30), {"pass": 19, "fail": 1}, dimensions=broken)
    await post(runtime, range(NOW - 30, NOW), {"pass": 8, "fail": 12, "error": 10}, dimensions=broken)
    await watch(runtime)

    with Service(CONFIG, database_url, args=["--role", "api"]) as service:

        def firing():
            return {one["kind"]: one for one in json.loads(service.get("/api/incidents?open=true")[1])}

        drift, missing = firing()["drift"], firing()["missing"]
        assert drift["cause"] == missing["cause"] == {"model": "<b>broken"}
        page = service.get(f"/incidents/{drift['id']}")[1]
        text = " ".join(re.sub("<[^>]+>", " ", page).split())
        assert "Cause: model = &lt;b&gt;broken Pass rate there: 95.0% before, 40.0% since" in text
        assert "Learned baseline 95.0%" in text
        assert "Pass rate now 67.5%" in text
        assert "Affected traces 390 of 1,500" in text
        assert "Only model = " in text
        service.post(f"/incidents/{missing['id']}/baseline", b"reason=a+flaky+judge", FORM)
        assert firing() == {"drift": drift}
