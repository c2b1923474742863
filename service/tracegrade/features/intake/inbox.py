"""The inbox table as the transport, for installations without Kafka."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Sequence

from tracegrade.adapters.store.checkpoints import Checkpoint, claim
from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.inbox import delete_finished, deliver, inbox_size, read_inbox, reopen_inbox
from tracegrade.adapters.store.leases import Lease
from tracegrade.core.errors import Unavailable
from tracegrade.core.pipeline.fragment_batch import unpack
from tracegrade.features.intake import metrics
from tracegrade.features.intake.progress import StreamProgress
from tracegrade.features.intake.recorder import Recorder
from tracegrade.features.intake.streams import Reading, Streams
from tracegrade.features.loops import Every, Interrupted, rest
from tracegrade.features.runtime import Runtime

_POLL_SECONDS = 0.2


class InboxTransport:
    ready = True

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._lease = Lease("inbox", 6)
        self._streams = Streams(runtime, Recorder(runtime, self._stay_or_leave))
        self._measuring = Every(1)
        self._size = 0
        self._stop = asyncio.Event()

    async def connect(self) -> None:
        """The database is already connected."""

    async def close(self) -> None:
        """The database belongs to the runtime."""

    async def accept(self, payloads: Sequence[bytes]) -> None:
        """Returns once the payloads are committed."""
        if self._measuring.due():
            self._size = await inbox_size(self._runtime.db)
        if self._size >= self._runtime.config.assembly.inbox:
            raise Unavailable("the inbox is full: check that a consumer runs, or raise assembly.inbox")
        await deliver(self._runtime.db, payloads)
        self._size += sum(map(len, payloads))

    async def consume(self, stop: asyncio.Event) -> None:
        """One process reads the inbox, and any others stand by. After a failure the caller starts it anew."""
        runtime, self._stop = self._runtime, stop
        while not stop.is_set():
            runtime.pulses.beat("consumer")
            if await self._lease.hold(runtime.db):
                progress = StreamProgress(await claim(runtime.db, "inbox"), runtime.config.assembly)
                await progress.restore(runtime.db)
                metrics.watch(progress.assembler)
                try:
                    with contextlib.suppress(Interrupted):
                        await self._own(progress, stop)
                finally:
                    metrics.unwatch([progress.assembler])
            runtime.pulses.progressed("consumer")
            await rest(stop, 1)
        await self._lease.release(runtime.db)

    async def _stay_or_leave(self) -> None:
        self._runtime.pulses.beat("consumer")
        if self._stop.is_set() or not await self._lease.hold(self._runtime.db):
            raise Interrupted

    async def _own(self, progress: StreamProgress, stop: asyncio.Event) -> None:
        runtime = self._runtime
        await reopen_inbox(runtime.db)
        held: deque[int] = deque()  # row ids in the order read; a row's offset is its place in that order
        read_count = progress.read_before
        renewal = Every(1)

        async def delete_unneeded(tx: Executor, moved: Sequence[Checkpoint]) -> None:
            needed = read_count - (moved[0].resume or 0)
            await delete_finished(tx, [held.popleft() for _ in range(len(held) - needed)])

        while not stop.is_set():
            runtime.pulses.beat("consumer")
            if renewal.due() and not await self._lease.hold(runtime.db):
                return
            read = await read_inbox(runtime.db, progress.checkpoint)
            arrivals, rejections = [], []
            for row in read.rows:
                batch = unpack(row.payload, f"inbox {row.id}")
                arrivals += batch.arrivals(read_count, 0, row.read_before, row.received_at)
                rejections += batch.rejections
                held.append(row.id)
                read_count += 1
            clock = max([read.caught_up_at or 0, *(row.received_at for row in read.rows)])
            replay_ended = bool(read.caught_up_at) or not any(row.read_before for row in read.rows)
            reading = Reading(progress, arrivals, rejections, clock, read_count, replay_ended)
            if await self._streams.advance([reading], delete_unneeded):
                runtime.pulses.progressed("consumer")
            if read.caught_up_at:
                await rest(stop, _POLL_SECONDS)
