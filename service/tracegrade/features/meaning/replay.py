"""New topics in a backtest."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from tracegrade.core.meaning.notices import Notice, add_surges
from tracegrade.core.meaning.novelty import WARM_UP, find_surges
from tracegrade.core.meaning.requests import Request
from tracegrade.core.meaning.vectors import vectors_name
from tracegrade.core.pipeline.outcome import Effects
from tracegrade.core.settings import Settings
from tracegrade.features.meaning.notices import NewTopic, as_incident, described, end_if_old
from tracegrade.features.meaning.tables import COMMAND_PATIENCE, word_table


class TopicReplay:
    def __init__(self) -> None:
        self._requests: defaultdict[str, list[Request]] = defaultdict(list)

    def passing(self, replayed: Iterable[Effects]) -> Iterator[Effects]:
        """Notes their requests on the way."""
        for effects in replayed:
            for request in effects.requests:
                self._requests[request.monitor].append(request)
            yield effects

    def notices(self, settings: Settings | None) -> tuple[list[NewTopic], str | None]:
        """What the service would have found, and with which vectors if there were enough requests to look."""
        enough = {monitor: own for monitor, own in self._requests.items() if len(own) >= WARM_UP}
        if not enough:
            return [], None
        table, found = word_table(settings, COMMAND_PATIENCE) if settings else None, []
        for monitor, requests in enough.items():
            requests.sort(key=lambda request: request.time)
            notices: list[Notice] = []
            add_surges(notices, find_surges([], requests, 0, table))
            for notice in notices:
                incident = as_incident(monitor, notice)
                end_if_old(incident, requests[-1].time)
                found.append(described(incident, notice.members))
        return found, vectors_name(table)
