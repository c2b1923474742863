"""Datasets on a deployed server."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from tracegrade.adapters.server import Server
from tracegrade.core.cases.datasets import DatasetSummary
from tracegrade.core.cases.model import Case
from tracegrade.features.datasets.shares import DatasetOverview


async def describe_dataset(server: Server, name: str) -> DatasetOverview:
    return await server.call(DatasetOverview, _path(name))


async def load_cases(server: Server, name: str, **filters: Any) -> list[Case]:
    # Decoding them as `Case` would drop the keys of the user's own.
    cases: list[Case] = await server.call(list, f"{_path(name)}/export", format="json", **filters)
    return cases


async def import_cases(server: Server, name: str, cases: Sequence[Case], replace: bool) -> DatasetSummary:
    return await server.call(DatasetSummary, f"{_path(name)}/import", cases, replace=replace)


def _path(name: str) -> str:
    return f"/datasets/{quote(name, safe='')}"
