"""The tables that intake uses, in memory. Each coroutine replaces the store's function of the same name.

Hundreds of schedules would take minutes on PostgreSQL. A few run on both, and must give the same ledger.
"""

import math
from collections import Counter, defaultdict
from contextlib import asynccontextmanager
from itertools import count

from msgspec.structs import replace

from tracegrade.adapters.store.balances import Holdings
from tracegrade.adapters.store.checkpoints import Checkpoint, Fenced
from tracegrade.adapters.store.database import timestamp
from tracegrade.adapters.store.open_traces import StoredPart
from tracegrade.adapters.store.sources import RekeyClock, SourceProgress
from tracegrade.core.pipeline.balance import Balance


class MemoryStore:
    def __init__(self, clock):
        self._clock = clock
        self._numbers = count(1)
        self._checkpoints, self._parked, self._dead_letters = {}, {}, {}
        self._ledger, self._ledger_without_work = {}, {}
        self._totals, self._holdings, self._in_memory = defaultdict(Counter), {}, {}
        self._topics, self._starts, self._sources, self._reported_at = {}, {}, {}, {}
        self._refill_points, self._pauses, self._continued_at = {}, {}, {}
        self._era, self._rekey_time = 0, -math.inf

    @asynccontextmanager
    async def transaction(self):
        """Nothing here waits, and only a transaction's first statement can fail, so each is atomic."""
        yield self

    async def register_versions(self, *ignored):
        """No verdict depends on it."""

    register_policies = record_gaps = write_effects = save_admitted = register_versions

    async def load_admitted(self, since):
        return [], since

    # Checkpoints and the audit

    async def claim(self, stream):
        old = self._checkpoints.get(stream, Checkpoint(stream, 0, None, None))
        self._checkpoints[stream] = Checkpoint(stream, next(self._numbers), old.resume, old.high_water)
        return replace(self._checkpoints[stream])

    async def save_checkpoints(self, checkpoints):
        for each in checkpoints:
            if each.stream not in self._checkpoints or self._checkpoints[each.stream].epoch != each.epoch:
                raise Fenced
        self._checkpoints |= {each.stream: replace(each) for each in checkpoints}

    async def forget_checkpoints(self, streams, *, lost=False):
        for stream in streams:
            if self._checkpoints.pop(stream, None) and stream in self._holdings:
                self._totals[stream]["dead_letters" if lost else "repeats"] += self._holdings[
                    stream
                ].in_memory
                self._holdings[stream] = Holdings(0, self._holdings[stream].resume_clock)

    async def stream_clocks(self):
        return {stream: checkpoint.clock for stream, checkpoint in self._checkpoints.items()}

    async def load_holdings(self, stream):
        return self._holdings.setdefault(stream, Holdings())

    async def save_balances(self, movements, holdings):
        for stream, moved in movements.items():
            totals = self._totals[stream]
            for name in moved.__struct_fields__:
                totals[name] += getattr(moved, name)
        self._holdings |= holdings

    async def load_balances(self):
        balances = []
        for stream, holdings in self._holdings.items():
            totals = self._totals[stream]
            unfinished = holdings.in_memory + sum(
                p.spans for p in self._parked.values() if p.stream == stream
            )
            places = unfinished, totals["finished"], totals["repeats"], totals["dead_letters"]
            balances.append(Balance(stream, totals["read"], *places, totals["read"] - sum(places)))
        return balances

    # Parked traces

    async def insert_parts(self, parts, pseudonym):
        self._parked |= {next(self._numbers): replace(part) for part in parts}

    async def find_parts(self, trace_ids):
        return [
            StoredPart(number, part.trace_id, part.stream, part.time, part.spans, len(part.content))
            for number, part in self._parked.items()
            if part.trace_id in trace_ids
        ]

    async def load_parts(self, ids):
        return {number: self._parked[number] for number in ids if number in self._parked}

    async def load_states(self, stream):
        return [replace(part, content=None) for part in self._parked.values() if part.stream == stream]

    async def delete_parts(self, ids):
        gone = {number: self._parked.pop(number) for number in ids if number in self._parked}
        return [(number, part.stream, part.spans) for number, part in gone.items()]

    async def note_traces_in_memory(self, by_stream):
        self._in_memory |= by_stream

    async def streams_holding(self, trace_ids):
        streams = self._in_memory.keys() & self._checkpoints.keys()
        return {each: {stream for stream in streams if each in self._in_memory[stream]} for each in trace_ids}

    async def adopt_parts(self, heir, unread_for):
        orphans = [part for part in self._parked.values() if part.stream not in self._checkpoints]
        for part in orphans:
            self._totals[part.stream]["read"] -= part.spans
            self._totals[heir]["read"] += part.spans
            part.stream = heir
        return [replace(part, content=None) for part in orphans]

    async def note_pauses(self, by_sender):
        self._pauses |= {
            sender: max(pause, self._pauses.get(sender, 0)) for sender, pause in by_sender.items()
        }

    async def load_pauses(self):
        return dict(self._pauses)

    async def note_partial_verdicts(self, continued_at):
        before = len(self._continued_at)
        self._continued_at = continued_at | self._continued_at
        return len(self._continued_at) - before

    async def continued_at(self, trace_id):
        return self._continued_at.get(trace_id)

    # The ledger and dead letters

    async def enter(self, with_llm_work, without):
        known = with_llm_work.keys() & self._ledger.keys()
        self._ledger = with_llm_work | self._ledger
        known |= without.keys() & (self._ledger.keys() | self._ledger_without_work.keys())
        self._ledger_without_work = without | self._ledger_without_work
        return known

    async def graded_traces(self, trace_ids):
        return self._ledger.keys() & set(trace_ids)

    async def ledger_rows(self, trace_ids):
        rows = self._ledger_without_work | self._ledger
        return {each: (timestamp(rows[each].time), rows[each].row) for each in trace_ids if each in rows}

    async def insert_dead_letters(self, rejections):
        before = len(self._dead_letters)
        self._dead_letters |= {rejection.position: rejection for rejection in rejections}
        return len(self._dead_letters) - before

    async def recent_dead_letters(self, limit):
        return list(self._dead_letters.values())

    # Source topics

    async def lock_topics(self):
        return {name: replace(topic) for name, topic in self._topics.items()}

    async def save_topic(self, topic):
        self._topics[topic.name] = replace(topic)

    async def start_group(self, group):
        return False  # it matters only with `start: latest`

    async def set_start_offsets(self, offsets):
        self._starts |= offsets

    async def start_at(self, sources):
        for source in sources:
            self._sources.setdefault(source, SourceProgress(self._rekey_time))
            self._reported_at.setdefault(source, -math.inf)

    async def set_first_refill_point(self, source, point):
        self._refill_points.setdefault(source, point)

    async def move_refill_points(self, points, rekeyed_to):
        resumes = {stream: each.resume or 0 for stream, each in self._checkpoints.items()}
        if moved := all(resumes.get(stream, 0) >= offset for stream, offset in rekeyed_to.items()):
            self._refill_points |= points
        return moved

    async def go_back(self, sources, within):
        for source in self._refill_points.keys() & set(sources):
            if source in self._sources:
                self._sources[source] = self._refill_points[source]
            self._starts.setdefault(source, self._refill_points[source].read_to)

    async def start_offset(self, source):
        return self._starts.get(source)

    async def clear_start_offset(self, source):
        self._starts.pop(source, None)

    async def source_progress(self, source):
        progress = self._sources.get(source, SourceProgress())
        offsets = progress.read_to, self._checkpoints[source].resume if source in self._checkpoints else None
        return SourceProgress(
            max(progress.time, self._holdings.get(source, Holdings()).resume_clock),
            max((offset for offset in offsets if offset is not None), default=None),
        )

    async def finished_offsets(self, sources):
        return {}  # only a message quotes them

    async def forget_topic(self, topic, sources):
        self._sources = {name: each for name, each in self._sources.items() if name not in sources}
        self._refill_points = {
            name: each for name, each in self._refill_points.items() if name not in sources
        }
        for position in [each for each in self._dead_letters if each.startswith(f"{topic.name}:")]:
            self._dead_letters[f"until {next(self._numbers)} {position}"] = self._dead_letters.pop(position)

    async def share_progress(self, own, sources, missing, destination, look_back):
        name, topic_id = destination
        own = own if self._topics[name].id == topic_id else {}
        now, known = self._clock.time(), self._sources
        since = now - max(look_back, 60)
        reported = {source.partition(":")[0] for source in known if self._reported_at[source] > since}
        awaited = {*sources} | {
            f"{name}:{number}"
            for name in reported - {*missing}
            for number in range(self._topics[name].partitions)
        }
        for source, progress in own.items():
            known[source] = max(progress, known.get(source, progress), key=lambda p: (p.time, p.read_to or 0))
            self._reported_at[source] = now
        slowest = min(sorted(awaited), key=lambda source: known.get(source, SourceProgress()).time)
        progress = known.get(slowest, SourceProgress())
        history = any(known[source].time < self._rekey_time - 60 for source in own)
        if history or progress.time > self._rekey_time:
            self._era, self._rekey_time = self._era + history, progress.time
        return RekeyClock(self._era, progress.time, slowest, progress.read_to)
