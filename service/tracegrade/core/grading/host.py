"""What graders need from outside the core. Whoever reads a configuration passes these as its context."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol, TypedDict

from msgspec import Struct
from pydantic import ValidationInfo

from tracegrade.core.grading.verdict import Verdict


class FunctionPlan(Struct, kw_only=True):
    """What to run, and within which limits."""

    function: str  # as module:name
    source: str  # of that module
    scorer: bool  # it is called as its library calls it
    arguments: dict[str, Any]  # for a scorer's class or factory
    timeout: float
    memory: int  # bytes that it may take beyond what importing it took
    concurrency: int


class Returned(Struct, gc=False):
    """What a function's result says, whatever its shape. With none of these set, the function abstained."""

    passed: bool | None = None
    number: float | None = None
    label: str | None = None
    explanation: str = ""
    error: str | None = None
    temporary: bool = False  # the error is a rate limit, a timeout or a server's, and may pass


class TemporaryFailure(Exception):
    """A function's model did not answer. That says nothing about the trace, so the call may be repeated."""


class RunningFunction(Protocol):
    def start(self) -> str | None:
        """Imports the function. Says what went wrong, if anything did."""

    def submit(self, value: Any) -> Future[Verdict]:
        """Returns at once. Cancelling the future spares the call, if it has not begun."""


class PythonHost(Protocol):
    def source(self, function: str) -> str:
        """Of the module that defines `module:name`. Raises ValueError."""

    def is_scorer(self, function: str, source: str) -> bool:
        """Whether it comes from a library of scorers, as far as the source shows."""

    def load(self, plan: FunctionPlan, conclude: Callable[[Returned], Verdict]) -> RunningFunction: ...


class GraderContext(TypedDict, total=False):
    read_file: Callable[[str], str]  # by its name in the configuration; raises ValueError
    python: PythonHost


def read_named_file(name: object, info: ValidationInfo) -> str:
    context: GraderContext | None = info.context
    if not context or "read_file" not in context:
        raise ValueError(f"only a configuration file can name another file; put the content of {name} here")
    return context["read_file"](str(name))


def python_host(context: GraderContext | None) -> PythonHost:
    if not context or "python" not in context:
        raise ValueError("only a configuration file can name a Python function")
    return context["python"]
