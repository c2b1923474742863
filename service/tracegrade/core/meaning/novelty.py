"""Finds requests that crowd where earlier traffic had next to none.

A ball around a new request reaches its k-th nearest reference request, so it holds about k / references of
the usual traffic, whatever the vectors' scale. Unless that part has grown more than known topics do, the
count of recent people inside is bounded by a negative binomial. A count far in its tail is a new topic.
"""

from collections.abc import Iterator, Sequence
from heapq import nsmallest
from itertools import chain
from math import exp, log1p, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracegrade.core.meaning.crowds import is_a_crowd
from tracegrade.core.meaning.requests import Request
from tracegrade.core.meaning.vectors import Matrix, Space, WordTable

REFERENCES = 5000
WINDOWS = (125, 500, 2000)  # in visits
WARM_UP = 450  # visits

_RANKS = np.array([1, 2, 4, 8, 16])
_TAIL = 10**-4.5
_LEAST_GROWTH = 4.0
_GROWTH_DEVIATIONS = (
    5.6  # twice 2.8, since a neighbourhood mixes topics and shows about half of their variation
)
_STEP = 25  # visits between looks
_VISIT_SECONDS = 1800
_STRETCH = 16  # requests in a row that name nobody may all be one person's
_LEAST_CLOSENESS = 0.05  # a ball that reaches past this holds texts that merely share nothing


class Surge(NamedTuple):
    at: Request  # the latest request when it was found
    members: list[Request]  # its centre, then the nearest to that
    share: float  # of the recent visits
    usual_share: float
    users: int | None  # None if too few of the members name one to rule out a single person


def visits(requests: Sequence[Request]) -> list[int]:
    """The places of each person's first request in a half hour, and of all requests that name nobody."""
    first: dict[object, int] = {}
    for place, request in enumerate(requests):
        first.setdefault((request.person, request.time // _VISIT_SECONDS) if request.person else place, place)
    return list(first.values())


def find_surges(
    earlier: Sequence[Request], requests: Sequence[Request], examined: int, table: WordTable | None
) -> Iterator[tuple[Surge, Space]]:
    """Looks around each of `requests` past the first `examined`. `earlier` is a sample of those before them.

    A topic goes on surging for as long as it is new, so most surges repeat an earlier one.
    """
    places = visits(requests)
    done = int(np.searchsorted(places, examined))
    pool, pooled = list(earlier), 0
    while done < len(places):
        known = done + len(earlier)
        if known < WARM_UP:
            done += WARM_UP - known
            continue
        # While there is little history, most of it must serve as the reference.
        start = max(0, done - min(WINDOWS[-1], known // 3))
        end = min(len(places), done + min(WINDOWS[-1], known // 4))
        pool = nsmallest(REFERENCES, chain(pool, requests[pooled : places[start]]), key=lambda one: one.draw)
        pooled = places[start]
        reference = _Reference(pool, table)
        recent = [requests[place] for place in places[start:end]]
        for surge in reference.surges(recent, done - start):
            yield surge, reference.space
        done = end
        del reference  # before the next is built


class _Reference:
    def __init__(self, requests: Sequence[Request], table: WordTable | None) -> None:
        from scipy.special import nbdtrc

        texts = [request.text for request in sorted(requests, key=lambda request: request.time)]
        self.space = Space(texts, table)
        self._vectors = self.space.embed(texts)
        self._growth = _allowed_growth(self._vectors)
        self._more_than = nbdtrc

    def surges(self, recent: Sequence[Request], first: int) -> Iterator[Surge]:
        vectors = self.space.embed([request.text for request in recent])
        limits = {size: self._limits(size) for size in WINDOWS}
        for start in range(first, len(recent), _STEP):
            end = min(start + _STEP, len(recent))
            oldest = max(0, end - WINDOWS[-1])
            to_references = vectors[start:end] @ self._vectors.T
            nearest = -np.sort(np.partition(-to_references, _RANKS[-1])[:, : _RANKS[-1]])
            # A request that ties with a reference is no closer than it.
            edges = np.maximum(nearest[:, _RANKS - 1] + 1e-4, _LEAST_CLOSENESS)
            closeness = vectors[start:end] @ vectors[oldest:end].T
            inside = closeness[:, None, :] > edges[:, :, None]  # by centre, rank and recent visit
            found: set[int] = set()  # so that one topic gives one surge, and hides no other
            for window in WINDOWS:
                size = min(window, end - oldest)
                limit = limits[window] if size == window else self._limits(size)
                # The centre is inside its own ball, and is no evidence.
                excess = (inside[:, :, -size:].sum(axis=2) - 1) / limit
                for centre in np.flatnonzero(excess.max(axis=1) >= 1).tolist():
                    if start + centre in found:
                        continue
                    rank, widest = excess[centre].argmax(), np.flatnonzero(excess[centre] >= 1)[-1]
                    places = (end - size + np.flatnonzero(inside[centre, rank, -size:])).tolist()
                    people = {recent[place].person or place // _STRETCH for place in places}
                    users = {recent[place].user_key for place in places} - {None}
                    strays = _LEAST_GROWTH / 2 * _RANKS[widest] * (end - oldest) / len(self._vectors)
                    known = len(users) if len(users) >= limit[rank] else None
                    if len(people) > limit[rank] and (
                        known or is_a_crowd(recent[oldest:end], inside[centre, widest], strays, self.space)
                    ):
                        to_centre = closeness[centre, np.subtract(places, oldest)]
                        nearest_first = [places[at] for at in np.argsort(-to_centre).tolist()]
                        found.update(nearest_first[: len(places) // 2])
                        members = [recent[place] for place in nearest_first]
                        usual = float(_RANKS[rank] - 1) / len(self._vectors)
                        yield Surge(recent[end - 1], members, len(members) / size, usual, known)

    def _limits(self, window: int) -> NDArray[np.intp]:
        """For each rank, the least count of others in the ball that growth cannot explain."""
        chance = len(self._vectors) / (len(self._vectors) + self._growth * window)
        tails = self._more_than(np.arange(window)[:, None], _RANKS, chance)
        limits: NDArray[np.intp] = (tails >= _TAIL).sum(axis=0) + 1
        return limits


def _allowed_growth(in_time_order: Matrix) -> float:
    """From how much the shares of known neighbourhoods have varied over time, beyond chance."""
    periods, neighbours = 10, 100
    period = np.arange(len(in_time_order)) * periods // len(in_time_order)
    centres = in_time_order[:: 1 + len(in_time_order) // 200]
    nearest = np.array(
        [np.argpartition(-row, neighbours)[:neighbours].copy() for row in centres @ in_time_order.T]
    )
    counts = (period[nearest][:, :, None] == np.arange(periods)).sum(axis=1)
    mean = neighbours / periods
    excess = (float(counts.var(axis=1, ddof=1).mean()) - mean) / mean**2
    return max(_LEAST_GROWTH, exp(_GROWTH_DEVIATIONS * sqrt(log1p(max(0.0, excess)))))
