"""An installation with something on every page: an incident, a shadow judge, a dataset and two runs."""

import http.client
import json
import os
import random
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from urllib.parse import urlencode

from tests.support.model_server import ModelServer, Reply
from tests.support.postgres import fresh_database
from tests.support.process import run
from tests.support.service import TRACEGRADE, Service
from tests.support.waiting import eventually

ADMIN, READER, SENDER = "admin-secret", "read-secret", "ingest-secret"
HOSTILE = '</textarea></title>"><script>window.hacked=1</script><img src=x onerror="window.hacked=1">{{7*7}}'
HOSTILE_ID = 'a/../b?c#"><i>%41'
THAI = "พัสดุของฉันอยู่ที่ไหน รอมาหลายวันแล้วยังไม่ได้รับสินค้าที่สั่งซื้อไว้เลย"
CHINESE = "我想退货，请问退款需要多长时间才能到账？"
RUSSIAN = "Почему с моей карты дважды списали деньги за один заказ?"
ANSWERS = {
    "Where is my parcel? It should have come on Monday.": "It left the depot, and arrives tomorrow.",
    THAI: "พัสดุออกจากศูนย์กระจายสินค้าแล้ว และจะถึงในวันพรุ่งนี้ค่ะ",
    CHINESE: "退款将在三个工作日内原路退回。",
    RUSSIAN: "Второе списание отменено, деньги вернутся в течение трёх дней.",
}
APOLOGY = "I am sorry, I could not look that up."
SLOW = json.dumps([sys.executable, "-c", "import time; time.sleep(600)"])


def config(judge_url):
    return f"""
judge: {{base_url: "{judge_url}"}}
graders:
  no-apology: {{type: contains, text: sorry, negate: true}}
  grounded: {{type: judge, rubric: The answer uses the documents., samples: 3, sees: [input, output, documents]}}
  stricter: {{type: judge, rubric: The answer names a date.}}
monitors:
  support:
    where: {{service: shop}}
    graders: [no-apology, grounded]
    shadow: {{stricter: grounded}}
    sampling: {{rate: 0.05, boost: [{{when: {{session_id: planted}}, rate: 1}}]}}
    segment_by: model
    objective: 0.9
    topics: true
    harvest: {{dataset: regressions, review: true}}
targets:
  slow: {{command: {SLOW}, concurrency: 1, timeout: 10m}}
gate: {{min_pass_rate: 0.9}}
"""


def judge(request):
    if "names a date" in request.prompt and "tomorrow" not in request.answer:
        return Reply("fail", explanation="The answer names no date.")
    if "script" in request.answer:
        return Reply("fail", explanation=HOSTILE)
    if "sorry" in request.answer:
        return Reply("fail", explanation="The documents give the status, but the answer ignores them.")
    return Reply("pass", explanation="Every claim is in the documents.")


def traffic():
    """Two hours. In the last half hour one model fails half of its answers."""
    chance, now = random.Random(1), time.time()
    for number in range(2400):
        model, question = chance.choice(["bot-small", "bot-large"]), chance.choice(list(ANSWERS))
        fails = chance.random() < (0.5 if number > 1800 and model == "bot-large" else 0.02)
        yield {
            "trace_id": f"{chance.getrandbits(128):032x}",
            "time": datetime.fromtimestamp(now - 7400 + number * 3, UTC).isoformat(),
            "service": "shop",
            "model": model,
            "input": question,
            "output": APOLOGY if fails else ANSWERS[question],
            "expected": ANSWERS[question],
            "tool_calls": [{"name": "find_order", "arguments": {"order": number}, "result": "shipped"}],
            "documents": [{"id": "policy.md", "content": ANSWERS[question]}],
        }
    yield {"trace_id": "elsewhere", "service": "billing", "input": "Hello", "output": "Hello"}
    yield {
        "trace_id": HOSTILE_ID,
        "time": datetime.fromtimestamp(now - 200, UTC).isoformat(),
        "service": "shop",
        "session_id": "planted",
        "model": "<b>bold</b>",
        "input": HOSTILE,
        "expected": HOSTILE,
        "output": f"sorry {HOSTILE} \x00 \u202e {'W' * 30_000}",
        "messages": [{"role": HOSTILE, "content": HOSTILE}],
        "tool_calls": [{"name": HOSTILE, "arguments": {HOSTILE: HOSTILE}, "result": HOSTILE, "error": True}],
        "documents": [{"id": HOSTILE, "content": HOSTILE}],
        "attributes": {HOSTILE: HOSTILE},
    }


def ask(service, path, form=None, **headers):
    """The answer itself: redirects are not followed."""
    client = http.client.HTTPConnection(service.address)
    if form is not None:
        headers["Content-Type"] = "application/x-www-form-urlencoded"
    client.request("GET" if form is None else "POST", path, form and urlencode(form, doseq=True), headers)
    response = client.getresponse()
    response.text = response.read().decode()
    client.close()
    return response


class World(Service):
    def api(self, path, body=None):
        headers = {"Authorization": f"Bearer {ADMIN}"}
        status, text = (
            self.get(path, headers)
            if body is None
            else self.post(path, json.dumps(body).encode(), headers=headers)
        )
        assert status < 300, text
        return json.loads(text)

    def incident(self, kind="drift"):
        [found] = [one for one in self.api("/api/incidents?grader=no-apology") if one["kind"] == kind]
        return found

    def run(self, version, outputs):
        request = {"dataset": "golden", "version": version, "graders": ["no-apology", "grounded"]}
        self.api(
            "/api/runs", request | {"outputs": [{"id": id, "output": text} for id, text in outputs.items()]}
        )
        eventually(lambda: self.api(f"/api/runs/{version}")["status"] == "completed")


def _add_runs(world):
    good = {f"case-{number}": answer for number, answer in enumerate(ANSWERS.values())}
    cases = [
        {"id": id, "input": question, "expected": answer, "category": "orders", "documents": [answer]}
        for id, (question, answer) in zip(good, ANSWERS.items(), strict=True)
    ]
    odd = {
        "id": HOSTILE_ID,
        "input": {HOSTILE: 1},
        "expected": None,
        "source": 7,
        "documents": [HOSTILE],
    }
    world.api("/api/datasets/golden/import", [*cases, odd])
    world.run("v1", good | {HOSTILE_ID: "Fine."})
    world.run("v2", good | {"case-1": APOLOGY, HOSTILE_ID: HOSTILE})


@contextmanager
def worlds(postgres_url, folder):
    """Gives a way to start installations that are alike. The traffic is graded once, and its database copied."""
    tokens = {"API": ADMIN, "READ": READER, "INGEST": SENDER}
    env = {f"TRACEGRADE_{name}_TOKEN": token for name, token in tokens.items()} | {
        "ANTHROPIC_API_KEY": "dummy",
        "TRACEGRADE_TRUSTED_PROXIES": "10.0.0.1",
    }
    with ModelServer(judge, record=False) as models, fresh_database(postgres_url) as graded:
        (folder / "traces.jsonl").write_text("\n".join(map(json.dumps, traffic())))
        (folder / "tracegrade.yaml").write_text(config(models.url))
        places = os.environ | env | {"TRACEGRADE_DATABASE_URL": graded}
        run(*TRACEGRADE, "ingest", "--own-time", "traces.jsonl", cwd=folder, env=places)

        @contextmanager
        def start():
            with (
                fresh_database(postgres_url, graded) as url,
                World(config(models.url), url, env=env) as world,
            ):
                _add_runs(world)
                yield world

        yield start
