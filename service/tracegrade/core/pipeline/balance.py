"""The audit of one partition: every span or record that was read is somewhere.

Each figure is counted where it happens, none is derived from the others, so a loss shows as a gap.
"""

from collections.abc import Iterable

from msgspec import Struct

from tracegrade.core.pipeline.assembly import Arrival


class Movements(Struct):
    """What to add to a partition's stored totals."""

    read: int = 0
    finished: int = 0  # in traces that entered the ledger
    repeats: int = 0
    dead_letters: int = 0


class Balance(Struct):
    partition: str
    read: int
    open: int  # in memory or parked
    finished: int
    repeats: int
    dead_letters: int
    gap: int  # read, less all the others. Above zero something was lost, and below it counted twice.


class ReadCount:
    """A new owner owes the audit what the last one had in memory, and pays by reading it again."""

    def __init__(self, owed: int) -> None:
        self.owed = owed

    def count(self, arrivals: Iterable[Arrival], *, replay_ended: bool) -> int:
        """How many fragments count as read. A debt that the replay has not paid becomes a gap."""
        fresh = again = 0
        for arrival in arrivals:
            if arrival.replayed:
                again += len(arrival.fragments)
            else:
                fresh += len(arrival.fragments)
        paid = min(again, self.owed)
        self.owed = 0 if replay_ended else self.owed - paid
        return fresh + again - paid
