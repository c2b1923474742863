"""A dataset's categories beside their shares of production."""

import time
from collections import Counter

import msgspec

from tracegrade.adapters.store import datasets as store
from tracegrade.adapters.store.buckets import DAY, window_tallies
from tracegrade.adapters.store.database import Database
from tracegrade.core.cases.datasets import PRODUCTION_DAYS, DatasetSummary, DatasetVersion
from tracegrade.core.config.model import Config

_VERSIONS_SHOWN = 10


class CategoryShare(msgspec.Struct):
    category: str | None
    cases: int
    share: float
    production_share: float | None  # None when no traffic is known to feed the dataset


class DatasetOverview(msgspec.Struct):
    dataset: DatasetSummary
    categories: list[CategoryShare]  # of the enabled cases
    versions: list[DatasetVersion]  # the latest


async def describe_dataset(db: Database, config: Config, name: str) -> DatasetOverview:
    if await awaits_first_harvest(db, config, name):
        return DatasetOverview(DatasetSummary(name), [], [])
    counts = await store.count_by_category(db, await store.select_cases(db, name))
    production = await production_shares(db, config, name)
    total = sum(counts.values()) or 1
    shares = [
        CategoryShare(
            category, cases, cases / total, production.get(category or "", 0.0) if production else None
        )
        for category, cases in (dict.fromkeys(production, 0) | counts).items()
    ]
    [dataset] = await store.list_datasets(db, name)
    return DatasetOverview(dataset, shares, await store.list_versions(db, name, _VERSIONS_SHOWN))


async def production_shares(db: Database, config: Config, name: str) -> dict[str, float]:
    """Of the recent traffic of the monitors that feed the dataset. A category is a segment, or a monitor."""
    since = int(time.time() // 60) - PRODUCTION_DAYS * DAY
    feeding = _monitors_feeding(config, name)
    seen: Counter[str] = Counter()
    for series, segments in (await window_tallies(db, dict.fromkeys(feeding, since))).items():
        if series.grader == config.monitors[series.monitor].graders[0]:  # each grader sees every unit
            seen.update({segment or series.monitor: tally.seen for segment, tally in segments.items()})
    return {category: count / seen.total() for category, count in seen.most_common() if count}


async def awaits_first_harvest(db: Database, config: Config, name: str) -> bool:
    """Such a dataset is not stored yet, but reads as an empty one."""
    return bool(_monitors_feeding(config, name)) and name not in await store.dataset_names(db)


def _monitors_feeding(config: Config, dataset: str) -> list[str]:
    return [
        name for name, each in config.monitors.items() if each.harvest and each.harvest.dataset == dataset
    ]
