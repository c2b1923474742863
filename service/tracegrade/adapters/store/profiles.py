"""The sample of units' profiles and verdicts, packed into a row for each batch, monitor and hour."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from tracegrade.adapters.store.database import Executor, insert_rows
from tracegrade.core.pipeline.blocks import pack, unpack
from tracegrade.core.pipeline.effects import ProfiledVerdict

_VERDICTS = msgspec.msgpack.Decoder(list[ProfiledVerdict])


async def insert_profiles(db: Executor, verdicts: Iterable[ProfiledVerdict]) -> None:
    groups: defaultdict[tuple[str, int], list[ProfiledVerdict]] = defaultdict(list)
    for verdict in verdicts:
        groups[verdict.monitor, int(verdict.time // 3600)].append(verdict)
    rows = ((*key, pack(group)) for key, group in groups.items())
    await insert_rows(db, "profiles", {"monitor": "text", "hour": "int8", "units": "bytea"}, rows)


async def profiled_verdicts(
    db: Executor, monitor: str, since: float, until: float, grader: str | None = None
) -> list[ProfiledVerdict]:
    """Those on units from `since` up to `until`, in seconds since the epoch, oldest first."""
    rows = await db.fetch(
        "SELECT units FROM profiles WHERE monitor = $1 AND hour BETWEEN $2 AND $3",
        monitor,
        int(since // 3600),
        int(until // 3600),
    )
    found = [
        verdict
        for (packed,) in rows
        for verdict in unpack(packed, _VERDICTS)
        if since <= verdict.time < until and grader in (None, verdict.grader)
    ]
    return sorted(found, key=lambda verdict: verdict.time)


async def expire_profiles(db: Executor, before: float) -> None:
    await db.execute("DELETE FROM profiles WHERE hour < $1", int(before // 3600))
