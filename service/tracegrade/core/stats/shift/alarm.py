"""The `shift` alert of some quantities, as a state that is fed a minute at a time and can be saved between."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from tracegrade.core.stats.shift.channel import MOST_IN_A_STEP, THRESHOLD, Channel, Excursion
from tracegrade.core.stats.shift.stretch import LOWEST_SCORE, NUMBERS, Quantity, Stretch
from tracegrade.core.stats.tally import OBSERVATION

_STEPS_KEPT = 24  # while it fires, to learn from if it is accepted
_LEAST_FLOOD = 10  # verdicts in a minute
_FLOOD_MEMORY = 1440  # minutes
_USUALLY_FLOODED = 0.2

_SUBJECTS = {
    "value": "mean",
    "score": f"mean of scores above {LOWEST_SCORE}",
    "label": "share of {}",
    "unknown": "share with nothing to measure",
    "tool": "share that calls {}",
    "tool_calls": "mean number of tool calls",
}


class Shift(Struct, frozen=True):
    """What moved."""

    of: Quantity
    name: str | None  # the label or the tool
    rising: bool

    @property
    def is_number(self) -> bool:
        return self.of in NUMBERS

    @property
    def is_of_tools(self) -> bool:
        return self.of in ("tool", "tool_calls")

    @property
    def subject(self) -> str:
        return _SUBJECTS[self.of].format(self.name)


class Firing(Struct):
    shift: Shift
    run: Excursion  # since it began
    before: float  # a mean or a share
    through: int  # the end of the latest step that was still shifted
    after: float = 0.0
    recovery: float = 0.0  # the evidence that it is over
    latest: dict[Quantity, list[Stretch]] = {}

    def note(self, end: int) -> None:
        self.through = end
        self.after = (self.run.total if self.shift.is_number else self.run.hits) / self.run.weight


class ShiftAlarm(Struct):
    channels: dict[Quantity, Channel] = {}
    firing: Firing | None = None

    @property
    def warming_up(self) -> bool:
        return not any(channel.usual for channel in self.channels.values())

    def step(self, minute: Iterable[tuple[Quantity, Stretch]], may_fire: bool = True) -> None:
        for quantity, stretch in minute:
            channel = self.channels.get(quantity) or self.channels.setdefault(quantity, Channel(quantity))
            if (step := channel.take(stretch)) is None:
                continue
            if self.firing:
                self._follow(self.firing, channel, step)
                continue
            if may_fire:
                channel.weigh(step)
            channel.learn(step)
        if not self.firing and any(
            run.evidence >= THRESHOLD for channel in self.channels.values() for run in channel.runs.values()
        ):
            self._fire()

    def accept(self) -> None:
        """Forgets the past, and learns from the latest steps."""
        latest = self.firing.latest if self.firing else {}
        self.firing, self.channels = None, {quantity: Channel(quantity) for quantity in latest}
        for quantity, steps in latest.items():
            for step in steps:
                self.channels[quantity].learn(step)

    def _fire(self) -> None:
        # One change moves several shares. Of those that clearly moved, this names the most telling.
        moved = [
            (channel, run)
            for channel in self.channels.values()
            for run in channel.runs.values()
            if run.evidence >= THRESHOLD / 2 and channel.matters(run.total / run.weight, run.rising)
        ]
        if not moved:
            return
        channel, run = max(moved, key=lambda pair: (_is_telling(*pair), pair[1].strength, pair[1].name))
        assert channel.usual
        name = run.name if channel.quantity in ("label", "tool") else None
        before = channel.usual.mean if channel.is_number else channel.band(run.name)
        self.firing = Firing(Shift(channel.quantity, name, run.rising), run, before.recent, 0)
        self.firing.note(channel.steps[-1].end if channel.steps else channel.refreshed)
        for each in self.channels.values():
            self.firing.latest[each.quantity] = [step for step in each.steps if step.start > run.start]
            each.forget_since(run.start)

    def _follow(self, firing: Firing, channel: Channel, step: Stretch) -> None:
        firing.latest[channel.quantity] = [*firing.latest.get(channel.quantity, ()), step][-_STEPS_KEPT:]
        if channel.quantity != firing.shift.of or not channel.usual:
            return
        run = firing.run
        share = step.shares([run.name], channel.is_number)[run.name]
        loss = -channel.gain(share, channel.band(run.name), run.rising, run.hits / run.weight)
        loss *= step.size / channel.usual.dispersion
        firing.recovery = max(0.0, firing.recovery + min(loss, MOST_IN_A_STEP))
        if not firing.recovery:
            run.add(step, share)
            firing.note(step.end)
        elif firing.recovery >= THRESHOLD:
            self.firing = None


def _is_telling(channel: Channel, run: Excursion) -> bool:
    """A label that grew says more than those that made room for it, and a tool that went more than a count."""
    return (channel.quantity, run.rising) in (("label", True), ("unknown", True), ("tool", False))


class FloodGate(Struct):
    """A sketch cannot be split by user, so a minute that is mostly one user's is left out, unless that is usual."""

    minutes: int = 0
    flooded: float = 0.0  # the share of them

    def admits(self, observations: bytes | bytearray, verdicts: int) -> bool:
        is_flooded = False
        if len(observations) >= _LEAST_FLOOD * OBSERVATION.size:
            clusters = Counter(cluster for cluster, _, _ in OBSERVATION.iter_unpack(observations))
            is_flooded = max(clusters.values()) >= max(_LEAST_FLOOD, verdicts / 2)
        self.minutes = min(self.minutes + 1, _FLOOD_MEMORY)
        self.flooded += (is_flooded - self.flooded) / self.minutes
        return not is_flooded or self.flooded >= _USUALLY_FLOODED
