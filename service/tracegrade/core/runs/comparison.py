"""Two runs, case by case."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from tracegrade.core.errors import BadInput
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.runs.case_grading import overall_outcome
from tracegrade.core.runs.measured import Movement, movement
from tracegrade.core.runs.model import CaseResult, RunState
from tracegrade.core.runs.preference import Preference
from tracegrade.core.runs.summary import weakest_votes
from tracegrade.core.runs.trials import by_case, count_trials
from tracegrade.core.stats.paired import paired_test
from tracegrade.core.stats.trials import Trials, find_drops

_DECIDED = ("pass", "fail")


class Flips(Struct, kw_only=True):
    broke: list[str]
    fixed: list[str]
    lost: list[str]  # passed before; now an error or unknown
    unsure: list[str] = []  # failed every trial after passing every one, but the runs are too flaky to tell
    paired: int  # cases that both runs decided; with none, the rest is None
    difference: float | None  # in pass rate over those: after minus before
    interval: tuple[float, float] | None
    p_value: float | None


class Comparison(Flips, kw_only=True):
    """A case is listed if any grader flipped. The difference and p-value are of passing every grader."""

    before: str
    after: str
    added: list[str]
    removed: list[str]
    edited: list[str]  # compared, though the case itself changed between the runs
    graders: dict[str, Flips]
    changed_graders: list[str]
    dropped_graders: list[str]
    new_graders: list[str]
    repeated: bool = False  # a run has several trials of each case
    preference: Preference | None = None  # if a judge was asked
    measures: dict[str, Movement] = {}  # of the graders that give numbers, labels or a judge's scores

    @property
    def is_empty(self) -> bool:
        judged = self.preference and (self.preference.before or self.preference.after or self.preference.ties)
        return not judged and not self.measures and not any(flips.paired for flips in self.graders.values())


class Incomparable(BadInput):
    """A difference between these runs would say nothing about the application."""


def compare(
    before: RunState,
    before_results: Iterable[CaseResult],
    after: RunState,
    after_results: Iterable[CaseResult],
    allow_changed_graders: bool = False,
) -> Comparison:
    for run in (before, after):
        if run.status != "completed":
            raise Incomparable(f"{run.id} is {run.status}, not completed")
    old, new = before.settings.graders, after.settings.graders
    shared = [name for name in new if name in old]
    if not shared:
        raise Incomparable(f"{before.id} and {after.id} have no grader in common")
    changed = [name for name in shared if old[name].version != new[name].version]
    if changed and not allow_changed_graders:
        versions = ", ".join(f"{name} ({old[name].version}, {new[name].version})" for name in changed)
        raise Incomparable(
            f"the runs were graded by different versions of {versions}; "
            "run both with one version, or use `compare --allow-changed-graders`"
        )

    earlier, later = by_case(before_results), by_case(after_results)
    pairs = [(case_id, earlier[case_id], trials) for case_id, trials in later.items() if case_id in earlier]
    marks = {
        name: [
            (case_id, [each.marks[name] for each in a], [each.marks[name] for each in b])
            for case_id, a, b in pairs
            if name in a[0].marks and name in b[0].marks
        ]
        for name in shared
    }
    graders = {name: _flips(marks[name]) for name in shared if old[name].rated and new[name].rated}
    overall = _flips((case_id, _overall(a, b[0]), _overall(b, a[0])) for case_id, a, b in pairs)
    return Comparison(
        before=before.id,
        after=after.id,
        broke=sorted({case_id for flips in graders.values() for case_id in flips.broke}),
        fixed=sorted({case_id for flips in graders.values() for case_id in flips.fixed}),
        lost=sorted({case_id for flips in graders.values() for case_id in flips.lost}),
        unsure=sorted({case_id for flips in graders.values() for case_id in flips.unsure}),
        paired=overall.paired,
        difference=overall.difference,
        interval=overall.interval,
        p_value=overall.p_value,
        added=sorted(later.keys() - earlier.keys()),
        removed=sorted(earlier.keys() - later.keys()),
        edited=[case_id for case_id, a, b in pairs if a[0].digest != b[0].digest],
        graders=graders,
        changed_graders=changed,
        dropped_graders=sorted(name for name in old if old[name].rated and name not in graders),
        new_graders=sorted(new.keys() - old.keys()),
        measures={name: moved for name in shared if (moved := movement(marks[name]))},
        repeated=max(before.settings.trials, after.settings.trials) > 1,
    )


def _overall(trials: Sequence[CaseResult], other: CaseResult) -> list[Verdict]:
    """Each trial's verdict under all the graders that the other run also gave the case."""
    shared = ([mark for name, mark in trial.marks.items() if name in other.marks] for trial in trials)
    return [Verdict(overall_outcome(marks), votes=weakest_votes(marks)) for marks in shared]


def _flips(cases: Iterable[tuple[str, list[Verdict], list[Verdict]]]) -> Flips:
    decided: dict[str, tuple[Trials, Trials]] = {}
    lost, differences = [], []
    for case_id, before, after in cases:
        a, b = (count_trials(mark.verdict for mark in marks) for marks in (before, after))
        if a.decided and b.decided:
            decided[case_id] = a, b
            differences.append(_pass_fraction(after) - _pass_fraction(before))
        elif a.passed:
            lost.append(case_id)
    drops = find_drops(decided)
    test = paired_test(differences) if differences else None
    return Flips(
        broke=drops.certain,
        fixed=find_drops({case_id: (b, a) for case_id, (a, b) in decided.items()}).certain,
        lost=lost,
        unsure=drops.unsure,
        paired=len(differences),
        difference=test.difference if test else None,
        interval=test.interval if test else None,
        p_value=test.p_value if test else None,
    )


def _pass_fraction(trials: Sequence[Verdict]) -> float:
    fractions = [
        mark.votes[0] / mark.votes[1] if mark.votes else float(mark.verdict == "pass")
        for mark in trials
        if mark.verdict in _DECIDED
    ]
    return sum(fractions) / len(fractions)
