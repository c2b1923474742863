"""What the clients of trace stores share: requests in parts, within a time limit, that keep their progress."""

import asyncio
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import aiohttp
import msgspec

from tracegrade.adapters.sinks.replies import is_misdirected
from tracegrade.core.errors import BadInput, Unavailable
from tracegrade.core.pipeline.scores import Delivery, Score
from tracegrade.core.retry_after import retry_after_seconds

REFUSALS = (400, 413, 422)  # of what was sent; any other failure may pass, or be mended by a new URL or key

_SEND_SECONDS = 12  # under the sender's own limit, which would lose the progress
_MAX_RETRY_AFTER = 300
_MAX_RESPONSE_BYTES = 2**18


class ScoreStore(ABC):
    name: ClassVar[str]
    keys: ClassVar[str]  # the variables that hold its credentials

    def __init__(self, url: Callable[[], str], headers: dict[str, str]) -> None:
        """`url` is asked at each request, since a reload can change it."""
        self._url = url
        self._session = aiohttp.ClientSession(headers=headers | {"content-type": "application/json"})
        self._not_before = 0.0
        self._delivery = Delivery()
        self._settled: set[int] = set()

    async def close(self) -> None:
        await self._session.close()

    async def send(self, scores: Sequence[Score]) -> Delivery:
        """Raises Unavailable only if nothing was settled, so that a rate limit cannot repeat a batch forever."""
        self._delivery, self._settled = Delivery(), set()
        try:
            async with asyncio.timeout(_SEND_SECONDS):
                await self._send(scores)
        except (Unavailable, TimeoutError):
            if not self._settled:
                raise
        self._delivery.unsent = [score.event for score in scores if id(score) not in self._settled]
        return self._delivery

    @abstractmethod
    async def _send(self, scores: Sequence[Score]) -> None:
        """Passes each score to `_settle` or `_postpone`."""

    def _settle(self, scores: Sequence[Score], *, refused: int = 0) -> None:
        self._settled.update(map(id, scores))
        self._delivery.refused += refused
        self._delivery.delivered += len(scores) - refused

    def _postpone(self, scores: Sequence[Score]) -> None:
        self._settled.update(map(id, scores))
        self._delivery.missing += [score.event for score in scores]

    async def _post(self, path: str, body: Any, *, also: tuple[int, ...] = ()) -> tuple[int, bytes]:
        """A success, a refusal or one of `also`, with the start of its body."""
        if time.monotonic() < self._not_before:
            raise Unavailable(f"events.{self.name}.url has asked for a pause")
        url, answer = self._url().rstrip("/") + path, b""
        try:
            # A redirect would take the keys to a host that nobody named.
            async with self._session.post(
                url, data=msgspec.json.encode(body), allow_redirects=False
            ) as reply:
                while len(answer) < _MAX_RESPONSE_BYTES and (chunk := await reply.content.readany()):
                    answer += chunk
        except aiohttp.ClientError as error:
            raise Unavailable(f"cannot reach events.{self.name}.url: {type(error).__name__}") from None
        # A login page in front of the store answers 200 too.
        is_taken = 200 <= reply.status < 300 and reply.content_type != "text/html"
        is_refused = reply.status in REFUSALS and not is_misdirected(reply.status, reply.content_type, answer)
        if is_taken or is_refused or reply.status in also:
            return reply.status, answer
        if pause := retry_after_seconds(reply.headers.get("Retry-After")):
            self._not_before = time.monotonic() + min(pause, _MAX_RETRY_AFTER)
        raise self._failure(reply.status)

    def _failure(self, status: int) -> Unavailable:
        page = " with a web page" if status < 300 else ""
        return Unavailable(f"events.{self.name}.url answered {status}{page}; check it, and {self.keys}")


def read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise BadInput(f"{variable} must be one line of ASCII")
    return key
