"""The child process of a `python` grader. It imports little, so that it starts fast and stays small.

An unhandled SIGALRM ends a process even inside C code, and even if the parent is gone.
"""

import os
import signal
import time
import traceback
from collections.abc import Callable
from typing import Any

import msgspec

from tracegrade.adapters.python_host.loading import load
from tracegrade.adapters.python_host.results import read_result


class WatchedTrace(dict[str, Any]):
    """Notes which fields the function reads."""

    def __init__(self, trace: dict[str, Any]) -> None:
        super().__init__(trace)
        self.read: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        self.read.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None, /) -> Any:
        self.read.add(key)
        return super().get(key, default)


def call(function: Callable[[Any], Any], value: Any) -> dict[str, Any]:
    """What rests on an incomplete field is unknown, unless the function looked at `gaps` itself."""
    if not (
        isinstance(value, dict)
        and "trace_id" in value
        and isinstance(gaps := value.get("gaps"), dict)
        and gaps
    ):
        return read_result(function(value))
    trace = WatchedTrace(value)

    def misled() -> list[str]:
        return [] if "gaps" in trace.read else sorted(trace.read.intersection(gaps))

    try:
        result = function(trace)
    except Exception:  # such as by taking the first of no calls
        if not misled():
            raise
    if fields := misled():
        result = None, f"{fields[0]} is incomplete: {gaps[fields[0]]}"
    return read_result(result)


def describe(raised: BaseException, file: str) -> str:
    """The exception's own message may quote the trace, so it is left out."""
    frames = traceback.walk_tb(raised.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == file]
    return f"the function raised {type(raised).__name__}" + (f" at line {lines[-1]}" if lines else "")


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What the function prints may be trace content, and must not reach a log or the replies.
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)

    def reply(value: Any) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        replies.write(msgspec.json.encode(value) + b"\n")
        replies.flush()

    plan = msgspec.json.decode(requests.readline())
    signal.setitimer(signal.ITIMER_REAL, plan["import_seconds"])
    try:
        function = load(plan)
    except BaseException as raised:
        reply(f"{type(raised).__name__}: {raised}")
        return
    reply(None)
    for line in requests:
        signal.setitimer(signal.ITIMER_REAL, plan["timeout"])
        began, cpu_before = time.monotonic(), time.process_time()
        try:
            returned = call(function, msgspec.json.decode(line))
        except BaseException as raised:
            returned = {"error": describe(raised, plan["file"])}
        reply([returned, time.monotonic() - began, time.process_time() - cpu_before])
