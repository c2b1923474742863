"""What `tracegrade check` finds out about the graders: their examples, their judge and their evidence."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from tracegrade.adapters.llm.failures import Outage
from tracegrade.adapters.llm.judge import Judge, price_of
from tracegrade.core.config.model import Config
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.verdict import Verdict
from tracegrade.core.reading.records.record import trace_from_record
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.traces.model import Trace
from tracegrade.features.judging.grading import Grading


class ExampleResult(Struct):
    grader: str
    example: str  # such as must_pass[0]
    wanted: str
    verdict: str
    score: float | None
    explanation: str

    @property
    def is_wrong(self) -> bool:
        """An error shows nothing about the grader, either way."""
        return self.verdict not in (self.wanted, "error")


class MissingField(Struct):
    """Content that traces lack. The reason names the capture setting, where one is known."""

    service: str | None
    field: str
    reason: str
    traces: int


class UndecidedTraces(Struct):
    """Traces that a grader could not decide on."""

    grader: str
    reason: str
    traces: int


class Coverage(Struct):
    traces: int
    gaps: list[MissingField]
    unknown: list[UndecidedTraces]


class Check(Struct):
    """The state of one connection."""

    name: str
    ok: bool
    detail: str


class CheckedGrader(Struct):
    grader: str
    type: str
    grader_version: str


class Checkup(Struct):
    ok: bool
    graders: list[CheckedGrader]
    examples: list[ExampleResult]
    warnings: list[str]
    connections: list[Check]
    coverage: Coverage | None

    @property
    def failed(self) -> bool:
        """If it is neither this nor `ok`, an example could not be graded."""
        return any(each.is_wrong for each in self.examples) or not all(each.ok for each in self.connections)


async def check_graders(
    config: Config,
    graders: Mapping[str, Grader],
    redactor: Redactor,
    *,
    traces: Iterable[Trace] | None = None,
    examples: bool = True,
    connections: list[Check] | None = None,
) -> Checkup:
    """Given the state of the other `connections`, it tries the judges too. Raises BadInput for a bad grader."""
    for grader in graders.values():
        grader.start()
    coverage = None if traces is None else _measure_coverage(traces, graders)
    checkup = Checkup(
        ok=False,
        graders=[CheckedGrader(name, grader.type, grader.version) for name, grader in graders.items()],
        examples=await _run_examples(config, graders, redactor) if examples else [],
        warnings=list(_warnings(config, graders)),
        connections=[] if connections is None else [*connections, *await _probe_judges(config, graders)],
        coverage=coverage,
    )
    checkup.ok = not checkup.failed and all(each.verdict != "error" for each in checkup.examples)
    return checkup


def _warnings(config: Config, graders: Mapping[str, Grader]) -> Iterator[str]:
    for model in _judge_models(graders):
        if price_of(config.judge, model) is None:
            yield f"{model} has no listed price, so the budget charges an assumed one; set judge.prices"
    for name, monitor in config.monitors.items():
        for grader in monitor.graders:
            if config.graders[grader].needs_expected:
                yield f"monitors.{name}: {grader} needs `expected`, which only plain records can carry"


async def _run_examples(
    config: Config, graders: Mapping[str, Grader], redactor: Redactor
) -> list[ExampleResult]:
    """Makes no connection unless a judge has examples."""
    examples = list(_examples(config))
    async with Grading(config.judge, redactor) as grading:
        verdicts = await grading.grade((graders[name], trace) for name, _, _, trace in examples)
    return [
        ExampleResult(name, example, wanted, verdict.verdict, verdict.score, verdict.explanation)
        for (name, example, wanted, _), verdict in zip(examples, verdicts, strict=True)
    ]


async def _probe_judges(config: Config, graders: Mapping[str, Grader]) -> list[Check]:
    probes = []
    async with Judge(config.judge) as judge:
        for model in _judge_models(graders):
            try:
                await judge.probe(model)
                probes.append(Check("judge", True, f"{model} gives verdicts"))
            except Outage as outage:
                probes.append(Check("judge", False, str(outage)))
    return probes


def _measure_coverage(traces: Iterable[Trace], graders: Mapping[str, Grader]) -> Coverage:
    """Calls no judge. Graders that compare with `expected` are for datasets, and are left out."""
    count = 0
    gaps: Counter[tuple[str | None, str, str]] = Counter()
    undecided: Counter[tuple[str, str]] = Counter()
    for trace in traces:
        count += 1
        gaps.update((trace.service, field, reason) for field, reason in trace.gaps.items())
        for name, grader in graders.items():
            verdict = grader.prepare(trace)
            if not isinstance(verdict, Verdict) or verdict.explanation == "expected is missing":
                continue
            if verdict.verdict == "unknown" or grader.is_judge:  # a judge's `error` is evidence too long
                undecided[name, verdict.explanation] += 1
    return Coverage(
        count,
        [MissingField(*gap, traces) for gap, traces in gaps.most_common()],
        [UndecidedTraces(*cause, traces) for cause, traces in undecided.most_common()],
    )


def _judge_models(graders: Mapping[str, Grader]) -> list[str]:
    return sorted({grader.model for grader in graders.values() if grader.model})


def _examples(config: Config) -> Iterator[tuple[str, str, str, Trace]]:
    for name, spec in config.graders.items():
        for wanted, records in (("pass", spec.examples.must_pass), ("fail", spec.examples.must_fail)):
            for index, record in enumerate(records):
                example = f"must_{wanted}[{index}]"
                try:
                    yield name, example, wanted, trace_from_record(record)
                except (BadInput, ValueError) as error:
                    raise BadInput(f"graders.{name}.examples.{example}: {error}") from None
