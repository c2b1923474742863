"""Graders and traces in one line."""

import json
from pathlib import Path

from tracegrade.core.config.graders import build_graders
from tracegrade.core.config.loader import parse_config
from tracegrade.core.traces.model import Trace
from tracegrade.features.configuration import grader_context
from tracegrade.features.rubrics.versions import rebuild_grader


def grader(entry, rest="", directory=Path()):
    """`entry` is one grader as YAML; `rest` holds other sections of the configuration."""
    config = parse_config(
        f"graders:\n  g: {entry}\n{rest}".encode(), directory / "tracegrade.yaml", **grader_context(directory)
    )
    return build_graders(config)["g"]


def rebuilt(spec):
    """From a specification that has been through the database."""
    return rebuild_grader({}, "g", json.loads(json.dumps(spec)))


def trace(**fields):
    return Trace(trace_id="t", **fields)
