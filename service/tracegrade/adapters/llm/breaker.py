"""When a model must be left alone: it asked for a pause, or it keeps failing."""

from time import monotonic

from tracegrade.adapters.llm.providers import Outage

_FAILURES_TO_OPEN = 10
_FIRST_COOL_DOWN, _LONGEST_COOL_DOWN = 0.5, 10.0


class Breaker:
    """Opens after many failures in a row, then lets one trial call through after each cool-down."""

    def __init__(self) -> None:
        self.cause = Outage("the judge has not been called")
        self.has_answered = False
        self._failures = 0
        self._failing_since = 0.0
        self._cool_down = _FIRST_COOL_DOWN
        self._trial_at = 0.0
        self._paused_until = 0.0

    @property
    def wait(self) -> float:
        """Seconds until a call may go out."""
        return max(0.0, max(self._trial_at, self._paused_until) - monotonic())

    @property
    def open_for(self) -> float:
        return monotonic() - self._failing_since if self._failures >= _FAILURES_TO_OPEN else 0.0

    def admit(self) -> bool:
        if self.wait:
            return False
        if self.open_for:
            self._cool_down = min(2 * self._cool_down, _LONGEST_COOL_DOWN)
            self._trial_at = monotonic() + self._cool_down
        return True

    def succeeded(self) -> None:
        self.has_answered = True
        self._failures, self._cool_down, self._trial_at = 0, _FIRST_COOL_DOWN, 0.0

    def failed(self, outage: Outage) -> None:
        now = monotonic()
        self.cause = outage
        self.has_answered |= outage.kind != "unreachable"
        self._paused_until = max(self._paused_until, now + outage.retry_after)
        self._failures += 1
        if self._failures == _FAILURES_TO_OPEN:
            self._failing_since, self._trial_at = now, now + self._cool_down
