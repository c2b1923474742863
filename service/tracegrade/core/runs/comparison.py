"""Two runs, case by case."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from tracegrade.core.errors import BadInput
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.runs.case_grading import overall_outcome
from tracegrade.core.runs.model import CaseResult, Run
from tracegrade.core.runs.summary import weakest_votes
from tracegrade.core.stats.paired import paired_test

_DECIDED = ("pass", "fail")


class Flips(Struct, kw_only=True):
    broke: list[str]
    fixed: list[str]
    lost: list[str]  # passed before; now an error or unknown
    paired: int  # cases that both runs decided
    difference: float  # in pass rate over those: after minus before
    interval: tuple[float, float]
    p_value: float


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


class Incomparable(BadInput):
    """A difference between these runs would say nothing about the application."""


def compare(
    before: Run,
    before_results: Iterable[CaseResult],
    after: Run,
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

    earlier = {result.case_id: result for result in before_results}
    later = {result.case_id: result for result in after_results}
    pairs = [(earlier[case_id], result) for case_id, result in later.items() if case_id in earlier]
    graders = {
        name: _flips(
            (a.case_id, a.marks[name], b.marks[name]) for a, b in pairs if name in a.marks and name in b.marks
        )
        for name in shared
    }
    overall = _flips(_overall(a, b) for a, b in pairs)
    return Comparison(
        before=before.id,
        after=after.id,
        broke=sorted({case_id for flips in graders.values() for case_id in flips.broke}),
        fixed=sorted({case_id for flips in graders.values() for case_id in flips.fixed}),
        lost=sorted({case_id for flips in graders.values() for case_id in flips.lost}),
        paired=overall.paired,
        difference=overall.difference,
        interval=overall.interval,
        p_value=overall.p_value,
        added=sorted(later.keys() - earlier.keys()),
        removed=sorted(earlier.keys() - later.keys()),
        edited=[a.case_id for a, b in pairs if a.digest != b.digest],
        graders=graders,
        changed_graders=changed,
        dropped_graders=sorted(old.keys() - new.keys()),
        new_graders=sorted(new.keys() - old.keys()),
    )


def _overall(before: CaseResult, after: CaseResult) -> tuple[str, Verdict, Verdict]:
    def combined(marks: Sequence[Verdict]) -> Verdict:
        return Verdict(overall_outcome(marks), votes=weakest_votes(marks))

    shared = [name for name in after.marks if name in before.marks]
    return (
        after.case_id,
        combined([before.marks[n] for n in shared]),
        combined([after.marks[n] for n in shared]),
    )


def _flips(cases: Iterable[tuple[str, Verdict, Verdict]]) -> Flips:
    broke: list[str] = []
    fixed: list[str] = []
    lost, differences = [], []
    for case_id, before, after in cases:
        if before.verdict in _DECIDED and after.verdict in _DECIDED:
            differences.append(_pass_fraction(after) - _pass_fraction(before))
            if before.verdict != after.verdict:
                (broke if before.verdict == "pass" else fixed).append(case_id)
        elif before.verdict == "pass":
            lost.append(case_id)
    test = paired_test(differences)
    return Flips(
        broke=broke,
        fixed=fixed,
        lost=lost,
        paired=len(differences),
        difference=test.difference,
        interval=test.interval,
        p_value=test.p_value,
    )


def _pass_fraction(mark: Verdict) -> float:
    return mark.votes[0] / mark.votes[1] if mark.votes else float(mark.verdict == "pass")
