"""The verdicts that match a query. SQL finds them, and a topic then sifts them a stretch at a time."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.verdict_search import VerdictCursor, VerdictFilter, count_kept, find_verdicts
from tracegrade.adapters.store.verdicts import StoredVerdict
from tracegrade.features.explore.by_topic import TopicSieve

STRETCH = 2000  # verdicts

# Its matches, and where the next stretch begins. That is None after the last.
_Stretch = tuple[list[StoredVerdict], VerdictCursor | None]


@dataclass
class Matches:
    db: Executor
    wanted: VerdictFilter
    topic: TopicSieve | None = None

    async def stretches(
        self, after: VerdictCursor | None = None, most_read: int | None = None
    ) -> AsyncIterator[_Stretch]:
        """Newest first, to the end or until `most_read` verdicts have been looked at."""
        read = 0
        while most_read is None or read < most_read:
            found = await find_verdicts(self.db, self.wanted, STRETCH, after)
            after = VerdictCursor.of(found[-1]) if len(found) == STRETCH else None
            yield (await self.topic.sift(found) if self.topic else found), after
            if after is None:
                return
            read += STRETCH

    async def page(
        self, size: int, after: VerdictCursor | None = None, most_read: int | None = None
    ) -> _Stretch:
        """With a rare topic it may be short, and yet not be the last."""
        found: list[StoredVerdict] = []
        rest = None
        if self.topic is None:
            found = await find_verdicts(self.db, self.wanted, size + 1, after)
        else:
            async for matching, place in self.stretches(after, most_read):
                found, rest = found + matching, place
                if len(found) > size:
                    break
        return found[:size], VerdictCursor.of(found[size - 1]) if len(found) > size else rest

    async def count(self, most_read: int | None) -> tuple[int, bool]:
        """How many units match, once for each monitor, and whether that is all."""
        if self.topic is None:
            return await count_kept(self.db, self.wanted, most_read)
        units: set[str] = set()  # a topic is of one monitor
        async for matching, rest in self.stretches(most_read=most_read):
            units.update(verdict.unit_id for verdict in matching)
            if rest is None:
                return len(units), True
        return len(units), False
