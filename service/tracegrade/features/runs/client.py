"""Runs, comparisons and gates on a deployed server, through its API."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec

from tracegrade.adapters.store.datasets import Case
from tracegrade.core.config.datasets import TargetConfig
from tracegrade.core.errors import BadInput, Unavailable
from tracegrade.core.settings import Settings
from tracegrade.features.datasets.files import Record
from tracegrade.features.datasets.shares import Description
from tracegrade.features.runs.lifecycle import RunRequest
from tracegrade.features.runs.runner import Progress
from tracegrade.features.runs.summary import Report
from tracegrade.features.runs.targets import open_target

Shape = TypeVar("Shape")

_POLL_EVERY = 0.5
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=600)


class Server:
    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session = session
        self._api = url.rstrip("/") + "/api"

    async def call(self, shape: type[Shape], path: str, body: object = None, **query: Any) -> Shape:
        try:
            return msgspec.json.decode(await self.fetch(path, body, **query), type=shape)
        except msgspec.DecodeError:
            raise Unavailable("the answer from --server is not tracegrade's; check the URL") from None

    async def fetch(self, path: str, body: object = None, **query: Any) -> bytes:
        """A POST if there is a body."""
        method, data = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        parameters = {key: str(value) for key, value in query.items() if value is not None}
        try:
            async with self._session.request(
                method, self._api + path, data=data, params=parameters, allow_redirects=False
            ) as response:
                content = await response.read()
        except aiohttp.InvalidURL:
            raise BadInput("--server takes a URL like https://host:4318") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"cannot reach the server ({type(error).__name__})") from None
        if response.status < 300:
            return content
        hint = "; set TRACEGRADE_API_TOKEN" if response.status == 401 else ""
        message = f"the server answered {response.status}: {content[:500].decode(errors='replace')}{hint}"
        raise BadInput(message) if response.status < 500 else Unavailable(message)

    async def run(self, request: RunRequest, own_target: TargetConfig | None, progress: Progress) -> Report:
        """`own_target` is called from here, since the server runs none that a request supplies."""
        if own_target:
            request = await self._with_outputs(request, own_target, progress)
        report = await self.call(Report, "/runs", request.model_dump(exclude_none=True))
        while report.status in ("queued", "running"):
            progress(f"{report.status}, graded", report.graded, report.cases)
            await asyncio.sleep(_POLL_EVERY)
            report = await self.call(Report, f"/runs/{report.run_id}")
        return report

    async def _with_outputs(
        self, request: RunRequest, target: TargetConfig, progress: Progress
    ) -> RunRequest:
        version, cases = request.dataset_version, request.cases
        if cases is None:
            path = f"/datasets/{quote(request.dataset, safe='')}"
            version = version or (await self.call(Description, path)).dataset.version
            cases = await self.call(list[Case], f"{path}/export", format="json", version=version)
        chosen = [
            case
            for case in cases
            if case["enabled"] and request.category in (None, str(case.get("category")))
        ]
        outputs = await _answers(target, chosen, progress)
        return request.model_copy(update={"dataset_version": version, "outputs": outputs})


@asynccontextmanager
async def open_server(url: str) -> AsyncIterator[Server]:
    headers = {"Content-Type": "application/json"}
    if token := Settings().api_token:
        headers["Authorization"] = f"Bearer {token.get_secret_value().strip()}"
    async with aiohttp.ClientSession(headers=headers, timeout=_TIMEOUT) as session:
        yield Server(session, url)


async def _answers(config: TargetConfig, cases: Sequence[Case], progress: Progress) -> list[Record]:
    outputs: list[Record] = []
    waiting = iter(cases)
    async with open_target(config) as target:

        async def work() -> None:
            for case in waiting:
                answer = await target(case)
                outputs.append(
                    answer.record | ({"error": answer.problem} if answer.problem else {}) | {"id": case["id"]}
                )
                progress("answered", len(outputs), len(cases))

        await asyncio.gather(*(work() for _ in range(config.concurrency)))
    return outputs
