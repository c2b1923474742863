"""What the Kafka tests share."""

import json
from collections import Counter

from tests.support.kafka import unique
from tests.support.ledger import rows_at
from tests.support.spans import agent_spans, request
from tests.support.waiting import eventually

APOLOGIES = """
graders: {no-apology: {type: contains, text: sorry, negate: true}}
monitors: {support: {graders: [no-apology]}}
"""


def kafka_section(topic, **more):
    return f"kafka: {json.dumps({'topics': [topic], 'group': unique('g'), 'session_timeout': 4} | more)}\n"


def counts(service):
    return {
        series["grader"]: (series["passed"], series["failed"], series["unknown"], series["errors"])
        for series in json.loads(service.get("/api/status")[1])["series"]
    }


def graded(service, passed, failed, unknown=0):
    """Waits for exactly these verdicts."""

    def reached():
        assert (found := counts(service)) == {"no-apology": (passed, failed, unknown, 0)}, found
        return True

    eventually(reached, every=0.3)


def reading(service, topic):
    return service.metric("tracegrade_consumer_lag_records", topic=topic) is not None


def dead_letters(service):
    return json.loads(service.get("/api/dead-letters")[1])


def whole(prefix, count):
    """One request for each of that many passing traces."""
    return [request(agent_spans(f"{prefix}{n}")) for n in range(count)]


def closings(database_url):
    return Counter(row.closed for llm_work in (True, False) for _, row in rows_at(database_url, llm_work))


def answer(n):
    return "sorry" if n % 5 == 0 else "here it is"
