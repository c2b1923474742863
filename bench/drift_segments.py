"""Alerts and causes on the "all four" stream with 40 tenants and two more fields.

    python -m bench.drift_segments [--seed N] [--runs N] [--days N] [--sliceline]

Each run starts cold, and changes branch off it from its second week on. Totals are printed after each run.
"""

import argparse
import json
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.drift import YEAR, delay, fork, pages, summary
from bench.drift_streams import FIELDS, TENANTS, Change, Verdicts, cell_of, generate
from bench.peers.environments import SLICELINE
from tracegrade.core.stats.causes.search import find_cause
from tracegrade.core.stats.causes.units import Unit
from tracegrade.core.stats.drift.baseline import DAY
from tracegrade.core.stats.drift.detector import DriftDetector

SEED = 90_001
LOOK_BACK = 3 * DAY
LATER = 360  # minutes after firing, when the cause is read a second time


def constant(value: float):
    return lambda minute: np.full_like(minute, value)


def changes(rng: np.random.Generator) -> dict[str, Change]:
    locale, tenant = str(rng.choice(FIELDS["locale"][1:])), f"t{rng.integers(1, 5)}"
    pairs = [(("locale", locale), ("model", "a")), (("locale", "en"), ("tenant", tenant))]
    return {
        "overall doubling": Change(factor=constant(2)),
        "overall quadrupling": Change(factor=constant(4)),
        "2% tenant at 50%": Change(floor=constant(0.5), part=(("tenant", "t0"),)),
        "canary at 20%": Change(factor=constant(4), canary=constant(0.1), part=(("version", "v2"),)),
        "a locale x4": Change(factor=constant(4), part=(("locale", locale),)),
        "locale and model at 30%": Change(floor=constant(0.3), part=pairs[0]),
        "locale and tenant at 50%": Change(floor=constant(0.5), part=pairs[1]),
    }


def units(verdicts: Verdicts) -> list[Unit]:
    """As the profiles hold them: at ten verdicts a minute, every unit is drawn."""
    attributes = {code: dict(cell_of(code, verdicts.fields)) for code in set(verdicts.segment.tolist())}
    columns = verdicts.segment, verdicts.outcome, verdicts.weight, verdicts.cluster, verdicts.minute * 60
    return [Unit(attributes[code], *rest) for code, *rest in zip(*(c.tolist() for c in columns), strict=True)]


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.minutes = self.false_alarms = 0
        self.delays: defaultdict[str, list[float]] = defaultdict(list)
        self.right: defaultdict[tuple[str, str], list[bool]] = defaultdict(list)
        self.planted: dict[str, tuple[str, str, dict[str, str]]] = {}

    def branch(
        self, name: str, change: Change, detector: DriftDetector, past: Verdicts, day: Verdicts
    ) -> None:
        start, detector = int(day.minute[0]), fork(detector)
        for minute, segments in day.between(start, start + DAY).minutes():
            detector.step(minute, segments)
            if incident := detector.incidents.get("drift"):
                break
        else:
            self.delays[name].append(np.inf)
            return
        self.delays[name].append(incident.fired - start + 1)

        def between(first: int, end: int) -> list[Unit]:
            return units(past.between(first, min(end, start))) + units(day.between(first, end))

        before = between(incident.started - LOOK_BACK, incident.started)
        for when, end in ("on firing", incident.fired + 1), ("six hours on", incident.fired + LATER):
            after = between(incident.started, end)
            self.right[name, when].append((find_cause(before, after).cause or {}) == dict(change.part))
            key = str(len(self.planted))
            self.planted[key] = name, when, dict(change.part)
            attributes = [list(unit.attributes.values()) for unit in after]
            failed = [float(unit.outcome) for unit in after]
            np.savez_compressed(self.folder / key, fields=day.fields, attributes=attributes, failed=failed)

    def show(self) -> None:
        print(f"\n{self.false_alarms} false alarms in {self.minutes / YEAR:.2f} years")
        for name, delays in self.delays.items():
            named = [
                f"{sum(right)}/{len(right)} {when}" for (of, when), right in self.right.items() if of == name
            ]
            print(f"  {name}: {summary(delays)}; cause right in {', '.join(named) or '-'}", flush=True)

    def show_sliceline(self) -> None:
        for alpha, found in json.loads(SLICELINE.run("sliceline_search.py", self.folder)).items():
            right: Counter[tuple[str, str]] = Counter()
            for key, (name, when, part) in self.planted.items():
                right[name, when] += found[key] == part
            print(f"SliceLine, alpha {alpha}:")
            for (name, when), count in right.items():
                print(f"  {name}, {when}: {count}/{len(self.right[name, when])}")


def one_run(results: Results, seed: tuple[int, int], minutes: int, every: int) -> None:
    steady, detector, done = generate(TENANTS, minutes, seed), DriftDetector(), 0
    rng = np.random.default_rng(seed)
    for start in range(7 * DAY, minutes - 2 * DAY, every * DAY + 317) if every else ():
        results.false_alarms += pages(detector, steady.between(done, start))
        done = start
        if not detector.incidents:
            for name, change in changes(rng).items():
                day = generate(TENANTS, minutes, seed, change).between(start, start + DAY + LATER)
                results.branch(name, change, detector, steady, day)
    results.false_alarms += pages(detector, steady.between(done, minutes))
    results.minutes += minutes


def promotions(seed: int, trials: int) -> None:
    """A version that fails four times as often has a tenth of the traffic from the start, and then all."""
    for hours in 3, 48:
        start, delays = hours * 60, defaultdict(list)
        share = lambda minute, start=start: np.where(minute < start, 0.1, 1.0)  # noqa: E731
        change = Change(factor=constant(4), canary=share, part=(("version", "v2"),))
        for trial in range(trials):
            verdicts = generate(TENANTS, start + DAY, (seed, hours, trial), change)
            for fields in (), ("version",), TENANTS.fields:
                stream, detector = replace(verdicts, fields=fields), DriftDetector()
                pages(detector, stream.between(0, start))
                found = (
                    0 if detector.incidents else delay(detector, stream.between(start, start + DAY), start)
                )
                delays[fields].append(found)
        for fields, found in delays.items():
            print(f"promoted after {hours} hours, by {', '.join(fields) or 'no field'}: {summary(found)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--runs", type=int, default=6)
    parser.add_argument("--days", type=int, default=91, help="in each run")
    parser.add_argument("--every", type=int, default=7, help="days between branches; 0 for none")
    parser.add_argument("--promotions", type=int, default=30)
    parser.add_argument("--sliceline", action="store_true", help="installs it in an environment of its own")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = Results(Path(folder))
        for run in range(options.runs):
            one_run(results, (options.seed, run), options.days * DAY, options.every)
            results.show()
        if options.sliceline:
            results.show_sliceline()
    if options.promotions:
        promotions(options.seed, options.promotions)


if __name__ == "__main__":
    main()
