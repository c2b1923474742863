"""Gathers both sides' verdicts and answers the question. Live traffic and replays both use this."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from tracegrade.adapters.store.buckets import HOUR
from tracegrade.core.canary.decision import decide, first_decided, overall
from tracegrade.core.canary.evidence import NO_CLUSTER, CanaryEvidence, Units
from tracegrade.core.canary.model import CANDIDATE, STABLE, Canary, Question
from tracegrade.core.canary.sequence import Test, look
from tracegrade.core.config.model import Config
from tracegrade.core.errors import BadInput, NotFound
from tracegrade.core.grading.grader import Grader
from tracegrade.core.pipeline.aggregates import Aggregate
from tracegrade.core.pipeline.dimensions import MAX_VALUES, NO_VALUE, OTHER
from tracegrade.core.pipeline.effects import Delta, ProfiledVerdict
from tracegrade.core.pipeline.sharing import spellings
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.stats.clusters import design_effect
from tracegrade.core.stats.tally import OUTCOMES, Tally

_COSTLY = re.compile(r"duration|latency|cost|tokens|[._]ms$")  # fields whose number should not rise
_WHOLE_SAMPLE = 0.9  # the share of the verdicts that have a profile, above which none are thought left out
_CLEARLY_LESS = 0.5  # of a variance
_VALUES_SHOWN = 8
_MAX_VALUE_LENGTH = 80  # as dimensions are stored


class _Gathered:
    """What is known of one grader."""

    def __init__(self) -> None:
        self.counts: defaultdict[tuple[int, int], Delta] = defaultdict(Delta)  # by minute and side
        self.sample: list[tuple[float, ...]] = []
        self.totals: dict[int, Tally] = {}  # by minute, whatever the side
        self.clusters: dict[int, bytes] = {}
        self.profiled = 0
        self.clustered = False  # whether any profile has a user or session


class CanaryComparison:
    """A field in `segment_by` has exact counts. Any other is known only from the sample of profiles."""

    def __init__(
        self,
        question: Question,
        config: Config,
        graders: Mapping[str, Grader],
        redactor: Redactor,
        list_values: bool = True,
    ) -> None:
        if question.monitor not in config.monitors:
            known = ", ".join(config.monitors) or "none"
            raise NotFound(f"no monitor is named {question.monitor!r}; those configured are: {known}")
        self.question, self._list_values = question, list_values
        self.monitor = config.monitors[question.monitor]
        self.tests = _tests(question, config, graders)
        self.versions = {name: graders[name].version for name in self.tests}
        self._gathered = {name: _Gathered() for name in self.tests}
        self.side_of = {
            text: side
            for side, value in ((STABLE, question.stable), (CANDIDATE, question.candidate))
            for text in (*spellings(value), redactor.text_in(question.field, value)[:_MAX_VALUE_LENGTH])
        }
        self._counted: Counter[str] = Counter()  # the field's values
        self._profiled: Counter[str] = Counter()

    def has_candidate(self, aggregate: Aggregate) -> bool:
        return any(self.side_of.get(value) == CANDIDATE for (value,) in aggregate.by(self.question.field))

    def add_counts(self, grader: str, minute: int, aggregate: Aggregate) -> None:
        gathered = self._gathered[grader]
        gathered.totals[minute], gathered.clusters[minute] = aggregate.total().tally, aggregate.clusters
        for (value,), delta in aggregate.by(self.question.field).items():
            self._counted[value] += delta.tally.seen
            if (side := self.side_of.get(value)) is not None:
                gathered.counts[minute, side].merge(delta)

    def add_profiles(self, verdicts: Iterable[ProfiledVerdict]) -> bool:
        """Whether the candidate is among them."""
        found = False
        for each in verdicts:
            if self.versions.get(each.grader) != each.grader_version:
                continue
            gathered = self._gathered[each.grader]
            gathered.profiled += 1
            gathered.clustered |= each.cluster is not None
            if (value := each.attributes.get(self.question.field)) is None:
                continue
            self._profiled[value] += 1
            if (side := self.side_of.get(value)) is not None:
                found |= side == CANDIDATE
                gathered.sample.append(_unit(each, side, self.tests[each.grader].numbers))
        return found

    def evidence(self) -> dict[str, CanaryEvidence]:
        return {grader: self._evidence(grader) for grader in self.tests}

    def answer(self, *, at_first_decision: bool = False) -> Canary:
        evidence, question = self.evidence(), self.question
        if at_first_decision and (minute := first_decided(evidence, self.tests)) is not None:
            evidence = {grader: each.until(minute) for grader, each in evidence.items()}
        graders = [decide(grader, evidence[grader], test) for grader, test in self.tests.items()]
        decision, reason = overall(graders)
        return Canary(
            monitor=question.monitor,
            field=question.field,
            stable=question.stable,
            candidate=question.candidate,
            decision=decision,
            reason=self._absence() or reason,
            graders=graders,
            not_compared=[name for name in dict.fromkeys(self.monitor.graders) if name not in self.tests],
            advice=self._advice() if decision == "undecided" else None,
        )

    @property
    def _is_counted(self) -> bool:
        return self._sides_in(self._counted) == {STABLE, CANDIDATE}

    def _sides_in(self, values: Iterable[str]) -> set[int]:
        return {self.side_of[value] for value in values if value in self.side_of}

    def _evidence(self, grader: str) -> CanaryEvidence:
        """Counts may rest on the whole series' design effect, which a heavy user of neither side can raise
        without limit. The sample alone then says more.
        """
        test, sample = self.tests[grader], Units.of(self._gathered[grader].sample)
        evidence = self._evidence_from(grader, sample, counted=self._is_counted)
        if evidence.least_effect > 1 / _CLEARLY_LESS:
            sampled = self._evidence_from(grader, sample, counted=False)
            if _variance(sampled, test) < _CLEARLY_LESS * _variance(evidence, test):
                return sampled
        return evidence

    def _evidence_from(self, grader: str, sample: Units, *, counted: bool) -> CanaryEvidence:
        gathered = self._gathered[grader]
        if counted:
            evidence = CanaryEvidence.of_counts(gathered.counts, sample, self.tests[grader].numbers)
        else:
            evidence = CanaryEvidence.of_units(sample)
        if not len(evidence.minutes):
            return evidence
        during = sample.where(
            (evidence.minutes[0] <= sample.minute) & (sample.minute <= evidence.minutes[-1])
        )
        if (fair := during.without_heavy_users()) is not None:
            evidence = evidence._replace(tempered=CanaryEvidence.of_units(fair))
        minutes = [minute for minute in gathered.totals if minute >= evidence.minutes[0] // HOUR * HOUR]
        total = Tally.total(gathered.totals[minute] for minute in minutes)
        if not counted:
            # A unit has no profile until it is judged, so any that waits may be the candidate's.
            waiting = max(0, total.sampled - total.verdicts)
            evidence.sums.waiting[CANDIDATE, -1] += waiting
            evidence.sums.sampled[CANDIDATE, -1] += waiting
        elif evidence.pairs.drawn.sum() < _WHOLE_SAMPLE * evidence.sums.decided.sum():
            # A thin sample holds few pairs from one session. The series' own summary has seen them all.
            effect = design_effect(total, b"".join(gathered.clusters[minute] for minute in minutes))
            return evidence._replace(least_effect=effect, thinly_clustered=gathered.clustered)
        return evidence

    def _absence(self) -> str | None:
        question, values = self.question, self._counted or self._profiled
        present = self._sides_in([*self._counted, *self._profiled])
        absent = [value for side, value in enumerate(question.sides[1:]) if side not in present]
        if not absent:
            return None
        if not any(each.totals for each in self._gathered.values()):
            return "the monitor has no traffic in this period, under its graders' present versions"
        if not values.keys() - {NO_VALUE}:
            return f"no value of `{question.field}` is recorded; check its name with `tracegrade inspect`"
        seen = ", ".join(value for value, _ in values.most_common(_VALUES_SHOWN))
        hint = f"its commonest values are {seen}" if self._list_values else "the console lists the others"
        return f"no verdict has `{question.field}` = {' or '.join(absent)}; {hint}"

    def _advice(self) -> str | None:
        field, monitor = self.question.field, self.question.monitor
        if field in self.monitor.dimension_fields:
            if self._is_counted or OTHER not in self._counted:
                return None
            return (
                f"`{field}` has had over {MAX_VALUES} values within 7 days, and later ones count as {OTHER}"
            )
        setting = (
            f"set `monitors.{monitor}.segment_by: [{', '.join([*self.monitor.dimension_fields, field])}]`"
        )
        if self._sides_in(self._profiled) != {STABLE, CANDIDATE}:
            return (
                "Outside `segment_by`, only short, plain values that several users share are recorded. "
                f"If the field and its values are spelt right, {setting}"
            )
        verdicts = sum(tally.verdicts for each in self._gathered.values() for tally in each.totals.values())
        if (
            share := sum(each.profiled for each in self._gathered.values()) / max(verdicts, 1)
        ) < _WHOLE_SAMPLE:
            return (
                f"Only a sample of {share:.0%} of the verdicts records `{field}`. To use them all, {setting}"
            )
        return None


def _variance(evidence: CanaryEvidence, test: Test) -> float:
    return float(look(evidence, test).variance_if_equal[-1]) if len(evidence.minutes) else math.inf


def _unit(verdict: ProfiledVerdict, side: int, numbers: bool) -> tuple[float, ...]:
    outcome, value = verdict.verdict, float(verdict.verdict == "fail")
    if numbers and verdict.number is not None:
        value = verdict.number
    elif numbers and outcome != "error":
        outcome = "unknown"
    cluster = NO_CLUSTER if verdict.cluster is None else verdict.cluster
    return verdict.time // 60, side, verdict.weight, cluster, OUTCOMES.index(outcome), value


def _tests(question: Question, config: Config, graders: Mapping[str, Grader]) -> dict[str, Test]:
    own = list(dict.fromkeys(config.monitors[question.monitor].graders))
    for name in (*question.graders, *question.higher_is_better):
        if name not in own:
            raise BadInput(f"the monitor has no grader {name!r}; it has {', '.join(own)}")
        if graders[name].yields == "label":
            raise BadInput(f"{name!r} gives labels; to compare it, list the bad ones under its `failing`")
        if name in question.higher_is_better and graders[name].rated:
            raise BadInput(f"{name!r} passes or fails, so it has no number for which higher is better")

    def has_direction(name: str) -> bool:
        measured = str(getattr(config.graders[name], "of", ""))
        return graders[name].rated or (graders[name].yields == "number" and bool(_COSTLY.search(measured)))

    chosen = {*(question.graders or filter(has_direction, own)), *question.higher_is_better}
    if not chosen:
        raise BadInput(
            "none of the monitor's graders passes or fails; name the numbers to compare, with --grader"
        )
    return {
        name: Test(question.margin, len(chosen))
        if graders[name].rated
        else Test(question.value_margin, len(chosen), True, name in question.higher_is_better)
        for name in own
        if name in chosen
    }
