"""The audit of one partition: every span or record that was read is somewhere.

Each figure is counted where it happens, none is derived from the others, so a loss shows as a gap.
"""

from collections.abc import Iterable

from msgspec import Struct

from tracegrade.core.pipeline.assembly import Arrival
from tracegrade.core.pipeline.fragment_batch import FragmentBatch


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


class Deliveries:
    """Audits the way from the sources to one rekey partition.

    A re-keyer counts what it reads for that partition, and its heartbeats state the total. All that it read
    between two of them must have arrived between them.
    """

    def __init__(self) -> None:
        self._received: dict[int, int] = {}  # by sender, once one of its heartbeats has been seen

    def missing_before(self, batch: FragmentBatch) -> int:
        if batch.sent is not None:
            received = self._received.get(batch.sender, batch.sent)
            self._received[batch.sender] = batch.sent
            return max(batch.sent - received, 0)  # a producer's retry brings more
        if batch.sender in self._received:
            fragments = sum([len(bundle.fragments) for bundle in batch.bundles])
            self._received[batch.sender] += fragments + len(batch.rejections)
        return 0

    def excuse(self) -> None:
        """What is missing here has been recorded as lost."""
        self._received.clear()
