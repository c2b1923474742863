"""The two `shift` alarms of a series: of its grader's numbers or labels, and of the monitor's tool use."""

from collections.abc import Collection

from msgspec import Struct, field

from tracegrade.core.pipeline.effects import Delta
from tracegrade.core.stats.shift.alarm import FloodGate, ShiftAlarm
from tracegrade.core.stats.shift.stretch import grader_stretches, tool_stretches
from tracegrade.core.stats.tally import OBSERVATION, OUTCOMES, Tally

_PASS, _UNKNOWN = OUTCOMES.index("pass"), OUTCOMES.index("unknown")


class ShiftDetector(Struct):
    grader: ShiftAlarm = field(default_factory=ShiftAlarm)
    tools: ShiftAlarm = field(default_factory=ShiftAlarm)  # only one series of a monitor carries tool use
    floods: FloodGate = field(default_factory=FloodGate)
    rated: bool = True

    def step(self, minute: int, cells: Collection[Delta], drifting: bool = False) -> None:
        """While the pass rate is `drifting`, a judge's lower scores are no news."""
        whole = Delta()
        for cell in cells:
            whole.merge(cell)
        if not (measures := whole.measures):
            return
        self.rated = not measures.unrated
        if self.floods.admits(whole.observations, whole.tally.verdicts):
            may_fire = not (drifting and self.rated and measures.numbers)
            self.grader.step(grader_stretches(minute, whole.tally, measures), may_fire)
            self.tools.step(tool_stretches(minute, measures))


def without_unknowns(cell: Delta) -> Delta:
    """For `missing`, on a grader that only measures or sorts: to have had nothing to measure is an answer."""
    old = cell.tally
    if not old.unknown:
        return cell
    tally = Tally()
    tally.merge(old)
    tally.add("pass", old.unknown_weight / old.unknown, old.unknown)
    tally.unknown, tally.unknown_weight = 0, 0.0
    observations = (
        OBSERVATION.pack(cluster, weight, _PASS if outcome == _UNKNOWN else outcome)
        for cluster, weight, outcome in OBSERVATION.iter_unpack(cell.observations)
    )
    return Delta(tally, bytearray().join(observations))
