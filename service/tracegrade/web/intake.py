"""The /v1 endpoints. They answer 200 only once what they accepted is durable."""

from functools import partial
from typing import Any

from fastapi import Request, Response
from google.protobuf.json_format import MessageToDict
from msgspec import Struct
from starlette.exceptions import HTTPException

from tracegrade.core.errors import BadInput
from tracegrade.core.files.compression import DECOMPRESSORS
from tracegrade.core.reading.otlp.requests import Format, Signal
from tracegrade.core.reading.payload import decode_records
from tracegrade.features.intake.accept import Intake
from tracegrade.features.lanes.evidence import EvidenceSubmission, accept_evidence
from tracegrade.features.monitoring.feedback import FeedbackSubmission, accept_feedback
from tracegrade.features.monitoring.submissions import Receipt
from tracegrade.web.errors import PROTOBUF, describe
from tracegrade.web.results import Json, ResultRouter, described, refusal
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import ActorDep, RuntimeDep

router = ResultRouter(prefix="/v1", tags=["intake"])

_REJECTIONS_SHOWN = 100
_QUICK_TO_UNPACK = 2**18  # bytes; a thread would cost more than the unpacking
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
    trace_ids: list[str]  # of the first hundred accepted, in order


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
    intake: Intake = request.app.state.intake
    body, mapping = await _body_of_traces(request), runtime.config.mapping
    accepted, rejections, trace_ids = await intake.accept(
        request.url.path, body, lambda data: decode_records(data, mapping)
    )
    errors = [RejectedRecord(r.position, r.reason) for r in rejections[:_REJECTIONS_SHOWN]]
    status = 400 if rejections and not accepted else 200
    return Json(RecordsReceipt(accepted, len(rejections), errors, trace_ids), status)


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
    intake: Intake = request.app.state.intake
    encoding = _ENCODINGS.get(request.headers.get("content-type", "").partition(";")[0].strip().lower())
    if encoding is None:
        advice = f"set Content-Type to {PROTOBUF} or application/json"
        await intake.record_refusal(request.url.path, advice)
        raise HTTPException(415, advice)
    response = await intake.export(request.url.path, await _body_of_traces(request), signal, encoding)
    if encoding == "json":
        return Json(MessageToDict(response))
    return Response(response.SerializeToString(), media_type=PROTOBUF)


async def _body_of_traces(request: Request) -> bytes:
    try:
        return await _body(request)
    except (BadInput, HTTPException) as error:
        status, reason = describe(error)
        if status < 500:  # the sender will not try again
            await request.app.state.intake.record_refusal(request.url.path, reason)
        raise


async def _body(request: Request) -> bytes:
    compression = request.headers.get("content-encoding", "").strip().lower() or "identity"
    if compression == "identity":
        return await request.body()
    if compression not in DECOMPRESSORS:
        raise HTTPException(415, f"Content-Encoding must be absent, or one of {', '.join(DECOMPRESSORS)}")
    intake: Intake = request.app.state.intake
    packed = await request.body()
    unpack = partial(DECOMPRESSORS[compression], packed)
    body = unpack() if len(packed) < _QUICK_TO_UNPACK else await intake.beside_loop(unpack)
    request.state.hold(len(body))
    return body
