"""A broker with a policy like the one that MSK Serverless documents: capped sizes, and few settings allowed."""

import os

from tests.serve.common import APOLOGIES, dead_letters, graded, kafka_section
from tests.support.kafka import Kafka, create_topic, produce
from tests.support.marks import slow
from tests.support.process import TOOLS, run, tool
from tests.support.service import Service
from tests.support.spans import agent_spans, request, span

POLICY = """
import java.util.*;
import org.apache.kafka.common.errors.PolicyViolationException;

public class Capped implements org.apache.kafka.server.policy.CreateTopicPolicy {
    static final Set<String> ALLOWED =
        Set.of("cleanup.policy", "max.message.bytes", "message.timestamp.type", "retention.ms");

    public void validate(RequestMetadata topic) {
        if (topic.topic().startsWith("__")) return;
        if (!ALLOWED.containsAll(topic.configs().keySet())) throw new PolicyViolationException("not editable");
        if (Long.parseLong(topic.configs().getOrDefault("max.message.bytes", "0")) > 8388608)
            throw new PolicyViolationException("too large");
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
"""


class CappedKafka(Kafka):
    def __init__(self):
        super().__init__(settings={"create.topic.policy.class.name": "Capped", "message.max.bytes": 1048588})

    def prepare(self):
        (self.folder / "Capped.java").write_text(POLICY)
        run(tool("javac"), "-cp", TOOLS / "kafka/*", self.folder / "Capped.java")
        super().prepare()

    def _java(self):
        *command, jars = super()._java()
        return [*command, f"{jars}{os.pathsep}{self.folder}"]


@slow
async def test_topics_are_made_with_what_the_broker_allows(database_url, cli):
    with CappedKafka() as kafka:
        topic = await create_topic(kafka.address, configs={"max.message.bytes": "8388608"})
        config = kafka_section(topic) + "assembly: {quiet: 1s}" + APOLOGIES
        env = {"TRACEGRADE_KAFKA_BOOTSTRAP_SERVERS": kafka.address}
        cli("check", "--connect", config=config, env=env)
        screenshot = {"openinference.span.kind": "TOOL", "output.value": os.urandom(3 * 2**20).hex()}
        await produce(kafka.address, topic, [request([span("big", 9, 1, screenshot), *agent_spans("big")])])
        with Service(config, database_url, kafka.address) as service:
            graded(service, 1, 0)
            assert dead_letters(service) == []
        cli("check", "--connect", config=config, env=env)
