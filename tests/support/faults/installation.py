"""A whole installation on servers of its own, and the failures that it must survive."""

import asyncio
import json
import signal
import sys

from tests.support.kafka import Kafka, create_topic, produce
from tests.support.model_server import ModelServer, Reply
from tests.support.postgres import Postgres
from tests.support.service import TRACEGRADE, Service

ROLES = ["consumer"] * 3 + ["judge"] * 2 + ["monitor"] * 2
MAIN_TOPIC, PARTITIONS = "spans", 6
SESSION_TIMEOUT = 4
JUDGED_SHARE = 0.05
POISON = [b"\x0a\xff\xff\xff", b'{"resourceSpans": 7}', b"[" * 100_000, b"\x1f\x8b broken gzip"]

# Bugs to put into the service on purpose, to show that the harness notices.
_NO_EPOCH = """
import tracegrade.features.intake.recorder as recorder
save = recorder.save_checkpoints
async def unfenced(tx, checkpoints):
    for each in checkpoints:
        each.epoch = await tx.fetchval("SELECT epoch FROM checkpoints WHERE stream = $1 FOR UPDATE", each.stream)
    await save(tx, checkpoints)
recorder.save_checkpoints = unfenced
"""
_NO_LEDGER_CHECK = """
import tracegrade.features.intake.commit as commit
enter = commit.enter
async def unchecked(tx, *rows):
    await enter(tx, *rows)
    return set()
commit.enter = unchecked
"""
_NO_REPLAY = """
from tracegrade.core.pipeline.assembly import Assembler
Assembler.needed_offsets = lambda self: ()
"""
SABOTAGE = {"epoch": _NO_EPOCH, "fencing": _NO_EPOCH + _NO_LEDGER_CHECK, "replay": _NO_REPLAY}


class Role(Service):
    sabotage = None

    def command(self):
        if self.sabotage is None:
            return super().command()
        program = f"{SABOTAGE[self.sabotage]}\nfrom tracegrade.cli.main import main\nmain()"
        return [sys.executable, "-c", program, *super().command()[len(TRACEGRADE) :]]

    def start(self, wait=False):
        super().start(wait)


class Installation:
    """Each public coroutine named in FAULTS is one fault, and mends what it broke before it returns."""

    FAULTS = (
        "kill",
        "freeze",
        "scale",
        "restart_broker",
        "restart_database",
        "judge_outage",
        "reconfigure",
        "poison",
    )
    WEIGHTS = (8, 4, 3, 1, 2, 2, 2, 2)

    def __init__(self, stack, chance, quiet, sabotage, kafka=None, postgres=None):
        self.chance, self.quiet = chance, quiet
        self.kafka = stack.enter_context(kafka or Kafka())
        self.postgres = stack.enter_context(postgres or Postgres())
        self.configured_topics = [MAIN_TOPIC]
        self.partitions = {}  # of each topic that traffic may be sent to
        self.judge = stack.enter_context(ModelServer(record=False))
        self.sending = asyncio.Lock()
        self.poisoned = self.deletions = self.refused_writes = 0
        self.services = [
            Role(
                self.config(),
                self.postgres.url,
                self.kafka.address,
                ["--role", role],
                {"ANTHROPIC_API_KEY": "dummy"},
            )
            for role in ROLES
        ]
        for service in self.services:
            service.sabotage = sabotage

    async def create_topics(self):
        await create_topic(self.kafka.address, MAIN_TOPIC, PARTITIONS)
        self.partitions[MAIN_TOPIC] = PARTITIONS

    def config(self, **monitors):
        return json.dumps(
            {
                "kafka": {"topics": self.configured_topics, "session_timeout": SESSION_TIMEOUT},
                "assembly": {"quiet": self.quiet},
                "judge": {"base_url": self.judge.url, "budget": {"usd_per_day": 10**6}},
                "graders": {
                    "no-apology": {"type": "contains", "text": "sorry", "negate": True},
                    "right": {"type": "judge", "rubric": "The answer is right."},
                },
                "monitors": {"main": {"graders": ["no-apology", "right"], "sampling": {"rate": JUDGED_SHARE}}}
                | monitors,
            }
        )

    def victim(self):
        """Consumers hold the most state, so they suffer twice as often."""
        return self.chance.choice(self.services + self.services[:3])

    async def revive(self):
        """As Kubernetes would: a process that started during an outage has exited."""
        for service in self.services:
            if service.process.poll() is not None:
                service.start()

    async def kill(self):
        await asyncio.to_thread(self.victim().kill)
        await asyncio.sleep(self.chance.uniform(0, 1))

    async def freeze(self):
        process = self.victim().process
        process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(SESSION_TIMEOUT + self.chance.uniform(2, 4))
        process.send_signal(signal.SIGCONT)

    async def scale(self):
        for service in self.chance.sample(self.services[:3], 2):
            await asyncio.to_thread(service.stop)
        await asyncio.sleep(self.chance.uniform(1, 3))

    async def restart_broker(self):
        # Between waves: a sender that stalls for longer than the quiet period makes late spans in any design.
        async with self.sending:
            self.kafka.kill()
            await asyncio.to_thread(self.kafka.start)

    async def restart_database(self):
        await asyncio.to_thread(self.postgres.kill)
        await asyncio.sleep(self.chance.uniform(0, 3))
        await asyncio.to_thread(self.postgres.start)

    async def judge_outage(self):
        healthy, status = self.judge.script, self.chance.choice([429, 500, 529])
        self.judge.script = lambda call: Reply(status=status)
        await asyncio.sleep(self.chance.uniform(1, 4))
        self.judge.script = healthy

    async def reconfigure(self):
        extra = {"graders": ["no-apology"], "sampling": {"rate": self.chance.random()}}
        for text in (
            "monitors: [broken",
            self.config(extra=extra) if self.chance.random() < 0.7 else self.config(),
        ):
            for service in self.services:
                service.config_path.write_text(text)
            await asyncio.sleep(1.2)

    async def poison(self):
        record = {"value": self.chance.choice(POISON), "partition": self.chance.randrange(PARTITIONS)}
        async with self.sending:
            await produce(self.kafka.address, MAIN_TOPIC, [record])
        self.poisoned += 1

    async def send(self, payloads, chance):
        """All to one topic: traces may be sent to a new one before any consumer has been told of it."""
        async with self.sending:
            topic, partitions = chance.choice(sorted(self.partitions.items()))
            records = [{"value": each, "partition": chance.randrange(partitions)} for each in payloads]
            await produce(self.kafka.address, topic, records, compression_type="zstd")
