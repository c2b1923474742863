"""What people do with datasets: import, export, save a trace, edit and review."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tracegrade.adapters.store import datasets as store
from tracegrade.adapters.store.audit import record_change
from tracegrade.adapters.store.database import Executor, storable
from tracegrade.adapters.store.datasets import Case, CaseSelection, CaseState, Dataset
from tracegrade.adapters.store.harvest import harvest_counts, hold_units
from tracegrade.adapters.store.verdicts import verdicts_of
from tracegrade.core.errors import BadInput, NotFound
from tracegrade.core.schema import Name
from tracegrade.features.datasets.cases import case_from_unit, case_row, checked_case
from tracegrade.features.runtime import Runtime

FILE_PREFIX = "file:"  # no name that a user can give holds a colon


async def import_cases(
    runtime: Runtime, name: str, cases: Sequence[Case], actor: str, replace: bool = False
) -> Dataset:
    """Cases with new ids are added and those with known ids revised. `replace` drops the rest."""
    async with runtime.db.transaction() as tx:
        return await _write(runtime, tx, _checked_name(name), cases, actor, "import", replace)


async def cases_to_run(
    runtime: Runtime,
    name: str,
    cases: Sequence[Case] | None,
    version: int | None,
    category: str | None,
    actor: str,
) -> CaseSelection:
    """A file's `cases` are kept as a dataset too, so that their run can be resumed and opened."""
    if cases is None:
        return await store.select(runtime.db, name, version, category)
    name = FILE_PREFIX + storable(name)
    async with runtime.db.transaction() as tx:
        await _write(runtime, tx, name, cases, actor, "import", replace=True)
        return await store.select(tx, name, version, category)


async def export_cases(
    runtime: Runtime,
    name: str,
    version: int | None = None,
    category: str | None = None,
    state: CaseState | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[Case]:
    """Counts keep growing, so they are given only when no version is asked for."""
    for monitor in runtime.config.monitors.values():
        if monitor.harvest and monitor.harvest.dataset == name:  # it exists, though nothing is harvested yet
            await store.create_dataset(runtime.db, name)
    selection = await store.select(runtime.db, name, version, category)
    counts = {} if version else await harvest_counts(runtime.db, name)
    rows = await store.load_cases(runtime.db, selection, state, limit=limit, offset=offset)
    return [row.case() | {"count": counts[row.id]} if row.id in counts else row.case() for row in rows]


async def save_unit(runtime: Runtime, name: str, unit_id: str, changes: Case, actor: str) -> Case:
    """Save any kept trace as a case."""
    async with runtime.db.transaction() as tx:
        cases = await _cases_of_units(runtime, tx, [unit_id])
        if not cases:
            raise NotFound(
                f"the content of {unit_id!r} was not kept, or has expired; `tracegrade explain` says which"
            )
        case = _edited(cases[0], changes)
        selection = CaseSelection(name, await store.lock_dataset(tx, _checked_name(name)))
        if await store.load_cases(tx, selection, ids=[unit_id]):
            raise BadInput(
                f"dataset {name!r} already has the case {unit_id!r}; change it with `dataset edit`"
            )
        await _write(runtime, tx, name, [case], actor, "save")
    return case


async def save_units(runtime: Runtime, name: str, unit_ids: Collection[str], actor: str) -> int:
    """Save those that are kept and not yet cases, as one version. Returns how many that is."""
    async with runtime.db.transaction() as tx:
        cases = await _cases_of_units(runtime, tx, unit_ids)
        selection = CaseSelection(name, await store.lock_dataset(tx, _checked_name(name)))
        known = {row.id for row in await store.load_cases(tx, selection, ids=unit_ids)}
        new = [checked_case(case) for case in cases if case["id"] not in known]
        await _write(runtime, tx, name, new, actor, "save")
    return len(new)


async def _cases_of_units(runtime: Runtime, tx: Executor, unit_ids: Collection[str]) -> list[Case]:
    units = await hold_units(tx, unit_ids)
    live = defaultdict(list)
    for verdict in await verdicts_of(tx, (unit.unit_id for unit in units)):
        if verdict.origin == "live":
            live[verdict.unit_id].append(verdict)
    cases = []
    for unit in units:
        graders = sorted({verdict.grader for verdict in live[unit.unit_id]} & runtime.graders.keys())
        cases.append(case_from_unit(unit, live[unit.unit_id], graders, "saved"))
    return cases


async def find_case(runtime: Runtime, name: str, case_id: str) -> Case:
    for row in await store.load_cases(runtime.db, await store.select(runtime.db, name), ids=[case_id]):
        return row.case()
    raise NotFound(f"dataset {name!r} has no case {case_id!r}")


async def edit_cases(
    runtime: Runtime, name: str, ids: Collection[str], changes: Case, actor: str, unset: Collection[str] = ()
) -> list[Case]:
    """Setting `enabled` either way ends a case's wait for review."""
    await store.select(runtime.db, name)
    async with runtime.db.transaction() as tx:
        rows = await store.load_cases(tx, CaseSelection(name, await store.lock_dataset(tx, name)), ids=ids)
        if missing := set(ids) - {row.id for row in rows}:
            raise NotFound(f"dataset {name!r} has no case {min(missing)!r}")
        cases = [_edited(row.case(), changes, unset) for row in rows]
        await _write(runtime, tx, name, cases, actor, "edit")
    return cases


async def delete_dataset(runtime: Runtime, name: str, actor: str) -> None:
    await store.select(runtime.db, name)
    async with runtime.db.transaction() as tx:
        await store.delete_dataset(tx, name)
        await record_change(tx, actor, "dataset.delete", name)


def _edited(case: Case, changes: dict[str, Any], unset: Collection[str] = ()) -> Case:
    if fixed := {"id", "source"} & {*changes, *unset}:
        raise BadInput(f"a case's `{min(fixed)}` cannot be edited")
    dropped = {*unset, *(["pending"] if "enabled" in changes else [])}
    return checked_case({key: value for key, value in case.items() if key not in dropped} | changes)


async def _write(
    runtime: Runtime,
    tx: Executor,
    name: str,
    cases: Sequence[Case],
    actor: str,
    action: str,
    replace: bool = False,
) -> Dataset:
    rows = [case_row(case, runtime.redactor) for case in cases]
    if made := await store.write_cases(tx, name, rows, actor, replace=replace):
        await record_change(tx, actor, f"dataset.{action}", name, version=made.version, cases=made.written)
    [dataset] = await store.list_datasets(tx, name)
    return dataset


def _checked_name(name: str) -> str:
    try:
        return TypeAdapter(Name).validate_python(name)
    except ValidationError:
        raise BadInput(
            f"{name!r} cannot name a dataset; use up to 100 letters, digits, `_`, `.` and `-`"
        ) from None
