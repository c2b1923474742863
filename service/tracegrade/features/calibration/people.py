"""How far people agree with each other, and the samples on which they differ."""

from itertools import groupby

from msgspec import Struct

from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.labels import Label, shared_labels
from tracegrade.core.stats.calibration import agreement_among


class DisputedSample(Struct):
    unit_id: str
    labels: list[Label]


class PeopleAgreement(Struct, kw_only=True):
    """It covers all of a grader's labels, since a label belongs to no version or monitor."""

    compared: int  # samples that two or more people labelled
    agreement: float | None  # the chance that two of a sample's labels are the same
    kappa: float | None  # Fleiss'
    settled: int  # differences that someone has settled
    unsettled: list[DisputedSample]


async def agreement_between_people(db: Executor, grader: str) -> PeopleAgreement:
    votes, unsettled, settled = [], [], 0
    for unit_id, group in groupby(await shared_labels(db, grader), key=lambda label: label.unit_id):
        labels = list(group)
        verdicts = [label.verdict for label in labels if not label.settled]
        votes.append((verdicts.count("pass"), verdicts.count("fail")))
        if not all(votes[-1]):
            continue
        if any(label.settled for label in labels):
            settled += 1
        else:
            unsettled.append(DisputedSample(unit_id, labels))
    agreement, kappa = agreement_among(votes)
    return PeopleAgreement(
        compared=len(votes), agreement=agreement, kappa=kappa, settled=settled, unsettled=unsettled
    )
