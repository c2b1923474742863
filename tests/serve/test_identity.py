"""A second installation is refused with the remedy, and a rolling update is not."""

import subprocess
from functools import partial

import pytest

from tests.serve.common import graded, kafka_section, reading, whole
from tests.support.kafka import create_topic, produce, unique
from tests.support.marks import slow
from tests.support.postgres import fresh_database, psql
from tests.support.service import TRACEGRADE, Service
from tests.support.waiting import eventually
from tracegrade.core.errors import BadInput
from tracegrade.features.installation.membership import Membership
from tracegrade.features.installation.ownership import adopt
from tracegrade.features.intake.kafka import KafkaTransport


def monitors(*names):
    body = ", ".join(f"{name}: {{graders: [no-apology]}}" for name in names)
    return f"graders: {{no-apology: {{type: contains, text: sorry, negate: true}}}}\nmonitors: {{{body}}}\n"


@pytest.fixture
def on_kafka(make_runtime, kafka):
    return partial(make_runtime, kafka_bootstrap_servers=kafka)


async def connect(runtime):
    transport = KafkaTransport(runtime)
    await transport.connect()
    await transport.close()


async def test_the_group_and_topics_of_another_database_are_refused_until_adopted(on_kafka, db):
    group = unique("g")
    await connect(await on_kafka(f"kafka: {{group: {group}}}"))
    await db.execute("UPDATE installation SET id = DEFAULT, kafka_group = NULL")  # as a new database is
    for section, setting in (
        (f"group: {group}", "group"),
        (f"group: {unique('g')}, rekey_topic: {group}.rekey", "rekey_topic"),
        (f"group: {unique('g')}, ingest_topic: {group}.rekey", "ingest_topic"),
    ):
        with pytest.raises(
            BadInput, match=rf"another installation.* Give this one another kafka\.{setting}\."
        ):
            await connect(await on_kafka(f"kafka: {{{section}}}"))
    heir = await on_kafka(f"kafka: {{group: {group}}}")
    await adopt(heir)
    await connect(heir)


async def test_a_database_is_refused_to_another_group_or_cluster_until_adopted(on_kafka, db):
    await connect(await on_kafka(f"kafka: {{group: {unique('g')}}}"))
    other = await on_kafka(f"kafka: {{group: {unique('g')}}}")
    with pytest.raises(BadInput, match="its own database"):
        await Membership(other).join()
    await adopt(other)
    await Membership(other).join()
    await db.execute("UPDATE installation SET kafka_cluster = 'elsewhere'")
    with pytest.raises(BadInput, match="on the Kafka cluster elsewhere"):
        await connect(other)


async def test_replicas_may_differ_but_the_longest_retention_holds(make_runtime):
    old = Membership(await make_runtime(monitors("support")))
    new = Membership(await make_runtime(monitors("support", "sales") + "retention: {samples: 20s}"))
    await old.join()
    await new.join()
    assert (await old.may_expire(), await new.may_expire()) == (True, False)
    await old.leave()
    assert await new.may_expire()


def test_without_kafka_a_stranger_is_refused_while_the_first_runs(database_url, cli):
    with Service(monitors("production"), database_url) as production:
        refused = cli("serve", "--port", "0", config=monitors("staging"), code=2)
        assert "only production" in refused.stderr and "its own database" in refused.stderr
        assert production.get("/readyz")[0] == 200


@slow
async def test_a_rolling_update_adds_a_topic_while_staging_is_refused(kafka, database_url, postgres_url):
    first, second, group = await create_topic(kafka), await create_topic(kafka), unique("g")
    quick = "assembly: {quiet: 1s}\n"
    before = kafka_section(first, group=group) + quick + monitors("support")
    after = kafka_section(first, group=group, topics=[first, second]) + quick + monitors("support")
    with Service(before, database_url, kafka) as old:
        await produce(kafka, first, whole("before", 20))
        graded(old, 20, 0)
        with fresh_database(postgres_url) as its_own:
            staging = subprocess.run(
                [*TRACEGRADE, "serve", "--port", "0", "--config", old.config_path],
                env=old.env | {"TRACEGRADE_DATABASE_URL": its_own},
                capture_output=True,
                text=True,
                timeout=120,
            )
            assert staging.returncode == 2 and "another kafka.group" in staging.stderr
        with Service(after, database_url, kafka) as new:
            eventually(lambda: reading(new, second))
            await produce(kafka, first, whole("during", 20))
            await produce(kafka, second, whole("added", 20))
            graded(new, 60, 0)
            assert old.metric("tracegrade_configurations") == 2
            assert old.stop() == 0
            await produce(kafka, first, whole("after", 20))
            graded(new, 80, 0)
            assert psql(database_url, "SELECT count(*) FROM processes") == "1"
