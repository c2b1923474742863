"""One seeded schedule: traffic, consumer processes that take turns, and what operators and failures do to them."""

import asyncio
import functools
import inspect
import json
import random
import sys
import zlib
from collections import Counter
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

from aiokafka.errors import KafkaError

from tests.simulation.log import Consumer, Log
from tests.simulation.store import MemoryStore
from tests.simulation.traffic import IDLE, MAX_AGE, MAX_PAUSE, QUIET, scripted_run
from tracegrade.adapters.store import balances, dead_letters, ledger
from tracegrade.adapters.store.checkpoints import Fenced
from tracegrade.core.config.graders import build_graders
from tracegrade.core.config.model import Config
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.features.intake import commit, group, topics
from tracegrade.features.intake.kafka import KafkaTransport
from tracegrade.features.loops import Interrupted, Pulses

TICK = 2
EPOCH = 1_800_000_000
WARM_UP, BUSY = 14, 70  # runs start, and faults come, in these seconds after the warm-up
REKEY, INGEST = "tracegrade.rekey", "tracegrade.ingest"
POISON = b"\x0a\xff\xff\xff"
FAULTS = ["kill", "crash", "stop", "freeze", "outage", "rebalance", "lose_database", "poison"]
TOPIC_CHANGES = [
    "add_partition",
    "add_rekey_partition",
    "add_topic",
    "recreate_topic",
    "recreate_rekey_topic",
]


class Crash(BaseException):
    """The process dies in the middle of a turn."""


class Stage:
    """Points the product's clock, broker and (unless `real_store`) store at the world that is running."""

    def __init__(self, monkeypatch, real_store=False):
        self.world = None
        clock = SimpleNamespace(
            time=lambda: self.world.now, monotonic=lambda: self.world.now, thread_time=lambda: 0
        )
        modules = [module for name, module in sys.modules.items() if name.startswith("tracegrade.")]
        for module in modules:
            if module.__name__.startswith(("tracegrade.features.intake", "tracegrade.features.loops")):
                monkeypatch.setattr(module, "time", clock, raising=False)
            for name, value in list(vars(module).items()):
                in_store = inspect.isfunction(value) and value.__module__.startswith(
                    "tracegrade.adapters.store"
                )
                if in_store and not real_store and hasattr(MemoryStore, name):
                    monkeypatch.setattr(module, name, self._in_memory(name))
        write_effects = commit.write_effects

        async def counted(tx, effects, sinks):
            for delta in effects.deltas.values():
                self.world.counted += delta.tally.seen
            await write_effects(tx, effects, sinks)

        monkeypatch.setattr(commit, "write_effects", counted)
        monkeypatch.setattr(group, "rest", lambda stop, seconds: asyncio.sleep(0))
        monkeypatch.setattr(topics, "describe", Log.describe)

    def _in_memory(self, name):
        return lambda db, *args, **named: getattr(self.world.db, name)(*args, **named)

    async def run(self, seed, db=None):
        self.world = World(seed, db)
        await self.world.run()
        return self.world


@functools.cache
def configured(keyed, source_topics):
    rules = {"quiet": QUIET, "idle": IDLE, "max_pause": MAX_PAUSE, "max_age": MAX_AGE}
    config = Config.model_validate(
        {
            "kafka": {"topics": source_topics, "keyed": keyed},
            "assembly": rules,
            "graders": {"no-apology": {"type": "contains", "text": "sorry", "negate": True}},
            "monitors": {"support": {"graders": ["no-apology"], "keep_per_minute": 0}},
        }
    )
    return {
        "config": config,
        "graders": build_graders(config),
        "redactor": Redactor(config.redaction, b"key"),
    }


class Connection:
    """One process's way to the database. It can break before a transaction, or lose the answer to a commit."""

    def __init__(self, world):
        self._world = world

    def __getattr__(self, name):
        return getattr(self._world.db, name)

    @asynccontextmanager
    async def transaction(self):
        self._world.may_crash()
        if self._world.now < self._world.database_down_until:
            raise ConnectionRefusedError
        async with self._world.db.transaction() as tx:
            yield tx
        self._world.may_crash()


class Process:
    """A consumer process: what `KafkaTransport.consume` does, a turn at a time."""

    def __init__(self, world):
        self.world = world
        self.consumers, self.watch = [], None
        self.back_at, self.is_frozen = 0, False

    async def turn(self):
        if self.world.now < self.back_at:
            return
        try:
            with suppress(ConnectionRefusedError):
                await self._turn()
        except Crash:
            self.kill(self.world.chance.choice([0, 10]))

    async def _turn(self):
        log = self.world.log
        if self.watch is None:
            await self._start()
        if not self.is_frozen:
            await log.rebalance()
            with suppress(Interrupted):
                await self.watch.check()
        for consumer in self.consumers:
            if not self.watch.outdated.is_set():
                await consumer.member._poll_and_process(self.watch.outdated)
        if self.is_frozen:  # only now does it find that its group has gone on without it
            self.is_frozen = False
            for consumer in self.consumers:
                log.join(consumer)
        if self.watch.outdated.is_set():
            await self.stop(0)

    async def _start(self):
        world, pulses = self.world, Pulses()
        pulses.blocked = lambda loop, error: world.errors.append(error)
        runtime = SimpleNamespace(
            db=Connection(world), pulses=pulses, **configured(world.keyed, world.sources)
        )
        transport = KafkaTransport.__new__(KafkaTransport)
        transport._runtime, transport._config, transport.broker = runtime, runtime.config.kafka, world.log
        watch = topics.TopicWatch(runtime, world.log)
        await watch.begin()
        self.watch = watch
        for member in transport._members(watch):
            member.consumer = Consumer(world.log, member, member._group)
            self.consumers.append(member.consumer)
            world.log.join(member.consumer)

    async def stop(self, seconds):
        for consumer in self.consumers:
            await consumer.member.on_partitions_revoked(())
        self.kill(seconds)

    def kill(self, seconds):
        for consumer in self.consumers:
            self.world.log.leave(consumer)
            consumer.member._drop()
        self.consumers, self.watch, self.is_frozen = [], None, False
        self.back_at = self.world.now + seconds

    def freeze(self, seconds):
        for consumer in self.consumers:
            self.world.log.leave(consumer)
        self.back_at, self.is_frozen = self.world.now + seconds, self.watch is not None


class World:
    def __init__(self, seed, db):
        self.seed, self.now = seed, EPOCH
        self.chance = chance = random.Random(seed)
        self.db = db or MemoryStore(self)
        self.log = Log(self, random.Random(seed + 0.5), self.may_crash)
        self.keyed, self.sources = chance.random() < 0.4, ("spans",)
        for topic, partitions in ("spans", chance.randint(1, 3)), (REKEY, chance.randint(1, 2)), (INGEST, 1):
            self.log.create(topic, partitions)
        self.log.stamps_records = chance.random() < 0.2
        self.skews = chance.choice([[0], [0], [0, -1, 1], [-3 * 3600], [0, -3 * 3600], [0, 3 * 3600]])
        self.processes = [Process(self) for _ in range(chance.randint(1, 2))]
        self.runs = [scripted_run((seed, n), self._busy_time(), chance) for n in range(12)]
        self.sends = [(time, run, payload) for run in self.runs for time, payload in run.payloads]
        self.sends += [(time + 1, *rest) for time, *rest in self.sends if chance.random() < 0.1]  # retries
        kinds = chance.choices(FAULTS, k=chance.randint(1, 4)) + chance.sample(
            TOPIC_CHANGES, chance.randint(0, 1)
        )
        self.faults = sorted((self._busy_time() + chance.choice([0, 30]), kind) for kind in kinds)
        self.crash_in = self.database_down_until = 0
        self.counted = self.poisoned = 0
        self.deleted = False  # whether any topic was
        self.touched, self.excused = set(), set()  # traces with records in `spans`; those that lost some
        self.errors, self.gaps = [], Counter()

    def time(self):
        return self.now

    def _busy_time(self):
        return EPOCH + WARM_UP + self.chance.uniform(0, BUSY)

    def may_crash(self):
        self.crash_in -= 1
        if self.crash_in == 0:
            raise Crash

    async def run(self):
        sends, faults = sorted(self.sends, key=lambda send: send[0]), list(self.faults)
        closes_at = max(run.closes_at for run in self.runs)
        while self.now < closes_at + 400:
            self.now += TICK
            # Before a partition's first catch-up, a slow producer cannot be told from a backlog.
            self.log.late_share = 0.05 * (self.now > EPOCH + WARM_UP)
            while sends and sends[0][0] <= self.now:
                self._send(*sends.pop(0))
            while faults and faults[0][0] <= self.now:
                await getattr(self, faults.pop(0)[1])()
            for process in self.chance.sample(self.processes, len(self.processes)):
                await process.turn()
            books = await balances.load_balances(self.db)
            self.gaps.update(book.partition for book in books if book.gap)
            if not (sends or faults or any(book.open for book in books)) and await self._is_done():
                break
        for process in self.processes:
            process.kill(0)

    async def _is_done(self):
        wanted = {run.trace_id for run in self.runs} - self.excused
        settled = all(self.now > max(each.back_at, self.faults[-1][0]) + 30 for each in self.processes)
        return settled and await ledger.graded_traces(self.db, wanted) == wanted

    def _send(self, time, run, payload):
        partitions = len(self.log.topics["spans"])
        key = zlib.crc32(run.trace_id.encode())
        number = key % partitions if self.keyed else self.chance.randrange(partitions)
        skew = 0 if self.log.stamps_records else self.skews[key // 7 % len(self.skews)]
        self.log.append("spans", number, payload, time + skew)
        self.touched.add(run.trace_id)

    # Faults

    async def kill(self):
        self.chance.choice(self.processes).kill(self.chance.choice([0, 6, 30]))

    async def crash(self):
        self.crash_in = self.chance.randint(1, 12)

    async def stop(self):
        await self.chance.choice(self.processes).stop(self.chance.choice([0, 20]))

    async def freeze(self):
        self.chance.choice(self.processes).freeze(self.chance.choice([12, 40]))

    async def outage(self):
        seconds = self.chance.choice([15, 90])
        for process in self.processes:
            process.kill(seconds)

    async def rebalance(self):
        self.log.unbalanced.update(self.log.groups)

    async def lose_database(self):
        self.database_down_until = self.now + self.chance.choice([4, 30])

    async def poison(self):
        self.log.append("spans", 0, POISON, self.now + self.skews[0] * (not self.log.stamps_records))
        self.poisoned += 1

    async def add_partition(self):
        self.log.topics["spans"].append([])

    async def add_rekey_partition(self):
        self.log.topics[REKEY].append([])

    async def add_topic(self):
        """With hours of history, by a rolling update."""
        if self.keyed:
            return
        self.log.create("more", 1)
        old = [scripted_run((self.seed, "old", n), EPOCH - 3000 * n, self.chance) for n in (3, 2, 1)]
        for time, payload in (each for run in old for each in run.payloads):
            self.log.append("more", 0, payload, time)
        self.runs += old
        self.sources += ("more",)
        for number, process in enumerate(self.processes):
            if not number or self.chance.random() < 0.5:
                await process.stop(0)

    async def recreate_topic(self):
        """What was in it and had no verdict yet may be lost."""
        self.excused |= self.touched - await ledger.graded_traces(self.db, self.touched)
        self.deleted = True
        self.log.delete("spans")
        self.log.create("spans", self.chance.randint(1, 3))

    async def recreate_rekey_topic(self):
        self.deleted = True
        self.log.delete(REKEY)
        self.log.create(REKEY, self.chance.randint(1, 2))

    # The comparison

    async def ledger(self):
        rows = await ledger.ledger_rows(self.db, [run.trace_id for run in self.runs])
        return {
            trace_id: (time.timestamp(), (row.closed, row.spans, row.entries[0].verdicts[0].verdict))
            for trace_id, (time, row) in rows.items()
            if row.entries[0].verdicts
        }

    async def problems(self):
        found, problems = await self.ledger(), []
        for run in self.runs:
            time, outcome = found.get(run.trace_id, (None, None))
            if run.trace_id in self.excused:
                continue
            if outcome != run.expected:
                problems.append(f"{run.trace_id} is {outcome}, not {run.expected}")
            elif not -self._slack() <= time - run.closes_at <= 200:
                problems.append(f"{run.trace_id} is dated {time - run.closes_at:+.0f} s from its closing")
        if self.counted != len(found):
            problems.append(f"{self.counted} verdicts were counted for {len(found)} traces")
        reasons = [letter.reason for letter in await dead_letters.recent_dead_letters(self.db, 100)]
        if self.deleted:
            if not any("deleted" in reason for reason in reasons):
                problems.append("the deletion left no dead letter")
        elif len(reasons) != self.poisoned:
            problems.append(f"{self.poisoned} records were unreadable, but the dead letters are {reasons}")
        if self.gaps:
            problems.append(f"the audit had gaps in {sorted(self.gaps)}")
        if unfinished := sum(book.open for book in await balances.load_balances(self.db)):
            problems.append(f"{unfinished} spans stay open")
        expected_errors = Fenced, ConnectionRefusedError, KafkaError, group.Blocked
        return problems + [repr(error) for error in self.errors if not isinstance(error, expected_errors)]

    def _slack(self):
        """A wrong timestamp in a backlog leaves only the time when the consumer stopped."""
        return 2 * TICK if self.log.stamps_records or max(map(abs, self.skews)) < 60 else 200

    def describe(self):
        setting = {"keyed": self.keyed, "skews": self.skews, "log_append_time": self.log.stamps_records}
        shape = {"partitions": len(self.log.topics["spans"]), "processes": len(self.processes)}
        faults = [f"{kind} at {time - EPOCH:.0f}" for time, kind in self.faults]
        return f"seed {self.seed}: {json.dumps(setting | shape)} {faults}"
