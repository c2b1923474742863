"""Learns whose runs go on after a pause that their spans give no sign of."""

import zlib
from collections.abc import Iterable, Mapping

from msgspec import Struct

from tracegrade.core.config.pipeline import AssemblyConfig
from tracegrade.core.pipeline.open_trace import Assembly
from tracegrade.core.pipeline.outline import Outline

_PAUSES_WAITED = 2  # the next may be longer than any so far


class Rootless(Struct, array_like=True, gc=False):
    """What the ledger keeps of a trace that was graded without a root, to know the rest of it from a repeat.

    A stored format: add fields only at the end, with defaults.
    """

    sender: int
    waited: int  # seconds after its latest span
    marks: bytes  # two bytes of each span id's hash

    @classmethod
    def of(cls, trace: Assembly) -> "Rootless":
        return cls(trace.sender, round(trace.waited), b"".join(map(_mark, trace.fragments)))

    def lacks_any(self, span_ids: Iterable[bytes]) -> bool:
        known = {self.marks[start : start + 2] for start in range(0, len(self.marks), 2)}
        return not known.issuperset(map(_mark, span_ids))


def _mark(span_id: bytes) -> bytes:
    return zlib.crc32(span_id).to_bytes(4)[:2]


class Patience:
    """Keeps a rootless trace open for longer than its spans ask, where its caller may well come back."""

    def __init__(self) -> None:
        self.pauses: Mapping[int, float] = {}  # each sender's longest, in any partition
        self.lingering: dict[str, Assembly] = {}  # open only because of this, oldest first
        self._noted: dict[int, float] = {}

    def wait_for(
        self, trace: Assembly, outlines: Mapping[bytes, Outline], rules: AssemblyConfig, roots_seen: int
    ) -> float:
        """How long after its latest span. 0 if nothing speaks for waiting."""
        if not any(each.kind for each in outlines.values()):
            return 0  # it has no verdict to get wrong
        pause = self.pauses.get(trace.sender, 0)
        calls = sum(
            each.parent_place == "remote" and each.parent_id not in outlines for each in outlines.values()
        )
        return max(rules.longest_pause, _PAUSES_WAITED * pause) if pause or roots_seen or calls > 1 else 0

    def note_more(self, trace: Assembly, pause: float) -> None:
        """More of an open trace has come after that long."""
        if self.lingering.pop(trace.trace_id, None) and trace.sender:
            self._noted[trace.sender] = max(pause, self._noted.get(trace.sender, 0))

    def take_noted(self) -> dict[int, float]:
        noted, self._noted = self._noted, {}
        return noted
