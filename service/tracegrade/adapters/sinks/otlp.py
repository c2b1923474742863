"""Sends verdicts over OTLP/HTTP, as `gen_ai.evaluation.result` events."""

import gzip
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote

import aiohttp
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO, LogRecord

from tracegrade.adapters.sinks.replies import is_misdirected
from tracegrade.core.errors import BadInput, Unavailable
from tracegrade.core.pipeline.events import VerdictEvent
from tracegrade.core.reading.reader import OWN_SCOPE
from tracegrade.core.retry_after import retry_after_seconds

_HEADERS = "OTEL_EXPORTER_OTLP_LOGS_HEADERS"
_HEADER = re.compile(r"\s*([\w.-]+)\s*=([ -~]*)", re.ASCII)
_PROTOBUF = "application/x-protobuf"
_TRACE_ID, _SPAN_ID = re.compile("[0-9a-fA-F]{32}"), re.compile("[0-9a-fA-F]{16}")
_MAX_RETRY_AFTER = 300
_MAX_RESPONSE_BYTES = 2**16


class OtlpSink:
    def __init__(self, endpoint: Callable[[], str]) -> None:
        """`endpoint` is asked at each send, since a reload can change it."""
        self._endpoint = endpoint
        self._headers = _own_headers() | {"content-type": _PROTOBUF, "content-encoding": "gzip"}
        self._session = aiohttp.ClientSession()
        self._not_before = 0.0

    async def close(self) -> None:
        await self._session.close()

    async def send(self, events: Sequence[VerdictEvent]) -> int:
        if time.monotonic() < self._not_before:
            raise Unavailable("events.otlp_endpoint has asked for a pause")
        url, body = self._endpoint(), gzip.compress(export_request(events), 1)
        try:
            # A redirect would take the headers to a host that nobody named.
            async with self._session.post(
                url, data=body, headers=self._headers, allow_redirects=False
            ) as reply:
                answer = await reply.content.read(_MAX_RESPONSE_BYTES)
        except aiohttp.ClientError as error:  # its text may hold the URL, and that a token
            raise Unavailable(f"cannot reach events.otlp_endpoint: {type(error).__name__}") from None
        if 200 <= reply.status < 300:
            return min(_rejected(answer), len(events))
        if reply.status == 413 and (half := len(events) // 2):
            return await self.send(events[:half]) + await self.send(events[half:])
        if reply.status in (400, 413) and not is_misdirected(reply.status, reply.content_type, answer):
            return len(events)
        # OTLP gives up on 401, 404 and 500 too. But a new token or URL cures those, and the outbox can wait.
        if pause := retry_after_seconds(reply.headers.get("Retry-After")):
            self._not_before = time.monotonic() + min(pause, _MAX_RETRY_AFTER)
        raise Unavailable(f"events.otlp_endpoint answered {reply.status}; check it, and {_HEADERS}")


def export_request(events: Sequence[VerdictEvent]) -> bytes:
    request, now = ExportLogsServiceRequest(), time.time_ns()
    resource_logs = request.resource_logs.add()
    resource_logs.resource.attributes.append(_text("service.name", "tracegrade"))
    scope_logs = resource_logs.scope_logs.add()
    scope_logs.scope.name = OWN_SCOPE
    for event in events:
        record = scope_logs.log_records.add()
        series = event.monitor, event.grader, event.grader_version, event.policy_version, event.judge_model
        record.MergeFromString(
            _shared_part(*series, event.verdict, event.label, event.rated, event.score, event.weight)
        )
        if event.value is not None:
            record.attributes.add(key="gen_ai.evaluation.score.value").value.double_value = event.value
        record.time_unix_nano, record.observed_time_unix_nano = int(event.time * 1e9), now
        record.attributes.add(key="log.record.uid").value.string_value = event.id
        # A plain record's ids can be any text.
        if is_otlp := _TRACE_ID.fullmatch(event.trace_id):
            record.trace_id = bytes.fromhex(event.trace_id)
        else:
            record.attributes.append(_text("tracegrade.trace_id", event.trace_id))
        if event.span_id and is_otlp and _SPAN_ID.fullmatch(event.span_id):
            record.span_id = bytes.fromhex(event.span_id)
        elif event.span_id:
            record.attributes.append(_text("tracegrade.span_id", event.span_id))
    return request.SerializeToString()


@lru_cache(maxsize=1024)
def _shared_part(
    monitor: str,
    grader: str,
    grader_version: str,
    policy_version: str,
    judge_model: str | None,
    verdict: str,
    label: str | None,
    rated: bool,
    score: float | None,
    weight: float,
) -> bytes:
    # A measurement is no pass, or a backend would count it in a pass rate.
    said = label or (verdict if rated or verdict != "pass" else None)
    texts = {
        "gen_ai.evaluation.name": grader,
        "gen_ai.evaluation.score.label": said,
        "tracegrade.verdict": verdict if label and rated else None,
        "error.type": "_OTHER" if verdict == "error" else None,
        "tracegrade.monitor": monitor,
        "tracegrade.grader_version": grader_version,
        "tracegrade.policy_version": policy_version,
        "tracegrade.judge_model": judge_model,
    }
    numbers = {"gen_ai.evaluation.score.value": score, "tracegrade.weight": weight}
    return LogRecord(
        event_name="gen_ai.evaluation.result",
        severity_number=SEVERITY_NUMBER_INFO,
        body=AnyValue(string_value=f"{grader}: {said or 'measured'}"),
        attributes=[
            *(_text(key, text) for key, text in texts.items() if text),
            *(KeyValue(key=k, value=AnyValue(double_value=n)) for k, n in numbers.items() if n is not None),
        ],
    ).SerializeToString()


def _text(key: str, text: str) -> KeyValue:
    return KeyValue(key=key, value=AnyValue(string_value=text))


def _rejected(answer: bytes) -> int:
    with suppress(DecodeError):
        return max(ExportLogsServiceResponse.FromString(answer).partial_success.rejected_log_records, 0)
    return 0


def _own_headers() -> dict[str, str]:
    """The SDK's parser would log a malformed entry, secret and all."""
    headers = {}
    for entry in filter(str.strip, os.environ.get(_HEADERS, "").split(",")):
        if not (header := _HEADER.fullmatch(unquote(entry.strip()))):
            raise BadInput(f"write {_HEADERS} as name=value,name=value, in ASCII")
        headers[header[1].lower()] = header[2].strip()
    return headers
