"""A user's function, run in a child process so that its time limit is real."""

import select
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any

import msgspec

from tracegrade.core.grading.verdict import Verdict

_CHILD = Path(__file__).with_name("child.py")
_IMPORT_SECONDS = 30.0
_GRACE_SECONDS = 1.0  # the child ends itself at the limit; this is for one that has disarmed its timer
# The caller waits while the function runs. After this many timeouts or crashes, restarts are rationed so
# that they take about a tenth of its time.
_FREE_RESTARTS = 5
_REST_FACTOR = 10


class FunctionRunner:
    """Requests and replies are lines of JSON. The child starts when first needed, and ends with this object."""

    def __init__(
        self, function: str, source: str, timeout: float, directory: Path, file: Path | None
    ) -> None:
        self._function, self._timeout = function, timeout
        self._plan = {
            "function": function,
            "source": source,
            "timeout": timeout,
            "import_seconds": _IMPORT_SECONDS,
            "path": [str(directory), *sys.path],
            "file": str(file or ""),
        }
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._failures_until: list[float] = []  # when each recent failure is forgotten
        self._resting = Verdict("error")
        self._resting_until = 0.0

    def run(self, value: Any) -> Verdict:
        with self._lock:
            began = monotonic()
            if began < self._resting_until:
                return self._resting
            if problem := self.start():
                return self._failed(problem, began)
            sent_at = monotonic()
            if reply := self._exchange(value, self._timeout + _GRACE_SECONDS):
                return msgspec.json.decode(reply, type=Verdict)
            if monotonic() - sent_at >= self._timeout:
                return self._failed(f"{self._function} ran past its {self._timeout:g} s limit", began)
            return self._failed(f"{self._function} ended its process", began)

    def start(self) -> str | None:
        """Says what went wrong, if anything did."""
        if self._child and self._child.poll() is None:
            return None
        self.stop()
        # A session of its own keeps Ctrl-C from turning the last traces into errors.
        self._child = subprocess.Popen(
            [sys.executable, "-P", _CHILD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._end_child = weakref.finalize(self, _end, self._child)
        reply = self._exchange(self._plan, _IMPORT_SECONDS + _GRACE_SECONDS)
        problem = msgspec.json.decode(reply) if reply else "its process ended"
        if problem is None:
            return None
        self.stop()
        return f"cannot import {self._function}: {problem}"

    def stop(self) -> None:
        if self._child:
            self._child = None
            self._end_child()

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

    def _failed(self, problem: str, began: float) -> Verdict:
        self.stop()
        now = monotonic()
        rest = _REST_FACTOR * (now - began)
        self._failures_until = [
            *(due for due in self._failures_until if due > now),
            now + _FREE_RESTARTS * rest,
        ]
        if len(self._failures_until) >= _FREE_RESTARTS:
            self._resting_until = min(self._failures_until)
        self._resting = Verdict("error", None, f"not run, after repeated failures: {problem}")
        return Verdict("error", None, problem)


def _end(child: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), child:
        child.kill()
