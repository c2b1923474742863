"""Moves deltas into the buckets, the totals and the detector's queue, each exactly once."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from tracegrade.adapters.store import fold as store
from tracegrade.adapters.store.buckets import SPANS, SeriesKey, Total
from tracegrade.adapters.store.database import Database
from tracegrade.adapters.store.deltas import take_deltas
from tracegrade.adapters.store.fold import Bucket, BucketId
from tracegrade.adapters.store.watches import queue_for_detector
from tracegrade.core.pipeline.blocks import Block, MinuteBlock, merge_blocks
from tracegrade.core.pipeline.dimensions import MAX_VALUES, OTHER, decode_dimensions, encode_dimensions
from tracegrade.core.pipeline.effects import Origin
from tracegrade.core.stats.clusters import compact, summarise
from tracegrade.core.stats.tally import Tally

_ROUND_BYTES = 64 * 2**20
_MAX_CELLS = 5000  # in a bucket; further combinations keep only their first dimension


async def fold_oldest(db: Database) -> None:
    """One transaction, of bounded size."""
    async with db.transaction() as tx:
        await store.lock_folding(tx)
        taken = await take_deltas(tx, _ROUND_BYTES)
        names = _Names(await store.named_values(tx))
        minutes = await asyncio.to_thread(_merge_minutes, taken, names)
        await store.mark_values_used(tx, names.newly_used)
        additions = await asyncio.to_thread(_bucket_additions, minutes)
        stored = await store.load_buckets(tx, additions)
        await store.save_buckets(tx, await asyncio.to_thread(_add_to_buckets, additions, stored))
        counted = [(each, each.block.total().tally) for each in minutes if not each.retracts]
        await store.add_totals(tx, _totals(counted))
        await queue_for_detector(tx, [(each, tally) for each, tally in counted if tally.verdicts])


class _Names:
    """Holds each field to MAX_VALUES values, across all writers."""

    def __init__(self, known: dict[tuple[str, str, str], bool]) -> None:
        self.newly_used: list[tuple[str, str, str]] = []
        self._known = known
        self._counts = Counter(key[:2] for key in known)
        self._cells: dict[tuple[str, str], str] = {}

    def apply(self, monitor: str, block: Block) -> Block:
        if any((monitor, cell) not in self._cells for cell in block.cells):
            for cell, _ in sorted(block.deltas(), key=lambda entry: -entry[1].tally.seen):  # busiest first
                named = [
                    (field, self._name(monitor, field, value)) for field, value in decode_dimensions(cell)
                ]
                self._cells[monitor, cell] = encode_dimensions(tuple(named))
        if all(self._cells[monitor, cell] == cell for cell in block.cells):
            return block
        return merge_blocks([block], lambda cell: self._cells[monitor, cell], observations=True)

    def _name(self, monitor: str, field: str, value: str) -> str:
        key = monitor, field, value
        if key not in self._known:
            if self._counts[monitor, field] >= MAX_VALUES:
                return OTHER
            self._counts[monitor, field] += 1
        if not self._known.get(key):
            self._known[key] = True
            self.newly_used.append(key)
        return value


def _merge_minutes(taken: Iterable[MinuteBlock], names: _Names) -> list[MinuteBlock]:
    groups: defaultdict[tuple[str, str, str, Origin, int, bool], list[Block]] = defaultdict(list)
    for each in taken:
        key = each.monitor, each.grader, each.grader_version, each.origin, each.minute, each.retracts
        groups[key].append(each.block)
    return [
        MinuteBlock(*key, names.apply(key[0], merge_blocks(blocks, observations=True)))
        for key, blocks in groups.items()
    ]


def _bucket_additions(minutes: Iterable[MinuteBlock]) -> dict[BucketId, list[Bucket]]:
    additions: defaultdict[BucketId, list[Bucket]] = defaultdict(list)
    for each in minutes:
        if each.origin == "live":
            clusters = summarise(b"".join(each.block.observations))
            addition = Bucket(each.block.without_tools().summarised(), clusters)
            for span in SPANS:
                start = each.minute // span * span
                additions[each.monitor, each.grader, each.grader_version, span, start].append(addition)
    return additions


def _add_to_buckets(
    additions: Mapping[BucketId, list[Bucket]], stored: Mapping[BucketId, Bucket]
) -> dict[BucketId, Bucket]:
    return {key: _join([stored[key], *new] if key in stored else new) for key, new in additions.items()}


def _join(buckets: Sequence[Bucket]) -> Bucket:
    block = merge_blocks([bucket.block for bucket in buckets])
    if len(block.cells) > _MAX_CELLS:
        kept = set(block.cells[:_MAX_CELLS])
        block = merge_blocks([block], lambda cell: cell if cell in kept else _first_dimension_only(cell))
    return Bucket(block, compact(b"".join(bucket.clusters for bucket in buckets)))


def _first_dimension_only(cell: str) -> str:
    dimensions = decode_dimensions(cell)
    return encode_dimensions((*dimensions[:1], *((field, OTHER) for field, _ in dimensions[1:])))


def _totals(counted: Iterable[tuple[MinuteBlock, Tally]]) -> dict[SeriesKey, Total]:
    totals: dict[SeriesKey, Total] = {}
    for each, tally in counted:
        if each.origin == "live":
            key = SeriesKey(each.monitor, each.grader, each.grader_version)
            total, last = totals.get(key) or (Tally(), None)
            total.merge(tally)
            totals[key] = Total(total, max(each.minute, last or 0) if tally.verdicts else last)
    return totals
