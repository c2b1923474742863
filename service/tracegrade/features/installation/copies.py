"""Keeps a copy of the database off the original's Kafka group, and lets a restored backup have it.

Both have the original's id. So consumers keep signing the group with random values that they have first stored.
An unknown signature was made after the copy was, and one that keeps changing shows that its maker still runs.
"""

import asyncio
import contextlib
import time

from aiokafka import TopicPartition
from aiokafka.errors import GroupAuthorizationFailedError, TopicAuthorizationFailedError
from faststream.kafka import KafkaBroker

from tracegrade.adapters.kafka.offsets import commit_note, commit_notes
from tracegrade.adapters.store.installation import installation_id, is_own_signature, new_signature
from tracegrade.core.errors import BadInput
from tracegrade.features.runtime import Runtime

SIGNING_SECONDS = 2
_PATIENCE_SECONDS = 3 * SIGNING_SECONDS
_FORBIDDEN = (GroupAuthorizationFailedError, TopicAuthorizationFailedError)  # `take_ownership` warns of it


class Signer:
    def __init__(self, runtime: Runtime, broker: KafkaBroker) -> None:
        self._runtime, self._broker = runtime, broker
        self._config = runtime.config.kafka
        self._group = f"{self._config.group}.owner"
        self._since: float | None = None  # of two that both run, the later one gives way
        self._outlived: str | None = None  # its maker has been found to have stopped

    async def sign(self) -> None:
        await self.refuse_copy()
        self._since = self._since or time.time()
        db = self._runtime.db
        note = f"{await installation_id(db)} {await new_signature(db)} {self._since}"
        with contextlib.suppress(
            *_FORBIDDEN
        ):  # under another topic than the owner's mark, which leaves it be
            await commit_note(self._broker, self._group, self._config.rekey_topic, note)

    async def refuse_copy(self) -> None:
        """Raises BadInput if consumers of another database with our id had the group first."""
        first = latest = await self._foreign_signature()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while latest and latest == first and time.monotonic() < deadline:
            await asyncio.sleep(0.25)
            latest = await self._foreign_signature()
        if latest and latest != first:
            self._since = None
            raise BadInput(
                f"kafka.group {self._config.group!r} is in use by an installation whose database is a copy of "
                "this one, or its original. Give this one another kafka.group and run `tracegrade adopt`. If "
                "this is a restored backup, stop the processes that use the old database."
            )

        self._outlived = first

    async def _foreign_signature(self) -> str | None:
        try:
            notes = await commit_notes(self._broker, self._group)
        except _FORBIDDEN:
            return None
        match notes.get(TopicPartition(self._config.rekey_topic, 0), "").split():
            case [_, signature, since] if signature != self._outlived:
                came_first = self._since is None or float(since) < self._since
                if came_first and not await is_own_signature(self._runtime.db, signature):
                    return signature
        return None
