"""A version of the application that is a Python function in this process."""

import asyncio
import inspect
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from copy import deepcopy
from functools import partial
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from tracegrade.adapters.targets.external import MAX_ANSWER_BYTES, timed
from tracegrade.core.cases.conversation import Json
from tracegrade.core.runs.answers import Answer, Target, read_answer
from tracegrade.core.runs.replay import replaying

Function = Callable[[Json], Any]  # plain or async; it takes what a command reads on standard input

_MAX_THREADS = 1024  # a call that timed out keeps its thread until it returns


def is_async(function: Function) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def returned_answer(value: object) -> Answer:
    """Text is the output. Anything else is read as a URL's JSON reply is."""
    try:
        body = to_json(value, inf_nan_mode="null")
    except PydanticSerializationError:
        return Answer(
            {}, f"the function returned a value ({type(value).__name__}) that cannot be written as JSON"
        )
    if len(body) > MAX_ANSWER_BYTES:
        return Answer({}, f"the function returned more than {MAX_ANSWER_BYTES >> 20} MiB")
    return read_answer(body, is_json=True)


@contextmanager
def open_function(function: Function, timeout: float, recordings: bool) -> Iterator[Target]:
    """A plain function runs in threads, where it may block or start an event loop of its own."""
    threads = None if is_async(function) else ThreadPoolExecutor(_MAX_THREADS, "tracegrade-target")
    try:
        yield replaying(partial(timed, timeout, partial(_call, function, threads)), recordings)
    finally:
        if threads:
            threads.shutdown(wait=False)


async def _call(function: Function, threads: Executor | None, request: Json) -> Answer:
    request = deepcopy(request)  # an agent appends to its messages, and graders must see the case's
    try:
        if threads:
            loop = asyncio.get_running_loop()
            value = await loop.run_in_executor(threads, copy_context().run, function, request)
        else:
            value = function(request)
        if inspect.isawaitable(value):
            value = await value
    except (Exception, SystemExit) as error:
        # The message may quote the case, so it goes where it will be redacted.
        message = "".join(traceback.format_exception(error, limit=-3, chain=False))
        return Answer({"error_message": message}, f"the function raised {type(error).__name__}")
    return returned_answer(value)
