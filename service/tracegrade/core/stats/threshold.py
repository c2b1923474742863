"""The score threshold that best matches people's labels."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from tracegrade.core.stats.intervals import Interval, wilson
from tracegrade.core.stats.paired import mcnemar

MIN_OF_EACH_LABEL = 10

_FOLDS = 5
_SIGNIFICANCE = 0.05


class ScoredLabel(NamedTuple):
    score: float  # from 0 to 1; it passes at any threshold up to this
    label_passed: bool
    judge_passed: bool


class SuggestedThreshold(Struct, kw_only=True):
    threshold: float
    labels: int
    held_out_agreement: float  # each label is checked against a threshold that was chosen without it
    held_out_interval: Interval
    present_agreement: float  # of the verdicts as they were given, on the same labels
    better: bool  # by more than chance


def suggest_threshold(labels: Sequence[ScoredLabel]) -> SuggestedThreshold | None:
    """By cross-validation, so give the labels in an order unrelated to them. None if there are too few."""
    passes = sum(label.label_passed for label in labels)
    if min(passes, len(labels) - passes) < MIN_OF_EACH_LABEL:
        return None
    checks = []  # for each label: was the held-out threshold right, and was the judge?
    for fold in range(_FOLDS):
        threshold = _best_threshold([label for index, label in enumerate(labels) if index % _FOLDS != fold])
        checks += [
            ((label.score >= threshold) == label.label_passed, label.judge_passed == label.label_passed)
            for label in labels[fold::_FOLDS]
        ]
    right = sum(held_out for held_out, _ in checks)
    fixed, broke = checks.count((True, False)), checks.count((False, True))
    return SuggestedThreshold(
        threshold=_best_threshold(labels),
        labels=len(labels),
        held_out_agreement=right / len(labels),
        held_out_interval=wilson(right, len(labels)),
        present_agreement=(right - fixed + broke) / len(labels),
        better=fixed > broke and mcnemar(broke, fixed) <= _SIGNIFICANCE,
    )


def _best_threshold(labels: Sequence[ScoredLabel]) -> float:
    """Midway between two neighbouring scores. Of equally good ones, the middle one."""
    right = sum(label.label_passed for label in labels)  # with a threshold below every score
    candidates, below = [], 0.0
    for score, tied in groupby(sorted(labels), key=lambda label: label.score):
        candidates.append((right, _between(below, score)))
        right += sum(-1 if label.label_passed else 1 for label in tied)
        below = score
    if below < 1:
        candidates.append((right, _between(below, 1.0)))
    most = max(count for count, _ in candidates)
    best = [threshold for count, threshold in candidates if count == most]
    return best[len(best) // 2]


def _between(low: float, high: float) -> float:
    """With few digits, since someone will type it."""
    roundings = (round((low + high) / 2, digits) for digits in (2, 3, 4))
    return next((value for value in roundings if low < value <= high), high)
