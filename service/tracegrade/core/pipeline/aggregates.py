"""What a series holds for a stretch of time, whole or split by its dimensions."""

from collections.abc import Sequence
from functools import lru_cache, partial

from msgspec import Struct, field

from tracegrade.core.pipeline.blocks import Block, merge_blocks, minute_blocks
from tracegrade.core.pipeline.dimensions import UNNAMED, decode_dimensions, segment_of
from tracegrade.core.pipeline.effects import Delta, Deltas
from tracegrade.core.stats.clusters import cell_effects, summarise

_SEPARATOR = "\x00"  # no value holds it


class Aggregate(Struct):
    block: Block = field(default_factory=Block)
    clusters: bytes = b""  # summaries, for `estimate_rate`
    last_unfolded: int | None = None  # the latest minute with a verdict that the totals do not have yet

    @classmethod
    def of(cls, deltas: Deltas) -> "Aggregate":
        """The deltas must all be of one series."""
        block = merge_blocks([each.block for each in minute_blocks(deltas)], observations=True)
        return cls(block.summarised(), summarise(b"".join(block.observations)))

    def total(self) -> Delta:
        return self.block.total()

    def by(self, *fields: str, unnamed: str | None = None) -> dict[tuple[str, ...], Delta]:
        """Split by the values of these fields. Units counted while one was not configured are left out.

        Values stored without their field's name count under the field `unnamed`.
        """
        split = merge_blocks([self.block], partial(_values, fields, unnamed))
        return {tuple(name.split(_SEPARATOR)): delta for name, delta in split.deltas() if name}

    def with_effects(
        self, *fields: str, unnamed: str | None = None
    ) -> dict[tuple[str, ...], tuple[Delta, float]]:
        """As `by`, with each part's own design effect."""
        split = merge_blocks([self.block], partial(_values, fields, unnamed))
        parts = list(split.deltas())
        effects = cell_effects([delta.tally for _, delta in parts], split.clusters, self.clusters)
        return {
            tuple(name.split(_SEPARATOR)): (delta, effect)
            for (name, delta), effect in zip(parts, effects, strict=True)
            if name
        }

    def by_segment(self) -> dict[str, Delta]:
        """Split by the first dimension's value, whatever its field."""
        return dict(merge_blocks([self.block], lambda cell: segment_of(decode_dimensions(cell))).deltas())


@lru_cache(maxsize=16384)
def _values(fields: Sequence[str], unnamed: str | None, cell: str) -> str:
    values = {unnamed if name == UNNAMED else name: value for name, value in decode_dimensions(cell)}
    return _SEPARATOR.join(values[name] for name in fields) if all(name in values for name in fields) else ""
