"""One seeded schedule: traffic, consumer processes that take turns, and what operators and failures do to them."""

import asyncio
import inspect
import json
import random
import sys
import zlib
from collections import Counter
from types import SimpleNamespace

from aiokafka.errors import KafkaError

from tests.simulation.log import Log
from tests.simulation.process import Crash, Process
from tests.simulation.store import MemoryStore
from tests.simulation.traffic import scripted_run
from tracegrade.adapters.store import balances, dead_letters, ledger, pauses
from tracegrade.adapters.store.checkpoints import Fenced
from tracegrade.features.intake import commit, group, topics

TICK = 2
EPOCH = 1_800_000_000
WARM_UP = 14
REKEY, INGEST = "tracegrade.rekey", "tracegrade.ingest"
POISON = b"\x0a\xff\xff\xff"
FAULTS = ["kill", "crash", "stop", "freeze", "stall", "outage", "rebalance", "lose_database", "poison"]
TOPIC_CHANGES = [
    "add_partition",
    "add_rekey_partition",
    "add_topic",
    "recreate_topic",
    "recreate_rekey_topic",
]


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

    async def run(self, seed, db=None, kind=None):
        self.world = (kind or World)(seed, db)
        await self.world.run()
        return self.world


class World:
    RUNS, MOST_FAULTS, BUSY_SECONDS = 12, 4, 70  # runs start, and faults come, in that time after the warm-up
    SKEWS = [0], [0], [0, -1, 1], [-3 * 3600], [0, -3 * 3600], [0, 3 * 3600]

    def __init__(self, seed, db):
        self.seed, self.now = seed, EPOCH
        self.chance = chance = random.Random(seed)
        self.db = db or MemoryStore(self)
        self.log = Log(self, random.Random(seed + 0.5), self.hazard)
        self.keyed, self.sources = chance.random() < 0.4, ("spans",)
        for topic, partitions in ("spans", chance.randint(1, 3)), (REKEY, chance.randint(1, 2)), (INGEST, 1):
            self.log.create(topic, partitions)
        self.log.stamps_records = chance.random() < 0.2
        self.skews = chance.choice(self.SKEWS)
        self.processes = [Process(self) for _ in range(chance.randint(1, 2))]
        self.runs = [scripted_run((seed, n), self._busy_time(), chance) for n in range(self.RUNS)]
        self.sends = [(time, run, payload) for run in self.runs for time, payload in run.payloads]
        self.sends += [(time + 1, *rest) for time, *rest in self.sends if chance.random() < 0.1]  # retries
        kinds = chance.choices(FAULTS, k=chance.randint(1, self.MOST_FAULTS)) + chance.sample(
            TOPIC_CHANGES, chance.randint(0, 1)
        )
        self.faults = sorted((self._busy_time() + chance.choice([0, 30]), kind) for kind in kinds)
        self.crash_in = self.stall_in = self.database_down_until = 0
        self.running = self.change_in_mid_turn = None
        self.counted = self.poisoned = 0
        self.deleted_at = 0  # when a topic was
        self.touched, self.excused = set(), set()  # traces with records in `spans`; those that lost some
        self.errors, self.gaps = [], Counter()

    def time(self):
        return self.now

    def _busy_time(self):
        return EPOCH + WARM_UP + self.chance.uniform(0, self.BUSY_SECONDS)

    async def hazard(self):
        """A point in a turn at which its process may die or freeze."""
        self.crash_in, self.stall_in = self.crash_in - 1, self.stall_in - 1
        if self.change_in_mid_turn and self.chance.random() < 0.3:
            change, self.change_in_mid_turn = self.change_in_mid_turn, None
            await change()
        if self.crash_in == 0:
            raise Crash
        if self.stall_in == 0:
            await self.running.freeze_in_mid_turn(self.chance.choice([6, 20, 80]))

    def _take_turns(self):
        return self.chance.sample(self.processes, len(self.processes))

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
                await self._bring_about(faults.pop(0)[1])
            for process in self._take_turns():
                await process.turn()
            books = await balances.load_balances(self.db)
            self.gaps.update(book.partition for book in books if book.gap)
            if not (sends or faults or any(book.open for book in books)) and await self._is_done():
                break
        for process in self.processes:
            process.kill(0)

    async def _bring_about(self, kind):
        if kind.startswith("recreate") and self.chance.random() < 0.5:
            self.change_in_mid_turn = getattr(self, kind)
        else:
            await getattr(self, kind)()

    async def _is_done(self):
        wanted = {run.trace_id for run in self.runs} - self.excused
        settled = all(self.now > max(each.back_at, self.faults[-1][0]) + 30 for each in self.processes)
        settled &= not self.change_in_mid_turn and self.now > self.deleted_at + 30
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

    async def stall(self):
        self.stall_in = self.chance.randint(1, 12)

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
        # A trace that is open at a history's end waits, and is dated now. This record leaves none open.
        old.append(scripted_run((self.seed, "last"), EPOCH - 2000, random.Random(self.seed), ["record"]))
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
        self.deleted_at = self.now
        self.log.delete("spans")
        self.log.create("spans", self.chance.randint(1, 3))

    async def recreate_rekey_topic(self):
        self.deleted_at = self.now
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
            elif await pauses.continued_at(self.db, run.trace_id):
                problems.append(f"{run.trace_id} was graded whole, but is said to have gone on")
            elif not -self._slack() <= time - run.closes_at <= self._most_late():
                problems.append(f"{run.trace_id} is dated {time - run.closes_at:+.0f} s from its closing")
        if self.counted != len(found):
            problems.append(f"{self.counted} verdicts were counted for {len(found)} traces")
        reasons = [letter.reason for letter in await dead_letters.recent_dead_letters(self.db, 100)]
        if self.deleted_at:
            if not any("deleted" in reason for reason in reasons):
                problems.append("the deletion left no dead letter")
        elif len(reasons) != self.poisoned:
            problems.append(f"{self.poisoned} records were unreadable, but the dead letters are {reasons}")
        books = await balances.load_balances(self.db)
        finished = sum(book.finished for book in books)
        graded = sum(spans for _, (_, spans, _) in found.values())
        if finished != graded and not self.excused:  # what is left of those may hold no LLM work
            problems.append(f"the audit has {finished} spans as finished, and the ledger {graded}")
        if self.gaps:
            problems.append(f"the audit had gaps in {sorted(self.gaps)}")
        if unfinished := sum(book.open for book in books):
            problems.append(f"{unfinished} spans stay open")
        expected_errors = Fenced, ConnectionRefusedError, KafkaError, group.Blocked
        return problems + [repr(error) for error in self.errors if not isinstance(error, expected_errors)]

    def _slack(self):
        """A wrong timestamp in a backlog leaves only the time when the consumer stopped."""
        return 200 if self._has_wrong_clocks() else 2 * TICK

    def _most_late(self):
        return 200

    def _has_wrong_clocks(self):
        return not self.log.stamps_records and max(map(abs, self.skews)) >= 60

    def describe(self):
        setting = {"keyed": self.keyed, "skews": self.skews, "log_append_time": self.log.stamps_records}
        shape = {"partitions": len(self.log.topics["spans"]), "processes": len(self.processes)}
        faults = [f"{kind} at {time - EPOCH:.0f}" for time, kind in self.faults]
        return f"{type(self).__name__} {self.seed}: {json.dumps(setting | shape)} {faults}"


class StarvedWorld(World):
    """Consumers get too few turns for their traffic, so they fall minutes behind, and their commits fail."""

    RUNS, MOST_FAULTS, BUSY_SECONDS = 40, 10, 160
    STARVED_SECONDS = 220

    def __init__(self, seed, db):
        super().__init__(seed, db)
        self._starved_from = EPOCH + WARM_UP + self.chance.uniform(0, 40)
        self._share_of_turns = self.chance.choice([0.05, 0.2, 0.6])
        self._fetch_sizes = self.chance.choice([[1], [1, 3], [3, 50]])

    def _most_late(self):
        """A record with a wrong timestamp may count as late as when it was read.

        So may a trace that was parked when its keyed topic grew: it is dated when another stream adopts it.
        """
        has_grown = self.keyed and any(kind == "add_partition" for _, kind in self.faults)
        return super()._most_late() + self.STARVED_SECONDS * (self._has_wrong_clocks() or has_grown)

    async def _is_done(self):
        """A deletion may excuse every trace before any consumer has had a turn to notice it."""
        may_be_unnoticed = self.deleted_at and self.now < self._starved_from + self.STARVED_SECONDS + 30
        return not may_be_unnoticed and await super()._is_done()

    def _take_turns(self):
        starved = self._starved_from < self.now < self._starved_from + self.STARVED_SECONDS
        self.log.fetch_sizes, self.log.lost_commit_share = (self._fetch_sizes, 0.7) if starved else ([50], 0)
        turns = super()._take_turns()
        return [each for each in turns if not starved or self.chance.random() < self._share_of_turns]


class SkewedWorld(StarvedWorld):
    """Some or all producers' clocks are hours off."""

    SKEWS = World.SKEWS[3:]
