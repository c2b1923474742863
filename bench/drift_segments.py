"""Alerts and causes on the "all four" stream with 40 tenants and two more fields.

    python -m bench.drift_segments {steady,years,changes,promotions,cold,repeats} [--runs N] [--seed N] [--sliceline]

Each run starts cold, and changes branch off it from its second week on. Totals are printed after each run.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.drift import YEAR, delay, events, fork, pages, summary, times
from bench.drift_streams import ALL_FOUR, FIELDS, PLACES, TENANTS, Change, Verdicts, cell_of, generate
from bench.peers.environments import SLICELINE
from tracegrade.core.stats.causes.search import find_cause
from tracegrade.core.stats.causes.units import Unit
from tracegrade.core.stats.drift.baseline import DAY
from tracegrade.core.stats.drift.detector import DriftDetector
from tracegrade.core.stats.drift.swings import FIRST_CYCLE

SEED = 90_011
LOOK_BACK = 3 * DAY
READINGS = {"on firing": 1, "an hour on": 60, "six hours on": 360}  # minutes after firing
ROLLOUT_START = 8 * 60
ROLLOUTS = {  # a version's share, from a tenth to half
    "a step": lambda minute: np.where(minute < ROLLOUT_START, 0.1, 0.5),
    "a ramp": lambda minute: np.interp(minute - ROLLOUT_START, [0, DAY / 2], [0.1, 0.5]),
    "a wave": lambda minute: 0.3 - 0.2 * np.cos(2 * np.pi * np.clip((minute - ROLLOUT_START) / DAY, 0, 1)),
}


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
        self.delays: defaultdict[str, list[float]] = defaultdict(list)
        self.right: defaultdict[tuple[str, str], list[bool]] = defaultdict(list)
        self.planted: list[tuple[str, dict[str, str]]] = []
        self.rival: defaultdict[tuple[str, str], list[bool]] = defaultdict(list)
        self.wrongly_new = 0  # readings that called a steady value new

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
        for when, later in READINGS.items():
            after = between(incident.started, incident.fired + later)
            found = find_cause(before, after, alerted=detector.firing_segments("drift"))
            self.right[name, when].append((found.cause or {}) == dict(change.part))
            self.wrongly_new += bool(set(found.new_values) - {("version", "v2")})
        path = self.folder / str(len(self.planted))
        self.planted.append((name, dict(change.part)))
        attributes = [list(unit.attributes.values()) for unit in after]
        np.savez(
            path, fields=day.fields, attributes=attributes, failed=[float(unit.outcome) for unit in after]
        )

    def ask_sliceline(self) -> None:
        """About the incidents since it was last asked, each as it stood six hours on."""
        for alpha, slices in json.loads(SLICELINE.run("sliceline_search.py", self.folder)).items():
            for number, found in slices.items():
                name, part = self.planted[int(number)]
                self.rival[name, f"by SliceLine at alpha {alpha}"].append(found == part)
        for path in self.folder.iterdir():
            path.unlink()

    def show(self) -> None:
        for name, delays in self.delays.items():
            scores = (self.right | self.rival).items()
            named = [f"{sum(right)}/{len(right)} {how}" for (of, how), right in scores if of == name]
            print(f"{name}: {summary(delays)}; cause right in {', '.join(named) or '-'}", flush=True)
        print(f"a steady value was called new {self.wrongly_new} times", flush=True)


def steady(runs: int) -> None:
    """False alarms, and doublings that last a day."""
    minutes, at_first, false_alarms, delays = YEAR // 4, 0, 0, []
    for run in range(runs):
        seed, detector, done = (SEED, 0, run), DriftDetector(), FIRST_CYCLE
        calm, doubled = generate(TENANTS, minutes, seed), generate(TENANTS, minutes, seed, times(2))
        at_first += pages(detector, calm.between(0, done))
        for start in range(7 * DAY, minutes - DAY, 3 * DAY + 317):
            false_alarms += pages(detector, calm.between(done, start))
            done = start
            delays.append(delay(detector, doubled.between(start, start + DAY), start))
        false_alarms += pages(detector, calm.between(done, minutes))
        print(
            f"{at_first + false_alarms} false alarms in {(run + 1) / 4} years, "
            f"{at_first} of them within 36 hours of a start; x2: {summary(delays)}",
            flush=True,
        )


def years(runs: int) -> None:
    """False alarms in a series' first year."""
    days: list[float] = []
    for run in range(runs):
        changed = events(DriftDetector(), generate(TENANTS, YEAR, (SEED, 5, run)))
        days += [round(event.minute / DAY, 1) for event in changed if event.change == "fired"]
        print(f"{len(days)} false alarms in {run + 1} first years, on days {days}", flush=True)


def planted(runs: int, sliceline: bool) -> None:
    minutes = 21 * DAY
    with tempfile.TemporaryDirectory() as folder:
        results = Results(Path(folder))
        for run in range(runs):
            seed, detector, done = (SEED, 1, run), DriftDetector(), 0
            calm, rng = generate(TENANTS, minutes, seed), np.random.default_rng(seed)
            streams: dict[tuple[str, object], Verdicts] = {}
            for start in range(7 * DAY, minutes - 2 * DAY, DAY + 317):
                pages(detector, calm.between(done, start))
                done = start
                for name, change in () if detector.incidents else changes(rng).items():
                    if (key := (name, change.part)) not in streams:
                        streams[key] = generate(TENANTS, minutes, seed, change)
                    day = streams[key].between(start, start + DAY + max(READINGS.values()))
                    results.branch(name, change, detector, calm, day)
            if sliceline:
                results.ask_sliceline()
            print(f"\nAfter run {run + 1}:")
            results.show()


def promotions(trials: int) -> None:
    """A version that fails four times as often has a tenth of the traffic from the start, and then all."""
    for hours in 3, 48:
        start, delays = hours * 60, defaultdict(list)
        share = lambda minute, start=start: np.where(minute < start, 0.1, 1.0)  # noqa: E731
        change = Change(factor=constant(4), canary=share, part=(("version", "v2"),))
        for trial in range(trials):
            verdicts = generate(TENANTS, start + DAY, (SEED, 2, hours, trial), change)
            for fields in (), ("version",), TENANTS.fields:
                stream, detector = replace(verdicts, fields=fields), DriftDetector()
                pages(detector, stream.between(0, start))
                found = (
                    0 if detector.incidents else delay(detector, stream.between(start, start + DAY), start)
                )
                delays[fields].append(found)
        for fields, found in delays.items():
            print(f"promoted after {hours} hours, by {', '.join(fields) or 'no field'}: {summary(found)}")


def cold(trials: int) -> None:
    """False alarms in the first three days, and a bad version's rollouts on the first."""
    for fields in (), ("model",):
        streams = (generate(replace(ALL_FOUR, fields=fields), 3 * DAY, (SEED, 3, n)) for n in range(trials))
        alarms = [pages(DriftDetector(), stream) for stream in streams]
        print(
            f"a daily swing, by {', '.join(fields) or 'no field'}: "
            f"{sum(alarms)} false alarms in {np.count_nonzero(alarms)} of {trials} cold starts"
        )
    for number, (name, share) in enumerate(ROLLOUTS.items()):
        change = Change(factor=constant(6), canary=share, part=(("version", "v2"),))
        delays = defaultdict(list)
        for trial in range(trials // 4):
            verdicts = generate(replace(ALL_FOUR, mix=False), FIRST_CYCLE, (SEED, 4, number, trial), change)
            for fields in (), ("version",), ("model",):
                stream = replace(verdicts, fields=fields)
                if fields == ("model",):  # the same two values, under a name that does not suggest a rollout
                    stream = replace(stream, segment=verdicts.segment // PLACES["version"])
                delays[fields].append(delay(DriftDetector(), stream, ROLLOUT_START))
        for fields, found in delays.items():
            print(f"{name}, by {', '.join(fields) or 'no field'}: {summary(found)}")


def repeats(trials: int) -> None:
    """A bad model is rolled out and back on the first day, and again at the same hours of the second."""
    for hours in 4, 7, 12:
        start, end = ROLLOUT_START, ROLLOUT_START + hours * 60

        def share(minute, end=end):
            return np.where((minute % DAY >= ROLLOUT_START) & (minute % DAY < end), 0.5, 0.1)

        change = Change(factor=constant(6), canary=share, part=(("version", "v2"),))
        unnamed, named = [], []
        for trial in range(trials):
            verdicts = generate(replace(ALL_FOUR, mix=False), DAY + end, (SEED, 6, hours, trial), change)
            verdicts = replace(verdicts, segment=verdicts.segment // PLACES["version"])
            for fields, found in ((), unnamed), (("model",), named):
                stream, detector = replace(verdicts, fields=fields), DriftDetector()
                pages(detector, stream.between(0, DAY + start))
                again = stream.between(DAY + start, DAY + end)
                found.append(0 if detector.incidents else delay(detector, again, DAY + start))
        hidden = np.isfinite(unnamed) & np.isinf(named)
        print(
            f"{hours} hours, by no field: {summary(unnamed)}; by model: {summary(named)}; "
            f"hidden by the field: {hidden.sum()}",
            flush=True,
        )


def main() -> None:
    global SEED
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["steady", "years", "changes", "promotions", "cold", "repeats"])
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--sliceline", action="store_true", help="installs it in an environment of its own")
    parser.add_argument("--seed", type=int, default=SEED)
    options = parser.parse_args()
    SEED = options.seed
    if options.part == "steady":
        steady(options.runs)
    elif options.part == "years":
        years(options.runs)
    elif options.part == "changes":
        planted(options.runs, options.sliceline)
    elif options.part == "cold":
        cold(options.runs)
    elif options.part == "repeats":
        repeats(options.runs)
    else:
        promotions(options.runs)


if __name__ == "__main__":
    main()
