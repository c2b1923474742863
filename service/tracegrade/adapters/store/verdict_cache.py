"""Judge calls by a hash of their input, so that equal inputs are paid for once."""

from collections.abc import Collection, Mapping

import msgspec

from tracegrade.adapters.store.database import Executor, insert_rows, to_json
from tracegrade.core.grading.verdict import JudgeCall

_decode_calls = msgspec.json.Decoder(list[JudgeCall]).decode


async def cached_calls(db: Executor, keys: Collection[str]) -> dict[str, list[JudgeCall]]:
    if not keys:
        return {}
    rows = await db.fetch("SELECT key, calls FROM verdict_cache WHERE key = ANY($1::text[])", list(keys))
    return {key: _decode_calls(calls) for key, calls in rows}


async def cache_calls(tx: Executor, entries: Mapping[str, tuple[str, list[JudgeCall]]]) -> None:
    """Each key has the unit that was judged and its calls. More calls (column `samples`) replace fewer."""
    await insert_rows(
        tx,
        "verdict_cache",
        {"key": "text", "unit_id": "text", "calls": "json", "samples": "int4"},
        ((key, unit_id, to_json(calls), len(calls)) for key, (unit_id, calls) in sorted(entries.items())),
        """ON CONFLICT (key) DO UPDATE
           SET unit_id = excluded.unit_id, calls = excluded.calls, samples = excluded.samples
           WHERE excluded.samples > verdict_cache.samples""",
    )


async def hold_samples(tx: Executor, unit_ids: Collection[str]) -> set[str]:
    """Those that still exist. Erasing one waits for this transaction, and then finds what it wrote."""
    rows = await tx.fetch(
        "SELECT unit_id FROM samples WHERE unit_id = ANY($1::text[]) FOR KEY SHARE", list(unit_ids)
    )
    return {row["unit_id"] for row in rows}
