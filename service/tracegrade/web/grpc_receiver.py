"""OTLP over gRPC. Tokens, limits and durability are those of /v1/traces and /v1/logs."""

import asyncio
import logging
from functools import partial
from typing import Any

import grpc

from tracegrade.core.errors import BadInput, Unavailable
from tracegrade.core.reading.otlp.requests import Signal
from tracegrade.core.traces.limits import MAX_REQUEST_BYTES
from tracegrade.features.intake.accept import Intake
from tracegrade.features.storage import OUTAGES
from tracegrade.web.errors import FAULT, describe
from tracegrade.web.identity import Identities
from tracegrade.web.limits import TOO_LARGE, UploadRoom
from tracegrade.web.rights import Right

logger = logging.getLogger(__name__)

_SERVICES: dict[Signal, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
}
_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or a second server would silently get a share of the connections
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),  # before and after decompression
    ("grpc.keepalive_time_ms", 30_000),  # finds senders that have vanished
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ("grpc.keepalive_permit_without_calls", 1),
    # A sender keeps one connection, so it would otherwise never meet a replica that was added later.
    ("grpc.max_connection_age_ms", 300_000),
]
# A message's size is not known until it has arrived, so the number that arrive at once is bounded too.
_ARRIVING_AT_ONCE = 16
_ARRIVAL_SECONDS = 15
_DRAIN_SECONDS = 10


class GrpcReceiver:
    def __init__(self, intake: Intake, identities: Identities, room: UploadRoom) -> None:
        self._intake, self._identities, self._room = intake, identities, room
        self._arriving = asyncio.Semaphore(_ARRIVING_AT_ONCE)
        self._server = grpc.aio.server(options=_OPTIONS)
        # On the wire a unary call is a stream of one. As a stream, its token is checked before its body is read.
        self._server.add_generic_rpc_handlers(
            [
                grpc.method_handlers_generic_handler(
                    name, {"Export": grpc.stream_unary_rpc_method_handler(partial(self._answer, signal))}
                )
                for signal, name in _SERVICES.items()
            ]
        )

    def bind(self, host: str, port: int) -> int | None:
        """The port that it got, or None if that one is taken."""
        try:
            return self._server.add_insecure_port(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
        except RuntimeError:
            return None

    async def serve(self, stop: asyncio.Event) -> None:
        await self._server.start()
        try:
            await stop.wait()
        finally:
            await self._server.stop(_DRAIN_SECONDS)

    async def _answer(
        self, signal: Signal, _: object, call: "grpc.aio.ServicerContext[bytes, bytes]"
    ) -> bytes:
        """Senders retry UNAVAILABLE, and drop what gets any of the other codes."""
        try:
            await self._check_token(call)
            with self._room.upload() as upload:
                body = await self._read(signal, call)
                upload.hold(len(body))
                return (
                    await self._intake.export(f"gRPC {signal}", body, signal, "protobuf")
                ).SerializeToString()
        except grpc.aio.AbortError:
            raise
        except BadInput as error:
            code, message = grpc.StatusCode.INVALID_ARGUMENT, str(error)
        except (Unavailable, *OUTAGES) as error:
            code, message = grpc.StatusCode.UNAVAILABLE, describe(error)[1]
        except Exception:
            logger.exception("a gRPC export failed")
            code, message = grpc.StatusCode.INTERNAL, FAULT
        return await call.abort(code, message)

    async def _check_token(self, call: "grpc.aio.ServicerContext[bytes, bytes]") -> None:
        if not self._identities.needs_token:
            return
        metadata: Any = call.invocation_metadata() or ()
        caller = await self._identities.bearer(dict(metadata).get("authorization", ""), Right.INGEST)
        if not caller.rights:
            await call.abort(grpc.StatusCode.UNAUTHENTICATED, "send `authorization: Bearer TOKEN`")
        if Right.INGEST not in caller.rights:
            await call.abort(grpc.StatusCode.PERMISSION_DENIED, f"the {caller.role} may not do this")

    async def _read(self, signal: Signal, call: "grpc.aio.ServicerContext[bytes, bytes]") -> bytes:
        try:
            async with asyncio.timeout(_ARRIVAL_SECONDS), self._arriving:
                body = await call.read()
        except TimeoutError:
            raise Unavailable(f"the request did not arrive within {_ARRIVAL_SECONDS} s; try again") from None
        if isinstance(body, bytes):
            return body
        # gRPC has already ended the call, and does not say why.
        reason = f"the request was cut off, damaged or too large: {TOO_LARGE}"
        await asyncio.shield(self._intake.record_refusal(f"gRPC {signal}", reason))
        raise BadInput(reason)
