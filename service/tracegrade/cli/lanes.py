"""The table of lanes, which `status` and `gate` share."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from tracegrade.cli.shell import print_table
from tracegrade.core.formats import moment

if TYPE_CHECKING:
    from tracegrade.features.lanes.states import Lane


def print_lanes(lanes: Iterable["Lane"]) -> None:
    rows = (
        (
            lane.lane,
            lane.scope,
            lane.state if lane.expected else f"{lane.state} (not required)" if lane.scope else "not expected",
            moment(lane.evidence_at),
            "\n".join([*lane.failures, *(f"missing: {what}" for what in lane.missing)]),
        )
        for lane in lanes
    )
    print_table(["lane", "scope", "state", "evidence", "why"], rows, "Lanes")
