"""Finds someone's traces in the inbox, whose rows are not redacted, and takes their content out."""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection

import msgspec

from tracegrade.adapters.store.database import Database, Executor
from tracegrade.core.pipeline.fragment_batch import FragmentBatch, unpack
from tracegrade.core.pipeline.parking import owners
from tracegrade.core.traces.model import Encoding, Fragment

_PAGE_ROWS = 500
_PAGE_BYTES = 16 * 2**20


async def inbox_owners(db: Executor) -> AsyncIterator[tuple[str, str | None, str | None]]:
    """Each trace with the user and session that it names, once for each row that holds some of it."""
    async for _, batch in _rows(db):
        by_trace: defaultdict[str, list[Fragment]] = defaultdict(list)
        for fragment in batch.fragments():
            by_trace[fragment.trace_id].append(fragment)
        for trace_id, fragments in by_trace.items():
            yield trace_id, *owners(fragments)


async def blank_in_inbox(db: Database, trace_ids: Collection[str]) -> int:
    """Returns how many spans and records lost their content. Each leaves a mark that it is missing."""
    wanted, blanked = set(trace_ids), 0
    async for number, batch in _rows(db):
        if _with_content(batch, wanted):
            async with db.transaction() as tx:
                payload = await tx.fetchval("SELECT parcel FROM inbox WHERE id = $1 FOR UPDATE", number)
                if payload is not None:
                    batch = unpack(payload, "")
                    blanked += _blank(batch, wanted)
                    query = "UPDATE inbox SET parcel = $2 WHERE id = $1"
                    await tx.execute(query, number, msgspec.msgpack.encode(batch))
    return blanked


def _with_content(batch: FragmentBatch, trace_ids: set[str]) -> list[Fragment]:
    return [fragment for fragment in batch.fragments() if fragment.trace_id in trace_ids and fragment.data]


def _blank(batch: FragmentBatch, trace_ids: set[str]) -> int:
    theirs = _with_content(batch, trace_ids)
    for fragment in theirs:
        fragment.encoding, fragment.data = Encoding.REJECTED, b""
    for bundle in batch.bundles:
        if not any(fragment.data for fragment in bundle.fragments):
            bundle.origin = b""  # a resource can name its user too
        for fragment in bundle.fragments:
            fragment.origin = b""
    return len(theirs)


async def _rows(db: Executor) -> AsyncIterator[tuple[int, FragmentBatch]]:
    """Those that are there when it starts, so that it ends under any traffic."""
    after, last = 0, await db.fetchval("SELECT coalesce(max(id), 0) FROM inbox")
    while rows := await db.fetch(
        """SELECT id, parcel FROM (
               SELECT id, parcel, sum(length(parcel)) OVER (ORDER BY id) - length(parcel) AS before
               FROM inbox WHERE id > $1 AND id <= $2 ORDER BY id LIMIT $3) AS page
           WHERE before < $4 ORDER BY id""",
        after,
        last,
        _PAGE_ROWS,
        _PAGE_BYTES,
    ):
        for after, payload in rows:
            yield after, unpack(payload, "")
