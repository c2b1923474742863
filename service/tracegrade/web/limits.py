"""Bounds the bytes of one request, of all requests in hand, and the time that an upload may take."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tracegrade.core.errors import TooLarge, Unavailable
from tracegrade.core.traces.limits import MAX_REQUEST_BYTES

TOO_LARGE = f"a request is at most {MAX_REQUEST_BYTES >> 20} MiB; send smaller batches"

_MAX_BYTES_IN_HAND = 4 * MAX_REQUEST_BYTES
_SILENT_SECONDS, _UPLOAD_SECONDS = 15, 300
# When there is no room for a request, uploads that have been this slow make way for it.
_SILENT_WHEN_FULL, _UPLOAD_WHEN_FULL = 1, 15
_FULL = "too many large requests at once; try again"


class Upload:
    """One request's share of the room."""

    def __init__(self, room: "UploadRoom") -> None:
        self._room = room
        self.held = 0
        self.began = self.heard_at = monotonic()
        self.waiting: asyncio.Timeout | None = None  # while the sender owes more of the body
        self.evicted = False

    def hold(self, size: int) -> None:
        """Raises Unavailable if there is no room."""
        self._room.take(size)
        self.held += size

    async def receive(self, receive: Receive) -> Message:
        self.heard_at = monotonic()
        patience = min(_SILENT_SECONDS, self.began + _UPLOAD_SECONDS - self.heard_at)
        try:
            async with asyncio.timeout(patience) as self.waiting:
                return await receive()
        except TimeoutError:
            if self.evicted:
                raise HTTPException(503, _FULL) from None
            limits = f"pause for {_SILENT_SECONDS} s and take {_UPLOAD_SECONDS} s"
            raise HTTPException(408, f"the upload stalled; it may at most {limits}") from None
        finally:
            self.waiting = None


class UploadRoom:
    """The bytes that this process holds for requests, over HTTP and gRPC together."""

    def __init__(self) -> None:
        self._in_hand = 0
        self._uploads: set[Upload] = set()

    @contextmanager
    def upload(self) -> Iterator[Upload]:
        self._uploads.add(upload := Upload(self))
        try:
            yield upload
        finally:
            self._uploads.remove(upload)
            self._in_hand -= upload.held

    def take(self, size: int) -> None:
        if self._in_hand + size > _MAX_BYTES_IN_HAND:
            self._evict_slow_uploads()
        if self._in_hand + size > _MAX_BYTES_IN_HAND:
            raise Unavailable(_FULL)
        self._in_hand += size

    def _evict_slow_uploads(self) -> None:
        now = monotonic()
        for upload in self._uploads:
            slow = now - upload.heard_at > _SILENT_WHEN_FULL or now - upload.began > _UPLOAD_WHEN_FULL
            if slow and upload.held and upload.waiting and not upload.waiting.expired():
                upload.waiting.reschedule(0)
                self._in_hand -= upload.held
                upload.held, upload.evicted = 0, True


class BodyLimits:
    """ASGI middleware. It leaves `hold` in the request's state, for what a body unpacks to."""

    def __init__(self, app: ASGIApp, room: UploadRoom) -> None:
        self._app = app
        self._room = room

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        received, complete = 0, False

        async def counted() -> Message:
            nonlocal received, complete
            if complete:  # the application is listening for a disconnect
                return await receive()
            if not received:
                _check(int(Headers(scope=scope).get("content-length", 0)))
            message = await upload.receive(receive)
            size, complete = len(message.get("body", b"")), not message.get("more_body")
            received += size
            _check(received)
            upload.hold(size)
            return message

        with self._room.upload() as upload:
            scope.setdefault("state", {})["hold"] = upload.hold
            return await self._app(scope, counted, send)


def _check(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        raise TooLarge(TOO_LARGE)
