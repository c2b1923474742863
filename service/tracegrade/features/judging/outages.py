"""Whether the configured judges answer, going by the queue's latest calls."""

from collections.abc import Collection

from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.judge_outages import JudgeOutage, current_outages, note_outages
from tracegrade.features.judging.tasks import Task
from tracegrade.features.runtime import Runtime


async def record_outages(db: Executor, tasks: Collection[Task]) -> None:
    asked = [(task.prompt.grader.model, task) for task in tasks if task.prompt]
    unanswered = {model: task.outage for model, task in asked if task.outage}
    await note_outages(db, unanswered, answered={model for model, task in asked if task.paid})


async def judge_outages(runtime: Runtime) -> list[JudgeOutage]:
    models = {grader.model for grader in runtime.graders.values() if grader.model}
    return await current_outages(runtime.db, models) if models else []
