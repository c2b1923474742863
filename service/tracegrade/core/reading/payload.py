"""Tells what a Kafka value or a file holds (OTLP, a trace store's download or records) and decodes it."""

import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from tracegrade.core.errors import BadInput, TooLarge
from tracegrade.core.files.csv_rows import csv_rows
from tracegrade.core.files.framing import MAX_PAYLOAD_RECORDS, json_frames, parse_frame, payload_frames
from tracegrade.core.files.tables import holds_csv
from tracegrade.core.files.unpacking import GZIP_MAGIC, unpacked
from tracegrade.core.reading.downloads.stores import MARKS, decode_download, page_items
from tracegrade.core.reading.otlp.requests import Signal, decode_otlp
from tracegrade.core.reading.records.csv_numbers import with_decimal_marks
from tracegrade.core.reading.records.mapping import RecordMapping
from tracegrade.core.reading.records.record import COLUMNS, record_fragment, stated_id
from tracegrade.core.traces.limits import MAX_DECOMPRESSED_BYTES, MIB, gunzip
from tracegrade.core.traces.model import Decoded, Rejection

_NO_TRACES = "it holds no spans, records or GenAI log events"
_BATCH_ITEMS = 500
_BATCH_BYTES = 2**20
_OTLP_JSON = re.compile(rb'\s*\{\s*"resource_?(?:([sS]pans)|[lL]ogs)"')
# A request starts with the tag of its first field, a line feed. No text holds the tag of the second, 0x12.
_OTLP_PROTOBUF = re.compile(rb"\n[^\x12]*+\x12")
_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")


def decode_payload(payload: bytes, mapping: RecordMapping | None, signal: Signal = "traces") -> Decoded:
    """A Kafka value of any kind. What cannot be read becomes a rejection; nothing is raised."""
    decoded = Decoded()
    try:
        if payload.startswith(GZIP_MAGIC):
            payload = gunzip(payload)
        if not payload or payload.isspace():
            return decoded
        if _OTLP_PROTOBUF.match(payload) or not _JSON.match(payload):
            return decode_otlp(payload, signal, "protobuf")
        if payload.startswith(b"{") and payload.find(b"\n", 0, -1) < 0:
            _add(decoded, ("record", payload), mapping)
        else:
            _add_frames(decoded, payload, mapping)
    except BadInput as error:
        decoded.rejections.append(Rejection("value", str(error)))
    return decoded


def decode_records(payload: bytes, mapping: RecordMapping | None) -> Decoded:
    """One JSON object, an array or JSON Lines. A bad record is a rejection, and its neighbours survive."""
    decoded = Decoded()
    _add_frames(decoded, payload, mapping)
    if not (decoded.fragments or decoded.rejections):
        decoded.rejections.append(Rejection("value", _NO_TRACES))
    return decoded


def decode_stream(stream: BinaryIO, name: str, mapping: RecordMapping | None) -> Iterator[Decoded]:
    """A file, a batch at a time. Damage that ends the reading is a rejection after what came before it."""
    batch, is_first = Decoded(), True
    try:
        data = unpacked(stream)
        if _OTLP_PROTOBUF.match(data.peek()) or name.removesuffix(".gz").endswith(".pb"):
            _extend(batch, _decode_protobuf_file(data), name)
        else:
            size = 0
            is_csv = holds_csv(data, name)
            rows = (
                with_decimal_marks(csv_rows(data, name, COLUMNS), mapping)
                if is_csv
                else json_frames(data, name)
            )
            for item in rows:
                size += _add(batch, item, mapping)
                if size > _BATCH_BYTES or len(batch.fragments) + len(batch.rejections) >= _BATCH_ITEMS:
                    is_first = is_first and not (batch.fragments or batch.rejections)
                    yield batch
                    batch, size = Decoded(), 0
    except BadInput as error:
        batch.rejections.append(Rejection(name, str(error)))
    if is_first and not (batch.fragments or batch.rejections):
        batch.rejections.append(Rejection(name, _NO_TRACES))
    yield batch


def _add_frames(decoded: Decoded, payload: bytes, mapping: RecordMapping | None) -> None:
    is_empty = True
    for frame in payload_frames(payload):
        is_empty = False
        _add(decoded, frame, mapping)
    if is_empty:
        decoded.rejections.append(Rejection("value", _NO_TRACES))


def _add(
    decoded: Decoded, item: tuple[str, bytes | dict[str, str]] | Rejection, mapping: RecordMapping | None
) -> int:
    """Decode one JSON value or CSV row into `decoded`. Returns its size."""
    if isinstance(item, Rejection):
        decoded.rejections.append(item)
        return 0
    position, content = item
    try:
        if isinstance(content, bytes) and (otlp := _OTLP_JSON.match(content)):
            _extend(decoded, decode_otlp(content, "traces" if otlp[1] else "logs", "json"), position)
            return len(content)
        record = parse_frame(content) if isinstance(content, bytes) else content
    except BadInput as error:
        decoded.rejections.append(Rejection(position, str(error)))
        return 0
    if "data" not in record or (entries := page_items(record)) is None or _is_mapped(record, mapping):
        return _add_object(decoded, position, record, mapping)
    if not entries:
        decoded.rejections.append(Rejection(position, _NO_TRACES))
    size = 0
    for number, entry in enumerate(entries[:MAX_PAYLOAD_RECORDS], 1):
        place = f"{position} entry {number}"
        size += _add_object(decoded, place, entry if isinstance(entry, dict) else {}, mapping)
    if len(entries) > MAX_PAYLOAD_RECORDS:
        decoded.rejections.append(
            Rejection(position, f"a page holds at most {MAX_PAYLOAD_RECORDS:,} entries")
        )
    return size


def _is_mapped(record: dict[str, Any], mapping: RecordMapping | None) -> bool:
    """The user's own word on where the content is goes before any format that we recognise."""
    paths = (mapping.input, mapping.output, mapping.messages) if mapping else ()
    return any(path.find(record) for path in paths if path)


def _add_object(
    decoded: Decoded, position: str, record: dict[str, Any], mapping: RecordMapping | None
) -> int:
    try:
        may_be_download = not MARKS.isdisjoint(record) and not _is_mapped(record, mapping)
        if may_be_download and (download := decode_download(record)):
            if not (download.fragments or download.rejections):
                raise BadInput(_NO_TRACES)
            _extend(decoded, download, position)
            return sum(len(each.data) for each in download.fragments)
        fragment = record_fragment(record, mapping)
    except BadInput as error:
        decoded.rejections.append(Rejection(position, str(error), stated_id(record, mapping)))
        return 0
    decoded.fragments.append(fragment)
    return len(fragment.data)


def _extend(decoded: Decoded, request: Decoded, position: str) -> None:
    decoded.fragments += request.fragments
    decoded.rejections += [
        Rejection(f"{position} {each.position}", each.reason, each.trace_id) for each in request.rejections
    ]


def _decode_protobuf_file(stream: BinaryIO) -> Decoded:
    payload = stream.read(MAX_DECOMPRESSED_BYTES + 1)
    if len(payload) > MAX_DECOMPRESSED_BYTES:
        raise TooLarge(f"a protobuf file is one request, of at most {MAX_DECOMPRESSED_BYTES // MIB} MiB")
    return decode_otlp(payload, "logs" if _holds_logs(payload) else "traces", "protobuf")


def _holds_logs(payload: bytes) -> bool:
    """Both requests nest alike. But where a log record has its times, a span has other wire types."""
    try:
        logs = LogsData.FromString(payload)
    except DecodeError:
        return False
    return any(
        record.time_unix_nano or record.observed_time_unix_nano
        for resource in logs.resource_logs
        for scope in resource.scope_logs
        for record in scope.log_records
    )
