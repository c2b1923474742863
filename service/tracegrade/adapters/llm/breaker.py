"""When a model must be left alone: it asked for a pause, or it keeps failing."""

import math
from time import monotonic

from tracegrade.adapters.llm.failures import Outage

_FAILURES_TO_OPEN = 10
_HICCUP = 3.0  # seconds of failures that are not yet an outage
_FIRST_COOL_DOWN, _LONGEST_COOL_DOWN = 0.5, 10.0


class Breaker:
    """Opens after many failures in a row, then lets one trial call through after each cool-down."""

    def __init__(self) -> None:
        self.cause = Outage("the judge has not been called")
        self.has_answered = False
        self.has_replied = False  # with a model's reply, not only an error
        self.replied_at = -math.inf
        self._failures = 0
        self._first_failed_at = 0.0
        self._failed_at = self._tried_at = -math.inf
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

    def is_out(self, since: float) -> bool:
        """Whether a call failed after `since`, with no reply after it, and that is more than a hiccup."""
        if not self._failures or self._failed_at < since:
            return False
        lasting = self._failed_at - self._first_failed_at > _HICCUP
        return lasting or self.cause.kind in ("unreachable", "timeout", "misconfigured")

    def is_hopeless(self, since: float, deadline: float) -> bool:
        """Whether calls should fail without waiting. It takes a failure after `since`, and no trial under way."""
        if self._failed_at < max(since, self._tried_at):
            return False
        # An outage that has outlasted one deadline is not waited out again by every later call.
        return self.cause.kind == "misconfigured" or not self.has_answered or self.open_for > deadline

    def retry_if_untried(self, since: float) -> None:
        """New work, such as a resumed run, gets a trial call at once: the model may have recovered."""
        if max(self._failed_at, self._tried_at) < since:
            self._trial_at, self._cool_down = 0.0, _FIRST_COOL_DOWN

    def admit(self) -> bool:
        if self.wait:
            return False
        if self.open_for:
            self._cool_down = min(2 * self._cool_down, _LONGEST_COOL_DOWN)
            self._tried_at = monotonic()
            self._trial_at = self._tried_at + self._cool_down
        return True

    def succeeded(self) -> None:
        self.has_answered = self.has_replied = True
        self.replied_at = monotonic()
        self._failures, self._cool_down, self._trial_at = 0, _FIRST_COOL_DOWN, 0.0

    def failed(self, outage: Outage) -> None:
        now = monotonic()
        self.cause, self._failed_at = outage, now
        self.has_answered |= outage.kind != "unreachable"
        self._paused_until = max(self._paused_until, now + outage.retry_after)
        if not self._failures:
            self._first_failed_at = now
        self._failures += 1
        if self._failures == _FAILURES_TO_OPEN:
            self._failing_since, self._trial_at = now, now + self._cool_down
