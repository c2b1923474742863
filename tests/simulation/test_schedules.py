"""Seeded schedules through the product's own consumers, against the reference in traffic.py."""

import logging

import pytest

from tests.simulation.world import SkewedWorld, Stage, StarvedWorld, World
from tests.support.marks import slow
from tracegrade.core.pipeline import assembly
from tracegrade.core.pipeline.clock import LogClock
from tracegrade.features.intake import assembling, rekey, streams

SCHEDULES = 300


@pytest.fixture(autouse=True)
def _no_logs():
    logging.disable(logging.CRITICAL)
    yield
    logging.disable(logging.NOTSET)


async def failures(stage, seeds, kind=World):
    for seed in seeds:
        world = await stage.run(seed, kind=kind)
        if problems := await world.problems():
            yield world.describe(), problems


@pytest.mark.parametrize("first", range(0, SCHEDULES, 100))
async def test_every_trace_gets_its_verdict_once(monkeypatch, first):
    assert [each async for each in failures(Stage(monkeypatch), range(first, first + 100))] == []


async def test_so_it_does_when_consumers_are_starved(monkeypatch):
    assert [each async for each in failures(Stage(monkeypatch), range(80), StarvedWorld)] == []


@pytest.mark.parametrize(
    ("kind", "seeds"),
    [
        pytest.param(SkewedWorld, (46, 190), id="a long silence first"),
        pytest.param(SkewedWorld, (30013, 30208), id="a stale commit"),
        pytest.param(SkewedWorld, (40276,), id="all stand still while one reads an added topic"),
        pytest.param(SkewedWorld, (7200373,), id="a keyed topic grows while its reader is behind"),
        pytest.param(World, (32175,), id="a history and the jump after it in one turn"),
        pytest.param(World, (102756, 103794), id="a history that ends where its partition does"),
        pytest.param(World, (11013,), id="a replay from before a history began"),
    ],
)
async def test_so_it_does_in_rare_schedules(monkeypatch, kind, seeds):
    assert [each async for each in failures(Stage(monkeypatch), seeds, kind)] == []


@slow
@pytest.mark.parametrize("kind", [World, StarvedWorld, SkewedWorld])
async def test_so_it_does_in_thousands_of_other_schedules(monkeypatch, kind):
    assert [each async for each in failures(Stage(monkeypatch), range(10_000, 12_000), kind)] == []


@pytest.mark.parametrize("seed", [49, 444, *(pytest.param(seed, marks=slow) for seed in range(20))])
async def test_postgresql_gives_what_the_store_in_memory_gives(db, seed):
    with pytest.MonkeyPatch.context() as patches:
        in_memory = await (await Stage(patches).run(seed)).ledger()
    with pytest.MonkeyPatch.context() as patches:
        world = await Stage(patches, real_store=True).run(seed, db)
    assert await world.problems() == []
    stored = await world.ledger()
    assert {key: outcome for key, (_, outcome) in stored.items()} == {
        key: outcome for key, (_, outcome) in in_memory.items()
    }


async def nothing(*ignored):
    """Stands in for a write."""


@pytest.mark.parametrize(
    ("owner", "name", "broken", "complaint"),
    [
        (assembly.Assembler, "needed_offsets", lambda self: (), "gaps"),
        (assembly.Assembler, "restore", lambda self, parked: None, "stay open"),
        (assembly.Assembler, "rewind", lambda self: None, "dated"),
        (assembly, "outlook_without_root", lambda *ignored: "ended", "rootless"),
        (assembling, "LogClock", lambda stored: LogClock(), "dated"),
        (streams, "insert_parts", nothing, "gaps"),
        (rekey, "publish_all", nothing, "gaps"),
    ],
)
async def test_a_planted_bug_is_found(monkeypatch, owner, name, broken, complaint):
    stage = Stage(monkeypatch)
    monkeypatch.setattr(owner, name, broken)
    async for _, problems in failures(stage, range(100)):
        if complaint in " ".join(problems):
            return
    pytest.fail("no schedule noticed")
