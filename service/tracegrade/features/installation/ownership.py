"""Keeps a second installation off this one's Kafka group and topics.

Each name has a group `<name>.owner`, which nobody joins. Its commits begin with the owner's id.
"""

import asyncio
import logging

from aiokafka.errors import GroupAuthorizationFailedError, KafkaError, TopicAuthorizationFailedError
from faststream.kafka import KafkaBroker
from msgspec import Struct

from tracegrade.adapters.kafka.connection import ensure_own_topics, kafka_broker
from tracegrade.adapters.kafka.offsets import commit_note, commit_notes
from tracegrade.adapters.kafka.topics import describe
from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.installation import (
    KafkaPlace,
    installation_id,
    kafka_place,
    rename_installation,
    settle_in_kafka,
)
from tracegrade.adapters.store.sources import has_read_kafka, spread_over
from tracegrade.core.config.kafka import KafkaConfig
from tracegrade.core.errors import BadInput, Unavailable
from tracegrade.features.installation.membership import OWN_DATABASE, require_own_group
from tracegrade.features.runtime import Runtime

logger = logging.getLogger(__name__)

_RIVAL_SECONDS = 0.25  # for the mark of an installation that starts in the same moment to arrive
_FORBIDDEN = (GroupAuthorizationFailedError, TopicAuthorizationFailedError)


class _Mark(Struct):
    setting: str
    name: str
    topic: str  # a commit is always for some topic

    @property
    def group(self) -> str:
        return f"{self.name}.owner"


async def take_ownership(runtime: Runtime, broker: KafkaBroker) -> None:
    """Creates our topics and marks them. Raises BadInput, before either, if they are another installation's.

    Kafka forgets a mark after a week by default, so a running consumer does this again now and then.
    """
    config, db = runtime.config.kafka, runtime.db
    place = KafkaPlace((await describe(broker, config.own_topics)).cluster, config.group)
    own_id = await installation_id(db)
    await _require_own_place(runtime, place)
    marked = await check_ownership(db, broker, config)
    await ensure_own_topics(broker, config)
    if await _mark(broker, config, own_id) and not marked:
        await asyncio.sleep(_RIVAL_SECONDS)
        await check_ownership(db, broker, config)
    await settle_in_kafka(db, place)
    await _require_own_place(runtime, place)


async def check_ownership(db: Executor, broker: KafkaBroker, config: KafkaConfig) -> bool:
    """Raises BadInput if the group or a topic is another installation's. Returns whether any is marked as ours."""
    own_id = await installation_id(db)
    try:
        # Read before the marks: a replica of ours writes them before it commits here.
        assembled = bool(await commit_notes(broker, f"{config.group}.assemble"))
    except _FORBIDDEN:
        assembled = False
    marked = False
    for mark in _marks(config):
        try:
            owners = {note.partition(" ")[0] for note in (await commit_notes(broker, mark.group)).values()}
        except _FORBIDDEN:
            continue
        # Version 0.1.0 leaves no mark, but only it can have used the group if this database never has.
        unmarked_user = mark.setting == "group" and not owners and assembled and not await has_read_kafka(db)
        if owners - {own_id} or unmarked_user:
            raise BadInput(
                f"kafka.{mark.setting} {mark.name!r} belongs to another installation, which has its own "
                f"database. Give this one another kafka.{mark.setting}. If that one is gone for good, run "
                "`tracegrade adopt`."
            )
        marked |= bool(owners)
    return marked


async def adopt(runtime: Runtime) -> None:
    """Makes the configured name, cluster, group and topics this database's, whoever had them, and as they are now."""
    config, db = runtime.config.kafka, runtime.db
    renamed = await rename_installation(db, runtime.settings.installation)
    if not runtime.settings.kafka_bootstrap_servers:
        if renamed:
            return
        raise BadInput("set TRACEGRADE_KAFKA_BOOTSTRAP_SERVERS: without Kafka there is nothing to adopt")
    broker = kafka_broker(config, runtime.settings)
    try:
        await broker.connect()
        await ensure_own_topics(broker, config)
        layout = await describe(broker, [*config.source_topics, *config.own_topics])
        await _mark(broker, config, await installation_id(db), everywhere=True)
    except KafkaError as error:
        raise Unavailable(f"Kafka failed with {type(error).__name__}; try `check --connect`") from error
    finally:
        await broker.stop()
    await settle_in_kafka(db, KafkaPlace(layout.cluster, config.group), move=True)
    await spread_over(db, {name: topic.partitions for name, topic in layout.topics.items()})


async def _require_own_place(runtime: Runtime, place: KafkaPlace) -> None:
    await require_own_group(runtime)
    settled = await kafka_place(runtime.db)
    if settled and settled.cluster != place.cluster:
        raise BadInput(
            f"this database belongs to an installation on the Kafka cluster {settled.cluster}, not "
            f"{place.cluster}. {OWN_DATABASE} If that one has moved, stop it and run `tracegrade adopt`."
        )


async def _mark(broker: KafkaBroker, config: KafkaConfig, own_id: str, *, everywhere: bool = False) -> bool:
    """Returns whether any mark could be written. With `everywhere`, earlier owners' marks are overwritten."""
    written = False
    for mark in _marks(config):
        try:
            earlier = await commit_notes(broker, mark.group) if everywhere else {}
            for topic in {mark.topic, *(partition.topic for partition in earlier)}:
                await commit_note(broker, mark.group, topic, own_id)
            written = True
        except _FORBIDDEN:
            logger.warning(
                "a second installation cannot be kept off this name; allow Read on its owner group",
                extra={"group": mark.group},
            )
    return written


def _marks(config: KafkaConfig) -> list[_Mark]:
    return [
        _Mark("group", config.group, config.ingest_topic),
        _Mark("rekey_topic", config.rekey_topic, config.rekey_topic),
        _Mark("ingest_topic", config.ingest_topic, config.ingest_topic),
    ]
