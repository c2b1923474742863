"""The child process of a `python` grader. It is run as a script, and imports nothing of tracegrade.

An unhandled SIGALRM ends a process even inside C code, and even if the parent is gone.
"""

import importlib
import inspect
import os
import signal
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

_LONGEST_EXPLANATION = 2000
_RETURN_HELP = 'return True, False, None, (result, explanation) or {"verdict", "score", "explanation"}'


def load(plan: dict[str, Any]) -> Callable[[Any], Any]:
    """Runs the source that was versioned, whatever the file holds by now."""
    sys.path[:] = plan["path"]
    name, function = plan["function"].split(":")
    module = ModuleType(name)
    module.__file__ = plan["file"] or name
    module.__package__ = name.rpartition(".")[0]
    if Path(module.__file__).name == "__init__.py":
        module.__package__, module.__path__ = name, [str(Path(module.__file__).parent)]
    elif module.__package__ and plan["file"]:
        importlib.import_module(module.__package__)
    sys.modules[name] = module
    exec(compile(plan["source"], module.__file__, "exec"), vars(module))
    loaded: Callable[[Any], Any] = getattr(module, function)
    if not inspect.iscoroutinefunction(loaded):
        return loaded
    import asyncio

    return lambda value: asyncio.run(loaded(value))


def as_verdict(result: Any) -> dict[str, Any]:
    score, explanation = None, ""
    if isinstance(result, tuple) and len(result) == 2:
        result, explanation = result
    elif isinstance(result, dict) and "verdict" in result:
        result, score, explanation = result["verdict"], result.get("score"), result.get("explanation", "")
    if result is None or type(result).__name__ in ("bool", "bool_"):  # NumPy has a bool of its own
        result = "unknown" if result is None else "pass" if result else "fail"
    if not isinstance(result, str) or result not in ("pass", "fail", "unknown"):
        return error(f"the function returned {type(result).__name__}; {_RETURN_HELP}")
    if score is None:
        score = {"pass": 1, "fail": 0}.get(result)
    elif not 0 <= score <= 1:
        return error("the function returned a score outside 0 to 1")
    return {
        "verdict": result,
        "score": None if score is None else float(score),
        "explanation": str(explanation)[:_LONGEST_EXPLANATION].encode(errors="replace").decode(),
    }


def error(explanation: str) -> dict[str, Any]:
    return {"verdict": "error", "explanation": explanation}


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
        try:
            verdict = as_verdict(function(msgspec.json.decode(line)))
        except BaseException as raised:
            verdict = error(describe(raised, plan["file"]))
        reply(verdict)


if __name__ == "__main__":
    main()
