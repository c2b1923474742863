"""The child process of a `python` grader. It imports little, so that it starts fast and stays small.

An unhandled SIGALRM ends a process even inside C code, and even if the parent is gone.
"""

import os
import signal
import time
import traceback
from typing import Any

import msgspec

from tracegrade.adapters.python_host.failures import is_temporary
from tracegrade.adapters.python_host.gaps import call_watched
from tracegrade.adapters.python_host.loading import load
from tracegrade.adapters.python_host.results import read_result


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
            returned = read_result(call_watched(function, msgspec.json.decode(line)))
        except BaseException as raised:
            returned = {"error": describe(raised, plan["file"]), "temporary": is_temporary(raised)}
        reply([returned, time.monotonic() - began, time.process_time() - cpu_before])
