"""What the API's functions share: reading their arguments, and waiting for a feature."""

import asyncio
import getpass
import logging
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import wraps
from os import PathLike, environ
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from pydantic import ValidationError

from tracegrade.adapters.targets.functions import Function, is_async, open_function
from tracegrade.core.actor import Actor
from tracegrade.core.config.datasets import Limits
from tracegrade.core.errors import BadInput
from tracegrade.core.runs.plan import PythonFunction
from tracegrade.core.runs.replay import unsent_advice
from tracegrade.features.local import Local, load_local
from tracegrade.features.runs.runner import LiveTarget

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
FilePath = str | PathLike[str]


def wait(work: Coroutine[Any, Any, Result]) -> Result:
    """From plain code, or from a notebook's running loop. The thread's own event loop is left as it was."""

    def finish() -> Result:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(work)

    if not _in_a_loop():
        return finish()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(finish).result()


def blocking(
    function: Callable[Arguments, Coroutine[Any, Any, Result]], name: str
) -> Callable[Arguments, Result]:
    """An async function's plain twin, with its signature and docstring."""

    @wraps(function)
    def waiting(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return wait(function(*args, **kwargs))

    waiting.__name__ = waiting.__qualname__ = name
    return waiting


def _in_a_loop() -> bool:
    with suppress(RuntimeError):
        return bool(asyncio.get_running_loop())
    return False


def local_for(config: FilePath | None) -> Local:
    given = config or environ.get("TRACEGRADE_CONFIG")
    return load_local(Path(given) if given else None)


def caller() -> Actor:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return Actor(getpass.getuser())
    return Actor("python")


def grader_names(graders: str | Sequence[str]) -> list[str]:
    return [graders] if isinstance(graders, str) else list(graders)


def tell_of_unsent(keys: Sequence[str]) -> None:
    if keys:
        logging.getLogger(__name__).warning(unsent_advice(keys, "the function"))


def limits(min_pass_rate: float | None, max_broke: int | None) -> Limits:
    try:
        return Limits(min_pass_rate=min_pass_rate, max_broke=max_broke)
    except ValidationError as error:
        [first, *_] = error.errors()
        raise BadInput(f"{first['loc'][0]}: {first['msg']}") from None


def named(function: Function) -> PythonFunction:
    if not callable(function):
        raise BadInput(f"the target must be a function that takes a request, not a {type(function).__name__}")
    return PythonFunction(getattr(function, "__qualname__", type(function).__qualname__))


@contextmanager
def live(
    function: Function, concurrency: int | None, timeout: float, recordings: bool
) -> Iterator[LiveTarget]:
    """A plain function may not be safe in threads, so by default it gets one case at a time."""
    if concurrency is None:
        concurrency = 8 if is_async(function) else 1
    if not 1 <= concurrency <= 256 or not timeout > 0:
        raise BadInput("`concurrency` is 1 to 256, and `timeout` is more than 0 seconds")
    with open_function(function, timeout, recordings) as target:
        yield LiveTarget(target, concurrency)
