"""Graders and traces in one line."""

from pathlib import Path

from tracegrade.core.config.graders import build_graders
from tracegrade.core.config.loader import parse_config
from tracegrade.core.traces.model import Trace


def grader(entry, rest="", directory=Path()):
    """`entry` is one grader as YAML; `rest` holds other sections of the configuration."""
    config = parse_config(f"graders:\n  g: {entry}\n{rest}".encode(), directory / "tracegrade.yaml")
    return build_graders(config)["g"]


def trace(**fields):
    return Trace(trace_id="t", **fields)
