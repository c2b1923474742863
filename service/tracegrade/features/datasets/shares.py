"""A dataset's categories beside their shares of production, and a draw that mirrors production."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import msgspec

from tracegrade.adapters.store import datasets as store
from tracegrade.adapters.store.buckets import DAY, window_tallies
from tracegrade.adapters.store.datasets import Case, Dataset, DatasetVersion
from tracegrade.adapters.store.fold import fold_deltas
from tracegrade.core.errors import BadInput
from tracegrade.core.pipeline.sampling import draw
from tracegrade.features.runtime import Runtime

_WINDOW_DAYS = 30
_VERSIONS_SHOWN = 10


class Share(msgspec.Struct):
    category: str | None
    cases: int
    share: float
    production_share: float | None  # None when no traffic is known to feed the dataset


class Description(msgspec.Struct):
    dataset: Dataset
    categories: list[Share]  # of the enabled cases
    versions: list[DatasetVersion]  # the latest


async def describe_dataset(runtime: Runtime, name: str) -> Description:
    counts = await store.count_by_category(runtime.db, await store.select(runtime.db, name))
    production = await production_shares(runtime, name)
    total = sum(counts.values()) or 1
    shares = [
        Share(category, cases, cases / total, production.get(category or "", 0.0) if production else None)
        for category, cases in (dict.fromkeys(production, 0) | counts).items()
    ]
    [dataset] = await store.list_datasets(runtime.db, name)
    return Description(dataset, shares, await store.list_versions(runtime.db, name, _VERSIONS_SHOWN))


async def production_shares(runtime: Runtime, name: str) -> dict[str, float]:
    """Of the recent traffic of the monitors that feed the dataset. A category is a segment, or a monitor."""
    since = int(time.time() // 60) - _WINDOW_DAYS * DAY
    feeding = [
        key
        for key, monitor in runtime.config.monitors.items()
        if monitor.harvest and monitor.harvest.dataset == name
    ]
    await fold_deltas(runtime.db)
    seen: Counter[str] = Counter()
    for series, segments in (await window_tallies(runtime.db, dict.fromkeys(feeding, since))).items():
        if series.grader == runtime.config.monitors[series.monitor].graders[0]:  # each grader sees every unit
            seen.update({segment or series.monitor: tally.seen for segment, tally in segments.items()})
    return {category: count / seen.total() for category, count in seen.most_common() if count}


def mirror(cases: Sequence[Case], shares: Mapping[str, float]) -> list[Case]:
    """The largest draw of enabled cases with its categories in production's proportions. Repeatable."""
    pools: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        if case["enabled"] and case.get("category") in shares:
            pools[case["category"]].append(case["id"])
    if not pools:
        raise BadInput(f"no category of this dataset was seen in production in the last {_WINDOW_DAYS} days")
    size = min(len(ids) / shares[category] for category, ids in pools.items())
    drawn = {
        case_id
        for category, ids in pools.items()
        for case_id in sorted(ids, key=draw)[: max(1, round(size * shares[category]))]
    }
    return [case for case in cases if case["id"] in drawn]
