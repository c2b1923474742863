"""A canary in files, followed on their own clock up to its first decision. Nothing is stored."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from tracegrade.core.canary.model import CANDIDATE, Canary, Question
from tracegrade.core.config.model import Config
from tracegrade.core.grading.grader import Grader
from tracegrade.core.pipeline.aggregates import Aggregate
from tracegrade.core.pipeline.effects import Deltas, Job, Sample
from tracegrade.core.pipeline.outcome import Effects
from tracegrade.core.traces.filters import FieldPath
from tracegrade.core.window import parse_moment
from tracegrade.features.canaries.comparison import CanaryComparison
from tracegrade.features.intake.replay import OnRejection, replay
from tracegrade.features.judging.grading import Grading
from tracegrade.features.judging.replayed import ReplayedJobs
from tracegrade.features.reports.backtest import ReplayRedactor

_GROWTH_BETWEEN_LOOKS = 1.1  # in judged units: so at most a tenth of the calls come after the decision


async def replay_canary(
    paths: Iterable[Path],
    question: Question,
    config: Config,
    graders: Mapping[str, Grader],
    key: bytes | None,
    on_rejection: OnRejection,
) -> Canary:
    """Judges are really called, and their calls are shared evenly between the two sides."""
    redactor = ReplayRedactor(config, graders, key)
    checked = CanaryComparison(question, config, graders, redactor)
    parse_moment("since", question.since)  # refused before the files are read
    config = _only_what_is_compared(config, checked)
    shared = {question.monitor: [question.sides]}
    found = _Replayed(checked, replay(paths, config, graders, redactor, on_rejection, shared))

    def answer_until(last: float) -> Canary:
        comparison = CanaryComparison(question, config, graders, redactor)
        found.add_to(comparison, last)
        return comparison.answer(at_first_decision=True)

    answer, judged, next_look = None, 0, 0.0
    async with Grading(config.judge, redactor, None) as grading:
        async for batch in ReplayedJobs(grading, graders, "replay").judge(found.jobs, found.samples):
            for job, verdict in batch:
                for attribution in job.attributions:
                    found.deltas.post(attribution, verdict)
            judged += len(batch)
            if judged >= next_look:
                next_look = judged * _GROWTH_BETWEEN_LOOKS
                latest = batch[-1][0].attributions[0].time // 60  # it may have more to judge
                if (so_far := answer_until(latest - 1)).decision != "undecided":
                    answer = so_far
                    break
        answer = answer or answer_until(math.inf)
        answer.judge_cost_usd, answer.sharing_judge_calls = grading.cost_usd, judged > 0
    if found.undated:
        answer.advice = f"{found.undated} traces have no `time`, so they all count in the present minute"
    return answer


class _Replayed:
    """All of the files, since they need not be in order of time. Content is kept only for the judges."""

    def __init__(self, comparison: CanaryComparison, replayed: Iterable[Effects]) -> None:
        question = comparison.question
        self.deltas, self.undated = Deltas(), 0
        self.samples: dict[str, Sample] = {}
        jobs: list[tuple[int, Job]] = []
        for effects in replayed:
            self.undated += effects.undated
            for key, delta in effects.deltas.items():
                self.deltas[key].merge(delta)
            self.deltas.profiled += effects.deltas.profiled
            samples = {sample.unit_id: sample for sample in effects.samples}
            for job in effects.jobs:
                side = comparison.side_of.get(dict(job.attributions[0].dimensions)[question.field])
                if side is not None:
                    jobs.append((side, job))
                    self.samples[job.unit_id] = samples[job.unit_id]

        end = (max((key.minute for key in self.deltas), default=0) + 1) * 60
        since = parse_moment("since", question.since, lambda _, duration: end - duration)
        self._first = math.ceil(since.timestamp() / 60) if since else 0
        candidates = [_minute(job) for side, job in jobs if side == CANDIDATE]
        first, last = max(self._first, min(candidates, default=0)), max(candidates, default=-1)
        self.jobs = [job for _, job in jobs if first <= _minute(job) <= last]

    def add_to(self, comparison: CanaryComparison, last: float) -> None:
        steps: defaultdict[tuple[str, int], Deltas] = defaultdict(Deltas)
        for key, delta in self.deltas.items():
            if self._first <= key.minute <= last:
                steps[key.grader, key.minute][key] = delta
        for (grader, minute), deltas in steps.items():
            comparison.add_counts(grader, minute, Aggregate.of(deltas))
        comparison.add_profiles(one for one in self.deltas.profiled if self._first <= one.time // 60 <= last)


def _minute(job: Job) -> int:
    return int(job.attributions[0].time // 60)


def _only_what_is_compared(config: Config, comparison: CanaryComparison) -> Config:
    """The field becomes a dimension, so that its counts are exact."""
    question, monitor = comparison.question, comparison.monitor
    paths = [
        path for path in monitor.segment_by[:1] if path.source != question.field
    ]  # `segment_floor` reads it
    paths.insert(0 if monitor.dimension_fields[:1] == [question.field] else 1, FieldPath(question.field))
    changes = {"segment_by": paths, "graders": list(comparison.tests), "shadow": {}, "harvest": None}
    return config.model_copy(update={"monitors": {question.monitor: monitor.model_copy(update=changes)}})
