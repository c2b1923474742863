"""How often the product's 95% intervals hold the truth, on seeded draws.

python -m bench.intervals [--quick] [--segments] [--seed N]
"""

import argparse
import gzip
import json
from collections.abc import Iterator
from itertools import product

import numpy as np

from bench.drift import PUBLIC, SEED
from bench.drift_streams import Array, Verdicts
from tracegrade.core.stats.calibration import Confusion, WeightedLabel, corrected_rate
from tracegrade.core.stats.clusters import cell_effects, summarise, summarise_cells
from tracegrade.core.stats.intervals import Interval, wilson
from tracegrade.core.stats.rates import estimate_rate
from tracegrade.features.monitoring.rates import figures

Rng = np.random.Generator


def interval_of(failed: Array, weight: Array, cluster: Array, heaviest: float) -> Interval:
    zeros = np.zeros(len(failed), int)
    for _, segments in Verdicts(zeros, zeros, cluster, zeros, weight, failed.astype(int)).minutes():
        [evidence] = segments.values()
        evidence.tally.max_weight = heaviest
        return estimate_rate(evidence.tally, summarise(evidence.observations)).interval or (0.0, 1.0)
    return 0.0, 1.0


def boosted(rng: Rng, rate: float, judged: int, boost: float, recall: float, cut: float) -> Interval:
    """Flags mark 5% of passes and `recall` of failures. Halfway, the budget falls by the factor `cut`."""
    shares = np.array([rate * recall, rate * (1 - recall), (1 - rate) * 0.05, (1 - rate) * 0.95])
    weights = np.outer([1, cut], [1, boost, 1, boost]).ravel()
    chances = np.tile(shares, 2) / weights
    kind = np.repeat(np.arange(8), rng.multinomial(judged, chances / chances.sum()))
    return interval_of(kind % 4 < 2, weights[kind], np.zeros(judged, int), boost * cut)


def in_sessions(rng: Rng, rate: float, judged: int, length: int, correlation: float, cut: float) -> Interval:
    """Sessions of geometric length. Those after a budget cut are fewer and weigh more."""
    count = judged // length
    session = np.repeat(np.arange(count), rng.geometric(1 / length, count))
    concentration = 1 / correlation - 1
    failed = (
        rng.random(len(session)) < rng.beta(rate * concentration, (1 - rate) * concentration, count)[session]
    )
    weight = np.where(rng.random(count) < 1 / (1 + cut), cut, 1.0)
    return interval_of(failed, weight[session], rng.integers(1, 2**32, count)[session], cut)


def coverage(intervals: Iterator[Interval], truth: float) -> tuple[float, float]:
    """The share that hold the truth, and the mean width."""
    low, high = np.array(list(intervals)).T
    return float(np.mean((low <= truth) & (truth <= high))), float(np.mean(high - low))


def few_failing_sessions(draws: int, seed: int) -> None:
    """Long, alike sessions, where a handful hold all the failures."""
    rng = np.random.default_rng((seed, 1))
    for setting in product((0.01, 0.05), (100, 1000, 5000), (10,), (0.6,), (1, 5)):
        covered, _ = coverage((in_sessions(rng, *setting) for _ in range(5 * draws)), 1 - setting[0])
        print(f"few failing sessions {setting}: {covered:.1%}", flush=True)


def rates(draws: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    grids = {
        boosted: product((0.005, 0.05, 0.3), (30, 200, 1000), (1, 4, 20), (0.15, 0.9), (1, 5)),
        in_sessions: product((0.01, 0.05, 0.3), (100, 1000, 5000), (4, 10), (0.1, 0.3, 0.6), (1, 5)),
    }
    for draw, grid in grids.items():
        found = {s: coverage((draw(rng, *s) for _ in range(draws)), 1 - s[0])[0] for s in grid}
        worst = sorted(found, key=found.__getitem__)[:4]
        print(f"{draw.__name__}: {len(found)} settings, mean coverage {np.mean(list(found.values())):.1%}")
        for setting in worst:  # the lowest of many noisy figures is too low, so these are drawn afresh
            again, _ = coverage((draw(rng, *setting) for _ in range(10 * draws)), 1 - setting[0])
            print(f"  {setting}: {found[setting]:.1%}, and {again:.1%} on ten times the draws")


def beside_another(rng: Rng, rate: float, own: Array, other: Array, correlation: float) -> list[Interval]:
    """A segment's interval with its own design effect, and with its series'. The arrays give users' sizes."""
    sizes, concentration = np.concatenate([own, other]), 1 / correlation - 1
    user = np.repeat(np.arange(len(sizes)), sizes)
    failed = (
        rng.random(len(user)) < rng.beta(rate * concentration, (1 - rate) * concentration, len(sizes))[user]
    )
    zeros, cluster = np.zeros(len(user), int), rng.integers(1, 2**32, len(sizes))[user]
    verdicts = Verdicts(zeros, (user >= len(own)) * 1, cluster, zeros, zeros + 1.0, failed.astype(int))
    [(_, cells)] = verdicts.minutes()
    tallies, observations = zip(*((cell.tally, cell.observations) for cell in cells.values()), strict=True)
    whole = summarise(b"".join(observations))
    effects = (cell_effects(tallies, each, whole)[0] for each in (summarise_cells(observations), b""))
    return [figures(tallies[0], design_effect=effect).interval or (0.0, 1.0) for effect in effects]


def segments(draws: int, seed: int) -> None:
    rng, crowd = np.random.default_rng((seed, 2)), np.ones(3000, int)
    kinds = {
        "1 user of 300 verdicts, beside a crowd": lambda: (np.array([300]), crowd),
        "3 users of 100 verdicts, beside a crowd": lambda: (np.full(3, 100), crowd),
        "8 users of 200, beside a crowd": lambda: (np.full(8, 200), crowd),
        "10 users of 30, beside a crowd": lambda: (np.full(10, 30), crowd),
        "30 users of 30, beside a crowd": lambda: (np.full(30, 30), crowd),
        "250 sessions of mean length 4, beside a crowd": lambda: (rng.geometric(1 / 4, 250), crowd),
        "1,500 users of one, beside a user of 1,500": lambda: (crowd[:1500], np.array([1500])),
    }
    for name, sizes in kinds.items():
        found = []
        for rate, correlation in product((0.05, 0.3), (0.1, 0.3, 0.6)):
            pairs = [beside_another(rng, rate, *sizes(), correlation) for _ in range(draws)]
            found.append([coverage(iter(each), 1 - rate) for each in zip(*pairs, strict=True)])
        for whose, (covered, width) in zip(("own", "series'"), np.transpose(found, (1, 2, 0)), strict=True):
            print(
                f"{name}, {whose}: mean {covered.mean():.1%}, worst {covered.min():.1%}, width {width.mean():.1%}"
            )


def tau2_pairs() -> list[tuple[bool, bool]]:
    """Whether the lenient judge, and the benchmark's own check, passed each conversation."""
    with gzip.open(PUBLIC / "tau2-judge-verdicts" / "verdicts.jsonl.gz", "rt") as lines:
        rows = [json.loads(line) for line in lines]
    return [
        (row["judges"]["quick_triage_v1"]["judge_verdict"] == "pass", row["tau2_success"]) for row in rows
    ]


def calibration(draws: int, seed: int) -> None:
    pairs, rng = np.array(tau2_pairs()), np.random.default_rng(seed)
    judged, truth = pairs.mean(axis=0)
    print(
        f"tau2: judge {judged:.1%}, reference {truth:.1%}, kappa {Confusion.of(map(tuple, pairs)).kappa:.3f}"
    )

    def corrected(fresh_traffic: bool) -> Interval:
        traffic = rng.choice(pairs, len(pairs)) if fresh_traffic else pairs
        passes = traffic[:, 0].sum()
        labels = [WeightedLabel(*pair) for pair in rng.permutation(traffic)[:100].tolist()]
        rate = corrected_rate(passes / len(traffic), wilson(passes, len(traffic)), labels)
        return rate.interval if rate else (0.0, 1.0)

    for name, fresh_traffic in ("the 278 conversations", False), ("resampled traffic", True):
        covered, width = coverage((corrected(fresh_traffic) for _ in range(10 * draws)), truth)
        print(f"  100 labels from {name}: coverage {covered:.1%}, width {width:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a tenth of the draws")
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--segments", action="store_true", help="only the segments' intervals")
    options = parser.parse_args()
    for part in (segments,) if options.segments else (few_failing_sessions, rates, segments, calibration):
        part(40 if options.quick else 400, options.seed)
