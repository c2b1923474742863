"""A whole run in memory, for work with no database."""

from msgspec import Struct

from tracegrade.core.cases.datasets import CaseRow
from tracegrade.core.runs.model import CaseResult, RunState
from tracegrade.core.runs.summary import RunReport, run_report, summarise
from tracegrade.core.runs.trials import flaky_cases


class CaseFile(Struct, frozen=True):
    """Where a run's cases were read, so that the gate can tell whether they have changed since."""

    path: str
    mapped: tuple[str, ...] = ()


class RunRecord(Struct):
    run: RunState
    cases: list[CaseRow]
    results: list[CaseResult]  # in order of id and trial
    origin: CaseFile | None = None

    def __repr__(self) -> str:
        """Short, since asyncio takes the repr of a finished task's result, and a run may hold millions."""
        return f"<RunRecord {self.run.id}>"

    def report(self) -> RunReport:
        run, results = self.run, self.results
        trials = run.settings.trials
        graded = sum(result.outcome is not None for result in results)
        report = run_report(run, run.summary or summarise(results), len(results) // trials, graded // trials)
        report.flaky = flaky_cases(results) if trials > 1 else []
        return report
