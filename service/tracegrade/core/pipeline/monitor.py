"""What one monitor does with one closed trace: filter, grade with code, sample, keep."""

from collections.abc import Collection, Iterator

from msgspec import structs

from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.pipeline.admitted_values import AdmittedValues
from tracegrade.core.pipeline.assembly import INCOMPLETE
from tracegrade.core.pipeline.backlog import BacklogPace, BurstBrake
from tracegrade.core.pipeline.code_verdicts import CodeGraders, CodeVerdicts
from tracegrade.core.pipeline.dimensions import Dimensions, segment_of
from tracegrade.core.pipeline.effects import KeptVerdict, Profile
from tracegrade.core.pipeline.keeping import Keeper, Pace
from tracegrade.core.pipeline.ledger import Decision, LedgerEntry, LedgerVerdict
from tracegrade.core.pipeline.outcome import Count, GradedUnit, SessionTurn, TraceOutcome
from tracegrade.core.pipeline.parsed_trace import ParsedTrace
from tracegrade.core.pipeline.placeholders import placeholder
from tracegrade.core.pipeline.policy import Policy
from tracegrade.core.pipeline.profiles import Profiler
from tracegrade.core.pipeline.request_sample import RequestSampler
from tracegrade.core.pipeline.sampling import Sampler, draw
from tracegrade.core.pipeline.segments import DimensionReader, LabelGuard
from tracegrade.core.pipeline.sharing import Sharing
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.traces.model import Trace

_PASSES_KEPT_PER_FAILURE = 1 / 6
_PROFILES_PER_MINUTE, _PROFILE_BURST_MINUTES = 60, 5
_INCOMPLETE_PER_MINUTE, _INCOMPLETE_BURST_MINUTES = 5, 20
_FIRST_KEPT = 5


class Monitor:
    def __init__(
        self,
        policy: Policy,
        code: CodeGraders,
        redactor: Redactor,
        admitted: AdmittedValues,
        *,
        keep_every_failure: bool,
    ) -> None:
        config = policy.config
        self.policy = policy
        self.budget_factor = 1.0
        self.backlog = BacklogPace()
        self.burst = BurstBrake()
        self.sharing = Sharing()
        self._config = config
        self._code = code
        self._redactor = redactor
        self._labels = LabelGuard(redactor, admitted)
        self._sampler = Sampler(config.sampling)
        self._dimensions = DimensionReader(config.segment_by, redactor, admitted)
        self._profiler = Profiler(redactor)
        # Judged units are few, so they are drawn at a pace of their own.
        self._profile_pace = Pace(_PROFILES_PER_MINUTE, _PROFILE_BURST_MINUTES)
        self._judged_profile_pace = Pace(_PROFILES_PER_MINUTE, _PROFILE_BURST_MINUTES)
        self._requests = RequestSampler(policy.monitor, redactor) if config.topics else None
        self._keep_every_failure = keep_every_failure and config.harvest is not None
        self._failures = Keeper(config.keep_per_minute)
        self._passes = Keeper(config.keep_per_minute * _PASSES_KEPT_PER_FAILURE)
        self._incomplete = Pace(
            min(config.keep_per_minute, _INCOMPLETE_PER_MINUTE), _INCOMPLETE_BURST_MINUTES
        )
        self._filtered_entries: dict[str, LedgerEntry] = {}  # by reason; most monitors turn most traces away
        self._first_left = _FIRST_KEPT if config.keep_per_minute else 0
        inline = [] if config.scope == "session" else [grader for _, _, grader in policy.code]
        readers = (config.where, config.exclude, *config.segment_by, self._sampler, *inline)
        self.details = frozenset().union(*(reader.details for reader in readers if reader is not None))
        self.graders_apart = [grader for grader in inline if grader.runs_apart]

    def calls_needed(self, parsed: ParsedTrace) -> Iterator[tuple[Grader, Trace, str | None]]:
        """What `evaluate` will look for in `parsed.calls`: each grader, with a unit and its span id."""
        if not self.graders_apart or parsed.trace.kind is None:
            return
        of_spans = self._config.scope == "span"
        for unit in parsed.spans if of_spans else [parsed.trace]:
            if unit.kind is not None and not self._turns_away(unit):
                span_id = (unit.span_id or None) if of_spans else None
                yield from ((grader, unit, span_id) for grader in self.graders_apart)

    def evaluate(self, parsed: ParsedTrace, outcome: TraceOutcome) -> bool:
        """Add this monitor's part to `outcome`. False if the trace is not its concern."""
        config, trace = self._config, parsed.trace
        if trace.kind is None:
            return self._filtered(outcome, "no LLM work in this trace")
        if config.scope == "span":
            spans = [span for span in parsed.spans if span.kind is not None and not self._turns_away(span)]
            if not spans:
                return self._filtered(outcome, "no span matches")
            for span in spans:
                self._evaluate_unit(span, span.span_id or None, parsed, outcome)
        elif reason := self._turns_away(trace):
            return self._filtered(outcome, reason)
        elif config.scope == "trace":
            self._evaluate_unit(trace, None, parsed, outcome)
        elif trace.session_id is None:
            return self._filtered(outcome, "no session id")
        else:
            self._add_turn(trace.session_id, parsed, outcome)
        return True

    def give_up(self, outcome: TraceOutcome, verdict: Verdict) -> None:
        """Nobody knows whether an unreadable trace matches, so count it where it will be noticed."""
        counts = self._abstain(outcome, verdict, (), 1.0, None, None)
        trace_id, time = outcome.assembly.trace_id, outcome.assembly.time
        if draw(f"keep/{trace_id}") < (chance := self._incomplete.chance(time)):
            outcome.placeholder = placeholder(
                trace_id, "trace", time, Trace(trace_id=trace_id), verdict.explanation
            )
            outcome.verdicts += (KeptVerdict(trace_id, one.attribution, verdict, chance) for one in counts)

    def _turns_away(self, trace: Trace) -> str:
        where, exclude = self._config.where, self._config.exclude
        if where is not None and (condition := where.unmet(trace)):
            return f"`where` does not match: it asks for `{condition}`"
        if exclude is not None and (condition := exclude.met(trace)):
            return f"`exclude` matches: `{condition}`"
        return ""

    def _filtered(self, outcome: TraceOutcome, reason: str) -> bool:
        if outcome.assembly.closed in INCOMPLETE:
            reason += ", going by the part of the trace that was read"
        if (entry := self._filtered_entries.get(reason)) is None:
            entry = LedgerEntry(self.policy.monitor, self.policy.version, "filtered", reason=reason)
            self._filtered_entries[reason] = entry
        outcome.entries.append(entry)
        return False

    def _evaluate_unit(
        self, unit: Trace, span_id: str | None, parsed: ParsedTrace, outcome: TraceOutcome
    ) -> None:
        policy, time = self.policy, parsed.time
        dimensions = self._dimensions.of(unit, time, parsed) if self._config.segment_by else ()
        cluster = parsed.cluster(span_id)
        weight = 1 / parsed.trace.upstream_probability
        drawn = parsed.keep_draw(span_id)
        profile = None
        if drawn < (chance := self._profile_pace.chance(time)):
            profile = self._profiler.drawn(chance, parsed.whole(span_id), dimensions, time)
        if outcome.assembly.closed in INCOMPLETE:
            verdict = Verdict("unknown", None, f"the trace is incomplete: {outcome.assembly.closed}")
            counts = self._abstain(outcome, verdict, dimensions, weight, cluster, span_id, profile)
            if drawn < (chance := self._incomplete.chance(time)):
                unit_id = parsed.keep_placeholder(span_id, verdict.explanation)
                outcome.verdicts += (
                    KeptVerdict(unit_id, one.attribution, verdict, chance / weight) for one in counts
                )
            return

        code = parsed.graded_by(self._code, unit, span_id)
        if code.has_labels:
            code = self._with_safe_labels(code, unit, parsed)
        recorded, failed = code.recorded, code.failed
        graded = GradedUnit(policy, code, time, dimensions, weight, cluster, profile, span_id)
        if policy.code:
            outcome.graded.append(graded)
        if self._requests:
            self._requests.offer(parsed, span_id, graded, outcome)

        probability, judged = 1.0, False
        decision: Decision = "graded"
        if policy.judges:
            probability, factor = self._probability(unit, failed, dimensions, time)
            if self.sharing.canaries:
                probability, factor = self.sharing.applied(parsed.whole(span_id), probability, factor)
            judged = draw(unit.trace_id) < probability
            max_weight = weight * self._sampler.max_weight(factor)
            if judged and drawn < (chance := self._judged_profile_pace.chance(time)):
                known = profile or self._profiler.drawn(chance, parsed.whole(span_id), dimensions, time)
                profile = Profile(chance, known.attributes, known.tool_calls)
            else:
                profile = None
            for name, origin, judge in policy.judges:
                judge_weight = weight / probability if judged else 0.0
                attribution = policy.attribution(
                    name, origin, judge, time, dimensions, judge_weight, cluster, profile
                )
                attribution.backlog = self.backlog.holds(time)
                outcome.counts.append(Count(attribution, judged, None, max_weight, span_id))
                if judged:
                    outcome.ask(parsed.keep(span_id), attribution)
                if origin == "live":
                    decision = "pending" if judged else "not_sampled"
                    if judged:
                        recorded = [*recorded, LedgerVerdict(name, judge.version, None)]
        judged_chance = probability if policy.judges else 0.0
        if decision == "graded":
            probability = 1.0
        outcome.entries.append(
            LedgerEntry(
                policy.monitor,
                policy.version,
                decision,
                probability,
                recorded,
                "",
                span_id,
                self._for_feedback(dimensions),
            )
        )
        if not policy.code:
            if self._first_left:  # sampled or not, so that a newcomer finds the first traces that they sent
                self._first_left -= 1
                parsed.keep(span_id)
            return
        keeper = self._failures if failed else self._passes
        chance = 1.0 if failed and self._keep_every_failure else keeper.chance(time)
        if judged or drawn < chance:
            keep_chance = (chance + judged_chance - chance * judged_chance) / weight
        elif keeper.adds_variety(time, unit.input):
            keep_chance = 0.0
        else:
            return
        unit_id = parsed.keep(span_id)
        outcome.verdicts += (self._kept(unit_id, count, keep_chance, parsed) for count in graded.counts())

    def _with_safe_labels(self, code: CodeVerdicts, unit: Trace, parsed: ParsedTrace) -> CodeVerdicts:
        verdicts = [
            self._labels.safe(grader, verdict, unit, parsed) if verdict.label else verdict
            for grader, verdict in zip(self._code.graders, code.verdicts, strict=True)
        ]
        return self._code.combined(*verdicts)

    def _probability(
        self, unit: Trace, failed: Collection[str], dimensions: Dimensions, time: float
    ) -> tuple[float, float]:
        """Of being judged, and the budget's factor in it."""
        segment = segment_of(dimensions)
        if not self.policy.judges:
            return self._sampler.probability(unit, failed, segment, 1.0), 1.0
        if not self.backlog.holds(time):
            factor = self.burst.slowed(self.budget_factor)
            probability = self._sampler.probability(unit, failed, segment, factor)
            self.burst.left -= probability
            return probability, factor
        factor = self.backlog.factor(time)
        probability = self._sampler.probability(unit, failed, segment, factor)
        self.backlog.count(time, probability, factor)
        return probability, factor

    def _for_feedback(self, dimensions: Dimensions) -> Dimensions:
        """Without them, the ledger's entries are alike and are stored once."""
        return dimensions if self._config.feedback else ()

    def _kept(self, unit_id: str, count: Count, keep_chance: float, parsed: ParsedTrace) -> KeptVerdict:
        assert count.verdict is not None
        explanation = self._redactor.text(count.verdict.explanation, parsed.known)
        verdict = structs.replace(count.verdict, explanation=explanation)
        return KeptVerdict(unit_id, count.attribution, verdict, keep_chance)

    def _abstain(
        self,
        outcome: TraceOutcome,
        verdict: Verdict,
        dimensions: Dimensions,
        weight: float,
        cluster: int | None,
        span_id: str | None,
        profile: Profile | None = None,
    ) -> list[Count]:
        policy, counts, recorded = self.policy, [], []
        if profile:  # part of the trace is missing, and its tool calls may be
            profile.tool_calls = None
        for name, origin, grader in policy.graders:
            attribution = policy.attribution(
                name, origin, grader, outcome.assembly.time, dimensions, weight, cluster, profile
            )
            counts.append(Count(attribution, True, verdict, weight, span_id))
            if origin == "live":
                recorded.append(LedgerVerdict(name, grader.version, verdict.verdict))
        outcome.entries.append(
            LedgerEntry(
                policy.monitor,
                policy.version,
                "incomplete",
                1.0,
                recorded,
                verdict.explanation,
                span_id,
                self._for_feedback(dimensions),
            )
        )
        outcome.counts += counts
        return counts

    def _add_turn(self, session_id: str, parsed: ParsedTrace, outcome: TraceOutcome) -> None:
        policy, trace = self.policy, parsed.trace
        dimensions = self._dimensions.of(trace, parsed.time, parsed)
        probability, _ = self._probability(trace, (), dimensions, parsed.time)
        if self.sharing.canaries and policy.judges:
            probability, _ = self.sharing.applied(parsed.whole(None), probability, 1.0)
        noted = self._for_feedback(dimensions)
        if self._requests and outcome.assembly.closed not in INCOMPLETE:
            self._requests.offer(parsed, None, None, outcome)
        outcome.entries.append(
            LedgerEntry(policy.monitor, policy.version, "pending", probability, dimensions=noted)
        )
        outcome.turns.append(
            SessionTurn(
                monitor=policy.monitor,
                session_key=self._redactor.pseudonym(session_id),
                trace_id=trace.trace_id,
                time=parsed.time,
                probability=probability,
                draw=draw(session_id),
                policy_version=policy.version,
                dimensions=dimensions,
                cluster=parsed.cluster(None),
                # An upstream sampler drops single turns, and nothing shows which.
                incomplete=outcome.assembly.closed in INCOMPLETE or trace.upstream_probability < 1,
            )
        )
