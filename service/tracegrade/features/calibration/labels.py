"""People's labels on kept samples."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, BinaryIO

from msgspec import Struct

from tracegrade.adapters.store.audit import record_change
from tracegrade.adapters.store.database import Database
from tracegrade.adapters.store.labels import (
    Label,
    delete_own_labels,
    delete_settlement,
    hold_samples,
    list_labels,
    save_labels,
)
from tracegrade.core.actor import Actor
from tracegrade.core.errors import BadInput, NotFound, TooLarge
from tracegrade.core.files.tables import read_rows
from tracegrade.core.grading.grader import Grader
from tracegrade.core.reading.records.fields import trace_identifier
from tracegrade.core.traces.model import Rejection
from tracegrade.features.runtime import Runtime

MAX_LABELS = 100_000

_MAX_TEXT = 10_000
_NO_SAMPLE = "no sample is kept under this id; `tracegrade explain` says what became of a trace"
_WORDS = dict.fromkeys(("pass", "passed", "true", "yes", "1", "1.0"), "pass") | dict.fromkeys(
    ("fail", "failed", "false", "no", "0", "0.0"), "fail"
)
_ID_COLUMNS, _LABEL_COLUMNS, _BY_COLUMNS = (
    ("unit_id", "trace_id", "id"),
    ("label", "verdict"),
    ("by", "labelled_by"),
)

LabelRow = tuple[str, Label]  # a label, after its position in the file


class LabelImport(Struct):
    labelled: int
    rejected: int


def choose_grader(runtime: Runtime, name: str | None) -> Grader:
    """The name may be left out where the monitors have one judge, or one grader, between them."""
    graders = runtime.graders
    if name is None:
        live = {own for monitor in runtime.config.monitors.values() for own in monitor.graders}
        likely = [own for own in live if graders[own].is_judge] or [*live]
        if len(likely) != 1:
            raise BadInput(f"say which grader is meant (configured: {', '.join(graders) or 'none'})")
        name = likely[0]
    name, _, version = name.partition("@")
    if name not in graders:
        raise NotFound(f"there is no grader {name!r} (configured: {', '.join(graders) or 'none'})")
    if not graders[name].version.startswith(version):
        raise BadInput(f"this works only on the configured version, {name}@{graders[name].version}")
    return graders[name]


def checked_label(
    runtime: Runtime, unit_id: Any, label: Any, grader: str | None, by: str, note: str = ""
) -> Label:
    if (verdict := _WORDS.get(str(label).strip().rstrip(".").lower())) is None:
        raise BadInput("a label is `pass` or `fail`")
    if not by.strip():
        raise BadInput("say who gave the label")
    if max(len(by), len(note)) > _MAX_TEXT:
        raise TooLarge(f"a name or a note may hold {_MAX_TEXT:,} characters")
    name = choose_grader(runtime, grader).name
    return Label(_unit_id(unit_id), name, verdict, by, runtime.redactor.text(note.strip()))


def _unit_id(given: Any) -> str:
    try:
        return trace_identifier(given)
    except ValueError as error:
        raise BadInput(f"the id cannot be used: {error}") from None


def read_labels(
    runtime: Runtime, stream: BinaryIO, name: str, grader: str | None, by: str
) -> Iterator[LabelRow | Rejection]:
    """`grader` and `by` stand in where a row has none."""
    columns = (*_ID_COLUMNS, *_LABEL_COLUMNS, *_BY_COLUMNS, "grader", "note")
    number = 0
    for number, row in enumerate(read_rows(stream, name, columns), 1):
        if number > MAX_LABELS:
            raise TooLarge(f"{name}: one file may hold {MAX_LABELS:,} labels")
        if isinstance(row, Rejection):
            yield row
            continue
        fields = row.fields
        unit_id, label, who = (_first(fields, names) for names in (_ID_COLUMNS, _LABEL_COLUMNS, _BY_COLUMNS))
        try:
            if unit_id is None or label is None:
                raise BadInput(
                    "it has no `trace_id` or `unit_id`" if unit_id is None else "it has no `label`"
                )
            own_grader = str(fields["grader"]) if fields.get("grader") else grader
            yield (
                row.position,
                checked_label(
                    runtime, unit_id, label, own_grader, str(who or by), str(fields.get("note") or "")
                ),
            )
        except BadInput as error:
            yield Rejection(row.position, str(error))
    if not number:
        raise BadInput(f"{name} holds no labels")


def _first(fields: Mapping[str, Any], names: Iterable[str]) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


async def add_labels(
    db: Database, rows: Iterable[LabelRow | Rejection], actor: Actor, reject: Callable[[Rejection], None]
) -> LabelImport:
    """Stores the labels whose sample is kept, and tells `reject` why each other row is left out."""
    rejections, usable = [], []
    for row in rows:
        if isinstance(row, Rejection):
            rejections.append(row)
        else:
            usable.append(row)
    async with db.transaction() as tx:
        kept = await hold_samples(tx, {label.unit_id for _, label in usable})
        labels = [label for _, label in usable if label.unit_id in kept]
        await save_labels(tx, labels)
        for grader, count in Counter(label.grader for label in labels).items():
            await record_change(tx, actor, "label", grader, count=count)
    rejections += (Rejection(position, _NO_SAMPLE) for position, label in usable if label.unit_id not in kept)
    for rejection in rejections:
        reject(rejection)
    return LabelImport(len(labels), len(rejections))


async def add_label(
    runtime: Runtime,
    unit_id: Any,
    verdict: Any,
    grader: str | None,
    actor: Actor,
    note: str = "",
    *,
    settle: bool = False,
) -> Label:
    """With `settle` it stands beside everyone's labels and counts in their place, until settled again."""
    label = checked_label(runtime, unit_id, verdict, grader, actor.name, note)
    label.settled = settle
    async with runtime.db.transaction() as tx:
        if not await hold_samples(tx, [label.unit_id]):
            raise NotFound(_NO_SAMPLE)
        if settle:
            await delete_settlement(tx, label.unit_id, label.grader)
        await save_labels(tx, [label])
        await record_change(tx, actor, "label.settle" if settle else "label", label.grader, count=1)
        stored = await list_labels(tx, label.grader, label.unit_id)  # an earlier note may have stayed
    return next((one for one in stored if (one.labelled_by, one.settled) == (actor.name, settle)), label)


async def remove_label(runtime: Runtime, unit_id: str, grader: str | None, actor: Actor) -> None:
    """Take back one's own label and note, and one's settlement if there is one."""
    name = choose_grader(runtime, grader).name
    async with runtime.db.transaction() as tx:
        if not await delete_own_labels(tx, _unit_id(unit_id), name, actor.name):
            raise NotFound(f"{actor.name} has no label for {name} on this sample")
        await record_change(tx, actor, "label.remove", name, count=1)
