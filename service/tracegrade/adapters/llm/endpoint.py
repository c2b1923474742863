"""Getting one request answered in time: the limiter, the breaker and retries, around a provider."""

import asyncio
import random
from collections import defaultdict
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

from prometheus_client import Counter, Gauge, Histogram

from tracegrade.adapters.llm.breaker import Breaker
from tracegrade.adapters.llm.cuts import Context
from tracegrade.adapters.llm.failures import Outage, Rejected
from tracegrade.adapters.llm.limiter import Limiter
from tracegrade.adapters.llm.providers import Provider
from tracegrade.adapters.llm.wire import Reply
from tracegrade.core.config.judge import JudgeConfig

ATTEMPTS = Counter("tracegrade_judge_attempts", "Requests sent to the judge's server.", ["outcome"])
LATENCY = Histogram(
    "tracegrade_judge_call_seconds",
    "Time for the judge's server to answer.",
    buckets=(0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60),
)
LIMIT = Gauge("tracegrade_judge_concurrency_limit", "Calls that this process allows itself at once.")

_MOST_FAILURES = 5  # of one call; being throttled is not counted, and goes on until the deadline
_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 0.25, 8.0
_ANSWERED = ATTEMPTS.labels("answered")


class Endpoint:
    """What a process knows about one server. Live and offline work share it."""

    def __init__(self, max_concurrency: int) -> None:
        self.limiter = Limiter(max_concurrency)
        self.breakers: defaultdict[str, Breaker] = defaultdict(Breaker)  # by model
        self.refusing_schemas: set[str] = set()  # models
        self.token_counts: defaultdict[str, Context] = defaultdict(Context)  # by model

    async def send(
        self,
        provider: Provider,
        request: dict[str, Any],
        model: str,
        share: str,
        timeout: float,
        deadline: float,
        since: float,
    ) -> Reply:
        """`timeout` bounds an attempt and `deadline` the whole, in seconds. Raises Outage or Rejected.

        `since` is when the caller's work began. Failures from before then fail none of its calls.
        """
        breaker, give_up_at = self.breakers[model], monotonic() + deadline
        breaker.retry_if_untried(since)
        attempts = failures = 0
        while True:
            await self._take_turn(breaker, share, deadline, give_up_at, since)
            try:
                return await self._attempt(provider, request, breaker, min(timeout, give_up_at - monotonic()))
            except Outage as outage:
                failures += outage.kind != "throttled"
                attempts += 1
                pause = min(_FIRST_BACK_OFF * 2 ** min(attempts, 8), _LONGEST_BACK_OFF) * random.uniform(
                    0.25, 1
                )
                hopeless = outage.kind == "misconfigured" or not breaker.has_answered
                if (
                    hopeless
                    or failures >= _MOST_FAILURES
                    or monotonic() + max(pause, breaker.wait) > give_up_at
                ):
                    raise
            finally:
                self.limiter.release(share)
            await asyncio.sleep(pause)

    async def _take_turn(
        self, breaker: Breaker, share: str, deadline: float, give_up_at: float, since: float
    ) -> None:
        """Returns holding a slot."""
        while True:
            if wait := breaker.wait:
                if breaker.is_hopeless(since, deadline) or monotonic() + wait > give_up_at:
                    raise Outage(str(breaker.cause), breaker.cause.kind, wait)
                await asyncio.sleep(min(wait, 1.0))  # a trial call may close the breaker sooner
                continue
            try:
                async with asyncio.timeout(give_up_at - monotonic()):
                    await self.limiter.acquire(share)
            except TimeoutError:
                raise Outage(f"the judge was too busy to start within {deadline:g} s", "throttled") from None
            if breaker.admit():
                return
            self.limiter.release(share)

    async def _attempt(
        self, provider: Provider, request: dict[str, Any], breaker: Breaker, timeout: float
    ) -> Reply:
        sent_at = monotonic()
        try:
            try:
                async with asyncio.timeout(timeout):
                    reply = await provider.send(request)
            except TimeoutError:
                raise Outage(f"the judge did not answer within {timeout:.3g} s", "timeout") from None
        except Outage as outage:
            ATTEMPTS.labels(outage.kind).inc()
            breaker.failed(outage)
            if outage.kind in ("throttled", "timeout", "unreachable"):
                self.limiter.slow_down(sent_at)
            raise
        except Rejected:
            ATTEMPTS.labels("rejected").inc()
            raise
        finally:
            LIMIT.set(self.limiter.limit)
        _ANSWERED.inc()
        LATENCY.observe(monotonic() - sent_at)
        breaker.succeeded()
        self.limiter.speed_up()
        return reply


_in_use: WeakValueDictionary[object, Endpoint] = WeakValueDictionary()


def shared_endpoint(config: JudgeConfig) -> Endpoint:
    key = asyncio.get_running_loop(), config.provider, config.base_url
    endpoint = _in_use.setdefault(key, Endpoint(config.max_concurrency))
    endpoint.limiter.ceiling = config.max_concurrency
    return endpoint
