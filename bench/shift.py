"""False alarms and delays of the `shift` alert, on simulated traffic that the product's own detector reads.

Traffic averages ten units a minute, and swings by 60% over the day. The detector was tuned on seeds below 100.
"""

import argparse
import time
from copy import deepcopy
from math import inf, pi, sin
from statistics import median
from typing import NamedTuple

import numpy as np

from tracegrade.core.pipeline.effects import Delta
from tracegrade.core.stats.measures import Measures, ToolUse
from tracegrade.core.stats.shift.detector import ShiftDetector

DAY = 1440
_GIVE_UP = 600  # minutes


class Stream(NamedTuple):
    kind: str  # latency, label, loop or tool
    spread: float = 0.5  # of a latency's logarithm
    cycle: float = 0.0  # by which the level swings over the day
    wander: float = 0.0  # the level's relative noise, which lasts for about three hours
    turns: int = 1  # units in a row that share a label
    per_minute: float = 10


STREAMS = {
    "latency": Stream("latency"),
    "latency, wide": Stream("latency", spread=1.0),
    "latency, cycle and wander": Stream("latency", cycle=0.2, wander=0.03),
    "label": Stream("label"),
    "label, cycle and wander": Stream("label", cycle=0.3, wander=0.1),
    "label, in threes": Stream("label", turns=3),
    "tool loop": Stream("loop", cycle=0.1),
    "tool no longer called": Stream("tool", cycle=0.1),
}


class Traffic:
    def __init__(self, stream, seed):
        self.stream, self.random = stream, np.random.default_rng(seed)
        self.minute, self._wander = int(self.random.integers(DAY)), 0.0

    def next(self, changed=False):
        stream, random = self.stream, self.random
        self.minute += 1
        phase = sin(2 * pi * self.minute / DAY)
        self._wander += -self._wander / 180 + stream.wander * (2 / 180) ** 0.5 * random.normal()
        level = (1 + stream.cycle * phase) * (1 + self._wander)
        units = random.poisson(stream.per_minute * (1 + 0.6 * phase) / stream.turns)
        delta = Delta(measures=Measures(unrated=stream.kind in ("latency", "label")))
        delta.tally.add("pass", 1.0, units * stream.turns)
        if stream.kind == "latency":
            for value in random.lognormal(7, stream.spread, units).tolist():
                delta.measures.add(value * level * (1.5 if changed else 1), None, 1.0)
        elif stream.kind == "label":
            rare, common = (0.1 if changed else 0.02) * level, 0.3 * level
            for draw in random.random(units).tolist() * stream.turns:
                label = "length" if draw < rare else "tool" if draw < rare + common else "stop"
                delta.measures.add(None, label, 1.0)
        elif units:
            delta.measures.tools = ToolUse()
            for search, refund, loop in random.random((units, 3)).tolist():
                calls = {"search": int(search * level * 3), "refund": refund < 0.2 * level}
                if changed and stream.kind == "tool":
                    calls["refund"] = 0
                elif changed and loop < 0.05:
                    calls["search"] = 20
                delta.measures.tools.add(sum(calls.values()), [name for name in calls if calls[name]], 1.0)
        return self.minute, [delta]


def is_firing(detector):
    return bool(detector.grader.firings or detector.tools.firings)


def delay(detector, traffic):
    """Minutes until a change that begins now fires. The arguments are left as they were."""
    detector, traffic = deepcopy((detector, traffic))
    for minutes in range(1, _GIVE_UP):
        detector.step(*traffic.next(changed=True))
        if is_firing(detector):
            return minutes
    return inf


def follow(stream, seed, days, changes):
    """One unchanged stream from its first minute: its false alarms, and the delays of changes branched off it."""
    detector, traffic = ShiftDetector(), Traffic(stream, seed)
    branches = set(np.random.default_rng([seed, 1]).integers(DAY, days * DAY, changes).tolist())
    alarms, delays = 0, []
    for minute in range(days * DAY):
        was_firing = is_firing(detector)
        detector.step(*traffic.next())
        alarms += is_firing(detector) and not was_firing
        if minute in branches and not is_firing(detector):
            delays.append(delay(detector, traffic))
    return alarms, delays


class Mix:
    """Tool use and labels under several changes at once. Each change has a reach, from 0 to 1."""

    def __init__(self, seed):
        self.random, self.detector = np.random.default_rng(seed), ShiftDetector()
        self.minute, self._wander = int(self.random.integers(DAY)), 0.0

    def run(self, minutes, changes, ramp=1):
        """The minutes at which shifts fired. The changes take `ramp` minutes to reach all traffic."""
        fired = []
        for minute in range(1, minutes + 1):
            known = self.firings()
            self.detector.step(*self._next(changes, min(1, minute / ramp)))
            fired += [minute] * len(self.firings() - known)
        return fired

    def firings(self):
        return {(f.shift, f.run.start) for f in self.detector.grader.firings + self.detector.tools.firings}

    def _next(self, changes, reach):
        self.minute += 1
        random, phase = self.random, sin(2 * pi * self.minute / DAY)
        self._wander += -self._wander / 180 + 0.05 * (2 / 180) ** 0.5 * random.normal()
        level = (1 + 0.1 * phase) * (1 + self._wander)
        units = random.poisson(10 * (1 + 0.6 * phase))
        delta = Delta(measures=Measures(unrated=True, tools=ToolUse() if units else None))
        delta.tally.add("pass", 1.0, units)
        for reached, search, refund, track, loop, label in random.random((units, 6)).tolist():
            now = changes if reached < reach else ()
            calls = {"search": int(search * level * 3), "refund": refund < 0.2 * level}
            calls["track"] = track < 0.3 * level and "track goes" not in now
            if "refund is renamed" in now:
                calls["repay"] = calls.pop("refund")
            if "refund goes" in now:
                calls["refund"] = 0
            if "search loops" in now and loop < 0.05:
                calls["search"] = 20
            if "track loops" in now and loop > 0.8:
                calls["track"] = 20
            if "all tools go" in now:
                calls = {}
            delta.measures.tools.add(sum(calls.values()), [name for name in calls if calls[name]], 1.0)
            name = "tool" if 0.3 < label < 0.3 + 0.3 * level and "a label goes" not in now else "stop"
            if label < (0.1 if "length grows" in now else 0.02) * level:
                name = "length"
            elif 1 - label < (0.1 if "filter grows" in now else 0.02) * level:
                name = "filter"
            delta.measures.add(None, name, 1.0)
        return self.minute, [delta]


PAIRS = [
    ("refund goes", "track goes"),
    ("refund goes", "search loops"),
    ("search loops", "refund goes"),
    ("search loops", "track loops"),
    ("refund is renamed", "track goes"),
    ("length grows", "filter grows"),
    ("length grows", "a label goes"),
    ("a label goes", "length grows"),
    ("all tools go", None),
]


def further(seeds, days):
    """A first change stays unaccepted for `days`. A second is branched off it after three hours and at the end."""
    print("| First | Second | Days open | Spare incidents | After a ramp | Changes | Median delay | Missed |")
    calm = [Mix(seed) for seed in seeds]
    for mix in calm:
        mix.run(2 * DAY, ())
    anyway = [len(deepcopy(mix).run(days * DAY, ())) for mix in calm]
    print(f"| none | | {len(seeds) * days} | {sum(anyway)} | | | | |")
    for first, second in PAIRS:
        spare, ramped, delays = 0, 0, []
        for mix in map(deepcopy, calm):
            ramped += len(deepcopy(mix).run(360, [first], ramp=120)[1:])
            fired = []
            for minutes in 180, days * DAY - 180:
                fired += mix.run(minutes, [first])
                if second:
                    delays.append(min(deepcopy(mix).run(_GIVE_UP // 2, [first, second]), default=inf))
            spare += len(fired[1:])
        cells = first, second or "", len(seeds) * days, spare, ramped, len(delays)
        cells += f"{median(delays):.0f} min" if delays else "", delays.count(inf)
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--days", type=int, default=61, help="for each seed")
    parser.add_argument("--only", default="", help="one stream, by its name")
    parser.add_argument("--further", action="store_true", help="a second change while the first is firing")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    if arguments.further:
        further(seeds, arguments.days)
        return
    print("| Traffic | Days | False alarms | Changes | Median delay | 90th percentile | Missed | CPU |")
    for name, stream in STREAMS.items():
        if arguments.only in ("", name):
            began = time.process_time()
            results = [follow(stream, seed, arguments.days, changes=10) for seed in seeds]
            delays = sorted(each for _, found in results for each in found)
            cells = name, len(seeds) * arguments.days, sum(alarms for alarms, _ in results), len(delays)
            cells += f"{median(delays):.0f} min", f"{delays[len(delays) * 9 // 10]} min", delays.count(inf)
            print("|", " | ".join(map(str, cells)), f"| {time.process_time() - began:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
