"""Records that the first release left in tracegrade's own topics are read."""

import json

from tests.support.kafka import create_topic, produce, unique
from tests.support.service import Service
from tests.support.spans import agent_spans, request
from tests.support.waiting import eventually
from tests.upgrade.installation import PROTOBUF, record
from tests.upgrade.released import counts, get, post


async def test_open_traces_and_unread_requests_are_graded_once(kafka, database_url, released_env):
    topic = await create_topic(kafka, partitions=1)
    config = f"""
kafka: {json.dumps({"topics": [topic], "group": unique("upgrade"), "partitions": 1})}
assembly: {{quiet: 1s, idle: 20m}}
graders: {{polite: {{type: contains, text: WRONG, negate: true}}}}
monitors: {{support: {{graders: [polite]}}}}
"""
    *children, root = agent_spans("open", "WRONG")
    await produce(kafka, topic, [request(children), request(agent_spans("whole"))])
    with Service(config, database_url, kafka, ["--role", "api"], released_env) as api:
        with Service(config, database_url, kafka, ["--role", "consumer"], released_env) as consumer:
            # The source is committed past the children, so only the rekey topic can give them again.
            eventually(lambda: counts(api, "support") == {"polite": (1, 0, 0)}, every=0.5)
            assert consumer.stop() == 0
        # These wait in the ingest topic.
        post(api, "/v1/records", [record("support", "unread")])
        assert api.post("/v1/traces", request(agent_spans("unread")), PROTOBUF)[0] == 200

    await produce(kafka, topic, [request([root])])
    with Service(config, database_url, kafka) as service:
        eventually(lambda: counts(service, "support") == {"polite": (3, 1, 0)}, every=0.5)
        assert get(service, "/api/dead-letters") == []
