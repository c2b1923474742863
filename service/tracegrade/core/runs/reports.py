"""A run as JUnit XML and as Markdown, for CI. They hold ids and verdicts, and no outputs."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal
from xml.etree import ElementTree

from tracegrade.core.runs.model import CaseResult, Figure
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


def junit(report: RunReport, results: Sequence[CaseResult]) -> str:
    """A test for each case. An unknown one is skipped."""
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
        test = ElementTree.SubElement(suite, "testcase", classname=group, name=result.case_id)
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
        *_table(
            ("Category", "Grader", "CaseResult"),
            [(*names, figure.caption) for *names, figure in figures(report)],
        ),
    ]
    if others := [result for result in results if result.outcome != "pass"]:
        listed = [
            (result.case_id, result.outcome or "pending", reasons(result)) for result in others[:_MAX_LISTED]
        ]
        lines += ["", *_table(("Case", "Outcome", "Why"), listed)]
        lines += ["", f"And {len(others) - len(listed)} more."] if len(others) > len(listed) else []
    return "\n".join(lines) + "\n"


def reasons(result: CaseResult) -> str:
    """Why the case did not pass."""
    marks = ((name, mark) for name, mark in result.marks.items() if mark.verdict != "pass")
    return "; ".join(f"{name}: {mark.explanation or mark.verdict}" for name, mark in marks)


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return [f"| {' | '.join(map(_plain, row))} |" for row in (headers, ["---"] * len(headers), *rows)]


def _plain(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(_NOT_XML.sub("\ufffd", text).split()))
