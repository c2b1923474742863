"""A canary on live traffic."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Literal

from tracegrade.adapters.server import Server
from tracegrade.adapters.store.buckets import DAY, END_OF_TIME, HOUR, MINUTE, aggregates_over_time
from tracegrade.adapters.store.canaries import WatchedCanary as WatchedCanary
from tracegrade.adapters.store.canaries import begin_rollout, save_answer
from tracegrade.adapters.store.canaries import watched_canaries as watched_canaries
from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.profiles import profiled_verdicts
from tracegrade.core.canary.model import Canary, Question
from tracegrade.core.errors import Unavailable
from tracegrade.core.pipeline.aggregates import Aggregate
from tracegrade.core.window import parse_moment
from tracegrade.features.runtime import Runtime
from tracegrade.features.storage import OUTAGES

if TYPE_CHECKING:  # it loads NumPy
    from tracegrade.features.canaries.comparison import CanaryComparison

Hook = Literal["start", "rollback", "promote"]

MAX_DAYS = 14
_LONGEST_PAUSE = 3  # days without the candidate, after which it is another rollout
_HOURS_BY_THE_MINUTE = 24  # the first ones. Later hours are read whole.
_PROFILE_BYTES = 8 * 2**20  # read for one day, compressed
_FIRST_PAUSE, _LONGEST_WAIT = 1.0, 30.0  # seconds between two questions


async def compare_canary(runtime: Runtime, question: Question, *, list_values: bool = True) -> Canary:
    """Changes nothing. With `list_values`, a value that has no verdicts is answered with those that do."""
    from tracegrade.features.canaries.comparison import CanaryComparison

    comparison = CanaryComparison(question, runtime.config, runtime.graders, runtime.redactor, list_values)
    since = parse_moment("since", question.since)
    first = math.ceil(since.timestamp() / 60) if since else 0
    if days := await _gather_profiles(runtime.db, comparison, first):
        for grader in comparison.tests:
            await _gather_counts(runtime.db, comparison, grader, max(first, days[0]), days[-1] + DAY)
    return await asyncio.to_thread(comparison.answer)


async def watch_canary(
    runtime: Runtime, question: Question, rollout: str = "", *, list_values: bool = True
) -> Canary:
    """Also records the answer. While that is `undecided`, judge calls are shared between the two sides."""
    answer = await compare_canary(runtime, question, list_values=list_values)
    judged = any(runtime.graders[each.grader].is_judge for each in answer.graders)
    answer.sharing_judge_calls = judged and answer.decision == "undecided"
    await save_answer(runtime.db, question, rollout, answer)
    return answer


async def ask_server(server: Server, question: Question) -> Canary:
    return await server.call(Canary, "/canaries", question.model_dump(exclude_defaults=True))


async def answer_hook(runtime: Runtime, question: Question, rollout: str, hook: Hook) -> tuple[bool, Canary]:
    """Whether a rollout's hook succeeds. Its two values are the same every time, so only its own period counts."""
    started = await begin_rollout(runtime.db, question, rollout, afresh=hook == "start")
    question = question.model_copy(update={"since": started.isoformat()})
    answer = await watch_canary(runtime, question, rollout, list_values=False)  # Flagger logs the answer
    return hook == "start" or answer.decision == ("worse" if hook == "rollback" else "not_worse"), answer


async def until_decided(
    ask: Callable[[Question], Awaitable[Canary]],
    question: Question,
    seconds: float,
    tell: Callable[[str], None],
) -> Canary:
    """Asks until there is a decision or the time is up. An outage after the first answer is waited out."""
    if since := parse_moment("since", question.since):  # a period that slides would void the test
        question = question.model_copy(update={"since": since.isoformat()})
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
    answer, told = await ask(question), -math.inf
    while answer.decision == "undecided" and (left := deadline - time.monotonic()) > 0:
        if time.monotonic() - told >= _LONGEST_WAIT:
            told = time.monotonic()
            tell(f"undecided: {answer.reason}")
        await asyncio.sleep(min(pause, left))
        pause = min(pause * 1.2, _LONGEST_WAIT)
        try:
            answer = await ask(question)
        except (Unavailable, *OUTAGES) as error:
            answer.reason = f"no answer could be had: {error}"
    return answer


async def _gather_profiles(db: Executor, comparison: "CanaryComparison", first: int) -> list[int]:
    """Goes back day by day to the start of the candidate's latest run. Returns the first minute of each day."""
    counted: dict[int, bool] = {}  # whether the day's counts name the candidate
    for grader in comparison.tests:
        for day, aggregate in await _steps(db, comparison, grader, first, DAY, END_OF_TIME):
            counted[day] = counted.get(day, False) or comparison.has_candidate(aggregate)
    last = max((day for day, found in counted.items() if found), default=END_OF_TIME)
    days: list[int] = []
    without = 0
    for day in sorted((day for day in counted if day <= last), reverse=True)[:MAX_DAYS]:
        since, until = max(first, day) * 60, (day + DAY) * 60
        found = await profiled_verdicts(db, comparison.question.monitor, since, until, None, _PROFILE_BYTES)
        profiled = await asyncio.to_thread(comparison.add_profiles, found)
        days.insert(0, day)
        without = 0 if profiled or counted[day] else without + 1
        if without >= _LONGEST_PAUSE:
            break
    # Days before the candidate's first hold nothing to compare. If it has none, the last shows what there is.
    return days[min(without, len(days) - 1) :]


async def _gather_counts(
    db: Executor, comparison: "CanaryComparison", grader: str, start: int, end: int
) -> None:
    """By the minute where the candidate starts and stops, as far as minutes are still kept."""
    hours = dict(await _steps(db, comparison, grader, start, HOUR, end))
    running = [hour for hour, aggregate in hours.items() if comparison.has_candidate(aggregate)]
    fine = {*running[:_HOURS_BY_THE_MINUTE], *running[-1:], *list(hours)[:1]}
    steps = {hour: aggregate for hour, aggregate in hours.items() if hour >= start}
    for hour in sorted(fine):
        minutes = dict(await _steps(db, comparison, grader, hour, MINUTE, hour + HOUR))
        if sum(each.total().tally.seen for each in minutes.values()) >= hours[hour].total().tally.seen:
            steps.pop(hour, None)
            steps |= {minute: aggregate for minute, aggregate in minutes.items() if minute >= start}
    await asyncio.to_thread(_add_counts, comparison, grader, steps.items())


def _add_counts(comparison: "CanaryComparison", grader: str, steps: Iterable[tuple[int, Aggregate]]) -> None:
    for minute, aggregate in steps:
        comparison.add_counts(grader, minute, aggregate)


async def _steps(
    db: Executor, comparison: "CanaryComparison", grader: str, start: int, step: int, end: int
) -> list[tuple[int, Aggregate]]:
    found = await aggregates_over_time(db, comparison.question.monitor, grader, start, step, end)
    return [(minute, each) for minute, version, each in found if version == comparison.versions[grader]]
