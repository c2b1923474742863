"""One turn of a consumer's streams: assemble, grade what closes, park what lasts, and keep the audit."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from tracegrade.adapters.store.balances import Holdings, save_balances
from tracegrade.adapters.store.checkpoints import Checkpoint, save_checkpoints
from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.dead_letters import insert_dead_letters
from tracegrade.adapters.store.ledger import graded_traces
from tracegrade.adapters.store.open_traces import (
    adopt_parts,
    delete_parts,
    insert_parts,
    note_traces_in_memory,
)
from tracegrade.adapters.store.pauses import load_pauses, note_pauses
from tracegrade.core.pipeline.assembly import Arrival, Assembly
from tracegrade.core.pipeline.balance import Movements
from tracegrade.core.pipeline.parking import ParkedPart, reopen
from tracegrade.core.traces.model import Rejection
from tracegrade.features.intake import metrics
from tracegrade.features.intake.commit import Written
from tracegrade.features.intake.parked import PartsByTrace, groups_to_load, load_group, with_parked_parts
from tracegrade.features.intake.progress import StreamProgress
from tracegrade.features.intake.recorder import Recorder
from tracegrade.features.loops import Every, in_slices
from tracegrade.features.runtime import Runtime

_ABANDONED_SECONDS = 1800

OnCheckpoint = Callable[[Executor, Sequence[Checkpoint]], Awaitable[None]]


class Reading(Struct):
    """What one stream gave in this turn."""

    progress: StreamProgress
    arrivals: list[Arrival]
    rejections: Sequence[Rejection]
    clock: float
    offset: int  # the first that has not been read
    replay_ended: bool  # all that an earlier owner read has now been read again


class Streams:
    """If `advance` raises, the caller must drop its streams' progress and claim them again."""

    def __init__(self, runtime: Runtime, recorder: Recorder, adopts_from: float = -math.inf) -> None:
        """No stream takes over another's parked traces before its own clock has reached `adopts_from`."""
        self._runtime = runtime
        self._adopts_from = adopts_from
        self._recorder = recorder
        self._checkpointing = Every(1)
        self._adoption = Every(10)
        self._pause_check = Every(10)
        self._pauses: dict[int, float] | None = None
        self._last_turn = self._running_since = time.monotonic()

    async def advance(self, readings: Sequence[Reading], on_checkpoint: OnCheckpoint | None = None) -> bool:
        """Returns whether anything was stored.

        With `on_checkpoint`, the checkpoints move whenever it is, and that runs in their transaction.
        """
        pipeline = await self._recorder.pipeline()
        streams = [reading.progress for reading in readings]
        await self._share_pauses(streams)
        closed: list[Assembly] = []
        used = sum(stream.assembler.size for stream in streams)
        for reading in readings:
            stream = reading.progress
            used -= stream.assembler.size
            stream.follow(pipeline.config.assembly, len(streams), used)
            stream.moved.read += stream.reads.count(reading.arrivals, replay_ended=reading.replay_ended)
            async for some in in_slices(stream.assembler.steps(reading.arrivals, reading.clock)):
                closed += some
            used += stream.assembler.size
        due = self._checkpointing.due() or any(stream.assembler.is_filling for stream in streams)
        if not (due or closed or any(reading.rejections for reading in readings)):
            return False
        due = due or on_checkpoint is not None

        parts = await self._park(streams, closed) if due else []
        closed, stored = await with_parked_parts(self._runtime.db, closed, streams)
        before = [stream.checkpoint for stream in streams]
        after = [each.progress.checkpoint_at(each.offset, advance=due) for each in readings]
        commit = _Commit(self._runtime, readings, closed, stored, parts, advances=due)

        async def finish(tx: Executor) -> None:
            await commit.finish(tx)
            if on_checkpoint:
                await on_checkpoint(tx, after)

        groups = list(groups_to_load(closed, stored))
        del closed
        while groups:
            group = groups.pop(0)
            commit.added_by_part |= await load_group(self._runtime.db, group, stored)
            batches = await self._recorder.evaluate(pipeline, group)
            await self._recorder.record(
                batches, (), before, after, finish, with_each_batch=commit.count, more_follow=bool(groups)
            )
        metrics.DEAD_LETTERS.inc(commit.dead_letters)
        for stream, checkpoint in zip(streams, after, strict=True):
            stream.checkpoint = checkpoint
        await self._adopt(streams[0])
        return True

    async def _share_pauses(self, streams: Sequence[StreamProgress]) -> None:
        if self._pause_check.due() or self._pauses is None:
            for stream in streams:
                if noted := stream.assembler.patience.take_noted():
                    await note_pauses(self._runtime.db, noted)
            self._pauses = await load_pauses(self._runtime.db)
        for stream in streams:
            stream.assembler.patience.learn(self._pauses)

    async def _park(self, streams: Sequence[StreamProgress], closed: list[Assembly]) -> list[ParkedPart]:
        """Late spans of a graded trace are not parked: they join `closed`."""
        parts = []
        for stream in streams:
            if due := stream.assembler.due_for_parking():
                closed += stream.assembler.close_late(await graded_traces(self._runtime.db, due))
                async for trace_id in in_slices(due):
                    parts += stream.assembler.park([trace_id])
        return parts

    async def _adopt(self, heir: StreamProgress) -> None:
        """Finish what was parked by a stream that nobody reads any more, such as a deleted topic's."""
        now = time.monotonic()
        if now - self._last_turn > 60:  # an outage stopped the others too
            self._running_since = now
        self._last_turn = now
        if heir.assembler.clock >= self._adopts_from and self._adoption.due():
            patience = _ABANDONED_SECONDS if now - self._running_since > _ABANDONED_SECONDS else None
            async with self._runtime.db.transaction() as tx:
                await save_checkpoints(tx, [heir.checkpoint])
                parts = await adopt_parts(tx, heir.checkpoint.stream, patience)
            heir.assembler.restore(reopen(parts))


class _Commit:
    """What a turn's transactions write beside the verdicts. The audit balances after each of them."""

    def __init__(
        self,
        runtime: Runtime,
        readings: Sequence[Reading],
        closed: Sequence[Assembly],
        stored: PartsByTrace,
        parts: Sequence[ParkedPart],
        *,
        advances: bool,
    ) -> None:
        self.dead_letters = 0
        self.added_by_part: dict[int, int] = {}  # spans that their trace did not have already
        self._runtime, self._readings, self._stored, self._parts = runtime, readings, stored, parts
        self._advances = advances
        self._streams = {reading.progress.checkpoint.stream: reading.progress for reading in readings}
        self._moved = defaultdict(Movements, {name: s.take_movements() for name, s in self._streams.items()})
        self._unwritten: Counter[str] = Counter()
        for trace in closed:
            self._unwritten[trace.stream] += len(trace.fragments)
        for part in parts:
            self._unwritten[part.stream] += part.spans

    async def finish(self, tx: Executor) -> None:
        """The turn's last transaction."""
        await insert_parts(tx, self._parts, self._runtime.redactor.pseudonym)
        self._unwritten.clear()
        for reading in self._readings:
            if reading.rejections:
                new = await insert_dead_letters(tx, reading.rejections)
                moved = self._moved[reading.progress.checkpoint.stream]
                moved.read += len(reading.rejections)
                moved.dead_letters += new
                moved.repeats += len(reading.rejections) - new
                self.dead_letters += new
        if self._advances:
            for stream in self._streams.values():
                if (since := stream.assembler.needed_since()) > 0:
                    stream.resume_clock = since
            in_memory = {name: stream.assembler.traces_in_memory() for name, stream in self._streams.items()}
            await note_traces_in_memory(tx, in_memory)

    async def count(self, tx: Executor, written: Written) -> None:
        """The end of every transaction."""
        moved = self._moved
        finished_by_part: dict[int, int] = {}
        for outcomes, is_new in (written.new, True), (written.repeated, False):
            spans: Counter[str] = Counter()
            for outcome in outcomes:
                trace = outcome.assembly
                spans[trace.stream] += len(trace.fragments) - trace.loaded
                for part in self._stored.pop(id(trace), ()) if self._stored else ():
                    finished_by_part[part.id] = self.added_by_part.get(part.id, 0) if is_new else 0
            for name, count in spans.items():
                _book(moved[name], count, finished=count if is_new else 0)
                self._unwritten[name] = max(self._unwritten[name] - count, 0)
        if finished_by_part:
            for part_id, name, count in await delete_parts(tx, list(finished_by_part)):
                _book(moved[name], count, finished=finished_by_part[part_id])
        holdings = {
            name: Holdings(
                stream.assembler.fragments_in_memory() + stream.reads.owed + self._unwritten[name],
                stream.resume_clock,
            )
            for name, stream in self._streams.items()
        }
        await save_balances(tx, moved, holdings)
        self._moved = defaultdict(Movements, {name: Movements() for name in self._streams})


def _book(moved: Movements, spans: int, *, finished: int) -> None:
    moved.finished += finished
    moved.repeats += spans - finished
