"""Tells whether the database takes writes, and clears out the connections that a failover leaves behind."""

import asyncio
import math
import time
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import asyncpg

from tracegrade.adapters.store.address import DatabaseAddress

if TYPE_CHECKING:
    from tracegrade.adapters.store.address import Connection

UNREACHABLE = "PostgreSQL is unreachable"
READ_ONLY = "PostgreSQL is read-only"
DISK_FULL = "PostgreSQL's disk is full"

_ANSWER_SECONDS = 5
_DISK_FULL_SECONDS = 15  # loops retry within 5 s, so a disk that stays full is reported without a break


class Sentinel:
    """It has a connection of its own, so that a busy pool is not taken for an outage, nor hides one."""

    def __init__(self, address: DatabaseAddress) -> None:
        self._address = address
        self._own: Connection | None = None
        self._pooled: WeakSet[Connection] = WeakSet()
        self._suspects: WeakSet[Connection] = WeakSet()  # they were open when the server last failed
        self._disk_full_at = -math.inf

    async def connect_for_pool(self, *_: object, **options: Any) -> "Connection":
        connection = await self._address.connect(**options)
        self._pooled.add(connection)
        return connection

    def saw_full_disk(self) -> None:
        self._disk_full_at = time.monotonic()

    def close(self) -> None:
        if self._own:
            self._own.terminate()
            self._own = None

    async def fault(self) -> str | None:
        reused = self._own is not None
        fault = await self._ask()
        if (
            fault == UNREACHABLE and reused and not self._suspects
        ):  # only that connection may have been closed
            fault = await self._ask()
        if fault:
            self._suspects |= self._pooled
            return fault
        # Only now, so that work survives a server that is merely slow. What waits on these fails, and is retried.
        while self._suspects:
            self._suspects.pop().terminate()
        return DISK_FULL if time.monotonic() - self._disk_full_at < _DISK_FULL_SECONDS else None

    async def _ask(self) -> str | None:
        fault: str | None = UNREACHABLE
        try:
            self._own = self._own or await self._address.connect(statement_cache_size=0)
            async with asyncio.timeout(_ANSWER_SECONDS):
                fault = READ_ONLY if await self._own.fetchval("SHOW transaction_read_only") == "on" else None
        except TimeoutError:
            self._suspects |= self._pooled
        except asyncpg.TargetServerAttributeNotMatched:
            fault = READ_ONLY
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError):
            pass
        finally:
            if fault:  # the address may lead elsewhere by now
                self.close()
        return fault
