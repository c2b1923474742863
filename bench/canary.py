"""How often a canary is misjudged, and how soon it is decided: `python -m bench.canary --seed N`.

The streams are those of the drift benchmark. A tenth of the sessions go to the candidate, and the test is
asked after every minute.
"""

import argparse
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bench.drift_streams import DAY, TENANTS, Array, Change, Traffic, Verdicts, generate
from tracegrade.core.canary.evidence import NO_CLUSTER, CanaryEvidence, Units
from tracegrade.core.canary.model import CANDIDATE, MARGIN
from tracegrade.core.canary.sequence import Test, look
from tracegrade.core.pipeline.sharing import Shares

INDEPENDENT = Traffic()
_FIRST_CANDIDATE_SEGMENT = 320
_CANDIDATE_SHARE = 0.1


class Trial(NamedTuple):
    first: str  # the first decision
    ever_worse: bool
    verdicts: float  # the candidate's, at the first decision
    calls: float  # on both sides


def stream(traffic: Traffic, days: int, seed: object, factor: float) -> Verdicts:
    change = Change(
        factor=lambda clock: np.full_like(clock, factor),
        canary=lambda clock: np.full_like(clock, _CANDIDATE_SHARE),
        part=(("version", "v2"),),
    )
    return generate(traffic, days * DAY, seed, change)


def sampled(verdicts: Verdicts, rate: float, shared: bool, rng: np.random.Generator) -> Units:
    side = (verdicts.segment >= _FIRST_CANDIDATE_SEGMENT).astype(int)
    probability: Array = np.full(len(side), rate)
    if shared:
        shares = Shares()
        probability = np.minimum(1, [rate * shares.multiplier(each, rate) for each in side.tolist()])
    cluster = np.where(verdicts.cluster == 0, NO_CLUSTER, verdicts.cluster)
    failed = (verdicts.outcome == 1).astype(float)
    units = Units(verdicts.minute, side, 1 / probability, cluster, verdicts.outcome, failed)
    return units.where(rng.random(len(side)) < probability)


def watch(units: Units) -> Trial:
    looks = look(CanaryEvidence.of_units(units), Test(MARGIN))
    decided = np.flatnonzero(looks.worse | looks.cleared)
    if not len(decided):
        return Trial("undecided", False, np.inf, np.inf)
    step = decided[0]
    counts = looks.verdicts[:, step]
    first = "worse" if looks.worse[step] else "not_worse"
    return Trial(first, bool(looks.worse.any()), counts[CANDIDATE], counts.sum())


def row(
    name: str, traffic: Traffic, factor: float, seeds: range, days: int, rate: float = 1, shared: bool = False
) -> float:
    """Prints one line, and returns the median of judge calls."""
    trials = [
        watch(sampled(stream(traffic, days, seed, factor), rate, shared, np.random.default_rng([seed, 1])))
        for seed in seeds
    ]
    calls = float(np.median([trial.calls for trial in trials]))
    print(
        f"| {name} | {factor:g} | {len(trials)} | {np.mean([trial.ever_worse for trial in trials]):.1%} "
        f"| {np.mean([trial.first == 'not_worse' for trial in trials]):.1%} "
        f"| {np.median([trial.verdicts for trial in trials]):,.0f} | {calls:,.0f} |",
        flush=True,
    )
    return calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seed", type=int, required=True, help="The first seed. Those below 800000 were tuned on."
    )
    parser.add_argument("--trials", type=int, default=500)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.trials)
    fewer = seeds[: len(seeds) // 4]

    print(
        "| Stream | Failures times | Trials | Ever worse | First cleared | Candidate's verdicts | Judge calls |"
    )
    row("All four", TENANTS, 1, seeds, 5)
    row("All four", TENANTS, 1.6, fewer, 5)
    equal = row("All four", TENANTS, 2, seeds, 3)
    row("All four", TENANTS, 4, fewer, 1)
    row("Independent verdicts", INDEPENDENT, 1, seeds, 2)
    row("Independent verdicts", INDEPENDENT, 1.6, fewer, 2)
    row("All four, shared", TENANTS, 1, fewer, 5, shared=True)
    shared = row("All four, shared", TENANTS, 2, fewer, 3, shared=True)
    print(f"Sharing takes {equal / shared:.1f} times fewer calls when every unit would be judged.")
    busy = replace(TENANTS, per_minute=50)
    equal = row("Five times the traffic, a fifth judged", busy, 2, fewer, 1, 0.2)
    shared = row("The same, shared", busy, 2, fewer, 1, 0.2, shared=True)
    print(f"Sharing takes {equal / shared:.1f} times fewer calls when a fifth would be.")


if __name__ == "__main__":
    main()
