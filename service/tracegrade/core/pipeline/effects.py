"""What the pipeline and the judges ask to have stored. Times are seconds since the epoch."""

from typing import Any, Literal, NamedTuple

from msgspec import Struct, field

from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.stats.tally import OBSERVATION, OUTCOMES, Tally

# Only live verdicts enter the reported rates.
Origin = Literal["live", "shadow", "regrade"]

# End users' feedback is counted and kept as the verdicts of a grader with this name and version.
FEEDBACK, FEEDBACK_VERSION = "feedback", "1"


class Subject(Struct, array_like=True, gc=False):
    """Where among the user's traces a verdict's event belongs."""

    trace_id: str
    span_id: str | None = None


class SeriesAttribution(Struct, kw_only=True):
    """Where a verdict counts, and how much. Fixed when the unit is sampled."""

    monitor: str
    grader: str
    grader_version: str
    policy_version: str
    time: float
    segment: str = ""
    weight: float = 1.0
    cluster: int | None = None  # a 32-bit hash of the user, else of the session
    origin: Origin = "live"
    subject: Subject | None = None  # left out while no events are wanted


class Sample(Struct, kw_only=True):
    """A unit's redacted content."""

    unit_id: str  # the trace id, `trace id/span id`, or `session/key/episode`
    trace_id: str
    scope: str
    time: float
    user_key: str | None
    session_key: str | None
    content: bytes  # a Trace as JSON


class Job(Struct, kw_only=True):
    """One judge version to run on one sample, for every monitor that wants it."""

    unit_id: str
    grader_version: str
    attributions: list[SeriesAttribution]


class KeptVerdict(Struct):
    """A verdict on a sample."""

    unit_id: str
    attribution: SeriesAttribution
    judgement: Verdict


class BucketKey(NamedTuple):
    monitor: str
    grader: str
    grader_version: str
    origin: Origin
    segment: str
    minute: int  # minutes since the epoch


class Delta(Struct):
    tally: Tally = field(default_factory=Tally)
    observations: bytearray = field(default_factory=bytearray)  # those of the tally that have a cluster

    def add(self, outcome: str, weight: float, cluster: int | None) -> None:
        self.tally.add(outcome, weight)
        if cluster is not None:
            self.observations += OBSERVATION.pack(cluster, weight, OUTCOMES.index(outcome))


class Deltas(dict[BucketKey, Delta]):
    """Additions to the minute buckets."""

    def __missing__(self, key: BucketKey) -> Delta:
        delta = self[BucketKey(*key)] = Delta()
        return delta

    def of(self, attribution: SeriesAttribution) -> Delta:
        p = attribution
        # A plain tuple finds the same entry as a BucketKey, and is much quicker to make.
        key: Any = p.monitor, p.grader, p.grader_version, p.origin, p.segment, int(p.time // 60)
        return self[key]

    def post(self, attribution: SeriesAttribution, outcome: str) -> None:
        self.of(attribution).add(outcome, attribution.weight, attribution.cluster)
