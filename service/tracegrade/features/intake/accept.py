"""Takes in one request, over HTTP or gRPC. It returns only once what it accepted is durable."""

import asyncio
import uuid
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tracegrade.core.errors import BadInput
from tracegrade.core.pipeline.fragment_batch import pack, placed
from tracegrade.core.reading.otlp.requests import Format, Signal, decode_otlp
from tracegrade.core.traces.model import Decoded, Rejection
from tracegrade.features.intake.transport import Transport

T = TypeVar("T")
ExportResponse = ExportTraceServiceResponse | ExportLogsServiceResponse

_ACCEPT_TIMEOUT = 8  # under the 10 s that OTLP exporters wait
_IDS_SHOWN = 100
_QUICK_BYTES = 2**20  # read in milliseconds, so a thread would only add to the cost


class Accepted(NamedTuple):
    fragments: int
    rejections: list[Rejection]
    first_trace_ids: list[str]


class Intake:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._one_large_request = asyncio.Lock()  # a parser's memory is many times the request's

    async def accept(self, route: str, body: bytes, decode: Callable[[bytes], Decoded]) -> Accepted:
        """Raises BadInput if none of the body can be read. `route` is where dead letters say that it came in."""

        def read() -> tuple[Accepted, list[bytes]]:
            decoded = decode(body)
            trace_ids = [fragment.trace_id for fragment in decoded.fragments[:_IDS_SHOWN]]
            return Accepted(len(decoded.fragments), decoded.rejections, trace_ids), _payloads(route, decoded)

        try:
            accepted, payloads = read() if len(body) < _QUICK_BYTES else await self.beside_loop(read)
        except BadInput as error:
            await self.record_refusal(route, str(error))
            raise
        too_large = await self._store(payloads)
        if not too_large:
            return accepted
        lost = {rejection.trace_id for rejection in too_large}
        trace_ids = [trace_id for trace_id in accepted.first_trace_ids if trace_id not in lost]
        return Accepted(accepted.fragments - len(too_large), [*accepted.rejections, *too_large], trace_ids)

    async def export(self, route: str, body: bytes, signal: Signal, encoding: Format) -> ExportResponse:
        """An OTLP export, and OTLP's reply to it."""
        rejections = (
            await self.accept(route, body, lambda data: decode_otlp(data, signal, encoding))
        ).rejections
        response = ExportTraceServiceResponse() if signal == "traces" else ExportLogsServiceResponse()
        if rejections:
            response.partial_success.error_message = f"{rejections[0].position}: {rejections[0].reason}"
            if isinstance(response, ExportTraceServiceResponse):
                response.partial_success.rejected_spans = len(rejections)
            else:
                response.partial_success.rejected_log_records = len(rejections)
        return response

    async def record_refusal(self, route: str, reason: str) -> None:
        """Exporters drop a refused request with at most a log line, so keep a dead letter for it."""
        await self._store(_payloads(route, Decoded(rejections=[Rejection("", reason)])))

    async def beside_loop(self, work: Callable[[], T]) -> T:
        """In a thread, so that probes and heartbeats are answered meanwhile."""
        async with self._one_large_request:
            return await asyncio.to_thread(work)

    async def _store(self, payloads: list[bytes]) -> Sequence[Rejection]:
        """Returns what the transport could not carry."""
        if not payloads:
            return ()
        async with asyncio.timeout(_ACCEPT_TIMEOUT):
            return await self._transport.accept(payloads) or ()


def _payloads(route: str, decoded: Decoded) -> list[bytes]:
    rejections = decoded.rejections and placed(decoded.rejections, f"{route} {uuid.uuid4().hex[:12]}")
    return pack(Decoded(decoded.fragments, rejections)) if decoded.fragments or rejections else []
