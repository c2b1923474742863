"""What graders need from outside the core. Whoever reads a configuration passes these as its context."""

from collections.abc import Callable
from typing import Any, Protocol, TypedDict

from pydantic import ValidationInfo

from tracegrade.core.grading.verdict import Verdict


class RunningFunction(Protocol):
    def start(self) -> str | None:
        """Imports the function. Says what went wrong, if anything did."""

    def run(self, value: Any) -> Verdict: ...


class PythonHost(Protocol):
    def source(self, function: str) -> str:
        """Of the module that defines `module:name`. Raises ValueError."""

    def load(self, function: str, source: str, timeout: float) -> RunningFunction: ...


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
