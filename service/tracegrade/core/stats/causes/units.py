"""What the search for a cause takes and gives."""

from collections.abc import Mapping
from typing import NamedTuple

Part = dict[str, str]  # one field's value, or two


class Unit(NamedTuple):
    attributes: Mapping[str, str]
    outcome: float  # 1 or 0, as for a pass or a label, or else any number
    weight: float = 1.0
    cluster: int | None = None
    time: float = 0.0  # in seconds
    copies: float = 1.0  # how many independent units like this it stands for


class CauseFinding(NamedTuple):
    cause: Part | None  # None if no part stands out
    new_values: list[tuple[str, str]]  # fields and values first seen near the start, the busiest first
    before: float | None = None  # the part's mean outcome; None if it had no traffic
    after: float | None = None
    share_of_change: float = 0.0
    share_of_traffic: float = 0.0
    grew_from: float | None = None  # its earlier share of the traffic, if it is named for its growth
