"""Which kept units are about a topic. Topics are learned on each read, so no stored row can say."""

import asyncio
import math
from collections.abc import Sequence

from tracegrade.adapters.store.samples import load_samples, size_batches
from tracegrade.adapters.store.topics import sample_requests
from tracegrade.adapters.store.verdict_search import VerdictFilter, matching_units
from tracegrade.core.cases.similarity import request_text
from tracegrade.core.errors import BadInput, NotFound, TooLarge
from tracegrade.core.meaning.groups import Grouping
from tracegrade.core.meaning.terms import clip
from tracegrade.features.meaning.tables import turn, word_table
from tracegrade.features.meaning.topics import SAMPLED_REQUESTS
from tracegrade.features.runtime import Runtime

MAX_PLACED = 50_000  # units


async def units_about(runtime: Runtime, wanted: VerdictFilter, topic: str) -> list[str]:
    """Of the units that match. The topics are those that `topics` reports for the same monitor and range."""
    db, monitor = runtime.db, wanted.monitor or _only_monitor_with_topics(runtime)
    wanted.monitor = monitor
    unit_ids = await matching_units(db, wanted, MAX_PLACED + 1)
    if len(unit_ids) > MAX_PLACED:
        raise TooLarge(f"a topic is looked for among at most {MAX_PLACED:,} units; narrow the time range")
    start = wanted.since.timestamp() if wanted.since else 0.0
    end = wanted.until.timestamp() if wanted.until else math.inf
    found = []
    async with turn():
        requests = await sample_requests(db, monitor, start, end, SAMPLED_REQUESTS)
        if not requests:
            raise NotFound(f"{monitor} has no topics for this time; it needs `topics: true`, and traffic")
        texts = [request.text for request in requests]
        grouping = await asyncio.to_thread(lambda: Grouping(texts, word_table(runtime.settings)))
        places = _places_of(grouping, topic)
        for part in await size_batches(db, unit_ids):
            traces = await load_samples(db, unit_ids[part])
            placed = await asyncio.to_thread(grouping.place, [clip(request_text(t)) for t in traces.values()])
            found += [unit_id for unit_id, place in zip(traces, placed, strict=True) if place in places]
    return found


def _only_monitor_with_topics(runtime: Runtime) -> str:
    names = [name for name, monitor in runtime.config.monitors.items() if monitor.topics]
    if len(names) != 1:
        raise BadInput(
            f"say whose topic is meant (monitors with `topics: true`: {', '.join(names) or 'none'})"
        )
    return names[0]


def _places_of(grouping: Grouping, topic: str) -> Sequence[int]:
    """Names shift as traffic arrives, so any other text stands for the topic that is nearest to it."""
    named = [place for place, group in enumerate(grouping.groups) if group.name == topic]
    places = named or grouping.place([clip(topic)])
    if places == [-1]:
        raise BadInput("none of this monitor's topics is like that")
    return places
