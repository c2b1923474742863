"""A monitor's `sampling` section."""

from pydantic import Field

from tracegrade.core.schema import Fraction, Section
from tracegrade.core.traces.filters import Filter


class Boost(Section):
    when: Filter
    rate: Fraction | None = None  # without one, matching units get a fifth of the calls


class SamplingConfig(Section):
    rate: Fraction = 1.0
    boost: list[Boost] = []
    segment_floor: float = Field(0, ge=0, le=0.5)  # a rarer segment is judged as often as one of this share
