"""Brings kept units into the search index, away from the path that stores them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping

from tracegrade.adapters.store import unit_terms as store
from tracegrade.adapters.store.samples import load_samples, size_batches
from tracegrade.adapters.store.verdict_search import SEGMENT
from tracegrade.adapters.store.verdicts import StoredVerdict, verdicts_of
from tracegrade.core.config.model import Config
from tracegrade.core.explore.terms import unit_terms
from tracegrade.core.traces.model import Trace
from tracegrade.features.runtime import Runtime

_BATCH_UNITS = 200
_CHORE_SECONDS = 5


async def keep_index_fresh(runtime: Runtime) -> None:
    await index_units(runtime, _CHORE_SECONDS)


async def index_units(runtime: Runtime, seconds: float | None = None) -> int:
    """Works for about `seconds`, or until it is done. Returns how many units still wait."""
    began = time.monotonic()
    while await store.has_unindexed(runtime.db):
        if seconds is not None and time.monotonic() - began > seconds:
            return await store.count_unindexed(runtime.db)
        async with runtime.db.transaction() as tx:
            unit_ids = await store.take_unindexed(tx, _BATCH_UNITS)
            verdicts = await verdicts_of(tx, unit_ids)
            for part in await size_batches(tx, unit_ids):
                samples = await load_samples(tx, unit_ids[part])
                await store.save_terms(tx, await asyncio.to_thread(_terms, samples, verdicts, runtime.config))
    return 0


def _terms(
    samples: Mapping[str, Trace], verdicts: Iterable[StoredVerdict], config: Config
) -> dict[str, list[str]]:
    notes: defaultdict[str, list[str]] = defaultdict(list)
    dimensions: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for verdict in verdicts:
        notes[verdict.unit_id] += [verdict.explanation, verdict.label or ""]
        dimensions[verdict.unit_id] += _dimensions(verdict, config).items()
    return {unit: unit_terms(trace, notes[unit], dimensions[unit]) for unit, trace in samples.items()}


def _dimensions(verdict: StoredVerdict, config: Config) -> dict[str, str]:
    """A segment that was stored without its field's name counts under the monitor's first field."""
    if not verdict.segment:
        return verdict.dimensions
    named = {field: value for field, value in verdict.dimensions.items() if field}
    if not named and (monitor := config.monitors.get(verdict.monitor)):
        named = dict.fromkeys(monitor.dimension_fields[:1], verdict.segment)
    return named | {SEGMENT: verdict.segment}
