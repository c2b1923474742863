"""Gathers the fragments of one partition into traces, on the log's clock."""

import heapq
import math
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, count

from msgspec import Struct

from tracegrade.core.config.pipeline import AssemblyConfig
from tracegrade.core.pipeline.deadlines import Deadlines
from tracegrade.core.pipeline.open_trace import INCOMPLETE as INCOMPLETE
from tracegrade.core.pipeline.open_trace import Assembly as Assembly
from tracegrade.core.pipeline.open_trace import Closing as Closing
from tracegrade.core.pipeline.outline import Outline, Outlook, outlook_with_root, outlook_without_root
from tracegrade.core.pipeline.parking import ParkedPart, take_part
from tracegrade.core.pipeline.patience import Patience, sender_of
from tracegrade.core.pipeline.roots import RootHistory
from tracegrade.core.traces.limits import MAX_TRACE_BYTES, MAX_TRACE_SPANS
from tracegrade.core.traces.model import Encoding, Fragment

# What Python spends on a fragment beside its bytes, so that a flood of tiny spans also fills the buffer.
_FRAGMENT_OVERHEAD = 350
_OUTLINE_BYTES = 250
_QUIET_PERIODS_IN_MEMORY = 3
_QUIET_PERIODS_AFTER_BACKLOG = 3
_SHARE_BEFORE_PARKING = 3 / 4
_SPANS_IN_SLICE = 500
_RECORD, _REJECTED = Encoding.RECORD, Encoding.REJECTED


class Arrival(Struct, gc=False):
    """Fragments that reached the log together."""

    time: float
    offset: int
    fragments: list[Fragment]
    size: int = 0  # in bytes, roughly
    replayed: bool = False  # an earlier owner had already read it
    until: float = 0.0  # if `time` is only a guess, the latest that it may truly be


class Assembler:
    """The same arrivals give the same traces, however they are batched and however late the clock comes.

    Parking changes only where a trace's content is, never when or how the trace closes.
    """

    def __init__(self, rules: AssemblyConfig, stream: str = "") -> None:
        self.rules = rules
        self.stream = stream
        self.capacity = int(rules.buffer)
        self.clock = -math.inf
        self.repeats = 0  # fragments that their open trace already had
        self.dropped = 0  # fragments past a trace's limits
        self.patience = Patience()
        self._early: list[tuple[float, int, Arrival]] = []  # a heap of arrivals ahead of the clock
        self._order = count()
        self._open: dict[str, Assembly] = {}
        self._held: dict[str, Assembly] = {}  # not wholly parked, oldest first
        self._active: OrderedDict[str, Assembly] = OrderedDict()  # quietest first
        self._waiting = Deadlines()  # all other open traces
        self._suspended: list[str] = []  # restored, and without a deadline until the replay ends
        self._early_size = self._held_size = self._outlines_size = self._parked_size = 0
        self._resumed_at = math.inf  # when the latest outage ended, until the clock gets there
        self._root_wait = 0.0  # how long roots are expected from then on
        self._roots_expected_until = -math.inf
        self._jumped_to = -math.inf  # where the clock then landed, if nothing had come meanwhile
        self._jump_was_false = False  # a trace from before it has gone on: its producer's clock is behind
        self._roots = RootHistory()
        self._damaged_until = -math.inf  # a trace that begins before then may have lost its first spans
        self._closed: list[Assembly] = []
        self._work = 0  # spans added or reviewed in this slice

    @property
    def size(self) -> int:
        return self._held_size + self._outlines_size + self._early_size

    @property
    def is_filling(self) -> bool:
        return bool(self._held) and self.size > self.capacity * _SHARE_BEFORE_PARKING

    def needed_offsets(self) -> Iterable[int]:
        """Where all that is only in memory began. A replay from the lowest brings it back."""
        return chain(
            (trace.first_offset or 0 for trace in self._held.values()),
            (early.offset for _, _, early in self._early),
        )

    def needed_since(self) -> float:
        """The time at which that replay begins."""
        return min(_first(self._held).held_since, self.clock) if self._held else self.clock

    def fragments_in_memory(self) -> int:
        early = sum(len(arrival.fragments) for _, _, arrival in self._early)
        return early + sum([len(trace.fragments) for trace in self._held.values()])

    def traces_in_memory(self) -> set[str]:
        early = (fragment.trace_id for _, _, arrival in self._early for fragment in arrival.fragments)
        return {*self._held, *early}

    def expect_stragglers(self, now: float) -> None:
        """After an outage senders are still retrying, so traces that lack a root wait another `idle` for it."""
        self._resumed_at, self._root_wait = now, self.rules.idle

    def expect_backlog(self, now: float) -> None:
        """If it ends long before `now`, it is history or its producer's clock is behind. A short wait tells."""
        if self._resumed_at == math.inf:
            self._resumed_at = now - self.rules.idle  # a re-keyer may have reached its end before we began
            self._root_wait = min(_QUIET_PERIODS_AFTER_BACKLOG * self.rules.quiet, self.rules.idle)

    def step(self, arrivals: Iterable[Arrival], clock: float) -> list[Assembly]:
        """The traces that close by `clock`, before which nothing more is expected to arrive."""
        return list(chain.from_iterable(self.steps(arrivals, clock)))

    def steps(self, arrivals: Iterable[Arrival], clock: float) -> Iterator[list[Assembly]]:
        """`step` in slices of a few milliseconds, however much the clock lets in. Take them all."""
        early = self._early
        for arrival in arrivals:
            heapq.heappush(early, (arrival.time, next(self._order), arrival))
            self._early_size += arrival.size
        while early and (early[0][0] <= clock or self._early_size > self.capacity / 2):
            time, _, arrival = heapq.heappop(early)
            self._early_size -= arrival.size
            while not self._advance(min(time, clock)):
                yield self._take_closed()
            # No room to wait for the slowest source, which may hold spans of whatever closes now.
            while time > clock and not self._advance(time, forced=True):
                yield self._take_closed()
            self._add(arrival)
            self._work += len(arrival.fragments)
            if self._work > _SPANS_IN_SLICE:
                yield self._take_closed()
        while not self._advance(clock):
            yield self._take_closed()
        self._shed()
        yield self._take_closed()

    def due_for_parking(self) -> list[str]:
        """Traces that have been in memory for long, and more of the oldest if the buffer is filling."""
        since = self.clock - _QUIET_PERIODS_IN_MEMORY * self.rules.quiet
        excess = self.size - self.capacity / 2 if self.is_filling else 0
        due = []
        for trace in self._held.values():
            # One that is ahead of a rewound clock would wait for all of the history.
            if excess <= 0 and since < trace.held_since <= self.clock:
                break
            due.append(trace.trace_id)
            excess -= trace.size
        return due

    def park(self, trace_ids: Iterable[str]) -> list[ParkedPart]:
        """The caller must store these parts with the next checkpoint, which no longer covers them."""
        parts = []
        for trace_id in trace_ids:
            if trace := self._held.pop(trace_id, None):
                self._count_sizes(trace, -1)
                trace.roots_seen = self._roots.roots_seen(trace)
                parts.append(take_part(trace, self.rules.entry))
                self._count_sizes(trace, 1)
        return parts

    def restore(self, parked: Iterable[Assembly]) -> None:
        for trace in parked:
            if trace.trace_id not in self._open:  # or else it finds its parts when it closes
                trace.stream = self.stream
                self._roots.inherit(trace)
                self._open[trace.trace_id] = trace
                self._count_sizes(trace, 1)
                self._waiting.set(trace.trace_id, trace.time + self.rules.quiet)

    def begin_replay(self) -> None:
        """Restored traces were open at its end, so it closes none. It may begin before a rewind, hours after them."""
        self._suspended = list(self._open)
        for trace_id in self._suspended:
            self._waiting.set(trace_id, math.inf)

    def end_replay(self) -> None:
        while self._suspended:
            trace_id = self._suspended.pop()
            if self._waiting.get(trace_id) == math.inf:
                self._waiting.set(trace_id, self._open[trace_id].time + self.rules.quiet)

    def close_late(self, trace_ids: Collection[str]) -> list[Assembly]:
        """These already have a verdict, so what has come of them since need not wait for a root."""
        for trace_id in trace_ids:
            if trace_id not in self._active:
                self._close(self._open[trace_id], "rootless", self.clock)
        return self._take_closed()

    def gather(self, arrival: Arrival) -> list[Assembly]:
        """For files, which have no clock: traces stay open until `finish`, or until room runs out."""
        self.clock = max(self.clock, arrival.time)
        self._add(arrival)
        if self._held_size > self.capacity:
            entry = self.rules.entry
            # Roots come last, so the longest-quiet rooted traces are the likeliest to be whole.
            for trace in sorted(self._active.values(), key=lambda trace: not trace.has_root(entry)):
                self._close(trace, "complete" if trace.has_root(entry) else "evicted", self.clock)
                if self._held_size <= self.capacity / 2:
                    break
        return self._take_closed()

    def finish(self) -> list[Assembly]:
        """Close everything: the input has ended."""
        for trace in list(self._open.values()):
            rooted = trace.has_root(self.rules.entry)
            if self._outlook(trace, rooted) == "running":
                self._close(trace, "unfinished", self.clock)
            else:
                self._close(trace, "complete" if rooted else "rootless", self.clock)
        return self._take_closed()

    def _add(self, arrival: Arrival) -> None:
        now, offset = self.clock, arrival.offset
        trace = None
        for fragment in arrival.fragments:
            trace_id = fragment.trace_id
            if fragment.encoding is _RECORD:
                whole, size = {fragment.id: fragment}, len(fragment.data)
                self._closed.append(
                    Assembly(trace_id, whole, now, now, offset, offset, size, arrival.replayed, self.stream)
                )
                continue
            if trace is None or trace.trace_id != trace_id:
                if not trace_id:
                    self._suspect_all(arrival)
                    continue
                trace = self._open.get(trace_id)
                if trace and now >= trace.opened + self.rules.max_age:
                    self._close(trace, "too_old", now)
                    trace = None
                trace = trace or self._begin(fragment, arrival)
            parked = trace.parked
            if fragment.id in trace.fragments or (parked and fragment.id in parked):
                self.repeats += 1
                continue  # a repeat must not keep the trace open
            if trace.last_offset != offset or trace.time != now or trace.first_offset is None:
                self._touch(trace, arrival)
            if arrival.until > trace.time:
                self._allow_for_doubt(trace, arrival.until)
            if not fragment.parent_id:  # a log record's is never empty
                trace.rooted = True
            if fragment.encoding is _REJECTED:
                trace.flaw = "damaged"
            size = len(fragment.data) + _FRAGMENT_OVERHEAD
            spans = len(trace.fragments) + len(parked) if parked else len(trace.fragments)
            if spans >= MAX_TRACE_SPANS or trace.size + trace.parked_size + size > MAX_TRACE_BYTES:
                trace.flaw = "too_large"
                self.dropped += 1
                continue
            trace.fragments[fragment.id] = fragment
            trace.size += size
            self._held_size += size

    def _begin(self, first: Fragment, arrival: Arrival) -> Assembly:
        trace_id, now, offset = first.trace_id, self.clock, arrival.offset
        size = len(first.origin) + _FRAGMENT_OVERHEAD
        trace = Assembly(trace_id, {}, now, now, offset, offset, size, arrival.replayed, self.stream, now)
        if first.parent_id:
            trace.sender = sender_of(first.origin)
        if now < self._damaged_until:
            trace.flaw = "damaged"
        self._open[trace_id] = self._held[trace_id] = self._active[trace_id] = trace
        self._held_size += size
        return trace

    def _suspect_all(self, loss: Arrival) -> None:
        """Spans are lost, and nothing tells whose. Any trace that is open about now may lack them."""
        self.repeats += 1  # the audit has read the marker
        until = max(self.clock, min(loss.until, loss.time + self.rules.idle), loss.time) + self.rules.quiet
        if self._damaged_until <= self.clock or self.clock == -math.inf:  # or else all are marked already
            for trace in self._open.values():
                trace.flaw = trace.flaw or "damaged"
                self._hold(trace, loss.offset)  # so that the mark is parked, or made again by a replay
        self._damaged_until = max(self._damaged_until, until)

    def _hold(self, trace: Assembly, offset: int) -> None:
        if trace.first_offset is None:
            self._held[trace.trace_id] = trace
            trace.first_offset, trace.held_since = offset, self.clock
        trace.first_offset = min(trace.first_offset, offset)

    def _touch(self, trace: Assembly, arrival: Arrival) -> None:
        trace_id = trace.trace_id
        self._hold(trace, arrival.offset)
        trace.last_offset = arrival.offset
        trace.replayed &= arrival.replayed
        if trace.time > self.clock:  # restored or postponed, or the clock was rewound
            self._postpone(trace, trace.time)
            return
        earlier, trace.time = trace.time, self.clock
        if trace_id in self._active:
            self._active.move_to_end(trace_id)
        else:
            self._jump_was_false |= self._is_from_before_jump(earlier)
            self.patience.note_more(trace, self.clock - earlier)
            self._waiting.discard(trace_id)
            self._active[trace_id] = trace

    def rewind(self) -> None:
        """For a new source: its history is assembled on its own time, while the open traces wait."""
        for trace in self._active.values():
            self._waiting.set(trace.trace_id, trace.time + self.rules.quiet)
        self._active.clear()
        self.clock = self._roots_expected_until = self._jumped_to = self._damaged_until = -math.inf

    def _is_from_before_jump(self, time: float) -> bool:
        return time + self.rules.idle < self._jumped_to

    def _allow_for_doubt(self, trace: Assembly, until: float) -> None:
        """Its latest span may be as late as `until`. To wait for that must not make it too old."""
        rules = self.rules
        self._postpone(trace, min(until, self.clock + rules.max_age))
        trace.opened = max(trace.opened, trace.time + rules.quiet + rules.longest_pause - rules.max_age)

    def _postpone(self, trace: Assembly, time: float) -> None:
        trace.time = max(trace.time, time)
        self._active.pop(trace.trace_id, None)
        self.patience.lingering.pop(trace.trace_id, None)
        self._waiting.set(trace.trace_id, trace.time + self.rules.quiet)

    def _advance(self, clock: float, forced: bool = False) -> bool:
        """Review each trace whose deadline falls by `clock`, earliest first. False if the slice ended first.

        A `forced` clock runs ahead of the slowest source, so what it closes may lack spans: it is evicted.
        """
        if clock <= self.clock:
            return True
        rules, active, waiting = self.rules, self._active, self._waiting
        if clock >= self._resumed_at - rules.quiet:
            self._resumed_at = math.inf
            if clock - self.clock > rules.quiet:  # nothing came meanwhile
                self._roots_expected_until = clock + self._root_wait
            if rules.idle < clock - self.clock < math.inf:  # a new owner's first step is no jump
                self._jumped_to, self._jump_was_false = clock, False
        while True:
            quiet = _first(active).time + rules.quiet if active else math.inf
            due = min(quiet, waiting.earliest)
            if due > clock:
                break
            if self._work > _SPANS_IN_SLICE:
                return False
            trace = active.popitem(last=False)[1] if due == quiet else self._open[waiting.pop()]
            self._work += 1 + len(trace.fragments)
            deadline, closing = self._plan(trace, due)
            if deadline > due:
                waiting.set(trace.trace_id, deadline)
            else:
                self._close(trace, "evicted" if forced else closing, due)
        self.clock = clock
        return True

    def _plan(self, trace: Assembly, now: float) -> tuple[float, Closing]:
        """When and how a quiet trace closes if nothing more comes, or when to ask again."""
        rules = self.rules
        rooted = trace.has_root(rules.entry)
        closing: Closing = "complete" if rooted else "rootless"
        too_old = trace.opened + rules.max_age
        if not rooted and now < min(trace.time + rules.idle, too_old):
            return min(trace.time + rules.idle, too_old), closing  # most roots come, so read nothing yet
        if rooted:
            outlook = self._outlook(trace, rooted)
        else:
            self._roots.note_overdue(trace)
            outlines = trace.outlines(None)
            outlook = outlook_without_root(outlines, rules.parents_filtered)
            if outlook == "unclear" and self._history_awaits_root(trace, outlines, now):
                outlook = "running"
        if outlook == "running":
            return too_old, "unfinished"
        if rooted and outlook == "ended":
            return now, closing
        deadline = trace.time + (rules.idle if outlook == "ended" else rules.longest_pause)
        if deadline > too_old:
            return too_old, "too_old"
        if outlook == "unclear" and self._jump_was_false and self._is_from_before_jump(trace.time):
            deadline = self._jumped_to + rules.longest_pause
        deadline = max(deadline, self._roots_expected_until)
        if deadline <= now and not rooted:
            wait = self.patience.wait_for(trace, outlines, rules, self._roots.roots_seen(trace))
            if (deadline := min(trace.time + wait, too_old)) > now:
                self.patience.lingering[trace.trace_id] = trace
        return deadline, closing

    def _history_awaits_root(self, trace: Assembly, outlines: Mapping[bytes, Outline], now: float) -> bool:
        """It is asked last, when it also holds the traces that fell silent with this one.

        That most roots come is reason to wait. To go without a verdict takes more: that all others have.
        """
        rules, roots = self.rules, self._roots
        if not trace.sender or now < trace.time + rules.longest_pause:
            return False
        if outlook_without_root(outlines, rules.parents_filtered, root_expected=True) != "running":
            return False
        if now < trace.opened + rules.max_age:
            roots.note_silent(trace)
            return roots.roots_seen(trace) > 0
        return roots.is_lone_failure(trace, rules.idle)

    def _outlook(self, trace: Assembly, rooted: bool) -> Outlook:
        if not rooted:
            return outlook_without_root(trace.outlines(None), self.rules.parents_filtered)
        return outlook_with_root(trace.outlines(None)) if trace.rooted and trace.lacks_a_parent() else "ended"

    def _shed(self) -> None:
        """When parking no longer helps, evict first what would close first: long runs go last."""
        while self._outlines_size > self.capacity / 2 or self._parked_size > self.rules.parked:
            closing: Closing = "evicted"
            if self.patience.lingering:  # it has had the wait that its spans ask for
                trace, closing = _first(self.patience.lingering), "rootless"
            else:
                trace = self._open[self._waiting.pop()] if self._waiting else _first(self._active)
            self._close(trace, closing, self.clock if self.clock > -math.inf else trace.time)

    def _close(self, trace: Assembly, closing: Closing, time: float) -> None:
        trace_id = trace.trace_id
        del self._open[trace_id]
        self._held.pop(trace_id, None)
        self._active.pop(trace_id, None)
        self._waiting.discard(trace_id)
        self._count_sizes(trace, -1)
        if trace.rooted and trace.sender:
            self._roots.note_rooted(trace)
        if not trace.rooted:
            self.patience.lingering.pop(trace_id, None)
            trace.waited = max(time - trace.time, 0)
        trace.closed = trace.flaw or closing
        trace.time = time
        self._closed.append(trace)

    def _count_sizes(self, trace: Assembly, sign: int) -> None:
        self._held_size += sign * trace.size
        if trace.parked is not None:
            self._outlines_size += sign * (len(trace.parked) + 2) * _OUTLINE_BYTES
            self._parked_size += sign * trace.parked_size

    def _take_closed(self) -> list[Assembly]:
        closed, self._closed, self._work = self._closed, [], 0
        return closed


def _first(traces: dict[str, Assembly]) -> Assembly:
    return next(iter(traces.values()))
