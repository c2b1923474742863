"""One quantity: it learns what is usual, and gathers evidence that some share has left that band.

A number is watched through the shares that lie above fixed edges, so no shape is assumed and no single value can
decide anything. Each share has a CUSUM in each direction.
"""

from math import log

from msgspec import Struct, field, structs

from tracegrade.core.stats.shift.stretch import NUMBERS, Quantity, Stretch
from tracegrade.core.stats.shift.usual import Band, Hour, Usual

THRESHOLD = 11.0  # a log likelihood ratio

_STEP_MINUTES, _STEP_UNITS = 5, 30
_HOUR_MINUTES, _HOUR_UNITS = 60, 200
_HOURS_KEPT = 7 * 24 + 3
MOST_IN_A_STEP = THRESHOLD / 2.9  # so a shift has to last three steps, however busy the series
_REFRESH_MINUTES = 60
_SUSPECT, _LONGEST_SUSPICION = 2.0, 360  # evidence; minutes

# What is too little to tell anyone: in the odds of a share, and in a mean. Until the daily cycle has been
# seen, twice as much.
_ODDS_MARGIN, _NAME_ODDS_MARGIN = 0.1, 0.25
_MEAN_MARGIN, _SCORE_MARGIN = 0.12, 0.05
_SWING_MARGIN, _MOST_FOR_SWING = 0.35, 0.15  # a mean that moves a lot each day is less exactly foreseen


class Excursion(Struct):
    """The steps since one share's evidence was last zero."""

    name: str
    rising: bool
    start: int
    evidence: float = 0.0
    strength: float = 0.0  # the same, with no limit on a step
    weight: float = 0.0
    hits: float = 0.0
    total: float = 0.0

    def add(self, step: Stretch, share: float) -> None:
        self.weight += step.weight
        self.hits += share * step.weight
        self.total += step.total


class Channel(Struct):
    quantity: Quantity
    step: Stretch = field(default_factory=Stretch)  # not yet full
    steps: list[Stretch] = []  # of the hour that is not yet full
    hours: list[Hour] = []
    usual: Usual | None = None  # None while it warms up
    refreshed: int = 0
    runs: dict[str, Excursion] = {}
    meanwhile: list[Stretch] = []  # the latest steps of a shift that is firing, here or in another quantity

    @property
    def is_number(self) -> bool:
        return self.quantity in NUMBERS

    @property
    def is_suspect(self) -> bool:
        return any(run.evidence >= _SUSPECT for run in self.runs.values())

    def as_shifted(self) -> "Channel":
        """A view to which the open shifts are usual too, so that only a further change leaves its bands."""
        if not self.usual or not self.meanwhile:
            return self
        # A further shift may have begun in the latest third.
        older = self.meanwhile[: len(self.meanwhile) * 2 // 3 + 1]
        return structs.replace(self, usual=self.usual.including(Stretch.joined(older), self.is_number))

    def take(self, minute: Stretch) -> Stretch | None:
        """Returns the step that this fills, if it does."""
        step = self.step
        step.merge(minute)
        if step.end - step.start < _STEP_MINUTES or step.size < _STEP_UNITS:
            return None
        self.step = Stretch()
        if self.usual and step.end - self.refreshed > _REFRESH_MINUTES:
            self._refresh(step.end)
        return step

    def learn(self, step: Stretch) -> None:
        self.steps.append(step)
        if step.end - self.steps[0].start >= _HOUR_MINUTES and sum(s.size for s in self.steps) >= _HOUR_UNITS:
            self._keep([*self.hours, Hour.of(self.steps, self.is_number)], step.end)

    def forget_since(self, start: int) -> None:
        """What it learned from a shift's first minutes."""
        hours = self.hours
        self.runs = {}
        self._keep(hours[:2] + [hour for hour in hours[2:] if hour.end <= start], self.refreshed)

    def weigh(self, step: Stretch) -> None:
        if not (usual := self.usual):
            return
        names = usual.shares if self.is_number else {*usual.shares, *step.parts, *self._run_names()}
        size, runs = step.size / usual.dispersion, {}
        for name, share in step.shares(names, self.is_number).items():
            band = self.band(name)
            for rising in (False,) if self.quantity == "score" else (True, False):
                key = ("+" if rising else "-") + name
                run = self.runs.get(key)
                if run is None and not band.is_left_by(share, rising):
                    continue
                run = run or Excursion(name, rising, step.start)
                gain = size * self.gain(share, band, rising)
                run.evidence += min(gain, MOST_IN_A_STEP)
                run.strength += gain
                run.add(step, share)
                if run.evidence > 0 and (
                    run.evidence < THRESHOLD or self.matters(run.total / run.weight, rising)
                ):
                    runs[key] = run
        self.runs = runs

    def band(self, name: str) -> Band:
        assert self.usual
        return self.usual.band(name, self.is_number)

    def gain(self, share: float, band: Band, rising: bool, shifted: float | None = None) -> float:
        """For each unit, the log likelihood ratio of a shift against the edge of what is usual.

        Once the `shifted` share is known, a shift is at least half of the way there.
        """
        share, edge = (share, band.high) if rising else (1 - share, 1 - band.low)
        odds = edge / (1 - edge) * (1 + self._margin(_ODDS_MARGIN if self.is_number else _NAME_ODDS_MARGIN))
        edge = odds / (1 + odds)
        # It listens for the odds to double, and for more where one side is rare.
        ratio = max(2.0, 4 - 20 * min(edge, 1 - edge))
        if shifted is not None:
            halfway = (edge + (shifted if rising else 1 - shifted)) / 2
            ratio = max(ratio, halfway / (1 - halfway) / odds)
        return share * log(ratio) - log(1 + edge * (ratio - 1))

    def matters(self, mean: float, rising: bool) -> bool:
        """Where numbers lie close together, a trifle carries many of them across an edge."""
        assert self.usual
        if not self.is_number:
            return True
        edge = self.usual.mean.high if rising else self.usual.mean.low
        margin = self._margin(_SCORE_MARGIN if self.quantity == "score" else _MEAN_MARGIN)
        if edge:
            margin += min(_MOST_FOR_SWING, self._margin(_SWING_MARGIN) * self.usual.swing / abs(edge))
        return mean > edge + abs(edge) * margin if rising else mean < edge - abs(edge) * margin / (1 + margin)

    def _margin(self, margin: float) -> float:
        return margin if self.usual and self.usual.knows_the_day else 2 * margin

    def _run_names(self) -> list[str]:
        return [run.name for run in self.runs.values()]

    def _keep(self, hours: list[Hour], minute: int) -> None:
        self.hours, self.steps = hours[-_HOURS_KEPT:], []
        self._refresh(minute)

    def _refresh(self, minute: int) -> None:
        middle = minute + _REFRESH_MINUTES // 2  # of the time that it will serve for
        hours = self.hours
        if self.usual and self.usual.knows_the_day:  # a shift that is still being weighed must not be learned
            suspect = [run.start for run in self.runs.values() if run.evidence >= _SUSPECT]
            since = max(min(suspect, default=minute), minute - _LONGEST_SUSPICION)
            hours = hours[: max(2, sum(hour.end <= since for hour in hours) + 1)]
        self.usual = Usual.at(middle, hours, self.is_number) if len(hours) >= 2 else None
        self.refreshed = minute
