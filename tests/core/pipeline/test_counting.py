"""Monitors share their grading, and like units are counted together. Neither may change a count."""

import json
import random

import pytest

from tracegrade.core.config.graders import build_graders
from tracegrade.core.config.loader import parse_config
from tracegrade.core.pipeline.assembly import Arrival, Assembler
from tracegrade.core.pipeline.outcome import Effects
from tracegrade.core.pipeline.step import Pipeline
from tracegrade.core.reading.payload import decode_payload
from tracegrade.core.redaction.redactor import Redactor

GRADERS = {
    "polite": {"type": "regex", "pattern": "please"},
    "short": {"type": "range", "measure": "length", "max": 8},
    "length": {"type": "measure", "measure": "length"},
    "said": {"type": "category", "of": "name"},
}
MONITORS = {
    "plain": {"graders": ["polite", "short"]},
    "split": {"graders": ["polite", "short"], "segment_by": "model"},
    "small": {"graders": ["polite", "short"], "where": {"model": "small"}},
    "measured": {"graders": ["polite", "length", "said"]},
}


def outcomes_of(monitors, seed):
    config = parse_config(json.dumps({"graders": GRADERS, "monitors": monitors}).encode())
    chance, arrivals = random.Random(seed), []
    for number in range(600):  # past the burst in which every unit is profiled
        record = {
            "trace_id": f"t{number}",
            "input": "Hello",
            "output": chance.choice(["please", "yes, please", "no", None]),
            "name": chance.choice(["chat", "search"]),
            "model": chance.choice(["small", "large"]),
            "user_id": chance.choice(["ana", "bo", None]),
        }
        arrivals.append(
            Arrival(number / 5, number, decode_payload(json.dumps(record).encode(), None).fragments)
        )
    pipeline = Pipeline(config, build_graders(config), Redactor(config.redaction, b"key"))
    [outcomes] = pipeline.evaluate(Assembler(config.assembly).step(arrivals, 1000))
    return outcomes


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_counts_as_its_verdicts_would_one_by_one(seed):
    outcomes, singly = outcomes_of(MONITORS, seed), Effects()
    for outcome in outcomes:
        singly.count(count for unit in outcome.graded for count in unit.counts())

    deltas = Effects.of(outcomes).deltas

    assert sum(delta.tally.seen for key, delta in deltas.items() if key.monitor == "plain") == 2 * 600
    assert deltas == singly.deltas
    assert deltas.profiled == singly.deltas.profiled


@pytest.mark.parametrize("name", MONITORS)
def test_a_monitor_counts_and_records_the_same_beside_others(name):
    alone, together = outcomes_of({name: MONITORS[name]}, 0), outcomes_of(MONITORS, 0)

    own = {key: delta for key, delta in Effects.of(together).deltas.items() if key.monitor == name}

    assert own == Effects.of(alone).deltas
    assert [[entry for entry in each.entries if entry.monitor == name] for each in together] == [
        each.entries for each in alone
    ]
