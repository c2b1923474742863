"""What people do with datasets: list, import, export, save a trace, edit and review."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from pydantic import TypeAdapter, ValidationError

from tracegrade.adapters.store import datasets as store
from tracegrade.adapters.store.audit import record_change
from tracegrade.adapters.store.database import Database, Executor
from tracegrade.adapters.store.harvest import harvest_counts, hold_units
from tracegrade.adapters.store.search import matching_cases
from tracegrade.adapters.store.verdicts import verdicts_of
from tracegrade.core.actor import Actor
from tracegrade.core.cases.datasets import (
    FILE_PREFIX,
    CaseSelection,
    DatasetSummary,
    DatasetVersion,
    case_row,
    mirror,
)
from tracegrade.core.cases.model import (
    Case,
    CaseState,
    Fields,
    as_key,
    check_graders,
    checked_case,
    edited_case,
)
from tracegrade.core.config.model import Config
from tracegrade.core.errors import BadInput, NotFound
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.schema import Name
from tracegrade.features.datasets.harvest import case_from_unit
from tracegrade.features.datasets.shares import awaits_first_harvest, production_shares
from tracegrade.features.runtime import Runtime


async def list_datasets(
    db: Database, limit: int | None = None, offset: int = 0, search: str | None = None
) -> list[DatasetSummary]:
    return await store.list_datasets(db, None, limit, offset, search)


async def list_versions(db: Database, name: str, limit: int, offset: int = 0) -> list[DatasetVersion]:
    await store.select_cases(db, name)  # raises NotFound
    return await store.list_versions(db, name, limit, offset)


async def dataset_choices(db: Database, config: Config, monitor: str | None = None) -> list[str]:
    """Where a trace can be saved, the monitor's own dataset first."""
    ordered = (config.monitors[name] for name in sorted(config.monitors, key=lambda name: name != monitor))
    names = [*(each.harvest.dataset for each in ordered if each.harvest), *await store.dataset_names(db)]
    return [name for name in dict.fromkeys(names) if not name.startswith(FILE_PREFIX)]


async def import_cases(
    db: Database, redactor: Redactor, name: str, cases: Sequence[Case], actor: Actor, replace: bool = False
) -> DatasetSummary:
    """Cases with new ids are added and those with known ids revised. `replace` drops the rest."""
    async with db.transaction() as tx:
        return await _write(tx, redactor, _checked_name(name), cases, actor, "import", replace)


async def keep_file_of_cases(
    db: Database, redactor: Redactor, file_name: str, cases: Sequence[Case], actor: Actor
) -> DatasetSummary:
    """A run's file is kept as a dataset too, so that the run can be resumed and opened."""
    async with db.transaction() as tx:
        return await _write(
            tx, redactor, FILE_PREFIX + as_key(file_name), cases, actor, "import", replace=True
        )


async def export_cases(
    db: Database,
    config: Config,
    name: str,
    version: int | None = None,
    category: str | None = None,
    state: CaseState | None = None,
    *,
    limit: int | None = None,
    offset: int = 0,
    mirrored: bool = False,
    search: str | None = None,
) -> list[Case]:
    """Counts keep growing, so they are given only when no version is asked for."""
    if version is None and await awaits_first_harvest(db, config, name):
        return []
    selection = await store.select_cases(db, name, version, category)
    counts = {} if version else await harvest_counts(db, name)
    ids = await matching_cases(db, selection, search) if search else None
    rows = await store.load_cases(db, selection, state, ids=ids, limit=limit, offset=offset)
    cases = [row.case() for row in rows]
    for case in cases:
        if case["id"] in counts:
            case["count"] = counts[case["id"]]
    return mirror(cases, await production_shares(db, config, name)) if mirrored else cases


async def save_unit(runtime: Runtime, name: str, unit_id: str, changes: Fields, actor: Actor) -> Case:
    """Save any kept trace as a case."""
    async with runtime.db.transaction() as tx:
        cases = await _cases_of_units(runtime, tx, [unit_id])
        if not cases:
            raise NotFound(
                f"the content of {unit_id!r} was not kept, or has expired; `tracegrade explain` says which"
            )
        case = edited_case(cases[0], changes)
        check_graders(changes, runtime.graders)
        selection = CaseSelection(name, await store.lock_dataset(tx, _checked_name(name)))
        if await store.load_cases(tx, selection, ids=[unit_id]):
            raise BadInput(
                f"dataset {name!r} already has the case {unit_id!r}; change it with `dataset edit`"
            )
        await _write(tx, runtime.redactor, name, [case], actor, "save")
    return case


async def save_units(runtime: Runtime, name: str, unit_ids: Collection[str], actor: Actor) -> int:
    """Save those that are kept and not yet cases, as one version. Returns how many that is."""
    async with runtime.db.transaction() as tx:
        cases = await _cases_of_units(runtime, tx, unit_ids)
        selection = CaseSelection(name, await store.lock_dataset(tx, _checked_name(name)))
        known = {row.id for row in await store.load_cases(tx, selection, ids=unit_ids)}
        new = [checked_case(case) for case in cases if case["id"] not in known]
        await _write(tx, runtime.redactor, name, new, actor, "save")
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


async def find_case(db: Database, name: str, case_id: str, version: int | None = None) -> Case:
    for row in await store.load_cases(db, await store.select_cases(db, name, version), ids=[case_id]):
        return row.case()
    raise NotFound(f"dataset {name!r} has no case {case_id!r}")


async def edit_cases(
    runtime: Runtime,
    name: str,
    ids: Collection[str],
    changes: Fields,
    actor: Actor,
    unset: Collection[str] = (),
) -> list[Case]:
    return await revise_cases(runtime, name, ids, lambda _: (changes, unset), actor)


async def revise_cases(
    runtime: Runtime,
    name: str,
    ids: Collection[str],
    decide: Callable[[Case], tuple[Fields, Collection[str]]],
    actor: Actor,
) -> list[Case]:
    """`decide` gives the keys to set and to remove, or raises. Nobody can change a case between it and the write."""
    await store.select_cases(runtime.db, name)  # raises NotFound
    async with runtime.db.transaction() as tx:
        rows = await store.load_cases(tx, CaseSelection(name, await store.lock_dataset(tx, name)), ids=ids)
        if missing := set(ids) - {row.id for row in rows}:
            raise NotFound(f"dataset {name!r} has no case {min(missing)!r}")
        cases = []
        for row in rows:
            changes, unset = decide(row.case())
            cases.append(edited_case(row.case(), changes, unset))
            check_graders(changes, runtime.graders)
        await _write(tx, runtime.redactor, name, cases, actor, "edit")
    return cases


async def delete_dataset(db: Database, name: str, actor: Actor) -> None:
    await store.select_cases(db, name)  # raises NotFound
    async with db.transaction() as tx:
        await store.delete_dataset(tx, name)
        await record_change(tx, actor, "dataset.delete", name)


async def _write(
    tx: Executor,
    redactor: Redactor,
    name: str,
    cases: Sequence[Case],
    actor: Actor,
    action: str,
    replace: bool = False,
) -> DatasetSummary:
    rows = [case_row(case, redactor) for case in cases]
    if made := await store.write_cases(tx, name, rows, actor.name, replace=replace):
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
