import random

import pytest

from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.pipeline.aggregates import Aggregate
from tracegrade.core.pipeline.blocks import MINUTE_BLOCKS, minute_blocks, pack, unpack
from tracegrade.core.pipeline.effects import Deltas, SeriesAttribution
from tracegrade.core.pipeline.keeping import Pace
from tracegrade.core.pipeline.profiles import Profiler
from tracegrade.core.redaction.redactor import RedactionRules, Redactor
from tracegrade.core.stats.measures import MAX_LABELS, Distribution, Measures
from tracegrade.core.stats.tally import OUTCOMES
from tracegrade.core.traces.model import ToolCall, Trace


def random_deltas(seed):
    chance, deltas, posted = random.Random(seed), Deltas(), []
    for _ in range(500):
        attribution = SeriesAttribution(
            monitor="m",
            grader="g",
            grader_version="v",
            policy_version="p",
            time=chance.randrange(300),
            dimensions=tuple((field, chance.choice(["a", 'é"', "c"])) for field in "xyz"),
            weight=chance.choice([1, 2, 8]),
            cluster=chance.choice([None, 1, 2]),
        )
        verdict = Verdict(chance.choice(OUTCOMES), value=chance.random(), label=chance.choice("pq"))
        deltas.post(attribution, verdict)
        posted.append((attribution, verdict))
    return deltas, posted


@pytest.mark.parametrize("seed", range(3))
def test_packing_loses_nothing(seed):
    deltas, unpacked = random_deltas(seed)[0], Deltas()
    for block in unpack(pack(minute_blocks(deltas)), MINUTE_BLOCKS):
        block.add_to(unpacked)
    assert unpacked == deltas


def test_an_unknown_format_is_refused():
    with pytest.raises(ValueError, match="newer version"):
        unpack(b"\x09", MINUTE_BLOCKS)


@pytest.mark.parametrize("fields", [("x",), ("z", "y")])
def test_any_field_or_pair_is_counted_exactly(fields):
    deltas, posted = random_deltas(7)
    split = Aggregate.of(deltas).by(*fields)
    assert len(split) == 3 ** len(fields)
    for values, part in split.items():
        own = [(a, v) for a, v in posted if tuple(dict(a.dimensions)[field] for field in fields) == values]
        assert part.tally.fail_weight == sum(a.weight for a, v in own if v.verdict == "fail")
        assert part.tally.max_weight == max(a.weight for a, _ in own)
        assert part.measures.numbers.count == sum(v.verdict in ("pass", "fail") for _, v in own)


@pytest.mark.parametrize("seed", range(5))
def test_merged_quantiles_are_within_one_percent(seed):
    chance, merged, parts, values = random.Random(seed), Distribution(), [Distribution(), Distribution()], []
    for _ in range(2000):
        value, weight = chance.lognormvariate(0, 5) * chance.choice([-1, 0, 1, 1]), chance.choice([1, 3])
        chance.choice(parts).add(value, weight)
        values += [value] * weight
    for part in parts:
        merged.merge(part)
    values.sort()
    assert merged.mean == pytest.approx(sum(values) / len(values))
    for share in (0.05, 0.4, 0.6, 0.95):
        exact = next(value for rank, value in enumerate(values, 1) if rank >= share * len(values))
        assert merged.quantile(share) == pytest.approx(exact, rel=0.0101)


def test_labels_are_bounded_and_odd_numbers_do_no_harm():
    measures = Measures()
    for number in range(200):
        measures.add([float("nan"), float("inf"), 1e300, 0][number % 4], f"label {number}", 1)
    assert len(measures.shares()) == MAX_LABELS + 1
    assert measures.shares()["(other)"] == 0.75
    assert (measures.numbers.count, measures.numbers.quantile(0.25)) == (100, 0)


def test_the_pace_holds_at_any_traffic():
    for per_minute in (30, 600, 6000):
        pace = Pace(60, 5)
        chances = [pace.chance(n * 60 / per_minute) for n in range(40 * per_minute)]
        assert sum(chances[-per_minute:]) == pytest.approx(min(60, per_minute), rel=0.03)


def read_hours_apart(per_minute, hours):
    """Each unit's chance, as four partitions are read in turns of half the time."""
    pace, step, turn = Pace(60, 5), 4 * 60 / per_minute, hours * per_minute * 60 // 8
    return [
        pace.chance(n * step) for first in (0, turn) for _ in range(4) for n in range(first, first + turn)
    ]


def test_partitions_that_are_read_hours_apart_are_no_burst():
    assert set(read_hours_apart(per_minute=10, hours=24)) == {1}
    assert 60 <= sum(read_hours_apart(per_minute=600, hours=4)) / 240 <= 4 * 60


def profiles(attributes, user=lambda n: f"person-{n}", count=200):
    profiler = Profiler(Redactor(RedactionRules(), b"key"))
    units = (
        Trace(
            trace_id=f"t{n}",
            user_id=user(n),
            model="claude-haiku-4-5-20251001",
            tool_calls=[ToolCall("search", {"q": "private"})],
            attributes=attributes(n),
        )
        for n in range(count)
    )
    return [profiler.of(unit, (("attributes.tenant_id", "acme"),), 0) for unit in units]


def test_a_profile_holds_kinds_and_nothing_personal():
    found = profiles(
        lambda n: {
            "service.version": "1.4.2",
            "prompt.version": 7,
            "app": {"locale": "de", "beta": True},
            "customer_name": "Margarethe",
            "orderId": "A17",
            "contact": "margarethe@example.com",
            "origin": "203.0.113.9",
            "remark": "my parcel is late",
            "ref": "4bf92f3577b34da6a3ce929d0e0e4736",
            "who": f"person-{n}",
            "nick": f"unique{n}",
        }
    )
    assert found[-1] == {
        "model": "claude-haiku-4-5-20251001",
        "tool.search": "called",
        "attributes.service.version": "1.4.2",
        "attributes.prompt.version": "7",
        "attributes.app.locale": "de",
        "attributes.app.beta": "True",
        "attributes.tenant_id": "acme",
    }
    assert {value for profile in found for value in profile.values()} == {*found[-1].values(), "(other)"}


def test_a_value_that_only_one_user_shows_is_never_recorded():
    found = profiles(lambda n: {"pet": "Biscuit"}, user=lambda n: "one-person")
    assert {profile["attributes.pet"] for profile in found} == {"(other)"}
