"""Accepted requests that wait for the consumer, when there is no Kafka."""

from collections.abc import Collection, Sequence

import msgspec
from msgspec import Struct

from tracegrade.adapters.store.checkpoints import Checkpoint
from tracegrade.adapters.store.database import Executor

_READ_ROWS = 2000
_READ_BYTES = 16 * 2**20
_ROW_OVERHEAD = 100


class InboxRow(Struct):
    id: int
    received_at: float
    read_before: bool
    payload: bytes  # a FragmentBatch, in the column `parcel`


class InboxRead(Struct):
    rows: list[InboxRow]
    caught_up_at: float | None  # the time of the read, unless more rows wait


async def deliver(db: Executor, payloads: Sequence[bytes]) -> None:
    await db.execute("INSERT INTO inbox (parcel) SELECT unnest($1::bytea[])", payloads)


async def inbox_size(db: Executor) -> int:
    size: int = await db.fetchval(f"SELECT coalesce(sum(length(parcel) + {_ROW_OVERHEAD}), 0) FROM inbox")
    return size


async def reopen_inbox(db: Executor) -> None:
    """A new owner reads again whatever the last one left unfinished."""
    await db.execute("UPDATE inbox SET unread = true, read_before = true WHERE NOT unread")


async def read_inbox(db: Executor, owner: Checkpoint) -> InboxRead:
    """The oldest unread rows, or none if fenced. Ids commit out of order, so rows are marked: no cursor."""
    now = await db.fetchval("SELECT extract(epoch FROM now())::float8")
    rows = await db.fetch(
        """WITH oldest AS (
               SELECT id, sum(length(parcel)) OVER (ORDER BY id) - length(parcel) AS before
               FROM inbox WHERE unread ORDER BY id LIMIT $3)
           UPDATE inbox SET unread = false FROM oldest
           WHERE inbox.id = oldest.id AND before < $4
             AND EXISTS (SELECT FROM checkpoints WHERE stream = $1 AND epoch = $2 FOR SHARE)
           RETURNING inbox.id, extract(epoch FROM received_at)::float8, read_before, parcel""",
        owner.stream,
        owner.epoch,
        _READ_ROWS,
        _READ_BYTES,
    )
    read = sorted((InboxRow(*row) for row in rows), key=lambda row: row.id)
    more = len(read) == _READ_ROWS or sum(len(row.payload) for row in read) >= _READ_BYTES
    return InboxRead(read, None if more else now)


async def is_in_inbox(db: Executor, trace_id: str) -> bool:
    query = "SELECT EXISTS (SELECT FROM inbox WHERE position($1::bytea IN parcel) > 0)"
    return bool(
        await db.fetchval(query, msgspec.msgpack.encode(trace_id))
    )  # with its length: no partial match


async def delete_finished(tx: Executor, ids: Collection[int]) -> None:
    if ids:
        await tx.execute("DELETE FROM inbox WHERE id = ANY($1::int8[])", list(ids))
