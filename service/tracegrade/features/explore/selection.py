"""Labelling every match of a query, or adding each to a dataset."""

from tracegrade.adapters.store.verdict_search import VerdictFilter, find_verdicts
from tracegrade.adapters.store.verdicts import StoredVerdict
from tracegrade.core.actor import Actor
from tracegrade.core.errors import BadInput, TooLarge
from tracegrade.features.calibration.labels import LabelImport, add_labels, checked_label
from tracegrade.features.datasets.library import save_units
from tracegrade.features.runtime import Runtime

MAX_SELECTED = 5000  # verdicts


async def label_selection(
    runtime: Runtime, wanted: VerdictFilter, label: str, actor: Actor, note: str = ""
) -> LabelImport:
    """Each unit gets the label for the grader of its verdict. Feedback and removed graders take none."""
    pairs = dict.fromkeys((one.unit_id, one.grader) for one in await _selected(runtime, wanted))
    labels = [
        (unit_id, checked_label(runtime, unit_id, label, grader, actor.name, note))
        for unit_id, grader in pairs
        if grader in runtime.graders
    ]
    done = await add_labels(runtime.db, labels, actor, lambda _: None)
    return LabelImport(done.labelled, len(pairs) - done.labelled)


async def save_selection(runtime: Runtime, wanted: VerdictFilter, dataset: str, actor: Actor) -> int:
    """Returns how many cases are new."""
    unit_ids = dict.fromkeys(one.unit_id for one in await _selected(runtime, wanted))
    return await save_units(runtime, dataset, unit_ids, actor)


async def _selected(runtime: Runtime, wanted: VerdictFilter) -> list[StoredVerdict]:
    found = await find_verdicts(runtime.db, wanted, MAX_SELECTED + 1)
    if len(found) > MAX_SELECTED:
        raise TooLarge(f"more than {MAX_SELECTED:,} verdicts match; narrow the filters")
    if not found:
        raise BadInput("no kept verdict matches")
    return found
