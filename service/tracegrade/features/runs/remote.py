"""Runs, comparisons and gates on a deployed server. Each gives what its local counterpart does."""

import asyncio
from contextlib import AbstractAsyncContextManager
from io import BytesIO
from itertools import product
from urllib.parse import quote

from msgspec.structs import replace

from tracegrade.adapters.environment import read_settings
from tracegrade.adapters.server import Server as Server
from tracegrade.adapters.server import open_server
from tracegrade.adapters.targets import open_target
from tracegrade.core.cases.files import file_rows, read_cases
from tracegrade.core.config.datasets import Limits, TargetConfig
from tracegrade.core.runs.answers import AnswerRecord, Outputs, output_key
from tracegrade.core.runs.comparison import Comparison
from tracegrade.core.runs.plan import RunPlan
from tracegrade.core.runs.reports import ReportFormat
from tracegrade.core.runs.summary import RunReport
from tracegrade.features.datasets.shares import DatasetOverview
from tracegrade.features.runs.gate import GateDecision
from tracegrade.features.runs.runner import Progress

_POLL_EVERY = 0.5  # seconds


def connect(url: str) -> AbstractAsyncContextManager[Server]:
    token = read_settings().api_token
    return open_server(url, token.get_secret_value() if token else None)


async def start_run(server: Server, plan: RunPlan, progress: Progress) -> RunReport:
    """Waits for the run to end."""
    if isinstance(plan.source, TargetConfig) and not plan.source.model:
        plan = await _answered_here(server, plan, plan.source, progress)
    sent = ("dataset", "version", "graders", "cases", "dataset_version", "category", "trials")
    body, source = {key: getattr(plan, key) for key in sent}, plan.source
    if isinstance(source, TargetConfig):
        body |= {"model": source.model, "prompt": source.prompt}
    else:
        body |= {"target": source} if isinstance(source, str) else {"outputs": list(source.values())}
    report = await server.call(RunReport, "/runs", body)
    while report.status in ("queued", "running"):
        progress(f"{report.status}, graded", report.graded, report.cases)
        await asyncio.sleep(_POLL_EVERY)
        report = await server.call(RunReport, f"/runs/{report.run_id}")
    return report


async def render_run(server: Server, run_id: str, format: ReportFormat) -> str:
    return (await server.fetch(f"/runs/{run_id}/report", format=format)).decode()


async def compare_runs(
    server: Server, before: str, after: str, allow_changed_graders: bool, judge: str | None = None
) -> Comparison:
    if judge:
        asked = {"before": before, "after": after, "allow_changed_graders": allow_changed_graders}
        return await server.call(Comparison, "/compare", asked | {"judge": judge})
    return await server.call(
        Comparison, "/compare", before=before, after=after, allow_changed_graders=allow_changed_graders
    )


async def gate_run(server: Server, reference: str, baseline: str | None, limits: Limits) -> GateDecision:
    return await server.call(
        GateDecision, "/gate", {"run": reference, "baseline": baseline} | limits.model_dump()
    )


async def _answered_here(server: Server, plan: RunPlan, config: TargetConfig, progress: Progress) -> RunPlan:
    """A server calls no command or URL that a request supplies, so this machine does, and uploads the outputs."""
    version, cases = plan.dataset_version, plan.cases
    if cases is None:
        path = f"/datasets/{quote(plan.dataset, safe='')}"
        version = version or (await server.call(DatasetOverview, path)).dataset.version
        cases = read_cases(
            file_rows(BytesIO(await server.fetch(f"{path}/export", version=version)), "cases.jsonl")
        )
    chosen = [
        case for case in cases if case["enabled"] and plan.category in (None, str(case.get("category")))
    ]
    outputs: Outputs = {}
    trials = range(1, (plan.trials or 1) + 1)
    waiting = product(trials, chosen)
    async with open_target(config) as target:

        async def work() -> None:
            for trial, case in waiting:
                answer = await target(case)
                record: AnswerRecord = {"duration_ms": answer.latency_ms, **answer.record, "id": case["id"]}
                if answer.problem:
                    message = record.get("error_message", answer.problem)
                    record = {"id": case["id"], "error": True, "error_message": message}
                if len(trials) > 1:
                    record["trial"] = trial
                outputs[output_key(case["id"], trial)] = record
                progress("answered", len(outputs), len(chosen) * len(trials))

        await asyncio.gather(*(work() for _ in range(config.concurrency)))
    return replace(plan, source=outputs, dataset_version=version)
