"""A grader's verdicts against people's labels, or against another grader's."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct, structs

from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.judge_checks import JudgeCheck, latest_checks
from tracegrade.adapters.store.labels import VerdictPair, pairs_with_grader, pairs_with_labels
from tracegrade.adapters.store.samples import load_samples
from tracegrade.core.errors import BadInput, NotFound
from tracegrade.core.formats import counted
from tracegrade.core.stats.calibration import Confusion
from tracegrade.core.stats.threshold import ScoredLabel, SuggestedThreshold, suggest_threshold
from tracegrade.core.window import Window, start_of
from tracegrade.features.calibration.correction import Correction, corrections
from tracegrade.features.calibration.labels import choose_grader
from tracegrade.features.calibration.people import PeopleAgreement, agreement_between_people
from tracegrade.features.calibration.review import judged_series, shadowed_by
from tracegrade.features.rubrics.versions import resolve_version
from tracegrade.features.runtime import Runtime

MAX_PAIRS = 10_000

_SAMPLES_AT_ONCE = 200
_DECIDED = ("pass", "fail")


class Agreement(Struct, kw_only=True):
    compared: int
    confusion: Confusion
    agreement: float | None
    kappa: float | None
    pass_rate: float | None  # among those compared, unweighted
    reference_pass_rate: float | None


class Disagreement(VerdictPair):
    model: str | None


class Calibration(Agreement, kw_only=True):
    grader: str
    grader_version: str
    against: str  # `labels`, or a grader
    undecided: int  # had a reference, but the grader said unknown or error
    capped: bool  # only the newest MAX_PAIRS were compared
    models: dict[str, Agreement]  # by the model that answered
    disagreements: list[Disagreement]
    corrected: list[Correction]
    judge_check: JudgeCheck | None
    shadows: list[str]  # the live graders that it runs beside
    why_none: str | None  # why nothing was compared
    suggested_threshold: SuggestedThreshold | None
    people: PeopleAgreement | None  # None against a grader


async def calibrate(
    runtime: Runtime,
    name: str | None,
    window: Window | None = None,
    against: str | None = None,
    monitor: str | None = None,
) -> Calibration:
    """Either grader may be given as NAME@VERSION."""
    db, since = runtime.db, start_of(window)
    name, version = await _name_and_version(runtime, name)
    if monitor is not None and monitor not in runtime.config.monitors:
        raise NotFound(f"there is no monitor {monitor!r}")
    configured, shadows, corrected = runtime.graders.get(name), shadowed_by(runtime.config, name), []
    if against is None:
        pairs = await pairs_with_labels(db, name, version, monitor, since, MAX_PAIRS)
        live = judged_series(runtime.config, configured, monitor) if configured else []
        corrected = await corrections(runtime, [key._replace(grader_version=version) for key in live], since)
    else:
        _, other_version = await _name_and_version(runtime, against)
        if other_version == version:
            raise BadInput(f"{name} and {against} are the same grader")
        pairs = await pairs_with_grader(db, other_version, version, monitor, since, MAX_PAIRS)
    decided = [pair for pair in pairs if pair.verdict in _DECIDED and pair.reference in _DECIDED]
    has_threshold = hasattr(runtime.config.graders.get(name), "threshold")
    models = await _answering_models(db, [pair.unit_id for pair in decided])
    by_model: defaultdict[str, list[VerdictPair]] = defaultdict(list)
    for pair in decided:
        by_model[models.get(pair.unit_id) or "(none)"].append(pair)
    return Calibration(
        **structs.asdict(_agreement(decided)),
        grader=name,
        grader_version=version,
        against=against or "labels",
        undecided=sum(pair.verdict not in _DECIDED and pair.reference in _DECIDED for pair in pairs),
        capped=len(pairs) == MAX_PAIRS,
        models={model: _agreement(own) for model, own in sorted(by_model.items())},
        disagreements=[
            Disagreement(**structs.asdict(pair), model=models.get(pair.unit_id))
            for pair in decided
            if pair.verdict != pair.reference
        ],
        corrected=corrected,
        judge_check=(await latest_checks(db)).get((name, version)),
        shadows=shadows,
        why_none=None if decided else _why_none(name, against, pairs, shadows),
        suggested_threshold=_threshold(decided) if has_threshold else None,
        people=None if against else await agreement_between_people(db, name),
    )


def _agreement(pairs: Sequence[VerdictPair]) -> Agreement:
    confusion = Confusion.of((pair.verdict == "pass", pair.reference == "pass") for pair in pairs)
    total = confusion.total
    return Agreement(
        compared=total,
        confusion=confusion,
        agreement=confusion.agreement,
        kappa=confusion.kappa,
        pass_rate=(confusion.true_pass + confusion.false_pass) / total if total else None,
        reference_pass_rate=(confusion.true_pass + confusion.false_fail) / total if total else None,
    )


async def _answering_models(db: Executor, unit_ids: Sequence[str]) -> dict[str, str | None]:
    models: dict[str, str | None] = {}
    for start in range(0, len(unit_ids), _SAMPLES_AT_ONCE):
        traces = await load_samples(db, unit_ids[start : start + _SAMPLES_AT_ONCE])
        models |= {unit_id: trace.model for unit_id, trace in traces.items()}
    return models


async def _name_and_version(runtime: Runtime, reference: str | None) -> tuple[str, str]:
    if reference and "@" in reference:
        stored = await resolve_version(runtime.db, runtime.graders, reference)
        return stored.name, stored.version
    grader = choose_grader(runtime, reference)
    return grader.name, grader.version


def _why_none(name: str, against: str | None, pairs: Sequence[VerdictPair], shadows: Sequence[str]) -> str:
    for who, missing in (
        (name, [pair.explanation for pair in pairs if pair.verdict not in _DECIDED]),
        (against, [pair.reference_note for pair in pairs if pair.reference not in _DECIDED]),
    ):
        if missing and len(missing) == len(pairs):
            [(cause, _)] = Counter(missing).most_common(1)
            return f"{who} gave only unknown or error on the {counted(len(pairs), 'sample')}, most often: {cause}"
    if pairs:
        return f"on each of the {counted(len(pairs), 'sample')}, one of the two gave unknown or error"
    if against:
        return "no sample has verdicts from both; put them in one monitor, or run `tracegrade regrade`"
    if shadows:
        return f"{name} is a shadow of {shadows[0]}, and none of the samples that it graded has a label yet"
    return "no sample has both a label and a verdict from this version"


def _threshold(pairs: Sequence[VerdictPair]) -> SuggestedThreshold | None:
    return suggest_threshold(
        [
            ScoredLabel(pair.score, pair.reference == "pass", pair.verdict == "pass")
            for pair in pairs
            if pair.score is not None
        ]
    )
