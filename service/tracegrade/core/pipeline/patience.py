"""Learns whose runs go on after a pause that their spans give no sign of."""

import zlib
from collections.abc import Iterable, Mapping
from functools import lru_cache

from msgspec import Struct

from tracegrade.core.config.pipeline import AssemblyConfig
from tracegrade.core.pipeline.open_trace import Assembly
from tracegrade.core.pipeline.outline import Outline

_PAUSES_WAITED = 2  # the next may be longer than any so far
_RESOURCE_BITS = 32


@lru_cache(maxsize=256)
def sender_of(origin: bytes) -> int:
    """A hash of the whole origin, below one of its service and scope alone. It fits PostgreSQL's bigint."""
    service_and_scope = origin.partition(b",{")[0]  # `Origin` as JSON, up to its attributes
    return zlib.crc32(service_and_scope) >> 1 << _RESOURCE_BITS | zlib.crc32(origin)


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
        self._pauses: Mapping[int, float] = {}
        self._pausing_services: set[int] = set()
        self.lingering: dict[str, Assembly] = {}  # open only because of this, oldest first
        self._noted: dict[int, float] = {}

    def learn(self, pauses: Mapping[int, float]) -> None:
        """Each sender's longest, in any partition."""
        if pauses is not self._pauses:
            self._pauses = pauses
            self._pausing_services = {sender >> _RESOURCE_BITS for sender in pauses}

    def wait_for(
        self, trace: Assembly, outlines: Mapping[bytes, Outline], rules: AssemblyConfig, roots_seen: int
    ) -> float:
        """How long after its latest span. 0 if nothing speaks for waiting."""
        if not any(each.kind for each in outlines.values()):
            return 0  # it has no verdict to get wrong
        # Other pods learn of a pause but not its length: one stray trace must not hold a service for hours.
        has_paused = trace.sender >> _RESOURCE_BITS in self._pausing_services
        if has_paused or roots_seen or _calls_with_llm_work(outlines) > 1:
            return max(rules.longest_pause, _PAUSES_WAITED * self._pauses.get(trace.sender, 0))
        return 0

    def note_more(self, trace: Assembly, pause: float) -> None:
        """More of an open trace has come after that long."""
        if self.lingering.pop(trace.trace_id, None) and trace.sender:
            self._noted[trace.sender] = max(pause, self._noted.get(trace.sender, 0))

    def take_noted(self) -> dict[int, float]:
        noted, self._noted = self._noted, {}
        return noted


def _calls_with_llm_work(outlines: Mapping[bytes, Outline]) -> int:
    """By an absent caller. Its other calls, as a gateway's to a login service, are no sign of an agent."""
    calls = 0
    seen: set[bytes] = set()
    for key in (key for key, each in outlines.items() if each.kind):
        while key in outlines and key not in seen:
            seen.add(key)
            place, key = outlines[key].parent_place, outlines[key].parent_id
            calls += place == "remote" and key not in outlines
    return calls
