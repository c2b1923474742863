"""Asks a judge which of two runs answered each case better."""

from collections.abc import Iterable

from msgspec import UNSET

from tracegrade.adapters.store.datasets import load_cases
from tracegrade.adapters.store.run_results import load_results
from tracegrade.adapters.store.runs import find_run
from tracegrade.core.cases.model import Case, as_asked, no_such_grader
from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.runs.comparison import Comparison
from tracegrade.core.runs.model import CaseResult
from tracegrade.core.runs.preference import (
    Choice,
    Preference,
    answer_of,
    both_orders,
    choice,
    pairwise_judge,
    tally_choices,
)
from tracegrade.features.judging.grading import Grading
from tracegrade.features.runs.history import compare_runs
from tracegrade.features.runtime import Runtime


async def compare_by_judge(
    runtime: Runtime, before: str, after: str, judge: str, allow_changed_graders: bool = False
) -> Comparison:
    """The comparison with its `preference`, from the first trial of each case that both runs hold."""
    db = runtime.db
    if judge not in runtime.graders:
        raise no_such_grader(judge, runtime.graders)
    comparison = await compare_runs(db, before, after, allow_changed_graders)
    runs = [await find_run(db, name) for name in (comparison.before, comparison.after)]
    old, new = [
        {result.case_id: result for result in await load_results(db, run, answers=True) if result.trial == 1}
        for run in runs
    ]
    rows = await load_cases(db, runs[1].selection, ids=old.keys() & new.keys())
    async with Grading(runtime.config.judge, runtime.redactor, db) as grading:
        answered = ((row.case(), old[row.id], new[row.id]) for row in rows)
        comparison.preference = await prefer(grading, runtime.graders[judge], answered)
    return comparison


async def prefer(
    grading: Grading, grader: Grader, answered: Iterable[tuple[Case, CaseResult, CaseResult]]
) -> Preference:
    """Takes each case with its earlier and later result. Equal answers tie without a call."""
    judge = pairwise_judge(grader)
    choices: dict[str, Choice] = {}
    asked, work = [], []
    for stored, *results in answered:
        case = as_asked(stored)
        old, new = (answer_of(case, result) for result in results)
        if old is UNSET or new is UNSET:
            choices[case["id"]] = "undecided"
        elif old == new:
            choices[case["id"]] = "tie"
        else:
            asked.append(case["id"])
            work += [(judge, trace) for trace in both_orders(case, old, new)]
    verdicts: list[Verdict] = await grading.grade(work)
    choices |= zip(asked, map(choice, verdicts[::2], verdicts[1::2]), strict=True)
    return tally_choices(grader.name, choices, verdicts)
