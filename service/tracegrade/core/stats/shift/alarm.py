"""The `shift` alert of some quantities, as a state that is fed a minute at a time and can be saved between."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from tracegrade.core.stats.shift.channel import MOST_IN_A_STEP, THRESHOLD, Channel, Excursion
from tracegrade.core.stats.shift.stretch import LOWEST_SCORE, NUMBERS, Quantity, Stretch
from tracegrade.core.stats.shift.usual import Band
from tracegrade.core.stats.tally import OBSERVATION

_STEPS_KEPT = 24  # while it fires, to learn from if it is accepted
_LEAST_STEPS, _STEPS_COMPARED = 3, 48  # of a shift, to tell a further one from it
_SETTLING_MINUTES = 120  # for all that one change moves to have shown
_ANOTHER_LOOP = 1.75  # times as many calls
_MOST_AT_ONCE = 5  # shifts that fire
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

    def may_follow_from(self, other: "Shift") -> bool:
        """Labels and tools take each other's place, and a tool's share moves the count of calls its own way."""
        if self.of == other.of:
            return self.name == other.name or self.rising != other.rising
        return self.is_of_tools and self.rising == other.rising


_MORE_CALLS = Shift("tool_calls", None, True)


class Firing(Struct):
    shift: Shift
    run: Excursion  # since it began
    before: float  # a mean or a share
    through: int  # the end of the latest step that was still shifted
    after: float = 0.0
    recovery: float = 0.0  # the evidence that it is over
    latest: dict[Quantity, list[Stretch]] = {}
    band: Band | None = None  # of a number that rose on top of another shift: back in it, this one is over

    def note(self, end: int) -> None:
        self.through = end
        self.after = (self.run.total if self.shift.is_number else self.run.hits) / self.run.weight


class ShiftAlarm(Struct):
    channels: dict[Quantity, Channel] = {}
    firing: Firing | None = None  # the shift that ended a calm
    further: list[Firing] = []  # those that came while another was firing

    @property
    def warming_up(self) -> bool:
        return not any(channel.usual for channel in self.channels.values())

    @property
    def firings(self) -> list[Firing]:
        """Oldest first."""
        return [self.firing, *self.further] if self.firing else self.further

    def step(self, minute: Iterable[tuple[Quantity, Stretch]], may_fire: bool = True) -> None:
        for quantity, stretch in minute:
            channel = self.channels.get(quantity) or self.channels.setdefault(quantity, Channel(quantity))
            if (step := channel.take(stretch)) is None:
                continue
            if firings := self.firings:
                self._listen_for_more(channel, step, may_fire)
                for firing in firings:
                    self._follow(firing, channel, step)
                continue
            channel.meanwhile = []
            if may_fire:
                channel.weigh(step)
            channel.learn(step)
        if any(
            run.evidence >= THRESHOLD for channel in self.channels.values() for run in channel.runs.values()
        ):
            self._fire()

    def accept(self) -> None:
        """Forgets the past, and learns from the steps since the latest shift began."""
        latest = self.firings[-1].latest if self.firings else {}
        self.dismiss()
        self.channels = {quantity: Channel(quantity) for quantity in latest}
        for quantity, steps in latest.items():
            for step in steps:
                self.channels[quantity].learn(step)

    def dismiss(self) -> None:
        self.firing, self.further = None, []

    def _listen_for_more(self, channel: Channel, step: Stretch, may_fire: bool) -> None:
        """What moved together with the open shifts has their cause, so a further one is measured from there."""
        if may_fire and len(channel.meanwhile) >= _LEAST_STEPS:
            shifted = channel.as_shifted()
            shifted.weigh(step)
            channel.runs = shifted.runs
        if not channel.is_suspect:
            channel.meanwhile = [*channel.meanwhile, step][-_STEPS_COMPARED:]

    def _fire(self) -> None:
        # One change moves several shares. Of those that clearly moved, this names the most telling.
        moved = [
            (channel, run)
            for channel in map(Channel.as_shifted, self.channels.values())
            for run in channel.runs.values()
            if run.evidence >= THRESHOLD / 2 and channel.matters(run.total / run.weight, run.rising)
        ]
        if not moved:
            return
        channel, run = max(moved, key=lambda pair: (_is_telling(*pair), pair[1].strength, pair[1].name))
        assert channel.usual
        before = channel.usual.mean if channel.is_number else channel.band(run.name)
        firing = Firing(_shift_of(channel, run), run, before.recent, 0)
        firings = self.firings
        recent = firings[-1].latest if firings else {of: each.steps for of, each in self.channels.items()}
        steps = recent.get(channel.quantity)
        firing.note(steps[-1].end if steps else channel.refreshed)
        if not firings:
            self.firing = firing
        elif self._is_news(firing, {_shift_of(*pair) for pair in moved}):
            firing.band = channel.band(run.name) if channel.is_number else None
            self.further.append(firing)
        for each in self.channels.values():
            each.meanwhile = [step for step in recent.get(each.quantity, ()) if step.start > run.start]
            firing.latest[each.quantity] = list(each.meanwhile)
            each.forget_since(run.start)

    def _is_news(self, new: Firing, moved: set[Shift]) -> bool:
        """False if an open shift may only have grown, as it does while a release spreads."""
        for old in self.firings:
            if new.run.start - old.run.start < _SETTLING_MINUTES and new.shift.may_follow_from(old.shift):
                return False
            if old.shift == new.shift == _MORE_CALLS and new.after >= _ANOTHER_LOOP * new.before:
                continue  # the count does not say which tool loops, so it may be another
            if old.shift in moved or old.shift.subject == new.shift.subject:
                return False
        return len(self.firings) < _MOST_AT_ONCE

    def _follow(self, firing: Firing, channel: Channel, step: Stretch) -> None:
        firing.latest[channel.quantity] = [*firing.latest.get(channel.quantity, ()), step][-_STEPS_KEPT:]
        if channel.quantity != firing.shift.of or not channel.usual:
            return
        run = firing.run
        share = step.shares([run.name], channel.is_number)[run.name]
        loss = -channel.gain(share, firing.band or channel.band(run.name), run.rising, run.hits / run.weight)
        loss *= step.size / channel.usual.dispersion
        firing.recovery = max(0.0, firing.recovery + min(loss, MOST_IN_A_STEP))
        if not firing.recovery:
            run.add(step, share)
            firing.note(step.end)
        elif firing.recovery >= THRESHOLD and firing is self.firing:
            self.firing = None
        elif firing.recovery >= THRESHOLD:
            self.further = [each for each in self.further if each is not firing]


def _shift_of(channel: Channel, run: Excursion) -> Shift:
    return Shift(channel.quantity, run.name if channel.quantity in ("label", "tool") else None, run.rising)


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
