"""Takes back the cases that a label harvested, once no label overrules their verdicts any more."""

from collections.abc import Collection

from tracegrade.adapters.store import datasets
from tracegrade.adapters.store import harvest as store
from tracegrade.adapters.store.database import Executor
from tracegrade.core.cases.datasets import CaseSelection


async def withdraw_cases(
    tx: Executor, dataset: str, monitor: str, unit_ids: Collection[str], actor: str
) -> None:
    """`unit_ids` are those that are not overruled now.

    A case stays if a person has since approved or edited it, or if it stands for other units too.
    """
    if not (untouched := await store.untouched_cases(tx, dataset, monitor, unit_ids, actor)):
        return
    selection = CaseSelection(dataset, await datasets.lock_dataset(tx, dataset))
    rows = await datasets.load_cases(tx, selection, ids=untouched)
    if withdrawn := [row.id for row in rows if row.case()["source"]["reason"] == "overrule"]:
        await datasets.write_cases(tx, dataset, [], actor, remove=withdrawn)
        await store.forget_harvest(tx, dataset, withdrawn)
