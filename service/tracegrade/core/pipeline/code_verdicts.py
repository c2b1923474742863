"""A unit's verdicts from a list of code graders. Monitors that have the same list grade each unit once."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.pipeline.effects import Origin
from tracegrade.core.pipeline.ledger import LedgerVerdict

_REMEMBERED = 256


class CodeVerdicts(Struct, eq=False, gc=False):
    """Most units get one of a few combinations, and share one of these. It must not be changed."""

    verdicts: tuple[Verdict, ...]
    recorded: list[LedgerVerdict]  # the live ones
    failed: list[str]  # live graders' names
    has_labels: bool
    only_tallied: bool  # there is no number or label to count


class CodeGraders:
    def __init__(self, graders: Sequence[tuple[str, Origin, Grader]]) -> None:
        self._named = graders
        self.graders = [grader for _, _, grader in graders]
        self.combined = lru_cache(_REMEMBERED)(self._combine)

    def _combine(self, *verdicts: Verdict) -> CodeVerdicts:
        recorded, failed = [], []
        for (name, origin, grader), verdict in zip(self._named, verdicts, strict=True):
            if origin == "live":
                recorded.append(_for_ledger(name, grader, verdict))
                if verdict.verdict == "fail":
                    failed.append(name)
        has_labels = any(verdict.label is not None for verdict in verdicts)
        has_numbers = any(verdict.number is not None for verdict in verdicts)
        only_tallied = not (has_labels or has_numbers) and all(grader.rated for grader in self.graders)
        return CodeVerdicts(verdicts, recorded, failed, has_labels, only_tallied)


def _for_ledger(name: str, grader: Grader, verdict: Verdict) -> LedgerVerdict:
    # The ledger cannot be searched for a person's content, so none may enter it.
    why = "" if verdict.verdict == "pass" or grader.quotes_content else verdict.explanation
    return LedgerVerdict(
        name, grader.version, verdict.verdict, verdict.score, why, verdict.value, verdict.label
    )
