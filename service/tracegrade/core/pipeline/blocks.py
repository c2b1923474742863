"""The stored form of a series: one block for a stretch of time, with a cell for each set of dimensions.

Tallies are packed side by side, so that NumPy adds them up and no Python object is made for each.
"""

import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from tracegrade.core.pipeline.dimensions import decode_dimensions, encode_dimensions
from tracegrade.core.pipeline.effects import BucketKey, Delta, Deltas, Origin
from tracegrade.core.stats.clusters import CELL_WIDTH, summarise_cells
from tracegrade.core.stats.measures import Measures
from tracegrade.core.stats.tally import Tally

_T = TypeVar("_T")

# The first byte of a stored value. Migration 0009 writes the plain form.
_PLAIN, _DEFLATED = b"\x01", b"\x02"
_TALLY = struct.Struct(">13d")
_WIDTH, _COUNTS = 13, 6  # a tally's fields, and how many of the first are whole numbers


# These two are stored formats: add fields only at the end, with defaults.
class Block(Struct, array_like=True, gc=False):
    cells: list[str] = []  # encoded dimensions
    tallies: bytes = b""
    observations: list[bytes] = []  # for each cell; empty in buckets, which keep only their summary
    measures: dict[int, Measures] = {}  # by the cell's position
    clusters: bytes = b""  # the summary of each cell's observations, side by side

    def deltas(self) -> Iterator[tuple[str, Delta]]:
        for index, values in enumerate(_TALLY.iter_unpack(self.tallies)):
            tally = Tally(*map(int, values[:_COUNTS]), *values[_COUNTS:])
            observations = bytearray(self.observations[index]) if self.observations else bytearray()
            yield self.cells[index], Delta(tally, observations, self.measures.get(index))

    def without_tools(self) -> "Block":
        kept = {
            index: Measures(each.numbers, each.labels, each.unrated)
            for index, each in self.measures.items()
            if each.numbers or each.labels or each.unrated
        }
        return Block(self.cells, self.tallies, self.observations, kept, self.clusters)

    def summarised(self) -> "Block":
        """With summaries in place of the observations. A series with no dimensions needs only its own."""
        split = any(map(decode_dimensions, self.cells))
        clusters = summarise_cells(self.observations) if split else b""
        return Block(self.cells, self.tallies, [], self.measures, clusters)

    def total(self) -> Delta:
        """Without observations."""
        if not self.cells:
            return Delta()
        whole = Block([""], _add_up(self.tallies, [0]))
        for measures in self.measures.values():
            whole.measures.setdefault(0, Measures()).merge(measures)
        return next(whole.deltas())[1]


class MinuteBlock(Struct, array_like=True, gc=False):
    monitor: str
    grader: str
    grader_version: str
    origin: Origin
    minute: int
    retracts: bool  # a regrade takes back errors. Rates heed that; the counters and the detector do not
    block: Block

    def add_to(self, deltas: Deltas) -> None:
        series = self.monitor, self.grader, self.grader_version, self.origin
        for cell, delta in self.block.deltas():
            deltas[BucketKey(*series, decode_dimensions(cell), self.minute)].merge(delta)


def minute_blocks(deltas: Deltas) -> list[MinuteBlock]:
    groups: defaultdict[tuple[str, str, str, Origin, int, bool], dict[str, Delta]] = defaultdict(dict)
    for (monitor, grader, version, origin, dimensions, minute), delta in deltas.items():
        key = monitor, grader, version, origin, minute, delta.tally.errors < 0
        groups[key][encode_dimensions(dimensions)] = delta
    return [MinuteBlock(*key, _block(cells)) for key, cells in groups.items()]


def _block(cells: dict[str, Delta]) -> Block:
    deltas = cells.values()
    return Block(
        list(cells),
        b"".join([_TALLY.pack(*msgspec.structs.astuple(delta.tally)) for delta in deltas]),
        [bytes(delta.observations) for delta in deltas],
        {index: delta.measures for index, delta in enumerate(deltas) if delta.measures},
    )


def merge_blocks(
    blocks: Sequence[Block], rename: Callable[[str], str] | None = None, *, observations: bool = False
) -> Block:
    """Adds up the cells that have the same name, after `rename`. The arguments are not changed."""
    import numpy as np

    cells = list(chain.from_iterable([block.cells for block in blocks]))
    if not cells:
        return Block()
    names: dict[str, int] = {}
    place = {
        cell: names.setdefault(rename(cell) if rename else cell, len(names)) for cell in dict.fromkeys(cells)
    }
    places = np.fromiter(map(place.__getitem__, cells), np.intp, len(cells))
    order = np.argsort(places, kind="stable")
    starts = np.searchsorted(places[order], np.arange(len(names)))
    merged = Block(list(names), _add_up(b"".join([block.tallies for block in blocks]), starts, order))
    if any(block.clusters for block in blocks):
        packed = b"".join([block.clusters or bytes(len(block.cells) * CELL_WIDTH * 4) for block in blocks])
        rows = np.frombuffer(packed, "<f4").reshape(-1, CELL_WIDTH)
        merged.clusters = np.add.reduceat(rows[order], starts).tobytes()
    if observations:
        parts = list(chain.from_iterable([b.observations or [b""] * len(b.cells) for b in blocks]))
        parts = list(map(parts.__getitem__, order.tolist()))
        bounds = starts.tolist()
        merged.observations = [b"".join(parts[a:b]) for a, b in zip(bounds, [*bounds[1:], None], strict=True)]
    for block in blocks:
        for index, measures in block.measures.items():
            merged.measures.setdefault(place[block.cells[index]], Measures()).merge(measures)
    return merged


def _add_up(tallies: bytes, starts: Any, order: Any = slice(None)) -> bytes:
    """A tally for each run that begins at one of `starts`, once the tallies are put in that order."""
    import numpy as np

    rows = np.frombuffer(tallies, ">f8").reshape(-1, _WIDTH)[order]
    sums = np.add.reduceat(rows, starts)
    sums[:, -1] = np.maximum.reduceat(rows[:, -1], starts)  # max_weight
    return sums.astype(">f8").tobytes()


def pack(value: object) -> bytes:
    return _DEFLATED + zlib.compress(msgspec.msgpack.encode(value), 1)


def unpack(stored: bytes, decoder: "msgspec.msgpack.Decoder[_T]") -> _T:
    tag, body = stored[:1], memoryview(stored)[1:]
    if tag not in (_PLAIN, _DEFLATED):
        raise ValueError("these counts were stored by a newer version of tracegrade")
    return decoder.decode(zlib.decompress(body) if tag == _DEFLATED else body)


BLOCK = msgspec.msgpack.Decoder(Block)
MINUTE_BLOCKS = msgspec.msgpack.Decoder(list[MinuteBlock])
