"""Shows `unknown`, and withheld keys. It reads only reports, so it also works across xdist's processes."""

from typing import Any

import pytest

OUTCOME = "tracegrade_outcome"  # the name of a report's property
UNSENT = "tracegrade_unsent"  # another: the keys of its case that a test did not get
_MAX_LISTED = 50


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(
    report: pytest.TestReport,
) -> tuple[str, str, tuple[str, dict[str, bool]]] | None:
    if report.when == "call" and (OUTCOME, "unknown") in report.user_properties:
        return "unknown", "?", ("UNKNOWN", {"yellow": True})
    return None


def pytest_terminal_summary(terminalreporter: Any) -> None:
    unsent = {
        key
        for reports in terminalreporter.stats.values()
        for report in reports
        for name, key in getattr(report, "user_properties", ())
        if name == UNSENT
    }
    if unsent:
        from tracegrade.core.runs.replay import unsent_advice  # slow to load, and every pytest run loads this

        terminalreporter.line(unsent_advice(sorted(unsent), "the tests"), yellow=True)
    if reports := terminalreporter.stats.get("unknown"):
        terminalreporter.section("cases that could not be decided", yellow=True)
        for report in reports[:_MAX_LISTED]:
            why = report.longrepr[2] if isinstance(report.longrepr, tuple | list) else report.longrepr
            terminalreporter.line(f"UNKNOWN {report.nodeid} - {why}")
        if len(reports) > _MAX_LISTED:
            terminalreporter.line(f"and {len(reports) - _MAX_LISTED} more")
