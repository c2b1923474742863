"""One trace in full: what became of it, what it said, and how graders and people judged it."""

from contextlib import suppress

from msgspec import Struct

from tracegrade.adapters.store.database import Executor, storable
from tracegrade.adapters.store.labels import Label, list_labels
from tracegrade.adapters.store.samples import load_samples
from tracegrade.core.errors import BadInput, NotFound
from tracegrade.core.grading.prompt import Prompt
from tracegrade.core.traces.model import Trace
from tracegrade.features.reports.explain import Explanation, explain
from tracegrade.features.rubrics.versions import grader_of_version
from tracegrade.features.runtime import Runtime


class TraceDetail(Struct):
    """A trace can have several kept units: itself, its spans and its session. One is open at a time."""

    explanation: Explanation
    units: list[str]
    unit_id: str  # the open one; empty if none is kept
    content: Trace | None
    prompts: dict[str, Prompt]  # by grader version
    labels: list[Label]  # newest first


async def read_sample(db: Executor, unit_id: str) -> Trace:
    for trace in (await load_samples(db, [storable(unit_id)])).values():
        return trace
    raise NotFound(f"no content is kept for {unit_id!r}")


async def open_trace(runtime: Runtime, given: str) -> TraceDetail:
    """`given` is a trace's id, or that of one of its kept spans or sessions."""
    db, given = runtime.db, storable(given.strip())
    sample = (await load_samples(db, [given])).get(given)
    explanation = await explain(db, sample.trace_id if sample else given)
    verdicts = [v for monitor in explanation.monitors for v in (*monitor.verdicts, *monitor.other_verdicts)]
    sessions = (v.unit_id for v in verdicts if not v.unit_id.startswith(explanation.trace_id))
    units = list(dict.fromkeys([*explanation.kept_units, *sessions]))
    unit_id = given if given in units else next(iter(units), "")
    content = sample or (await load_samples(db, [unit_id])).get(unit_id)
    judges = {verdict.grader_version for verdict in verdicts if verdict.unit_id == unit_id and verdict.calls}
    prompts = await _prompts(runtime, content, judges) if content else {}
    return TraceDetail(explanation, units, unit_id, content, prompts, await list_labels(db, None, unit_id))


async def _prompts(runtime: Runtime, content: Trace, versions: set[str]) -> dict[str, Prompt]:
    """A prompt is not stored, since the grader's version and the kept content determine it."""
    prompts = {}
    for version in versions:
        with suppress(BadInput):
            grader = await grader_of_version(runtime.db, runtime.graders, version)
            if grader.is_judge and isinstance(prompt := grader.prepare(content), Prompt):
                prompts[version] = prompt
    return prompts
