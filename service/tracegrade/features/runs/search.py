"""Finding cases within a comparison of two runs."""

from typing import Literal

from tracegrade.adapters.store.database import Database
from tracegrade.adapters.store.run_results import answered_trials
from tracegrade.adapters.store.runs import find_run
from tracegrade.adapters.store.search import matching_cases
from tracegrade.core.runs.comparison import Comparison

CaseChange = Literal["broke", "fixed", "lost", "all"]


async def compared_cases(
    db: Database, before: str, after: str, comparison: Comparison, search: str | None, category: str | None
) -> dict[CaseChange, list[str]]:
    """The ids of the cases that both runs answered and that match in either, by what became of them."""
    old, new = await find_run(db, before), await find_run(db, after)
    in_both = await answered_trials(db, old) & await answered_trials(db, new)
    wanted = {case_id for case_id, _ in in_both}
    if search or category:
        wanted &= {
            case_id
            for run in (old, new)
            for case_id in await matching_cases(
                db, run.selection._replace(category=category), search, run.number
            )
        }
    return {
        "broke": [case_id for case_id in comparison.broke if case_id in wanted],
        "fixed": [case_id for case_id in comparison.fixed if case_id in wanted],
        "lost": [case_id for case_id in comparison.lost if case_id in wanted],
        "all": sorted(wanted),
    }
