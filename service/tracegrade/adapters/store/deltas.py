"""Additions to the minute buckets, appended so that writers never wait for one another."""

import msgspec

from tracegrade.adapters.store.database import Executor, insert_rows
from tracegrade.core.pipeline.effects import BucketKey, Deltas
from tracegrade.core.stats.tally import Tally

_COLUMNS = (
    dict.fromkeys(BucketKey._fields, "text")
    | {"minute": "int8"}
    | {field.name: "int8" if field.type is int else "float8" for field in msgspec.structs.fields(Tally)}
    | {"observations": "bytea"}
)


async def append_deltas(db: Executor, deltas: Deltas) -> None:
    rows = (
        (*key, *msgspec.structs.astuple(delta.tally), bytes(delta.observations))
        for key, delta in deltas.items()
    )
    await insert_rows(db, "deltas", _COLUMNS, rows)
