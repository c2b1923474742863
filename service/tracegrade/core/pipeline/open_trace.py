"""A trace while it is being assembled, and once it has closed."""

from typing import Literal

from msgspec import Struct

from tracegrade.core.pipeline.outline import SPAN_ENCODINGS, Outline, is_entry, outline
from tracegrade.core.traces.filters import Filter
from tracegrade.core.traces.model import Encoding, Fragment

Closing = Literal["complete", "rootless", "unfinished", "too_old", "too_large", "damaged", "evicted"]
INCOMPLETE: frozenset[Closing] = frozenset({"unfinished", "too_old", "too_large", "damaged", "evicted"})
# Stands for spans that are lost together with their trace ids.
UNNAMED_LOSS = Fragment("", b"", b"", Encoding.REJECTED, b"", b"")


class Assembly(Struct, gc=False):
    """One trace, open or closed."""

    trace_id: str
    fragments: dict[bytes, Fragment]  # those in memory
    opened: float
    time: float  # of the latest fragment; once closed, of the closing
    first_offset: int | None  # of what came since it was last parked; None if nothing did
    last_offset: int
    size: int  # of the fragments in memory
    replayed: bool  # an earlier owner had already read every fragment
    stream: str = ""
    held_since: float = 0.0  # when the record at `first_offset` arrived
    sender: int = 0  # `sender_of` its first span; 0 if that was the root
    roots_seen: int = 0  # what spoke for its sender's roots reporting when it was last parked
    overdue: bool = False  # it has been silent for `idle` with no root
    rooted: bool = False
    flaw: Closing | None = None  # found while it was open; it closes as this
    closed: Closing = "complete"
    parked: dict[bytes, Outline] | None = None  # what is left here of the fragments in the database
    parked_size: int = 0
    loaded: int = 0  # how many of `fragments` were brought back from the database
    waited: float = 0.0  # from its latest fragment until it closed

    def outlines(self, entry: Filter | None) -> dict[bytes, Outline]:
        return (self.parked or {}) | outline(self.fragments, entry)

    def lacks_a_parent(self) -> bool:
        if self.parked:
            return True  # it may, and the outlines tell
        fragments = self.fragments
        for fragment in fragments.values():  # noqa: SIM110 (every trace comes here, and `any` is slower)
            if fragment.parent_id and fragment.parent_id not in fragments:
                return True
        return False

    def has_root(self, entry: Filter | None) -> bool:
        if self.rooted or entry is None:
            return self.rooted
        parked = self.parked or {}
        present = self.fragments.keys() | parked.keys()
        return any(each.is_entry and each.parent_id not in present for each in parked.values()) or any(
            each.parent_id not in present and is_entry(each, entry) for each in self.fragments.values()
        )

    def root_span_id(self) -> str | None:
        """The root's id or, if there is no root, that of a span whose parent is not in the trace."""
        topmost = [
            (bool(fragment.parent_id), fragment.id)
            for fragment in self.fragments.values()
            if fragment.encoding in SPAN_ENCODINGS and fragment.parent_id not in self.fragments
        ]
        return min(topmost)[1].hex() if topmost else None
