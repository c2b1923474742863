"""What became of each trace, and what a batch of them asks to have stored."""

from collections.abc import Iterable

from msgspec import Struct, field

from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.meaning.requests import Request
from tracegrade.core.pipeline.assembly import Assembly
from tracegrade.core.pipeline.dimensions import Dimensions
from tracegrade.core.pipeline.effects import Deltas, Job, KeptVerdict, Sample, SeriesAttribution, Subject
from tracegrade.core.pipeline.events import VerdictEvent
from tracegrade.core.pipeline.ledger import LedgerEntry
from tracegrade.core.pipeline.parsed_trace import ParsedTrace


class Count(Struct, gc=False):
    """One unit, seen by one grader."""

    attribution: SeriesAttribution
    sampled: bool
    verdict: Verdict | None  # None until a judge has spoken
    max_weight: float = 1.0
    span_id: str | None = None


class SessionTurn(Struct, kw_only=True):
    """A trace of a monitored session. The first turn's probability decides for the whole episode."""

    monitor: str
    session_key: str
    trace_id: str
    time: float
    probability: float
    draw: float
    policy_version: str
    dimensions: Dimensions
    cluster: int | None
    incomplete: bool


class TraceOutcome(Struct, gc=False):
    """Kept apart for each trace, since the ledger may already have it and then none of this counts."""

    assembly: Assembly
    parsed: ParsedTrace | None  # None if it could not be read
    entries: list[LedgerEntry] = []
    counts: list[Count] = []
    verdicts: list[KeptVerdict] = []
    jobs: dict[tuple[str, str], Job] = {}
    turns: list[SessionTurn] = []
    requests: list[Request] = []

    @property
    def provisional(self) -> bool:
        """It holds no LLM work, or there was no monitor: if it comes again, it is looked at again."""
        return not self.entries or (self.parsed is not None and self.parsed.trace.kind is None)

    def ask(self, unit_id: str, attribution: SeriesAttribution) -> None:
        key = unit_id, attribution.grader_version
        if key not in self.jobs:
            self.jobs[key] = Job(unit_id=unit_id, grader_version=attribution.grader_version, attributions=[])
        self.jobs[key].attributions.append(attribution)

    def name_subjects(self) -> None:
        """Make its verdicts give events, those that judges are yet to give too."""
        trace_id = self.assembly.trace_id
        stated = self.parsed and self.parsed.trace.span_id  # by a plain record
        whole = Subject(trace_id, stated or self.assembly.root_span_id())
        for count in self.counts:
            count.attribution.subject = Subject(trace_id, count.span_id) if count.span_id else whole


class Effects(Struct):
    deltas: Deltas = field(default_factory=Deltas)
    samples: list[Sample] = []
    verdicts: list[KeptVerdict] = []
    jobs: list[Job] = []
    requests: list[Request] = []  # for topics
    undated: int = 0  # in a replay, the traces that state no time
    events: list[VerdictEvent] = []

    @classmethod
    def of(cls, outcomes: Iterable[TraceOutcome]) -> "Effects":
        effects = cls()
        for outcome in outcomes:
            effects.count(outcome.counts)
            if outcome.requests:
                effects.requests += outcome.requests
            if outcome.parsed and outcome.parsed.samples:
                effects.samples += outcome.parsed.samples.values()
                effects.verdicts += outcome.verdicts
                effects.jobs += outcome.jobs.values()
        return effects

    def count(self, counts: Iterable[Count]) -> None:
        for count in counts:
            attribution = count.attribution
            delta = self.deltas.of(attribution)
            tally = delta.tally
            tally.seen += 1
            tally.sampled += count.sampled
            if count.max_weight > tally.max_weight:
                tally.max_weight = count.max_weight
            if count.verdict is not None:
                self.deltas.post(attribution, count.verdict, delta)
                if attribution.subject is not None and attribution.origin == "live":
                    self.events.append(VerdictEvent.of(attribution.subject, attribution, count.verdict))
