"""The pytest plugin. pytest loads it for every suite, so it imports no more until a test has the mark."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("tracegrade").addoption(
        "--tracegrade-unknown",
        choices=("fail", "skip"),
        default="fail",
        help="What a case that its graders could not decide does to the exit code (default: fail).",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "tracegrade(cases, graders=(), category=None, trials=1, recordings=False, map=None, config=None): "
        "one test for each case, which it gets as `case`.",
    )
    # Under xdist, the process that prints the reports collects no tests.
    if getattr(config.option, "dist", "no") != "no" or getattr(config.option, "numprocesses", None):
        from tracegrade.pytest_plugin import reporting

        config.pluginmanager.register(reporting)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if mark := metafunc.definition.get_closest_marker("tracegrade"):
        from tracegrade.pytest_plugin.suite import suite_of

        suite_of(metafunc.config).parametrize(metafunc, mark)
