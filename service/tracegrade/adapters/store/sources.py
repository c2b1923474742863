"""The Kafka topics that are read: what they looked like, where to begin, and how far re-keying has come."""

import math
from collections.abc import Mapping, Sequence

from msgspec import Struct

from tracegrade.adapters.store.database import Executor, insert_rows

# A source that appears this far behind the clock has history, which is read in its own time.
_HISTORY_SECONDS = 60
# A topic that only other replicas are configured to read holds the clock while they report on it,
# and for long enough that another can take over from one that dies.
_REPORTED_WITHIN_SECONDS = 60


class KnownTopic(Struct):
    name: str
    id: str | None
    partitions: int
    spread: int  # the number of partitions that trace ids are hashed over
    deleted: bool = False


class SourceProgress(Struct):
    time: float = -math.inf  # all that arrived before it has been re-keyed
    read_to: int | None = None


class RekeyClock(Struct):
    era: int
    time: float
    slowest: str
    slowest_read_to: int | None


async def lock_topics(tx: Executor) -> dict[str, KnownTopic]:
    """One process at a time compares them with Kafka, until its transaction ends."""
    await tx.execute("SELECT FROM installation FOR UPDATE")
    rows = await tx.fetch("SELECT name, id, partitions, spread, deleted FROM kafka_topics")
    return {row["name"]: KnownTopic(*row) for row in rows}


async def save_topic(tx: Executor, topic: KnownTopic) -> None:
    await tx.execute(
        """INSERT INTO kafka_topics VALUES ($1, $2, $3, $4, $5)
           ON CONFLICT (name) DO UPDATE SET id = $2, partitions = $3, spread = $4, deleted = $5""",
        topic.name,
        topic.id,
        topic.partitions,
        topic.spread,
        topic.deleted,
    )


async def spread_over(db: Executor, partitions: Mapping[str, int]) -> None:
    await db.execute(
        """UPDATE kafka_topics SET spread = new.partitions
           FROM unnest($1::text[], $2::int4[]) AS new (name, partitions) WHERE kafka_topics.name = new.name""",
        list(partitions),
        list(partitions.values()),
    )


async def has_started(db: Executor, group: str) -> bool:
    return bool(await db.fetchval("SELECT started_group = $1 FROM installation", group))


async def start_group(tx: Executor, group: str) -> bool:
    """True for the one caller that starts it. How far an earlier group had read no longer counts."""
    first = await tx.fetchval(
        "UPDATE installation SET started_group = $1 WHERE started_group IS DISTINCT FROM $1 RETURNING true",
        group,
    )
    if first:
        await tx.execute("UPDATE watermarks SET read_to = NULL")
    return bool(first)


async def has_read_kafka(db: Executor) -> bool:
    return bool(await db.fetchval("SELECT EXISTS (SELECT FROM checkpoints WHERE stream <> 'inbox')"))


async def set_start_offsets(tx: Executor, offsets: Mapping[str, int]) -> None:
    columns = {"source": "text", "start": "int8"}
    tail = "ON CONFLICT (source) DO UPDATE SET start = excluded.start"
    await insert_rows(tx, "start_offsets", columns, offsets.items(), tail)


async def start_at(tx: Executor, sources: Sequence[str], time: float | None = None) -> None:
    """Nothing reached these partitions before `time`, by default the clock's. Older timestamps are not history."""
    await tx.execute(
        """INSERT INTO watermarks (source, time)
           SELECT unnest($1::text[]), coalesce($2, time) FROM rekey_clock ORDER BY 1 ON CONFLICT DO NOTHING""",
        sources,
        time,
    )


async def start_offset(db: Executor, source: str) -> int | None:
    offset: int | None = await db.fetchval("SELECT start FROM start_offsets WHERE source = $1", source)
    return offset


async def clear_start_offset(db: Executor, source: str) -> None:
    await db.execute("DELETE FROM start_offsets WHERE source = $1", source)


async def source_progress(db: Executor, source: str) -> SourceProgress:
    """The further of the points reached by re-keying it and by assembling it as a keyed partition."""
    row = await db.fetchrow(
        """SELECT coalesce(greatest(time, resume_clock), '-infinity'), greatest(read_to, resume)
           FROM watermarks FULL JOIN balances ON stream = source LEFT JOIN checkpoints USING (stream)
           WHERE coalesce(source, stream) = $1""",
        source,
    )
    return SourceProgress(*row) if row else SourceProgress()


async def finished_offsets(db: Executor, sources: Sequence[str]) -> dict[str, int]:
    """For each partition that was ever read, the first offset that was still needed."""
    rows = await db.fetch(
        """SELECT source, coalesce(resume, read_to) FROM unnest($1::text[]) AS source
           LEFT JOIN checkpoints ON stream = source LEFT JOIN watermarks USING (source)""",
        sources,
    )
    return {source: offset for source, offset in rows if offset is not None}


async def forget_topic(tx: Executor, topic: KnownTopic, sources: Sequence[str]) -> None:
    """Its successor uses the same offsets, so its dead letters make way too."""
    await tx.execute("DELETE FROM watermarks WHERE source = ANY($1::text[])", sources)
    await tx.execute("DELETE FROM refill_points WHERE source = ANY($1::text[])", sources)
    await tx.execute(
        """UPDATE dead_letters SET position = format('%s (until %s) %s', $1::text, now(), position)
           WHERE starts_with(position, $1 || ':')""",
        topic.name,
    )


async def share_progress(
    db: Executor,
    own: Mapping[str, SourceProgress],
    sources: Sequence[str],
    missing: Sequence[str],
    destination: tuple[str, str | None],
    look_back: float = 0,
) -> RekeyClock:
    """Publishes how far our partitions have been re-keyed, and returns the time of the slowest of anyone's.

    `sources` are the partitions that must have reported, and `missing` the topics that no longer can.
    `destination` is the rekey topic's name and id. Progress into one that has been replaced does not count.
    Other topics are awaited if they were reported on in the last minute, or the last `look_back` seconds.
    """
    row = await db.fetchrow(
        f"""WITH saved AS (
               INSERT INTO watermarks (source, time, read_to, updated_at)
               SELECT *, now() FROM unnest($1::text[], $2::float8[], $3::int8[])
               WHERE (SELECT id <> $7 FROM kafka_topics WHERE name = $6 FOR SHARE) IS NOT TRUE ORDER BY 1
               ON CONFLICT (source) DO UPDATE SET time = greatest(watermarks.time, excluded.time),
                   read_to = CASE WHEN excluded.time > watermarks.time THEN excluded.read_to
                       ELSE greatest(watermarks.read_to, excluded.read_to) END,
                   updated_at = now()
               RETURNING source, time, read_to),
           awaited AS (
               SELECT unnest($4::text[]) AS source UNION
               SELECT name || ':' || generate_series(0, partitions - 1) FROM kafka_topics
               WHERE NOT deleted AND name <> ALL($5::text[]) AND name IN (
                   SELECT split_part(source, ':', 1) FROM watermarks
                   WHERE updated_at > now() - make_interval(secs => $8))),
           slowest AS (
               SELECT source, coalesce(saved.time, stored.time, '-infinity') AS time,
                   coalesce(saved.read_to, stored.read_to) AS read_to
               FROM awaited LEFT JOIN saved USING (source) LEFT JOIN watermarks stored USING (source)
               ORDER BY 2, 1 LIMIT 1),
           seen AS (
               SELECT era, EXISTS (SELECT FROM saved WHERE saved.time < clock.time - {_HISTORY_SECONDS}) AS history
               FROM rekey_clock clock),
           moved AS (
               UPDATE rekey_clock clock SET era = clock.era + history::int, time = slowest.time FROM slowest, seen
               WHERE clock.era = seen.era AND (history OR slowest.time > clock.time) RETURNING clock.era)
           SELECT coalesce((SELECT era FROM moved), seen.era + history::int), slowest.time, source, read_to
           FROM slowest, seen""",
        list(own),
        [progress.time for progress in own.values()],
        [progress.read_to for progress in own.values()],
        sources,
        missing,
        *destination,
        max(look_back, _REPORTED_WITHIN_SECONDS),
    )
    assert row is not None
    return RekeyClock(*row)
