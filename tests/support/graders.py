"""Graders and traces in one line."""

import json
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from tracegrade.core.config.graders import build_graders
from tracegrade.core.config.loader import parse_config
from tracegrade.core.redaction.redactor import RedactionRules, Redactor
from tracegrade.core.traces.model import Trace
from tracegrade.features.configuration import grader_context
from tracegrade.features.judging.grading import Grading
from tracegrade.features.rubrics.versions import rebuild_grader

_NO_REDACTION = Redactor(RedactionRules(enabled=False), b"key")


def grader(entry, rest="", directory=Path()):
    """`entry` is one grader as YAML; `rest` holds other sections of the configuration."""
    config = parse_config(
        f"graders:\n  g: {entry}\n{rest}".encode(), directory / "tracegrade.yaml", **grader_context(directory)
    )
    return build_graders(config)["g"]


def rebuilt(spec):
    """From a specification that has been through the database."""
    return rebuild_grader({}, "g", json.loads(json.dumps(spec)))


async def ask(judge, grader, trace, deadline=None):
    """One fresh verdict on an unredacted trace, from a judge that the test has opened."""
    grading = Grading(judge.config, _NO_REDACTION)
    grading.judge = SimpleNamespace(capacity=judge.capacity, call=partial(judge.call, deadline=deadline))
    [verdict] = await grading.grade([(grader, trace)], redacted=True)
    return verdict


def trace(**fields):
    return Trace(trace_id="t", **fields)
