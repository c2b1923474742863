"""The writes of a fold: see features/monitoring/fold.py."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import msgspec

from tracegrade.adapters.store.buckets import SERIES, SeriesKey, Total
from tracegrade.adapters.store.database import Executor, insert_rows
from tracegrade.core.pipeline.blocks import BLOCK, Block, pack, unpack
from tracegrade.core.stats.tally import Tally

_FOLD_LOCK = 0x7467_666F_6C64
_SERIES_COLUMNS = dict.fromkeys(SeriesKey._fields, "text")
_TALLY_COLUMNS = {f.name: "int8" if f.type is int else "float8" for f in msgspec.structs.fields(Tally)}
_ADDITIONS = ", ".join(
    f"{name} = greatest(totals.{name}, excluded.{name})"
    if name in ("max_weight", "last_verdict")
    else f"{name} = totals.{name} + excluded.{name}"
    for name in (*_TALLY_COLUMNS, "last_verdict")
)

BucketId = tuple[str, str, str, int, int]  # the series, the span and the start


class Bucket(NamedTuple):
    block: Block
    clusters: bytes


async def lock_folding(tx: Executor) -> None:
    """Folds take turns, so that none overwrites another's buckets."""
    await tx.execute(f"SELECT pg_advisory_xact_lock({_FOLD_LOCK}); SET LOCAL jit = off")


async def load_buckets(tx: Executor, ids: Collection[BucketId]) -> dict[BucketId, Bucket]:
    if not ids:
        return {}
    rows = await tx.fetch(
        f"""SELECT wanted.*, block, clusters
            FROM unnest($1::text[], $2::text[], $3::text[], $4::int4[], $5::int8[]) AS wanted (m, g, v, s, t),
            LATERAL (SELECT * FROM series_buckets WHERE ({SERIES}, span, start) = (m, g, v, s, t) OFFSET 0) found""",
        *zip(*ids, strict=True),
    )
    return {row[:5]: Bucket(unpack(row["block"], BLOCK), row["clusters"]) for row in rows}


async def save_buckets(tx: Executor, buckets: Mapping[BucketId, Bucket]) -> None:
    await insert_rows(
        tx,
        "series_buckets",
        _SERIES_COLUMNS | {"span": "int4", "start": "int8", "block": "bytea", "clusters": "bytea"},
        ((*key, pack(bucket.block), bucket.clusters) for key, bucket in buckets.items()),
        f"ON CONFLICT ({SERIES}, span, start) DO UPDATE SET block = excluded.block, clusters = excluded.clusters",
    )


async def add_totals(tx: Executor, totals: Mapping[SeriesKey, Total]) -> None:
    await insert_rows(
        tx,
        "totals",
        _SERIES_COLUMNS | _TALLY_COLUMNS | {"last_verdict": "int8"},
        ((*key, *msgspec.structs.astuple(tally), last) for key, (tally, last) in totals.items()),
        f"ON CONFLICT ({SERIES}) DO UPDATE SET {_ADDITIONS}",
    )


async def named_values(tx: Executor) -> dict[tuple[str, str, str], bool]:
    """Each (monitor, field, value) with a name of its own, and whether it was marked as used today."""
    rows = await tx.fetch(
        "SELECT monitor, field, segment, last_seen > now() - interval '1 day' FROM segments"
    )
    return {row[:3]: row[3] for row in rows}


async def mark_values_used(tx: Executor, values: Iterable[tuple[str, str, str]]) -> None:
    columns = dict.fromkeys(("monitor", "field", "segment"), "text")
    tail = "ON CONFLICT (monitor, field, segment) DO UPDATE SET last_seen = now()"
    await insert_rows(tx, "segments", columns, values, tail)
