"""Kafka in memory: topics, groups, and as much of aiokafka's consumer as tracegrade calls."""

import asyncio
from collections import defaultdict

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import CommitFailedError, UnknownTopicOrPartitionError

from tracegrade.adapters.kafka.topics import KafkaTopic, Layout


class Log:
    """Also stands in for the broker connection."""

    def __init__(self, clock, chance, hazard):
        self.clock, self.chance, self.hazard = clock, chance, hazard
        self.topics = {}  # name -> partitions -> records
        self.ids = {}
        self.commits = {}
        self.groups = defaultdict(list)
        self.unbalanced = set()
        self.late_share = self.lost_commit_share = 0.0
        self.fetch_sizes = [3, 50, 50, 50]
        self.stamps_records = False  # LogAppendTime

    def create(self, topic, partitions):
        self.topics[topic] = [[] for _ in range(partitions)]
        self.ids[topic] = f"{self.chance.getrandbits(64):x}"

    def delete(self, topic):
        del self.topics[topic]
        self.commits = {key: offset for key, offset in self.commits.items() if key[1].topic != topic}

    def records(self, partition):
        partitions = self.topics.get(partition.topic, ())
        return partitions[partition.partition] if partition.partition < len(partitions) else []

    def append(self, topic, number, value, timestamp):
        records = self.topics[topic][number]
        stamp = round(timestamp * 1000), int(self.stamps_records)
        records.append(
            ConsumerRecord(topic, number, len(records), *stamp, b"k", value, None, 1, len(value), ())
        )

    async def publish(self, payload, topic, partition, no_confirm):
        await self.hazard()
        if partition >= len(self.topics.get(topic, ())):
            raise UnknownTopicOrPartitionError
        self.append(topic, partition, payload, self.clock.time())
        acknowledged = asyncio.Future()
        acknowledged.set_result(self.topics[topic][partition][-1])
        return acknowledged

    async def describe(self, names):
        found = {
            name: KafkaTopic(self.ids[name], len(self.topics[name])) for name in names if name in self.topics
        }
        return Layout("simulated", found, set(names) - found.keys())

    def join(self, consumer):
        self.groups[consumer.group].append(consumer)
        self.unbalanced.add(consumer.group)

    def leave(self, consumer):
        if consumer in self.groups[consumer.group]:
            self.groups[consumer.group].remove(consumer)
            self.unbalanced.add(consumer.group)

    async def rebalance(self):
        while self.unbalanced:
            group = min(self.unbalanced)
            self.unbalanced.remove(group)
            consumers = self.groups[group]
            shares = {consumer: set() for consumer in consumers}
            for consumer in consumers:
                await consumer.member.on_partitions_revoked(consumer.assignment())
            for topic, partitions in self.topics.items():
                if readers := [consumer for consumer in consumers if topic in consumer.member.topics]:
                    for number in range(len(partitions)):
                        shares[self.chance.choice(readers)].add(TopicPartition(topic, number))
            for consumer, share in shares.items():
                consumer.assign(share)
                await consumer.member.on_partitions_assigned(share)


class Consumer:
    def __init__(self, log, member, group):
        self.log, self.member, self.group = log, member, group
        self.assign(())

    def assign(self, partitions):
        self._positions = {p: self.log.commits.get((self.group, p), 0) for p in sorted(partitions)}
        self._paused, self._answers = set(), {}

    async def getmany(self, *partitions, timeout_ms=0, max_records=None):
        """Now and then a partition's answer is late, or holds only some of its records."""
        fetched, chance = {}, self.log.chance
        for partition, position in self._positions.items():
            if partitions or partition in self._paused or chance.random() < self.log.late_share:
                continue
            if partition.topic not in self.log.topics:
                continue
            records = self.log.records(partition)
            position = position if position <= len(records) else 0
            batch = records[position : position + min(max_records, chance.choice(self.log.fetch_sizes))]
            self._positions[partition] = position + len(batch)
            self._answers[partition] = len(records), self.log.clock.time() * 1000
            if batch:
                fetched[partition] = batch
        return fetched

    def assignment(self):
        return set(self._positions)

    async def position(self, partition):
        return self._positions[partition]

    def seek(self, partition, offset):
        self._positions[partition] = offset

    def highwater(self, partition):
        return self._answers.get(partition, (None, None))[0]

    def last_poll_timestamp(self, partition):
        return self._answers.get(partition, (None, None))[1]

    def paused(self):
        return self._paused

    def pause(self, *partitions):
        self._paused.update(partitions)

    def resume(self, *partitions):
        self._paused.difference_update(partitions)

    async def beginning_offsets(self, partitions):
        return dict.fromkeys(partitions, 0)

    async def end_offsets(self, partitions):
        return {partition: len(self.log.records(partition)) for partition in partitions}

    async def offsets_for_times(self, times):
        return {
            partition: next((each for each in self.log.records(partition) if each.timestamp >= since), None)
            for partition, since in times.items()
        }

    async def committed(self, partition):
        return self.log.commits.get((self.group, partition))

    async def commit(self, offsets):
        if self not in self.log.groups[self.group] or self.log.chance.random() < self.log.lost_commit_share:
            raise CommitFailedError
        self.log.commits |= {(self.group, p): at for p, at in offsets.items() if p.topic in self.log.topics}
