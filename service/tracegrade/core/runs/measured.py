"""The numbers and labels of a run, and how they moved between two."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import sqrt
from statistics import fmean, stdev

from msgspec import Struct, structs

from tracegrade.core.formats import amount, counted
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.runs.model import Figure
from tracegrade.core.stats.measures import Measures, Values, describe


class Measured(Struct):
    values: Values | None
    shares: dict[str, float] | None

    @classmethod
    def of(cls, marks: Iterable[Verdict]) -> "Measured":
        measures = Measures()
        for mark in marks:
            measures.add(mark.number, mark.label, 1.0)
        return cls(measures.values(), measures.shares() or None)


class Movement(Struct, kw_only=True):
    """Over the cases to which both runs gave a number or a label."""

    paired: int
    before: Measured
    after: Measured
    difference: float | None = None  # in the mean: after minus before
    interval: tuple[float, float] | None = None  # 95%, by the paired t test
    relabelled: list[str] = []  # cases whose commonest label changed

    @property
    def caption(self) -> str:
        sides = (describe(side.values, side.shares) for side in (self.before, self.after))
        caption = f"{' -> '.join(sides)}, on {counted(self.paired, 'case')}"
        if self.interval:
            low, high = map(amount, self.interval)
            caption += f"; the mean moved by {amount(self.difference)} (95% CI {low} to {high})"
        return f"{caption}; {len(self.relabelled)} changed label" if self.after.shares else caption


def with_measures(figure: Figure, marks: Sequence[Verdict]) -> Figure:
    """`marks` are of one grader. A plain pass or failure may be left out."""
    found = Measured.of(marks)
    figure = structs.replace(figure, values=found.values, shares=found.shares)
    described = describe(found.values, found.shares)
    if all(mark.rated for mark in marks):
        return structs.replace(figure, caption=f"{figure.caption}; {described}") if found.shares else figure
    caption = f"{described}, in {counted(figure.total, 'case')}" if described else "nothing was measured"
    if missing := figure.unknown + figure.errors:
        caption += f"; {missing} gave nothing"
    return structs.replace(
        figure, passed=0, total=0, pass_rate=None, interval=None, caption=caption, rated=False
    )


def movement(cases: Iterable[tuple[str, list[Verdict], list[Verdict]]]) -> Movement | None:
    """Each case has one grader's marks before and after, one for each trial."""
    before: list[Verdict] = []
    after: list[Verdict] = []
    paired, differences, relabelled = 0, [], []
    for case_id, *sides in cases:
        numbers = [[mark.number for mark in marks if mark.number is not None] for marks in sides]
        labels = [Counter(mark.label for mark in marks if mark.label) for marks in sides]
        if all(numbers):
            differences.append(fmean(numbers[1]) - fmean(numbers[0]))
        elif not all(labels):
            continue
        elif labels[0].most_common(1)[0][0] != labels[1].most_common(1)[0][0]:
            relabelled.append(case_id)
        paired += 1
        before += sides[0]
        after += sides[1]
    if not paired:
        return None
    moved = Movement(
        paired=paired, before=Measured.of(before), after=Measured.of(after), relabelled=relabelled
    )
    if differences:
        moved.difference = mean = fmean(differences)
    if len(differences) > 1:
        from scipy.special import stdtrit

        margin = float(stdtrit(len(differences) - 1, 0.975)) * stdev(differences) / sqrt(len(differences))
        moved.interval = mean - margin, mean + margin
    return moved
