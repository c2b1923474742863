"""Judging outside the queue."""

import asyncio
from collections.abc import Sequence

from tracegrade.adapters.llm.judge import Judge
from tracegrade.core.grading.grader import JudgeGrader
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.traces.model import Trace


async def grade_all(judge: Judge, work: Sequence[tuple[JudgeGrader, Trace]]) -> list[Verdict]:
    """In the order given. A deadline includes waiting, so few more are begun than the judge takes at once."""
    slots = asyncio.Semaphore(2 * judge.capacity)

    async def grade(grader: JudgeGrader, trace: Trace) -> Verdict:
        async with slots:
            return await judge.grade(grader, trace)

    return await asyncio.gather(*(grade(*item) for item in work))
