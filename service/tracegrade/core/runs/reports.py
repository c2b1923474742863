"""A run as JUnit XML and as Markdown, for CI. They hold ids and verdicts, and no outputs."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal
from xml.etree import ElementTree

from tracegrade.core.formats import counted, dollars
from tracegrade.core.runs.model import CaseResult, Figure
from tracegrade.core.runs.replay import unsent_advice
from tracegrade.core.runs.summary import RunReport

ReportFormat = Literal["junit", "markdown"]

_MAX_LISTED = 50
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~$@#!]|:(?=//)|(?<=www)\.")
_JUNIT_TAGS = {"fail": "failure", "error": "error", "unknown": "skipped", None: "skipped"}


def figures(report: RunReport) -> Iterator[tuple[str, str, Figure]]:
    """A line for each grader, then for each category and grader."""
    yield from (("(all)", name, figure) for name, figure in report.graders.items())
    for category, part in report.categories.items():
        yield from ((category, name, figure) for name, figure in part.graders.items())


def measurements(report: RunReport) -> Iterator[str]:
    """A line each for reliability, flaky cases, latency, cost and unsent keys, where the run has them."""
    if report.pass_k:
        yield ", ".join(f"pass^{k} {chance:.3f}" for k, chance in report.pass_k.items())
    if flaky := report.flaky:
        more = f" and {len(flaky) - _MAX_LISTED} more" if len(flaky) > _MAX_LISTED else ""
        yield f"{counted(len(flaky), 'flaky case')}: {', '.join(flaky[:_MAX_LISTED])}{more}"
    if latency := report.latency:
        yield f"the target took {latency.p50_ms:,.0f} ms at the median, and {latency.p95_ms:,.0f} ms at p95"
    if report.manifest.target_cost_usd is not None:
        yield f"the target cost {dollars(report.manifest.target_cost_usd)}"
    if unsent := report.manifest.unsent:
        yield unsent_advice(unsent, "the target")


def result_name(trials: int, result: CaseResult) -> str:
    return result.case_id if trials == 1 else f"{result.case_id} (trial {result.trial})"


def render(format: ReportFormat, report: RunReport, results: Sequence[CaseResult]) -> str:
    return junit(report, results) if format == "junit" else markdown(report, results)


def junit(report: RunReport, results: Sequence[CaseResult]) -> str:
    """A test for each trial of each case. An unknown one is skipped."""
    tags = Counter(_JUNIT_TAGS.get(result.outcome) for result in results)
    counts = {
        "tests": len(results),
        "failures": tags["failure"],
        "errors": tags["error"],
        "skipped": tags["skipped"],
    }
    attributes = {"name": f"{report.manifest.dataset} {report.version}"} | {
        key: str(n) for key, n in counts.items()
    }
    root = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(root, "testsuite", attributes, id=report.run_id)
    for result in results:
        group = result.category or report.manifest.dataset
        test = ElementTree.SubElement(
            suite, "testcase", classname=group, name=result_name(report.trials, result)
        )
        if tag := _JUNIT_TAGS.get(result.outcome):
            ElementTree.SubElement(test, tag, message=reasons(result))
    ElementTree.indent(root)
    return _NOT_XML.sub("\ufffd", ElementTree.tostring(root, "utf-8", xml_declaration=True).decode()) + "\n"


def markdown(report: RunReport, results: Sequence[CaseResult]) -> str:
    manifest = report.manifest
    lines = [
        f"## {_plain(report.version)} on {_plain(manifest.dataset)} (version {manifest.dataset_version})",
        "",
        f"**{report.caption}**, in `{report.run_id}` ({report.status}).",
        "",
        *(line for note in measurements(report) for line in (_plain(note), "")),
        *_table(
            ("Category", "Grader", "Result"),
            [(*names, figure.caption) for *names, figure in figures(report)],
        ),
    ]
    if others := [result for result in results if result.outcome != "pass"]:
        listed = [
            (result_name(report.trials, result), result.outcome or "pending", reasons(result))
            for result in others[:_MAX_LISTED]
        ]
        lines += ["", *_table(("Case", "Outcome", "Why"), listed)]
        lines += ["", f"And {len(others) - len(listed)} more."] if len(others) > len(listed) else []
    return "\n".join(lines) + "\n"


def reasons(result: CaseResult) -> str:
    """Why the case did not pass."""
    marks = ((name, mark) for name, mark in result.marks.items() if mark.rated and mark.verdict != "pass")
    return "; ".join(f"{name}: {mark.explanation or mark.verdict}" for name, mark in marks)


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return [f"| {' | '.join(map(_plain, row))} |" for row in (headers, ["---"] * len(headers), *rows)]


def _plain(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(_NOT_XML.sub("\ufffd", text).split()))
