"""A second installation is refused with the remedy, and a rolling update is not."""

import asyncio
import subprocess
from functools import partial

import pytest

from tests.serve.common import graded, kafka_section, reading, whole
from tests.support.kafka import create_topic, produce, unique
from tests.support.marks import slow
from tests.support.postgres import fresh_database, psql
from tests.support.process import run
from tests.support.service import TRACEGRADE, Service
from tests.support.waiting import eventually
from tracegrade.adapters.store.local.binaries import postgres_binaries
from tracegrade.core.errors import BadInput
from tracegrade.features.installation import copies
from tracegrade.features.installation.membership import Membership
from tracegrade.features.installation.ownership import adopt
from tracegrade.features.intake.kafka import KafkaTransport
from tracegrade.features.reports.status import status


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


async def test_status_shows_a_twin_that_differs_only_in_a_filter_and_gives_the_remedy(make_runtime, cli):
    filtered = monitors("support").replace("{graders: [", "{where: {service: staging}, graders: [")
    runtimes = [await make_runtime(text) for text in (monitors("support"), monitors("support"), filtered)]
    members = [Membership(runtime) for runtime in runtimes]
    for member in members:
        await member.join()
    assert [len(each.processes) for each in (await status(runtimes[0])).configurations] == [2, 1]
    await runtimes[0].db.execute("UPDATE processes SET seen_at = now() + interval '1 hour'")
    assert "give it its own database" in cli("status", config=filtered).stdout
    await members[2].leave()
    assert len((await status(runtimes[0])).configurations) == 1


async def joins_beside(running, newcomer):
    """Whether the newcomer is let in, or else why not."""
    first = Membership(running)
    await first.join()
    second = Membership(newcomer)
    joining = asyncio.create_task(second.join())
    while not joining.done():
        await first.renew()
        await asyncio.sleep(0.1)
    await first.leave()
    await second.leave()
    return str(joining.exception() or "admitted")


async def test_the_same_monitors_on_other_topics_are_another_installation(on_kafka):
    production = await on_kafka(monitors("support") + "kafka: {topics: [live]}")
    staging = await on_kafka(monitors("support") + "kafka: {topics: [staged]}")
    renamed = await on_kafka(monitors("helpdesk") + "kafka: {topics: [live, more]}")
    assert "reads none of these topics, only live" in await joins_beside(production, staging)
    assert await joins_beside(production, renamed) == "admitted"


async def test_names_tell_an_update_of_everything_from_a_twin(make_runtime):
    production = await make_runtime(monitors("support"), installation="production")
    renamed = await make_runtime(monitors("helpdesk"), installation="production")
    staging = await make_runtime(monitors("support"), installation="staging")
    assert await joins_beside(production, renamed) == "admitted"
    assert "belongs to 'production'" in await joins_beside(production, staging)
    for stranger in staging, await make_runtime(monitors("support")):  # also while production is stopped
        with pytest.raises(BadInput, match="belongs to the installation 'production'"):
            await Membership(stranger).join()
    await adopt(staging)
    await Membership(staging).join()


async def test_unknown_signatures_are_a_copy_only_while_they_change(on_kafka, db, monkeypatch):
    runtime = await on_kafka(f"kafka: {{group: {unique('g')}}}")
    transport = KafkaTransport(runtime)
    await transport.connect()
    original, copy = (copies.Signer(runtime, transport.broker) for _ in range(2))

    async def unknown(*ignored):
        return False

    try:
        await original.sign()
        monkeypatch.setattr(copies, "is_own_signature", unknown)
        refusal = asyncio.create_task(copy.sign())
        while not refusal.done():
            await original.sign()
        assert "a copy of this one" in str(refusal.exception())
        monkeypatch.setattr(copies, "_PATIENCE_SECONDS", 0.3)
        await copy.sign()  # the original has stopped, so this is a restored backup
    finally:
        await transport.close()


@slow
async def test_a_copy_of_the_database_is_refused_until_the_original_stops(
    kafka, database_url, postgres_url, tmp_path
):
    topic, dump = await create_topic(kafka), tmp_path / "dump"
    config = kafka_section(topic) + "assembly: {quiet: 1s}\n" + monitors("support")
    with Service(config, database_url, kafka) as original, fresh_database(postgres_url) as copied:
        await produce(kafka, topic, whole("before", 20))
        graded(original, 20, 0)
        run(postgres_binaries() / "pg_dump", "--file", dump, database_url)
        run(postgres_binaries() / "psql", "--no-psqlrc", "--file", dump, copied)
        with (
            pytest.raises(RuntimeError, match=r"(?s)exited 2.*a copy of this one"),
            Service(config, copied, kafka),
        ):
            pass
        await produce(kafka, topic, whole("after", 20))
        graded(original, 40, 0)
        original.stop()
        with Service(config, copied, kafka) as restored:
            graded(restored, 40, 0)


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
