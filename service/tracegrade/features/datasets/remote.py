"""Datasets on a deployed server."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from tracegrade.adapters.server import Server
from tracegrade.core.cases.datasets import Dataset
from tracegrade.core.cases.files import Format
from tracegrade.core.cases.model import Case
from tracegrade.features.datasets.shares import DatasetOverview


async def describe_dataset(server: Server, name: str) -> DatasetOverview:
    return await server.call(DatasetOverview, _path(name))


async def export(server: Server, name: str, format: Format, **filters: Any) -> bytes:
    return await server.fetch(f"{_path(name)}/export", format=format, **filters)


async def load_cases(server: Server, name: str, version: int | None) -> list[Case]:
    # Decoding them as `Case` would drop the keys of the user's own.
    cases: list[Case] = await server.call(list, f"{_path(name)}/export", format="json", version=version)
    return cases


async def import_cases(server: Server, name: str, cases: Sequence[Case], replace: bool) -> Dataset:
    return await server.call(Dataset, f"{_path(name)}/import", cases, replace=replace)


def _path(name: str) -> str:
    return f"/datasets/{quote(name, safe='')}"
