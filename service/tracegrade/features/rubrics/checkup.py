"""What `tracegrade check` finds out about the graders: their examples, their judge and their evidence."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from tracegrade.adapters.llm.judge import Judge, price_of
from tracegrade.adapters.llm.providers import Outage
from tracegrade.core.config.model import Config
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.checks.python import PythonGrader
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


class Blind(Struct):
    """Traces that a grader could not decide on."""

    grader: str
    reason: str
    traces: int


class Coverage(Struct):
    traces: int
    gaps: list[MissingField]
    unknown: list[Blind]


class Probe(Struct):
    name: str
    ok: bool
    detail: str


def load_functions(graders: Mapping[str, Grader]) -> None:
    """Raises BadInput if a `python` grader's module cannot be imported."""
    for grader in graders.values():
        if isinstance(grader, PythonGrader):
            grader.start()


def warnings_about(config: Config, graders: Mapping[str, Grader]) -> Iterator[str]:
    for model in _judge_models(graders):
        if price_of(config.judge, model) is None:
            yield f"{model} has no listed price, so the budget charges an assumed one; set judge.prices"
    for name, monitor in config.monitors.items():
        for grader in monitor.graders:
            spec = graders[grader].spec
            if spec["type"] == "exact" and "equals" not in spec:
                yield f"monitors.{name}: {grader} needs `expected`, which only plain records can carry"


async def run_examples(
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


async def probe_judges(config: Config, graders: Mapping[str, Grader]) -> list[Probe]:
    probes = []
    async with Judge(config.judge) as judge:
        for model in _judge_models(graders):
            try:
                await judge.probe(model)
                probes.append(Probe("judge", True, f"{model} gives verdicts"))
            except Outage as outage:
                probes.append(Probe("judge", False, str(outage)))
    return probes


def measure_coverage(traces: Iterable[Trace], graders: Mapping[str, Grader]) -> Coverage:
    """Calls no judge. Graders that compare with `expected` are for datasets, and are left out."""
    count = 0
    gaps: Counter[tuple[str | None, str, str]] = Counter()
    blind: Counter[tuple[str, str]] = Counter()
    for trace in traces:
        count += 1
        gaps.update((trace.service, field, reason) for field, reason in trace.gaps.items())
        for name, grader in graders.items():
            verdict = grader.prepare(trace)
            if not isinstance(verdict, Verdict) or verdict.explanation == "expected is missing":
                continue
            if verdict.verdict == "unknown" or grader.is_judge:  # a judge's `error` is evidence too long
                blind[name, verdict.explanation] += 1
    return Coverage(
        count,
        [MissingField(*gap, traces) for gap, traces in gaps.most_common()],
        [Blind(*cause, traces) for cause, traces in blind.most_common()],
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
