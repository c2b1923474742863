"""A seeded run of known traffic through a whole installation, while parts of it are made to fail."""

import asyncio
import hashlib
import json
import random
import signal
import sys
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field

import asyncpg

from tests.support.kafka import Kafka, create_topic, produce
from tests.support.ledger import all_rows
from tests.support.model_server import MARKER, ModelServer, Reply
from tests.support.postgres import Postgres
from tests.support.service import TRACEGRADE, Service
from tests.support.spans import agent_spans, request, trace_id
from tracegrade.adapters.store.ledger import ledger_rows
from tracegrade.core.pipeline.sampling import draw

ROLES = ["consumer"] * 3 + ["judge"] * 2 + ["monitor"] * 2
PARTITIONS = 6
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


def apologises(n):
    return n % 7 == 0


def is_wrong(n):
    return n % 5 == 0


def wave_of(numbers, chance):
    """Records that hold these traces split and shuffled over the partitions, a twentieth of them twice."""
    spans = [
        span
        for n in numbers
        for span in agent_spans(n, f"Answer {n}. {'sorry' * apologises(n)} {MARKER * is_wrong(n)}")
    ]
    chance.shuffle(spans)
    payloads = [request(spans[start : start + 20]) for start in range(0, len(spans), 20)]
    payloads += [payload for payload in payloads if chance.random() < 0.05]
    return [{"value": payload, "partition": chance.randrange(PARTITIONS)} for payload in payloads]


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    problems: list = field(default_factory=list)
    digest: str = ""  # of every verdict: equal between runs of the same traffic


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

    def __init__(self, stack, chance, quiet, sabotage):
        self.chance, self.quiet = chance, quiet
        self.kafka, self.postgres = stack.enter_context(Kafka()), stack.enter_context(Postgres())
        self.judge = stack.enter_context(ModelServer(record=False))
        self.sending = asyncio.Lock()
        self.poisoned = 0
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

    def config(self, **monitors):
        return json.dumps(
            {
                "kafka": {"topics": ["spans"], "session_timeout": SESSION_TIMEOUT},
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
        self.victim().kill()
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
        await self.send(
            [{"value": self.chance.choice(POISON), "partition": self.chance.randrange(PARTITIONS)}]
        )
        self.poisoned += 1

    async def send(self, records):
        async with self.sending:
            await produce(self.kafka.address, "spans", records)


async def run_with_faults(traces, faults, seed=1, quiet=10, pause=2.0, sabotage=None, patience=180):
    """Every kind of fault comes once before any comes at random. Traffic is spread over all of them."""
    chance, report = random.Random(seed), Report()
    with ExitStack() as stack:
        site = Installation(stack, chance, quiet, sabotage)
        await create_topic(site.kafka.address, "spans", PARTITIONS)
        for service in site.services:
            stack.enter_context(service)
        for service in site.services:
            service.wait_until_ready()

        kinds = [*site.FAULTS, *chance.choices(site.FAULTS, site.WEIGHTS, k=faults)][:faults]
        traffic, rounds = random.Random(seed + 1), max(faults, 1)
        for number in range(rounds):
            share = range(number * traces // rounds, (number + 1) * traces // rounds)
            sending = asyncio.create_task(_send_steadily(site, share, traffic))
            await asyncio.sleep(chance.uniform(0.5, 1.5) * pause)
            if kinds:
                await getattr(site, kinds[number])()
                report.faults[kinds[number]] += 1
            await site.revive()
            await sending

        deadline = time.monotonic() + patience
        while True:
            await site.revive()
            report.problems, report.digest = await _audit(site, traces)
            if not report.problems or time.monotonic() > deadline:
                break
            await asyncio.sleep(2)
        if not report.problems:  # anything counted twice would come after the counts were first right
            await asyncio.sleep(quiet)
            report.problems, report.digest = await _audit(site, traces)
    return report


async def _send_steadily(site, numbers, chance):
    size = min(max(len(numbers) // 10, 1), 500)
    for start in range(0, len(numbers), size):
        await site.send(wave_of(numbers[start : start + size], chance))
        await asyncio.sleep(0.3)


async def _audit(site, traces):
    """How what is stored differs from what was sent, and a digest of the verdicts."""
    ids = {trace_id(n): n for n in range(traces)}
    code = {name: "fail" if apologises(n) else "pass" for name, n in ids.items()}
    judged = {name: "fail" if is_wrong(n) else "pass" for name, n in ids.items() if draw(name) < JUDGED_SHARE}
    db = await asyncpg.connect(site.postgres.url)
    try:
        rows = {name: row for name, (_, row) in (await ledger_rows(db, ids)).items()}
        ledger = {
            name: next((v.verdict for v in row.entries[0].verdicts), None) for name, row in rows.items()
        }
        whole = sum((row.closed, row.spans) == ("complete", 3) for row in rows.values())
        entered = len(await all_rows(db))
        verdicts = await db.fetch("SELECT unit_id, verdict FROM verdicts WHERE grader = 'right'")
        dead_letters = await db.fetchval("SELECT count(*) FROM dead_letters")
    finally:
        await db.close()

    def counted(grader, verdict):
        labels = {"monitor": "main", "grader": grader, "verdict": verdict}
        try:
            return max(
                service.metric("tracegrade_verdicts_total", **labels) or 0 for service in site.services[-2:]
            )
        except OSError:
            return None

    checks = {
        "traces lost": (len(code.keys() - ledger.keys()), 0),
        "ledger rows": (entered, traces),
        "traces that closed whole": (whole, traces),
        "wrong code verdicts": (sum(code.get(name) != verdict for name, verdict in ledger.items()), 0),
        "missing or wrong judge verdicts": (len(judged.items() ^ set(map(tuple, verdicts))), 0),
        "dead letters": (dead_letters, site.poisoned),
    }
    for grader, expected in (("no-apology", Counter(code.values())), ("right", Counter(judged.values()))):
        for verdict in ("pass", "fail", "unknown", "error"):
            checks[f"{grader} counted {verdict}"] = (counted(grader, verdict), expected[verdict])
    problems = [
        f"{name}: {found}, not {wanted}" for name, (found, wanted) in checks.items() if found != wanted
    ]
    digest = hashlib.sha256(repr((sorted(ledger.items()), sorted(map(tuple, verdicts)))).encode())
    return problems, digest.hexdigest()[:12]
