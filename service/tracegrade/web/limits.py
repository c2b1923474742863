"""Bounds the bytes of one request, and of all requests in hand, before any route sees them."""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tracegrade.core.errors import TooLarge
from tracegrade.core.traces.limits import MAX_REQUEST_BYTES

_MAX_BYTES_IN_HAND = 4 * MAX_REQUEST_BYTES


class BodyLimits:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._in_hand = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            held += size
            self._in_hand += size
            if self._in_hand > _MAX_BYTES_IN_HAND:
                raise HTTPException(503, "too many large requests at once; try again")

        async def counted() -> Message:
            if not held:
                _check(int(Headers(scope=scope).get("content-length", 0)))
            message = await receive()
            size = len(message.get("body", b""))
            _check(held + size)
            hold(size)
            return message

        scope.setdefault("state", {})["hold"] = hold  # for what a body unpacks to
        try:
            await self._app(scope, counted if scope["type"] == "http" else receive, send)
        finally:
            self._in_hand -= held


def _check(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise TooLarge(f"a request is at most {MAX_REQUEST_BYTES >> 20} MiB; send smaller batches")
