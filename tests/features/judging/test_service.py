"""The queue inside a real `serve` process."""

import json

from tests.support.judging import answers
from tests.support.model_server import Reply
from tests.support.postgres import psql
from tests.support.service import Service
from tests.support.waiting import eventually

CONFIG = """
assembly: {{quiet: 100ms}}
judge: {{base_url: "{url}", timeout: 2s}}
graders:
  right: {{type: contains, text: WRONG, negate: true}}
  good: {{type: judge, rubric: It helps.}}
monitors:
  support: {{graders: [right, good]}}
"""


def test_a_storm_at_the_judge_stalls_no_consumption_and_loses_no_job(database_url, model_server):
    storm = [Reply(status=429, retry_after=1), Reply(status=529), Reply(hang=True)]
    model_server.script = lambda request: storm[request.number % 3]

    def verdicts(grader):
        query = f"SELECT count(*) FROM verdicts WHERE grader = '{grader}' AND verdict IN ('pass', 'fail')"
        return int(psql(database_url, query))

    with Service(CONFIG.format(url=model_server.url), database_url) as service:

        def get(path):
            return json.loads(service.get(f"/api/{path}")[1])

        for wave in (1, 2, 3):
            records = [
                {"trace_id": t, "input": "Hi", "output": a} for t, a in answers(50, f"{wave}-").items()
            ]
            assert service.post("/v1/records", json.dumps(records).encode())[0] == 200
            eventually(lambda wave=wave: verdicts("right") == 50 * wave and model_server.count)
        assert (verdicts("good"), get("budget")["queue_jobs"]) == (0, 150)
        model_server.script = lambda request: Reply()
        eventually(lambda: verdicts("good") == 150)

        assert [version["name"] for version in get("rubrics")["versions"]] == ["good", "right"]
        assert [policy["name"] for policy in get("policies")["policies"]] == ["support"]
        assert service.get("/api/rubrics/diff?old=nobody")[0] == 404
        assert service.get("/api/rubrics/shadow?window=soon")[0] == 400
        service.config_path.write_text(service.config.replace("It helps.", "It helps a lot."))
        eventually(lambda: get("rubrics/diff?old=good").get("changed") == ["rubric"])
        status, estimate = service.post("/api/regrades", b'{"grader": "good", "limit": 10}')
        assert (status, json.loads(estimate)["calls"]) == (202, 10)
        eventually(lambda: get("rubrics/shadow?candidate=good")["reports"] and verdicts("good") == 160)
