"""A claimed job on its way to a verdict."""

import logging
from collections.abc import Iterable, Sequence
from time import monotonic

from msgspec import Struct, field
from msgspec.structs import replace

from tracegrade.adapters.store.jobs import QueuedJob
from tracegrade.adapters.store.samples import load_samples
from tracegrade.adapters.store.verdict_cache import cached_calls
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.grader import CodeGrader, Grader, JudgeGrader
from tracegrade.core.grading.prompt import Prompt
from tracegrade.core.grading.verdict import JudgeCall, Verdict
from tracegrade.core.traces.model import Trace
from tracegrade.features.rubrics.versions import grader_of_version
from tracegrade.features.runtime import Runtime

logger = logging.getLogger(__name__)

SAMPLE_GONE = Verdict(verdict="unknown", explanation="the sample was erased or has expired")


class Question(Struct):
    """What a judge is asked about one unit, and the answers so far: one for each repeat sample."""

    grader: JudgeGrader
    prompt: Prompt
    key: str
    calls: list[JudgeCall] = field(default_factory=list)

    @property
    def calls_needed(self) -> int:
        return self.grader.samples - len(self.calls)

    @property
    def usable_calls(self) -> list[JudgeCall]:
        return [call for call in self.calls if call.verdict != "error"]

    def reuse(self, calls: Sequence[JudgeCall]) -> None:
        """Take the calls made for an equal question. They cost nothing this time."""
        if len(calls) > len(self.calls):
            reused = calls[: self.grader.samples]
            self.calls = [replace(call, input_tokens=0, output_tokens=0, cost_usd=0.0) for call in reused]


class Task(Struct, eq=False):
    """Stored without a judgement, it goes back to the queue for `retry_in` seconds."""

    job: QueuedJob
    question: Question | None = None
    judgement: Verdict | None = None
    paid: list[JudgeCall] = field(default_factory=list)
    reserved_usd: float = 0.0
    retry_in: float = 0.0
    claimed_at: float = field(default_factory=monotonic)

    @property
    def age(self) -> float:
        return self.job.waited + monotonic() - self.claimed_at

    def conclude(self) -> None:
        """Give the judgement, if the answers are all in."""
        if self.question and not self.question.calls_needed:
            self.judgement = self.question.grader.conclude(self.question.calls)

    def fail(self, reason: str) -> None:
        model = self.question.grader.model if self.question else None
        self.judgement = Verdict(
            verdict="error", explanation=reason, judge_model=model, calls=tuple(self.paid)
        )


async def prepare_tasks(runtime: Runtime, jobs: Iterable[QueuedJob]) -> list[Task]:
    """Do all that needs no new call. A task that is left without a judgement has a question."""
    tasks = [Task(job) for job in jobs]
    if not tasks:
        return []
    traces = await load_samples(runtime.db, {task.job.unit_id for task in tasks})
    for version in {task.job.grader_version for task in tasks}:
        of_version = [task for task in tasks if task.job.grader_version == version]
        try:
            grader = await grader_of_version(runtime, version)
        except BadInput as error:
            for task in of_version:
                task.fail(str(error))
        else:
            for task in of_version:
                _begin(runtime, task, grader, traces.get(task.job.unit_id))
    cached = await cached_calls(runtime.db, {task.question.key for task in tasks if task.question})
    for task in tasks:
        if task.question and task.question.key in cached:
            task.question.reuse(cached[task.question.key])
            task.conclude()
    return tasks


def record_answer(runtime: Runtime, task: Task, call: JudgeCall) -> None:
    """A judge may repeat, or work out, what redaction removed from elsewhere."""
    assert task.question
    call.explanation = runtime.redactor.text(call.explanation)
    task.question.calls.append(call)
    task.paid.append(call)
    task.conclude()


def record_fault(task: Task, error: Exception) -> None:
    """One odd job must not stop the queue. The error's text may quote content, so only its type is kept."""
    logger.error("a job failed", extra={"unit_id": task.job.unit_id, "error": type(error).__name__})
    task.fail(f"grading raised {type(error).__name__}")


def _begin(runtime: Runtime, task: Task, grader: Grader, trace: Trace | None) -> None:
    if trace is None:
        task.judgement = SAMPLE_GONE
    elif isinstance(grader, CodeGrader):
        verdict = grader.grade(trace)
        explanation = runtime.redactor.text(verdict.explanation)
        task.judgement = Verdict(verdict=verdict.verdict, score=verdict.score, explanation=explanation)
    else:
        assert isinstance(grader, JudgeGrader)
        try:
            prompt = grader.prepare(trace)
        except Exception as error:
            record_fault(task, error)
            return
        if isinstance(prompt, Verdict):
            task.judgement = prompt
        else:
            task.question = Question(grader, prompt, grader.call_key(prompt))
