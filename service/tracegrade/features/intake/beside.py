"""Grades in a thread, so that heartbeats, probes and requests are answered however long it takes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

from tracegrade.core.pipeline.outcome import TraceOutcome
from tracegrade.features.loops import Every, Interrupted

Meanwhile = Callable[[], Awaitable[None]]

_MEANWHILE_SECONDS = 0.5
_LAST_BATCH_SECONDS = 1.5  # enough for the batch under way to end, and far under a rebalance's limit


async def graded_beside_loop(
    batches: Iterable[list[TraceOutcome]], meanwhile: Meanwhile | None
) -> AsyncIterator[tuple[list[TraceOutcome], bool]]:
    """Each batch, and whether it is the last. There is always a last one, if only an empty one.

    When `meanwhile` raises Interrupted, what is already graded is given first, and none of it as the last.
    """
    remaining, held = iter(batches), list[TraceOutcome]()
    turn = Every(_MEANWHILE_SECONDS)
    turn.due()  # a quick batch needs no turn
    while batches:
        grading = asyncio.get_running_loop().run_in_executor(None, next, remaining, None)
        try:
            while not grading.done():
                await asyncio.wait([grading], timeout=_MEANWHILE_SECONDS)
                if meanwhile and turn.due():
                    await meanwhile()
        except Interrupted:
            await asyncio.wait([grading], timeout=_LAST_BATCH_SECONDS)
            if grading.done():
                held += grading.result() or []
            yield held, False
            raise
        if (following := grading.result()) is None:
            break
        if held:
            yield held, False
        held = following
    yield held, True
