"""A user's function, run in as many child processes at once as is useful and safe."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from time import monotonic
from typing import Any

import msgspec

from tracegrade.adapters.python_host.process import Ended, FunctionProcess, OutOfMemory, OutOfTime
from tracegrade.core.grading.host import FunctionPlan, Returned
from tracegrade.core.grading.verdict import Verdict

# After this many timeouts or crashes, restarts are rationed so that they take about a tenth of the time.
_FREE_RESTARTS = 5
_REST_FACTOR = 10
# But only for a function that ends so on this share of its calls: a few odd traces must not cost the others.
_BROKEN_SHARE = 0.2
_QUICK_SECONDS = 0.002  # one process keeps up with a function that is quicker than this
_MEMORY_OF_CALLS = 0.99  # how much of a call is remembered at each later one


class FunctionPool:
    """Processes start when first needed, and end with this object."""

    def __init__(
        self, plan: FunctionPlan, conclude: Callable[[Returned], Verdict], directory: Path, file: Path | None
    ) -> None:
        self._plan, self._conclude, self._directory, self._file = plan, conclude, directory, file
        self._threads = ThreadPoolExecutor(plan.concurrency, "python-grader")
        self._starting = threading.Lock()  # imports that compete for the CPU could all run out of time
        self._turns = threading.Condition()  # guards what follows
        self._idle: list[FunctionProcess] = []
        self._busy = 0
        self._width = 1  # how many calls may run at once
        self._most_cpu = self._usual_seconds = 0.0
        self._recent_calls = self._recent_failures = 0.0
        self._failures_until: list[float] = []  # when each recent failure is forgotten
        self._resting = Returned()
        self._resting_until = 0.0

    def start(self) -> str | None:
        try:
            process = self._process()
        except Ended as ended:
            return str(ended)
        with self._turns:
            self._idle.append(process)
        return None

    def submit(self, value: Any) -> Future[Verdict]:
        return self._threads.submit(self._grade, value)

    def _grade(self, value: Any) -> Verdict:
        with self._turns:
            self._turns.wait_for(lambda: self._busy < self._width)
            self._busy += 1
        began = monotonic()
        try:
            returned = (
                self._resting if began < self._resting_until else self._call(msgspec.json.encode(value))
            )
        except Ended as ended:
            returned = self._failed(ended, began)
        except Exception as error:  # one odd trace must not stop its neighbours
            returned = Returned(error=f"the grader raised {type(error).__name__}")
        finally:
            with self._turns:
                self._busy -= 1
                self._turns.notify(max(self._width - self._busy, 0))
        return self._conclude(returned)

    def _call(self, request: bytes) -> Returned:
        process = self._process()
        grown_before = process.grown
        try:
            returned, seconds, cpu_seconds = process.call(request)
        except OutOfMemory:
            if grown_before < self._plan.memory / 2:
                raise
            return self._call(request)  # earlier calls leaked most of it, so this trace is not to blame
        with self._turns:
            self._count_call(failed=False)
            self._adapt(seconds, cpu_seconds, process.resident)
            if len(self._idle) + self._busy <= self._width:
                self._idle.append(process)
        return returned

    def _process(self) -> FunctionProcess:
        with self._turns:
            while self._idle:
                if (process := self._idle.pop()).alive:
                    return process
        with self._starting:
            return FunctionProcess(self._plan, self._directory, self._file)

    def _adapt(self, seconds: float, cpu_seconds: float, resident: int) -> None:
        """Calls side by side must not push each other past the time limit, even on one core, nor out of memory."""
        plan = self._plan
        self._most_cpu = max(cpu_seconds, _MEMORY_OF_CALLS * self._most_cpu, 1e-6)
        self._usual_seconds += (seconds - self._usual_seconds) / 20
        useful = plan.concurrency if self._usual_seconds > _QUICK_SECONDS else self._width
        in_time = 1 + max(plan.timeout - self._usual_seconds, 0) / (4 * self._most_cpu)
        in_memory = 1 + plan.memory / max(resident, 1)
        self._width = int(min(useful, in_time, in_memory))

    def _count_call(self, *, failed: bool) -> None:
        self._recent_calls = _MEMORY_OF_CALLS * self._recent_calls + 1
        self._recent_failures = _MEMORY_OF_CALLS * self._recent_failures + failed

    def _failed(self, ended: Ended, began: float) -> Returned:
        temporary = isinstance(ended, OutOfTime)  # it may have been waiting for a model
        with self._turns:
            self._count_call(failed=True)
            now, allowed = monotonic(), _FREE_RESTARTS * self._width
            rest = _REST_FACTOR * (now - began)
            recent = [due for due in self._failures_until if due > now]
            self._failures_until = [*recent, now + _FREE_RESTARTS * rest][-allowed:]
            self._resting = Returned(error=f"not run, after repeated failures: {ended}", temporary=temporary)
            is_broken = self._recent_failures > _BROKEN_SHARE * self._recent_calls
            if is_broken and len(self._failures_until) == allowed:
                self._resting_until = min(self._failures_until)
        return Returned(error=str(ended), temporary=temporary)
