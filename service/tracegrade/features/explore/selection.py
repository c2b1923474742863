"""Labelling every match of a query, or adding each to a dataset."""

from msgspec import Struct

from tracegrade.adapters.store.verdicts import StoredVerdict
from tracegrade.core.actor import Actor
from tracegrade.core.errors import BadInput, TooLarge
from tracegrade.features.calibration.labels import LabelImport, add_labels, checked_label
from tracegrade.features.datasets.library import save_units
from tracegrade.features.explore.matches import Matches
from tracegrade.features.runtime import Runtime

MAX_SELECTED = 5000  # verdicts


class SavedSelection(Struct):
    added: int  # cases that are new


async def label_selection(
    runtime: Runtime, matches: Matches, label: str, actor: Actor, note: str = ""
) -> LabelImport:
    """Each unit gets the label for the grader of its verdict. Only configured ones that pass or fail take one."""
    pairs = dict.fromkeys((one.unit_id, one.grader) for one in await _selected(matches))
    labels = [
        (unit_id, checked_label(runtime, unit_id, label, grader, actor.name, note))
        for unit_id, grader in pairs
        if grader in runtime.graders and runtime.graders[grader].rated
    ]
    done = await add_labels(runtime.db, labels, actor, lambda _: None)
    return LabelImport(done.labelled, len(pairs) - done.labelled)


async def save_selection(runtime: Runtime, matches: Matches, dataset: str, actor: Actor) -> SavedSelection:
    unit_ids = dict.fromkeys(one.unit_id for one in await _selected(matches))
    return SavedSelection(await save_units(runtime, dataset, unit_ids, actor))


async def _selected(matches: Matches) -> list[StoredVerdict]:
    found, rest = await matches.page(MAX_SELECTED)
    if rest:
        raise TooLarge(f"more than {MAX_SELECTED:,} verdicts match; narrow the filters")
    if not found:
        raise BadInput("no kept verdict matches")
    return found
