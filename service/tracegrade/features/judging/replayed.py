"""Judges the jobs of a replay, which has no queue."""

from collections.abc import AsyncIterator, Mapping, Sequence

import msgspec

from tracegrade.core.errors import BadInput
from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.pipeline.effects import Job, Sample
from tracegrade.core.traces.model import Trace
from tracegrade.features.judging.budget import BudgetSpent
from tracegrade.features.judging.grading import Grading

_JOBS_AT_ONCE = 200

_decode_trace = msgspec.json.Decoder(Trace).decode


class ReplayedJobs:
    def __init__(self, grading: Grading, graders: Mapping[str, Grader], what: str) -> None:
        """`what` names the replay in messages."""
        self._grading = grading
        self._by_version = {grader.version: grader for grader in graders.values()}
        self._what = what
        self._probed: set[str] = set()

    async def judge(
        self, jobs: Sequence[Job], samples: Mapping[str, Sample]
    ) -> AsyncIterator[list[tuple[Job, Verdict]]]:
        """Oldest first, in batches. None is judged before its batch is asked for."""
        by_version = self._by_version
        jobs = sorted(jobs, key=lambda job: (job.attributions[0].time, samples[job.unit_id].trace_id))
        for model in {
            model for job in jobs if (model := by_version[job.grader_version].model)
        } - self._probed:
            await self._grading.judge.probe(model)  # or a missing key would be waited out call by call
            self._probed.add(model)
        for start in range(0, len(jobs), _JOBS_AT_ONCE):
            batch = jobs[start : start + _JOBS_AT_ONCE]
            work = [(by_version[j.grader_version], _decode_trace(samples[j.unit_id].content)) for j in batch]
            try:
                verdicts = await self._grading.grade(work, redacted=True)
            except BudgetSpent:
                raise BadInput(
                    f"the {self._what} has spent ${self._grading.spent_usd:.4g} on judges, a whole day's "
                    "budget, and has more to grade; raise judge.budget.usd_per_day, lower the sampling rate, "
                    "or give it fewer traces"
                ) from None
            yield list(zip(batch, verdicts, strict=True))
