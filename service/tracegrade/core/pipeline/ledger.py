"""A trace's ledger row: how it closed and what each monitor decided. It holds no content."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from hashlib import blake2s
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from tracegrade.core.errors import BadInput
from tracegrade.core.grading.verdict import Outcome
from tracegrade.core.pipeline.assembly import Closing
from tracegrade.core.pipeline.dimensions import Dimensions
from tracegrade.core.pipeline.patience import Rootless

Decision = Literal["graded", "pending", "filtered", "not_sampled", "incomplete"]


# Arrays keep the row thin. They are a stored format: add fields only at the end, with defaults.
class LedgerVerdict(Struct, array_like=True, gc=False):
    grader: str
    grader_version: str
    verdict: Outcome | None  # None when a judge was asked: its verdict is stored apart
    score: float | None = None
    explanation: str = ""
    value: float | None = None
    label: str | None = None  # redacted, as in the series


class LedgerEntry(Struct, array_like=True, gc=False):
    """One monitor's decision on the trace, or on one of its spans."""

    monitor: str
    policy_version: str
    decision: Decision
    probability: float | None = None
    verdicts: list[LedgerVerdict] = []
    reason: str = ""
    span_id: str | None = None
    dimensions: Dimensions = ()  # only where feedback, which comes later, must be split by them


class LedgerRow(Struct, array_like=True, gc=False):
    closed: Closing
    spans: int
    entries: list[LedgerEntry]
    rootless: Rootless | None = None


class DatedRow(NamedTuple):
    time: float  # when the trace counts
    row: LedgerRow


class _Block(Struct, array_like=True):
    """Many rows, with what they share written once. Numbers are places in the list above them."""

    entries: list[msgspec.Raw]
    entry_lists: list[list[int]]
    rows: list[tuple[float, Closing, int, int]]  # time, closing, spans, entry list
    rootless: dict[int, Rootless] = {}  # by row


_BLOCK_VERSION = b"\x01"
_encode = msgspec.msgpack.Encoder().encode
_decode_block = msgspec.msgpack.Decoder(_Block).decode
_decode_entry = msgspec.msgpack.Decoder(LedgerEntry).decode
_split_key = struct.Struct(">qq").unpack_from


def ledger_key(trace_id: str) -> tuple[int, int]:
    """128 bits of the id's hash, as two signed halves: every id takes the same room, and none collide."""
    return _split_key(blake2s(trace_id.encode()).digest())


def pack_block(rows: Iterable[DatedRow]) -> bytes:
    """Most traces of a batch get the same decisions, so a row costs a few bytes however many monitors run."""
    entries: dict[bytes, int] = {}
    list_numbers: dict[bytes, int] = {}
    block = _Block([], [], [])
    previous, number = None, 0
    for time, row in rows:
        if row.entries != previous:  # comparing is quicker than encoding
            previous, number = row.entries, list_numbers.setdefault(_encode(row.entries), len(list_numbers))
        if number == len(block.entry_lists):
            block.entry_lists.append([entries.setdefault(_encode(e), len(entries)) for e in row.entries])
        if row.rootless:
            block.rootless[len(block.rows)] = row.rootless
        block.rows.append((time, row.closed, row.spans, number))
    block.entries = [msgspec.Raw(entry) for entry in entries]
    return _BLOCK_VERSION + zlib.compress(_encode(block), level=1)


def unpack_rows(data: bytes, positions: Iterable[int]) -> Iterator[DatedRow]:
    if data[:1] != _BLOCK_VERSION:
        raise BadInput("a newer tracegrade wrote this part of the ledger: upgrade tracegrade here too")
    block = _decode_block(zlib.decompress(data[1:]))
    for position in positions:
        time, closed, spans, number = block.rows[position]
        entries = [_decode_entry(block.entries[entry]) for entry in block.entry_lists[number]]
        yield DatedRow(time, LedgerRow(closed, spans, entries, block.rootless.get(position)))
