"""Whether the configured judges answer. The judge role finds out, and any replica's pages say so."""

from time import monotonic

from tracegrade.adapters.llm.judge import Judge
from tracegrade.adapters.store.judge_outages import JudgeOutage, current_outages, note_outages
from tracegrade.features.runtime import Runtime


class OutageReporter:
    """It goes by single attempts, since a call may go on retrying for minutes before it fails."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._reported_at = 0.0

    async def report(self) -> None:
        now = monotonic()
        async with Judge(self._runtime.config.judge) as judge:
            conditions = judge.conditions(since=self._reported_at)
        unanswered = {model: str(outage) for model, outage in conditions.items() if outage}
        await note_outages(self._runtime.db, unanswered, answered=conditions.keys() - unanswered.keys())
        self._reported_at = now


async def judge_outages(runtime: Runtime) -> list[JudgeOutage]:
    models = {grader.model for grader in runtime.graders.values() if grader.model}
    return await current_outages(runtime.db, models) if models else []
