"""Gathers the fragments of one partition into traces, on the log's clock."""

import heapq
import math
from collections import OrderedDict
from collections.abc import Iterable
from itertools import chain, count
from typing import Literal

from msgspec import Struct

from tracegrade.core.config.pipeline import AssemblyConfig
from tracegrade.core.reading.reader import read_spans
from tracegrade.core.traces.limits import MAX_TRACE_BYTES, MAX_TRACE_SPANS
from tracegrade.core.traces.model import Encoding, Fragment

Closing = Literal["complete", "rootless", "too_old", "too_large", "damaged", "evicted"]
INCOMPLETE: frozenset[Closing] = frozenset({"too_old", "too_large", "damaged", "evicted"})

# What Python spends on a fragment beside its bytes, so that a flood of tiny spans also fills the buffer.
_FRAGMENT_OVERHEAD = 350
_SPANS = (Encoding.SPAN_PROTOBUF, Encoding.SPAN_JSON)
_RECORD, _REJECTED = Encoding.RECORD, Encoding.REJECTED


class Arrival(Struct, gc=False):
    """Fragments that reached the log together."""

    time: float
    offset: int
    fragments: list[Fragment]
    size: int = 0  # in bytes, roughly
    replayed: bool = False  # an earlier owner had already read it


class Assembly(Struct, gc=False):
    """One trace, open or closed."""

    trace_id: str
    fragments: dict[bytes, Fragment]
    opened: float
    time: float  # of the latest fragment; once closed, of the closing
    first_offset: int
    last_offset: int
    size: int
    replayed: bool  # an earlier owner had already read every fragment
    rooted: bool = False
    flaw: Closing | None = None  # found while it was open; it closes as this
    closed: Closing = "complete"

    def root_span_id(self) -> str | None:
        """The root's id or, if there is no root, that of a span whose parent is not in the trace."""
        topmost = [
            (bool(fragment.parent_id), fragment.id)
            for fragment in self.fragments.values()
            if fragment.encoding in _SPANS and fragment.parent_id not in self.fragments
        ]
        return min(topmost)[1].hex() if topmost else None


class Assembler:
    """The same arrivals give the same traces, however they are batched and however late the clock comes."""

    def __init__(self, rules: AssemblyConfig) -> None:
        self.rules = rules
        self.capacity = int(rules.buffer)
        self.clock = -math.inf
        self._early: list[tuple[float, int, Arrival]] = []  # a heap of arrivals ahead of the clock
        self._early_size = 0
        self._order = count()
        self._open: OrderedDict[str, Assembly] = OrderedDict()  # oldest first
        self._active: OrderedDict[str, Assembly] = OrderedDict()  # quietest first
        self._waiting: OrderedDict[str, Assembly] = OrderedDict()  # quiet, but without a root
        self._open_size = 0
        self._interrupted = False
        self._roots_expected_until = -math.inf
        self._closed: list[Assembly] = []

    @property
    def size(self) -> int:
        return self._open_size + self._early_size

    def needed_offsets(self) -> Iterable[int]:
        """Where each unfinished trace began. A replay from the lowest rebuilds them all."""
        return chain(
            (trace.first_offset for trace in self._open.values()),
            (early.offset for _, _, early in self._early),
        )

    def expect_stragglers(self) -> None:
        """After an outage senders are still retrying, so traces that lack a root wait another `idle` for it."""
        self._interrupted = True

    def step(self, arrivals: Iterable[Arrival], clock: float) -> list[Assembly]:
        """The traces that close by `clock`, before which nothing more is expected to arrive."""
        early = self._early
        for arrival in arrivals:
            heapq.heappush(early, (arrival.time, next(self._order), arrival))
            self._early_size += arrival.size
        while early and (early[0][0] <= clock or self._early_size > self.capacity / 2):
            time, _, arrival = heapq.heappop(early)
            self._early_size -= arrival.size
            if time > clock:
                # No room to wait for the slowest source, which may hold spans of whatever closes now.
                self._advance(clock)
                self._advance(time, forced=True)
            else:
                self._advance(time)
            self._add(arrival)
            while self._open and self._open_size + (self._early_size if time > clock else 0) > self.capacity:
                self._close(_first(self._waiting or self._active), "evicted", self.clock)
        self._advance(clock)
        return self._take_closed()

    def gather(self, arrival: Arrival) -> list[Assembly]:
        """For files, which have no clock: traces stay open until `finish`, or until room runs out."""
        self.clock = arrival.time
        self._add(arrival)
        if self._open_size > self.capacity:
            # Roots come last, so the longest-quiet rooted traces are the likeliest to be whole.
            for trace in sorted(self._active.values(), key=lambda trace: not self._has_root(trace)):
                self._close(trace, "complete" if trace.rooted else "evicted", self.clock)
                if self._open_size <= self.capacity / 2:
                    break
        return self._take_closed()

    def finish(self) -> list[Assembly]:
        """Close everything: the input has ended."""
        for trace in list(self._open.values()):
            self._close(trace, "complete" if self._has_root(trace) else "rootless", self.clock)
        return self._take_closed()

    def _add(self, arrival: Arrival) -> None:
        now, offset = self.clock, arrival.offset
        trace = None
        for fragment in arrival.fragments:
            trace_id = fragment.trace_id
            if fragment.encoding is _RECORD:
                whole, size = {fragment.id: fragment}, len(fragment.data)
                self._closed.append(
                    Assembly(trace_id, whole, now, now, offset, offset, size, arrival.replayed)
                )
                continue
            if trace is None or trace.trace_id != trace_id:
                trace = self._open.get(trace_id) or self._begin(fragment, arrival)
            if fragment.id in trace.fragments:
                continue  # a repeat must not keep the trace open
            if trace.last_offset != offset or trace.time != now:
                self._touch(trace, arrival)
            if not fragment.parent_id:  # a log record's is never empty
                trace.rooted = True
            if fragment.encoding is _REJECTED:
                trace.flaw = "damaged"
            size = len(fragment.data) + _FRAGMENT_OVERHEAD
            if len(trace.fragments) >= MAX_TRACE_SPANS or trace.size + size > MAX_TRACE_BYTES:
                trace.flaw = "too_large"
                continue
            trace.fragments[fragment.id] = fragment
            trace.size += size
            self._open_size += size

    def _begin(self, first: Fragment, arrival: Arrival) -> Assembly:
        size, offset = len(first.origin) + _FRAGMENT_OVERHEAD, arrival.offset
        trace = Assembly(first.trace_id, {}, self.clock, self.clock, offset, offset, size, arrival.replayed)
        self._open[trace.trace_id] = self._active[trace.trace_id] = trace
        self._open_size += size
        return trace

    def _touch(self, trace: Assembly, arrival: Arrival) -> None:
        trace.time = self.clock
        trace.first_offset = min(trace.first_offset, arrival.offset)
        trace.last_offset = arrival.offset
        trace.replayed &= arrival.replayed
        if self._waiting.pop(trace.trace_id, None):
            self._active[trace.trace_id] = trace
        else:
            self._active.move_to_end(trace.trace_id)

    def _advance(self, clock: float, forced: bool = False) -> None:
        """Close each trace whose deadline falls by `clock`, earliest first.

        A `forced` clock runs ahead of the slowest source, so what it closes may lack spans: it is evicted.
        """
        if clock <= self.clock:
            return
        rules = self.rules
        if self._interrupted and self._open and clock - self.clock > rules.quiet:
            self._interrupted, self._roots_expected_until = False, clock + rules.idle
        while self._open:
            oldest = _first(self._open)
            too_old = oldest.opened + rules.max_age
            quiet = _first(self._active).time + rules.quiet if self._active else math.inf
            idle = math.inf
            if self._waiting:
                idle = max(
                    _first(self._waiting).time + max(rules.idle, rules.quiet), self._roots_expected_until
                )
            due = min(quiet, idle, too_old)
            if due > clock:
                break
            if due == quiet:
                trace = _first(self._active)
                if self._has_root(trace):
                    self._close(trace, "evicted" if forced else "complete", due)
                else:
                    self._waiting[trace.trace_id] = self._active.pop(trace.trace_id)
            elif due == idle:
                self._close(_first(self._waiting), "evicted" if forced else "rootless", due)
            else:
                self._close(oldest, "too_old", due)
        self.clock = clock

    def _has_root(self, trace: Assembly) -> bool:
        entry = self.rules.entry
        if not trace.rooted and entry is not None:
            trace.rooted = any(
                entry.matches(span)
                for fragment in trace.fragments.values()
                if fragment.encoding in _SPANS and fragment.parent_id not in trace.fragments
                for span in read_spans([fragment], entry.details)
            )
        return trace.rooted

    def _close(self, trace: Assembly, closing: Closing, time: float) -> None:
        del self._open[trace.trace_id]
        if self._active.pop(trace.trace_id, None) is None:
            del self._waiting[trace.trace_id]
        self._open_size -= trace.size
        trace.closed = trace.flaw or closing
        trace.time = time
        self._closed.append(trace)

    def _take_closed(self) -> list[Assembly]:
        closed, self._closed = self._closed, []
        return closed


def _first(traces: OrderedDict[str, Assembly]) -> Assembly:
    return next(iter(traces.values()))
