"""Keeps Python graders busy with the next traces while the pipeline finishes the first, in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait

from tracegrade.core.pipeline.assembly import Assembly
from tracegrade.core.pipeline.parsed_trace import ParsedTrace

_TRACES_AHEAD = 128
_BYTES_AHEAD = 16 * 2**20
_PATIENCE_SECONDS = 0.2

Begun = tuple[Assembly, ParsedTrace | None]


def when_graded(closed: Iterable[Assembly], begin: Callable[[Assembly], Begun]) -> Iterator[Begun | None]:
    """Each trace once its calls are over, with a None now and then while the first is awaited.

    Calls that have not begun are cancelled if the caller stops early.
    """
    remaining = iter(closed)
    ahead: deque[Begun] = deque()
    size = 0
    try:
        while True:
            while len(ahead) < _TRACES_AHEAD and size < _BYTES_AHEAD and (assembly := next(remaining, None)):
                ahead.append(begin(assembly))
                size += assembly.size
            if not ahead:
                return
            assembly, parsed = ahead[0]
            running = [call for call in parsed.calls.values() if not call.done()] if parsed else []
            if running and wait(running, _PATIENCE_SECONDS).not_done:
                yield None
            else:
                size -= assembly.size
                yield ahead.popleft()
    finally:
        for _, parsed in ahead:
            for call in parsed.calls.values() if parsed else ():
                call.cancel()
