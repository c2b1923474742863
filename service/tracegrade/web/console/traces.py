"""One trace: what became of it, what it said, and how it was graded."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from tracegrade.adapters.store.database import storable
from tracegrade.adapters.store.labels import list_labels
from tracegrade.adapters.store.samples import load_samples
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.grader import JudgeGrader
from tracegrade.core.grading.prompt import Prompt
from tracegrade.core.traces.model import Trace
from tracegrade.features.reports.explain import ExplainedVerdict, explain
from tracegrade.features.rubrics.versions import grader_of_version
from tracegrade.features.runtime import Runtime
from tracegrade.web.console.datasets import dataset_choices
from tracegrade.web.console.pages import PAGE_SIZE, page
from tracegrade.web.shell import RuntimeDep

router = APIRouter()


@router.get("/traces")
async def search(request: Request, runtime: RuntimeDep, given: Annotated[str, Query(alias="id")]) -> Response:
    return await trace(request, runtime, given)


@router.get("/traces/{given:path}")
async def trace(request: Request, runtime: RuntimeDep, given: str) -> Response:
    """A trace's id, or that of one of its kept spans or sessions. One unit's content is shown at a time."""
    db, given = runtime.db, storable(given.strip())
    sample = (await load_samples(db, [given])).get(given)
    explanation = await explain(db, sample.trace_id if sample else given)
    verdicts = [v for monitor in explanation.monitors for v in (*monitor.verdicts, *monitor.other_verdicts)]
    sessions = (v.unit_id for v in verdicts if not v.unit_id.startswith(explanation.trace_id))
    units = list(dict.fromkeys([*explanation.kept_units, *sessions]))
    unit_id = given if given in units else next(iter(units), "")
    content = sample or (await load_samples(db, [unit_id])).get(unit_id)
    own = [verdict for verdict in verdicts if verdict.unit_id == unit_id]
    return page(
        request,
        "trace",
        explanation=explanation,
        units=units,
        unit_id=unit_id,
        content=content,
        prompts=await _prompts(runtime, content, own) if content else {},
        labels={label.grader: label for label in await list_labels(db, None, unit_id, PAGE_SIZE, 0)},
        graders=runtime.graders,
        datasets=await dataset_choices(runtime),
    )


async def _prompts(runtime: Runtime, content: Trace, verdicts: list[ExplainedVerdict]) -> dict[str, Prompt]:
    """By grader version. A prompt is not stored, since its version and the kept content determine it."""
    prompts = {}
    for version in {verdict.grader_version for verdict in verdicts if verdict.calls}:
        with suppress(BadInput):
            grader = await grader_of_version(runtime, version)
            if isinstance(grader, JudgeGrader) and isinstance(prompt := grader.prepare(content), Prompt):
                prompts[version] = prompt
    return prompts
