"""The installation that a database belongs to: its identity, its place in Kafka and its running processes."""

from datetime import datetime

import msgspec
from msgspec import Struct

from tracegrade.adapters.store.database import Executor, to_json

LIVE_SECONDS = 8  # a process that has been silent for longer is taken for gone


class KafkaPlace(Struct):
    cluster: str
    group: str


class ConfigOutline(Struct):
    """What tells one installation's configuration from another's."""

    monitors: list[str]
    source_topics: list[str]  # none without Kafka
    retention: dict[str, float]
    digest: str
    name: str | None = None


class RunningConfiguration(Struct):
    since: datetime  # when the oldest of its processes started
    processes: list[str]
    monitors: list[str]
    source_topics: list[str]


class Process(Struct):
    id: str
    earlier: bool  # it started before the process that asks
    seen_at: float
    outline: ConfigOutline


async def installation_id(db: Executor) -> str:
    """A UUID, made with the schema and never changed. It is no secret."""
    return str(await db.fetchval("SELECT id FROM installation"))


async def settle_name(db: Executor, name: str | None) -> str | None:
    """The first name stands. Returns it."""
    await db.execute("UPDATE installation SET name = $1 WHERE name IS NULL AND $1::text IS NOT NULL", name)
    settled: str | None = await db.fetchval("SELECT name FROM installation")
    return settled


async def rename_installation(db: Executor, name: str | None) -> bool:
    """Returns whether its name was another."""
    query = "UPDATE installation SET name = $1 WHERE name IS DISTINCT FROM $1 RETURNING true"
    return bool(await db.fetchval(query, name))


async def new_signature(db: Executor) -> str:
    signature = await db.fetchval(
        """WITH old AS (DELETE FROM group_signatures WHERE made_at < now() - interval '10 minutes')
           INSERT INTO group_signatures DEFAULT VALUES RETURNING signature"""
    )
    return str(signature)


async def is_own_signature(db: Executor, signature: str) -> bool:
    query = "SELECT EXISTS (SELECT FROM group_signatures WHERE signature::text = $1)"
    return bool(await db.fetchval(query, signature))


async def kafka_place(db: Executor) -> KafkaPlace | None:
    row = await db.fetchrow(
        "SELECT kafka_cluster, kafka_group FROM installation WHERE kafka_group IS NOT NULL"
    )
    return KafkaPlace(*row) if row else None


async def settle_in_kafka(db: Executor, place: KafkaPlace, *, move: bool = False) -> None:
    """The first place stands, unless `move`."""
    await db.execute(
        "UPDATE installation SET kafka_cluster = $1, kafka_group = $2 WHERE kafka_group IS NULL OR $3",
        place.cluster,
        place.group,
        move,
    )


async def report_process(db: Executor, process_id: str, outline: ConfigOutline) -> list[Process]:
    """Says that this process runs, and returns the others that do."""
    started_at = await db.fetchval(
        """INSERT INTO processes (id, outline) VALUES ($1, $2)
           ON CONFLICT (id) DO UPDATE SET seen_at = now(), outline = excluded.outline RETURNING started_at""",
        process_id,
        to_json(outline),
    )
    rows = await db.fetch(
        """SELECT id, (started_at, id) < ($2, $1), extract(epoch FROM seen_at)::float8, outline FROM processes
           WHERE id <> $1 AND seen_at > now() - make_interval(secs => $3)""",
        process_id,
        started_at,
        LIVE_SECONDS,
    )
    return [Process(row[0], row[1], row[2], msgspec.json.decode(row[3], type=ConfigOutline)) for row in rows]


async def running_configurations(db: Executor) -> list[RunningConfiguration]:
    """Oldest first."""
    rows = await db.fetch(
        """SELECT id, started_at, outline FROM processes
           WHERE seen_at > now() - make_interval(secs => $1) ORDER BY started_at, id""",
        LIVE_SECONDS,
    )
    by_digest: dict[str, RunningConfiguration] = {}
    for process_id, started_at, stored in rows:
        outline = msgspec.json.decode(stored, type=ConfigOutline)
        first = RunningConfiguration(started_at, [], outline.monitors, outline.source_topics)
        by_digest.setdefault(outline.digest, first).processes.append(process_id)
    return list(by_digest.values())


async def remove_process(db: Executor, process_id: str) -> None:
    """Also clears away those that died without saying so."""
    await db.execute("DELETE FROM processes WHERE id = $1 OR seen_at < now() - interval '1 day'", process_id)
