"""The sample of units' profiles and verdicts, packed into a row for each batch, monitor and hour."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from tracegrade.adapters.store.database import Executor, insert_rows
from tracegrade.core.pipeline.blocks import pack, unpack
from tracegrade.core.pipeline.effects import ProfiledVerdict

_ROW_VERDICTS = 2000
_ROW_OVERHEAD = 150  # bytes that a row takes however few verdicts it holds, and that cost little to read
_VERDICTS = msgspec.msgpack.Decoder(list[ProfiledVerdict])


async def insert_profiles(db: Executor, verdicts: Iterable[ProfiledVerdict]) -> None:
    groups: defaultdict[tuple[str, int], list[ProfiledVerdict]] = defaultdict(list)
    for verdict in verdicts:
        groups[verdict.monitor, int(verdict.time // 3600)].append(verdict)
    # Short rows, so that a sample of the rows of one large batch is still spread over its hour.
    rows = (
        (*key, pack(group[start : start + _ROW_VERDICTS]))
        for key, group in groups.items()
        for start in range(0, len(group), _ROW_VERDICTS)
    )
    await insert_rows(db, "profiles", {"monitor": "text", "hour": "int8", "units": "bytea"}, rows)


async def profiled_verdicts(
    db: Executor,
    monitor: str,
    since: float,
    until: float,
    grader: str | None = None,
    max_bytes: int = 2**40,
) -> list[ProfiledVerdict]:
    """Those on units from `since` up to `until`, in seconds since the epoch, oldest first.

    Past about `max_bytes` as stored, an even share of the batches is read, and the weights make up for it.
    """
    rows = await db.fetch(
        f"""WITH batches AS (
                SELECT ctid AS place, row_number() OVER (ORDER BY hour, ctid) AS number,
                       1 + sum(greatest(octet_length(units) - {_ROW_OVERHEAD}, 20)) OVER () / $4 AS stride
                FROM profiles WHERE monitor = $1 AND hour BETWEEN $2 AND $3)
            SELECT units, (SELECT stride FROM batches LIMIT 1) FROM profiles
            WHERE ctid = ANY(ARRAY(SELECT place FROM batches WHERE (number - 1) % stride = 0))
            ORDER BY hour, ctid""",
        monitor,
        int(since // 3600),
        int(until // 3600),
        max_bytes,
    )
    found = []
    for packed, stride in rows:
        for verdict in unpack(packed, _VERDICTS):
            if since <= verdict.time < until and grader in (None, verdict.grader):
                verdict.weight *= stride
                found.append(verdict)
    return sorted(found, key=lambda verdict: verdict.time)


async def expire_profiles(db: Executor, before: float) -> None:
    await db.execute("DELETE FROM profiles WHERE hour < $1", int(before // 3600))
