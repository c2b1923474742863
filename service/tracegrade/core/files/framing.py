"""Cuts a stream of JSON into its records without parsing them, so that a bad one costs only itself."""

import io
import json
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from typing import Any, BinaryIO

from tracegrade.core.errors import BadInput, TooLarge
from tracegrade.core.traces.embedded_json import parse_json
from tracegrade.core.traces.limits import MAX_DECOMPRESSED_BYTES, MAX_NESTING, MIB, too_deep
from tracegrade.core.traces.model import Rejection

MAX_RECORD_BYTES = MAX_DECOMPRESSED_BYTES  # a line may be a whole OTLP request
MAX_PAYLOAD_RECORDS = 100_000
TOO_LARGE = f"a line or JSON value is at most {MAX_RECORD_BYTES // MIB} MiB"
_TOO_DEEP = f"nested deeper than {MAX_NESTING} levels"
_HOPELESS_DEPTH = 100_000  # past it, the end of the value is not worth looking for
_CHUNK_BYTES = 2**18

Frame = tuple[str, bytes]  # a position, and what should be one JSON object

_BETWEEN_RECORDS = re.compile(rb"(?:[\s,]|\xef\xbb\xbf)*+")
_TO_NEXT_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+([\[\]{}])', re.DOTALL)
_SCALAR = re.compile(rb'(?:[^"\[\]{},]++|"(?:[^"\\]++|\\.)*+")++(?=[\[\]{},])', re.DOTALL)
_OBJECT_A_LINE = re.compile(rb"^\{.*\},?[ \t\r]*$", re.MULTILINE)


def first_bytes(stream: io.BufferedReader) -> bytes:
    """What the text starts with, past any byte order mark, which is consumed."""
    if stream.peek().startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise BadInput("this is UTF-16 text; save it as UTF-8")
    if stream.peek().startswith(BOM_UTF8):
        stream.read(len(BOM_UTF8))
    return stream.peek().lstrip()


def json_frames(stream: io.BufferedReader, name: str) -> Iterator[Frame | Rejection]:
    """The objects in JSON Lines, in an array, or one after another in indented JSON."""
    head = first_bytes(stream)
    is_lines = not head.startswith(b"[") and (_OBJECT_A_LINE.search(head) or b"\n" not in head)
    return _lines(stream, name) if is_lines else _Values(stream, name).frames()


def payload_frames(payload: bytes) -> Iterator[Frame | Rejection]:
    """The same for a request or a Kafka value, whose records are all held in memory."""
    for count, frame in enumerate(json_frames(io.BufferedReader(io.BytesIO(payload)), "line"), 1):
        if count > MAX_PAYLOAD_RECORDS:
            raise TooLarge(f"one request or Kafka value holds at most {MAX_PAYLOAD_RECORDS:,} records")
        yield frame


def parse_frame(data: bytes) -> dict[str, Any]:
    try:
        value = parse_json(data.decode())
    except UnicodeError:
        raise BadInput("not UTF-8 text; save or send it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise BadInput(f"not valid JSON: {error.msg} (line {error.lineno}, column {error.colno})") from None
    except ValueError:
        raise BadInput("not usable JSON: it is nested too deeply, or holds a number out of range") from None
    if not isinstance(value, dict):
        raise BadInput("a record must be a JSON object")
    if data.count(b"[") + data.count(b"{") > MAX_NESTING and too_deep(value):
        raise BadInput(_TOO_DEEP)
    return value


def _lines(stream: BinaryIO, name: str) -> Iterator[Frame | Rejection]:
    number = 0
    while line := stream.readline(MAX_RECORD_BYTES + 1):
        number += 1
        if len(line) > MAX_RECORD_BYTES:
            while line and not line.endswith(b"\n"):
                line = stream.readline(_CHUNK_BYTES)
            yield Rejection(f"{name}:{number}", TOO_LARGE)
        elif line := line.removeprefix(BOM_UTF8).strip().removesuffix(b","):
            if (line.startswith(b"[") and line.endswith(b"]")) or b"\r" in line:
                yield from _Values(io.BytesIO(line), name, number).frames()
            else:
                yield f"{name}:{number}", line


class _Values:
    """Finds where each value ends by counting its brackets."""

    def __init__(self, stream: BinaryIO, name: str, line: int = 1) -> None:
        self._stream = stream
        self._name = name
        self._line = line
        self._buffer = b""
        self._start = 0  # of the value being read

    def frames(self) -> Iterator[Frame | Rejection]:
        item: int | None = None  # while inside an array
        while first := self._next_byte():
            if first == (b"[" if item is None else b"]"):
                item = 0 if item is None else None
                self._take(1)
                continue
            position = f"{self._name}:{self._line}"
            if item is not None:
                item += 1
                position += f" item {item}"
            length = (
                self._nested_length() if first in b"[{" else 1 if first in b"]}" else self._scalar_length()
            )
            if length is None:
                yield Rejection(position, "not valid JSON: a bracket or quote opened here is never closed")
                return
            yield position, self._take(length)
        if item is not None:
            yield Rejection(f"{self._name}:{self._line}", "the JSON array is cut short: it has no closing ]")

    def _next_byte(self) -> bytes:
        while True:
            between = _BETWEEN_RECORDS.match(self._buffer, self._start)
            self._take(between.end() - self._start if between else 0)
            if self._start < len(self._buffer) or not self._read_more():
                return self._buffer[self._start : self._start + 1]

    def _nested_length(self) -> int | None:
        length = depth = 0
        while True:
            while bracket := _TO_NEXT_BRACKET.match(self._buffer, self._start + length):
                length = bracket.end() - self._start
                depth += 1 if bracket[1] in b"[{" else -1
                if depth == 0:
                    return length
                if depth > _HOPELESS_DEPTH:
                    raise TooLarge(f"line {self._line}: {_TOO_DEEP}")
            if not self._read_more():
                return None

    def _scalar_length(self) -> int | None:
        while not (scalar := _SCALAR.match(self._buffer, self._start)):
            if not self._read_more():
                return len(self._buffer) - self._start
        return scalar.end() - self._start

    def _take(self, length: int) -> bytes:
        taken = self._buffer[self._start : self._start + length]
        self._start += length
        self._line += taken.count(b"\n")
        return taken

    def _read_more(self) -> bool:
        unread = self._buffer[self._start :]
        if len(unread) > MAX_RECORD_BYTES:
            raise TooLarge(f"line {self._line}: {TOO_LARGE}")
        # Doubling keeps the rescans of one long string linear.
        more = self._stream.read(min(max(len(unread), _CHUNK_BYTES), MAX_RECORD_BYTES + 1 - len(unread)))
        self._buffer, self._start = unread + more, 0
        return bool(more)
