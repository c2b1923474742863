"""What the Kafka tests share."""

import json
from collections import Counter

from tests.support.kafka import unique
from tests.support.ledger import rows_at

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


def closings(database_url):
    return Counter(row.closed for llm_work in (True, False) for _, row in rows_at(database_url, llm_work))


def answer(n):
    return "sorry" if n % 5 == 0 else "here it is"
