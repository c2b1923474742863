"""A run, its results, and a release."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from tracegrade.core.cases.datasets import CaseSelection
from tracegrade.core.config.datasets import TargetConfig
from tracegrade.core.grading.verdict import Outcome, Verdict
from tracegrade.core.runs.answers import AnswerRecord
from tracegrade.core.stats.measures import Values

RunStatus = Literal["queued", "running", "completed", "cancelled", "interrupted"]
ResultFilter = Literal["pass", "fail", "unknown", "error", "pending"]  # a pending result waits for a judge
GateState = Literal["pass", "fail", "unknown"]


class FrozenGrader(Struct):
    version: str
    spec: dict[str, Any]
    rated: bool = True  # False if it only measures or sorts


class RunSettings(Struct, kw_only=True):
    """Fixed when the run starts."""

    graders: dict[str, FrozenGrader]
    for_all_cases: bool  # otherwise each case names its own graders
    target: TargetConfig | None = None  # None for recorded outputs
    directory: str | None = None  # of a command
    outputs_version: str | None = None
    trials: int = 1  # of each case
    function: str | None = None  # the name of the Python function that answered
    unsent: list[str] = []  # keys of the cases that the target does not get
    file_marks: list[str] = []  # runs that share one were of the same file, and not only of one name


class Figure(Struct, kw_only=True):
    """Only passes and failures enter `total` and the rate."""

    passed: int
    total: int
    failed: int
    unknown: int
    errors: int
    pass_rate: float | None
    interval: tuple[float, float] | None
    disagreements: int  # cases on which repeated judge samples differed
    caption: str
    values: Values | None = None  # of measurements, or of a judge's scores
    shares: dict[str, float] | None = None  # of labels, largest first
    rated: bool = True  # False if the grader only measures or sorts


class CategoryFigures(Struct):
    overall: Figure
    graders: dict[str, Figure]


class Latency(Struct):
    """Of the target's answers, as the run measured them."""

    p50_ms: float
    p95_ms: float


class Summary(Struct, kw_only=True):
    overall: Figure
    graders: dict[str, Figure]
    categories: dict[str, CategoryFigures]
    problems: dict[str, int]  # the commonest reasons for `error` and `unknown`
    judge_calls: int
    judge_cost_usd: float | None  # None when a price is not known
    target_cost_usd: float | None
    pass_k: dict[int, float] = {}  # with several trials: by k, the chance that k trials of a case all pass
    latency: Latency | None = None


class RunState(Struct):
    number: int  # rises with each run
    id: str
    dataset: str
    dataset_version: int
    category: str | None
    version: str  # of the application
    cases: int
    settings: RunSettings
    actor: str
    status: RunStatus
    background: bool  # a server executes it
    started_at: datetime
    finished_at: datetime | None
    problem: str | None
    summary: Summary | None  # once it has completed
    schedule: str | None = None  # the one that started it

    @property
    def selection(self) -> CaseSelection:
        return CaseSelection(self.dataset, self.dataset_version, self.category)


class CaseResult(Struct, gc=False):
    """One trial of one case."""

    case_id: str
    digest: str  # of the case
    category: str | None
    outcome: Outcome | None  # over all of its graders; None until the judges have answered
    marks: dict[str, Verdict]  # by grader
    cost_usd: float | None  # of the target
    answer: AnswerRecord | None = None  # redacted; None where it was not asked for
    trial: int = 1
    latency_ms: float | None = None  # of the target; None for a recorded output


class ErasureKeys(NamedTuple):
    """What erasure finds a result by."""

    trace_id: str | None
    user_key: str | None
    session_key: str | None


class Release(Struct):
    version: str
    time: datetime
    actor: str
    gate: GateState  # what the gate said
    override_reason: str | None
    runs: list[str]  # ids of the completed runs that the gate read
    findings: list[str]  # what the gate found; empty where that was not recorded
