"""A monitor's keys for rates and alerts."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from tracegrade.core.schema import Duration, Fraction, Section

# Set by tracegrade's metrics, by a scrape or by an alert rule.
_RESERVED_LABELS = {
    "monitor",
    "grader",
    "grader_version",
    "lane",
    "scope",
    "state",
    "job",
    "instance",
    "alertname",
}


def _usable_as_labels(labels: dict[str, str]) -> dict[str, str]:
    for name in labels:
        if not re.fullmatch(r"[a-zA-Z][a-zA-Z0-9_]*", name):
            raise ValueError(f"{name!r} is not a Prometheus label name; use letters, digits and underscores")
        if name in _RESERVED_LABELS:
            raise ValueError(f"the label {name!r} is already in use; choose another name")
    return labels


RoutingLabels = Annotated[dict[str, str], AfterValidator(_usable_as_labels)]


class AlertingKeys(Section):
    objective: Fraction | None = None
    window: Duration = Field(86400, ge=60)
    freshness: Duration | None = None  # by default it follows the traffic: see features/monitoring/rates.py
    labels: RoutingLabels = {}
