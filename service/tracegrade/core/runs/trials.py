"""A run's results, gathered by case."""

from collections import defaultdict
from collections.abc import Iterable

from tracegrade.core.runs.model import CaseResult
from tracegrade.core.stats.trials import Trials, pass_hat_k


def by_case(results: Iterable[CaseResult]) -> dict[str, list[CaseResult]]:
    cases = defaultdict(list)
    for result in results:
        cases[result.case_id].append(result)
    return cases


def count_trials(outcomes: Iterable[str | None]) -> Trials:
    listed = list(outcomes)
    return Trials(listed.count("pass"), listed.count("fail"))


def pass_k(results: Iterable[CaseResult], trials: int) -> dict[int, float]:
    """By k, of passing every grader."""
    cases = list(_trials_by_case(results).values())
    return {k: chance for k in range(1, trials + 1) if (chance := pass_hat_k(cases, k)) is not None}


def flaky_cases(results: Iterable[CaseResult]) -> list[str]:
    """Those that both passed and failed."""
    return [name for name, trials in _trials_by_case(results).items() if trials.is_flaky]


def _trials_by_case(results: Iterable[CaseResult]) -> dict[str, Trials]:
    return {name: count_trials(each.outcome for each in own) for name, own in by_case(results).items()}
