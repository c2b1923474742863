"""The /v1 endpoints. They answer 200 only once what they accepted is durable."""

import asyncio
import uuid
from collections.abc import Callable
from typing import Any

from fastapi import Request, Response
from google.protobuf.json_format import MessageToDict
from msgspec import Struct
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.exceptions import HTTPException

from tracegrade.core.errors import BadInput
from tracegrade.core.pipeline.fragment_batch import pack, placed
from tracegrade.core.reading.otlp.requests import Format, Signal, decode_otlp
from tracegrade.core.reading.records.record import decode_records
from tracegrade.core.traces.limits import gunzip
from tracegrade.core.traces.model import Decoded, Rejection
from tracegrade.features.intake.transport import Transport
from tracegrade.features.lanes.evidence import EvidenceSubmission, accept_evidence
from tracegrade.features.monitoring.feedback import FeedbackSubmission, accept_feedback
from tracegrade.features.monitoring.submissions import Receipt
from tracegrade.web.errors import PROTOBUF
from tracegrade.web.results import Json, ResultRouter, described, refusal
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import ActorDep, RuntimeDep

router = ResultRouter(prefix="/v1", tags=["intake"])

_ACCEPT_TIMEOUT = 8  # under the 10 s that OTLP exporters wait
_REJECTIONS_SHOWN = 100
_ENCODINGS: dict[str, Format] = {
    PROTOBUF: "protobuf",
    "application/protobuf": "protobuf",
    "application/json": "json",
}


class RejectedRecord(Struct):
    position: str
    reason: str


class RecordsReceipt(Struct):
    accepted: int
    rejected: int
    errors: list[RejectedRecord]  # the first hundred


class PartialSuccess(Struct, rename="camel"):
    """OTLP's JSON writes 64-bit counts as strings."""

    error_message: str
    rejected_spans: str = "0"
    rejected_log_records: str = "0"


class ExportReply(Struct, rename="camel"):
    """Describes the JSON form of OTLP's own reply. It is empty when everything was accepted."""

    partial_success: PartialSuccess | None = None


_OBJECT = {"type": "object"}
_EXPORT_REPLY = described(ExportReply, "In the encoding of the request.")
_EXPORT_REPLY["content"][PROTOBUF] = {"schema": {"type": "string", "format": "binary"}}


def _takes(item: dict[str, Any], *, several: bool = True) -> dict[str, Any]:
    """Describes the JSON form of a body that the route reads for itself, which FastAPI therefore cannot see."""
    schema = {"anyOf": [item, {"type": "array", "items": item}]} if several else item
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


@router.post("/traces", responses={200: _EXPORT_REPLY}, openapi_extra=_takes(_OBJECT, several=False))
@needs(Right.INGEST)
async def export_traces(request: Request) -> Response:
    """An OTLP/HTTP trace export, as protobuf or JSON."""
    return await _export(request, "traces")


@router.post("/logs", responses={200: _EXPORT_REPLY}, openapi_extra=_takes(_OBJECT, several=False))
@needs(Right.INGEST)
async def export_logs(request: Request) -> Response:
    """An OTLP/HTTP log export. Only GenAI records that name a trace are used."""
    return await _export(request, "logs")


@router.post(
    "/records",
    responses={200: described(RecordsReceipt), 400: refusal(RecordsReceipt)},
    openapi_extra=_takes(_OBJECT),
)
@needs(Right.INGEST)
async def post_records(request: Request, runtime: RuntimeDep) -> Json:
    """Plain traces: one JSON object, an array or JSON Lines."""
    accepted, rejections = await _accept(request, lambda body: decode_records(body, runtime.config.mapping))
    errors = [RejectedRecord(r.position, r.reason) for r in rejections[:_REJECTIONS_SHOWN]]
    status = 400 if rejections and not accepted else 200
    return Json(RecordsReceipt(accepted, len(rejections), errors), status)


@router.post("/feedback", openapi_extra=_takes(FeedbackSubmission.model_json_schema()))
@needs(Right.INGEST)
async def post_feedback(request: Request, runtime: RuntimeDep) -> Receipt:
    """A thumb or a score for a trace, which may come before or after it."""
    return await accept_feedback(runtime, await _body(request))


@router.post("/evidence", openapi_extra=_takes(EvidenceSubmission.model_json_schema()))
@needs(Right.INGEST)
async def post_evidence(request: Request, runtime: RuntimeDep, actor: ActorDep) -> Receipt:
    """Heartbeats, receipts, checksums, reviews and approvals for the lanes."""
    admin = request.state.caller.may_change
    return await accept_evidence(runtime.db, await _body(request), actor, admin=admin)


async def _export(request: Request, signal: Signal) -> Response:
    encoding = _ENCODINGS.get(request.headers.get("content-type", "").partition(";")[0].strip().lower())
    if encoding is None:
        raise HTTPException(415, f"set Content-Type to {PROTOBUF} or application/json")
    _, rejections = await _accept(request, lambda body: decode_otlp(body, signal, encoding))
    partial: dict[str, object] = {}
    if rejections:
        partial["rejected_spans" if signal == "traces" else "rejected_log_records"] = len(rejections)
        partial["error_message"] = f"{rejections[0].position}: {rejections[0].reason}"
    response = (ExportTraceServiceResponse if signal == "traces" else ExportLogsServiceResponse)(
        partial_success=partial or None  # type: ignore[arg-type]
    )
    if encoding == "json":
        return Json(MessageToDict(response))
    return Response(response.SerializeToString(), media_type=PROTOBUF)


async def _accept(request: Request, decode: Callable[[bytes], Decoded]) -> tuple[int, list[Rejection]]:
    try:
        decoded = decode(await _body(request))
    except BadInput as error:
        # Exporters drop a refused request with at most a log line, so keep a dead letter for it.
        await _store(request, Decoded(rejections=[Rejection("", str(error))]))
        raise
    await _store(request, decoded)
    return len(decoded.fragments), decoded.rejections


async def _store(request: Request, decoded: Decoded) -> None:
    rejections = decoded.rejections and placed(
        decoded.rejections, f"{request.url.path} {uuid.uuid4().hex[:12]}"
    )
    if decoded.fragments or rejections:
        transport: Transport = request.app.state.transport
        async with asyncio.timeout(_ACCEPT_TIMEOUT):
            await transport.accept(pack(Decoded(decoded.fragments, rejections)))


async def _body(request: Request) -> bytes:
    compression = request.headers.get("content-encoding", "identity").strip().lower()
    if compression not in ("identity", "gzip"):
        raise HTTPException(415, "Content-Encoding must be gzip or absent")
    body = await request.body()
    if compression == "gzip":
        body = gunzip(body)
        request.state.hold(len(body))
    return body
