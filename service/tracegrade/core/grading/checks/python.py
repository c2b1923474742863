"""The `python` grader: a user's function, run in a child process so that its time limit is real."""

import ast
import select
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import decode_source
from pathlib import Path
from time import monotonic
from typing import Any, Literal

import msgspec
import pydantic
from pydantic import ValidationInfo, model_validator

from tracegrade.core.errors import BadInput
from tracegrade.core.grading.base import Spec, config_directory
from tracegrade.core.grading.fields import Field, FieldName
from tracegrade.core.grading.grader import CodeGrader, Grader
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.schema import Duration
from tracegrade.core.traces.model import DETAILS, Trace

_HOST = Path(__file__).with_name("python_host.py")
_IMPORT_SECONDS = 30.0
_GRACE_SECONDS = 1.0  # the child ends itself at the limit; this is for one that has disarmed its timer
# The caller waits while the function runs. After this many lost children, restarts are rationed so
# that they take about a tenth of its time.
_FREE_RESTARTS = 5
_REST_FACTOR = 10


class PythonSpec(Spec):
    type: Literal["python"]
    function: str = pydantic.Field(pattern=r"^\w+(\.\w+)*:\w+$")
    of: FieldName | None = None  # by default the function gets the whole trace
    timeout: Duration = 1
    source: str  # of the function's module, read when the configuration is
    directory: Path = pydantic.Field(exclude=True)
    file: Path | None = pydantic.Field(None, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _read_source(cls, entry: Any, info: ValidationInfo) -> Any:
        if not isinstance(entry, dict):
            return entry
        module, _, function = str(entry.get("function", "")).replace(":", ".").rpartition(".")
        if not module or not all(part.isidentifier() for part in (*module.split("."), function)):
            raise ValueError("give `function` as an import path, such as my_checks:is_polite")
        directory = config_directory(info)
        file = _find_module(module, directory)
        entry = {"directory": directory, **entry, "function": f"{module}:{function}", "file": file}
        if "source" in entry:  # a stored version
            return entry
        if file is None:
            raise ValueError(f"there is no Python module {module} in {directory} or on the Python path")
        try:
            source = decode_source(file.read_bytes())
            names = _names_in(ast.parse(source, file))
        except (OSError, SyntaxError, ValueError) as error:
            raise ValueError(f"cannot use {file}: {error}") from None
        if function not in names:
            raise ValueError(f"{file} does not define {function}; name the module that holds its source")
        return entry | {"source": source}

    def build(self, name: str, judging: Mapping[str, Any]) -> Grader:
        return PythonGrader(name, self)


def _find_module(module: str, directory: Path) -> Path | None:
    """Without importing it: none of the user's code runs in this process."""
    search, found = [str(directory), *sys.path], None
    PathFinder.invalidate_caches()
    for part in module.split("."):
        if (found := PathFinder.find_spec(part, search)) is None:
            return None
        search = list(found.submodule_search_locations or ())
    return Path(found.origin) if found and found.origin else None


def _names_in(module: ast.Module) -> set[str]:
    """Names that the module defines. An imported one has its source, and so its version, elsewhere."""
    nodes = list(ast.walk(module))
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return assigned | {
        node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }


class PythonGrader(CodeGrader):
    def __init__(self, name: str, spec: PythonSpec) -> None:
        self._runner = runner = _Runner(spec)
        field = Field(spec.of or "output")

        def check(trace: Trace) -> Verdict:
            value = field.read(trace)
            if isinstance(value, Verdict):
                return value
            return runner.run(value if spec.of else trace)

        super().__init__(name, spec.resolved(), field.details if spec.of else DETAILS, check, True)
        weakref.finalize(self, runner.stop)

    def start(self) -> None:
        """Imports the function now, not at the first trace. Raises BadInput if it cannot be."""
        if problem := self._runner.start():
            raise BadInput(f"graders.{self.name}: {problem}")


class _Runner:
    """The child process. Requests and replies are lines of JSON."""

    def __init__(self, spec: PythonSpec) -> None:
        self._spec = spec
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._debts: list[float] = []  # when each recent failure will be forgotten
        self._resting = Verdict("error")
        self._resting_until = 0.0

    def run(self, value: Any) -> Verdict:
        with self._lock:
            began = monotonic()
            if began < self._resting_until:
                return self._resting
            if problem := self.start():
                return self._lost(problem, began)
            sent_at = monotonic()
            if reply := self._exchange(value, self._spec.timeout + _GRACE_SECONDS):
                return msgspec.json.decode(reply, type=Verdict)
            if monotonic() - sent_at >= self._spec.timeout:
                return self._lost(f"{self._spec.function} ran past its {self._spec.timeout:g} s limit", began)
            return self._lost(f"{self._spec.function} ended its process", began)

    def start(self) -> str | None:
        """Says what went wrong, if anything did."""
        if self._child and self._child.poll() is None:
            return None
        self.stop()
        # A session of its own keeps Ctrl-C from turning the last traces into errors.
        self._child = subprocess.Popen(
            [sys.executable, "-P", _HOST],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        plan = self._spec.model_dump(include={"function", "source", "timeout"})
        plan |= {"path": [str(self._spec.directory), *sys.path], "file": str(self._spec.file or "")}
        reply = self._exchange(plan | {"import_seconds": _IMPORT_SECONDS}, _IMPORT_SECONDS + _GRACE_SECONDS)
        problem = msgspec.json.decode(reply) if reply else "its process ended"
        if problem is None:
            return None
        self.stop()
        return f"cannot import {self._spec.function}: {problem}"

    def stop(self) -> None:
        if child := self._child:
            self._child = None
            with suppress(BrokenPipeError), child:
                child.kill()

    def _exchange(self, request: Any, seconds: float) -> bytes:
        """Empty when the child died or did not answer in time."""
        assert self._child and self._child.stdin and self._child.stdout
        try:
            self._child.stdin.write(msgspec.json.encode(request) + b"\n")
            self._child.stdin.flush()
        except BrokenPipeError:
            return b""
        poller = select.poll()
        poller.register(self._child.stdout, select.POLLIN)
        return self._child.stdout.readline() if poller.poll(seconds * 1000) else b""

    def _lost(self, problem: str, began: float) -> Verdict:
        self.stop()
        now = monotonic()
        rest = _REST_FACTOR * (now - began)
        self._debts = [*(due for due in self._debts if due > now), now + _FREE_RESTARTS * rest]
        if len(self._debts) >= _FREE_RESTARTS:
            self._resting_until = min(self._debts)
        self._resting = Verdict("error", None, f"not run, after repeated failures: {problem}")
        return Verdict("error", None, problem)
