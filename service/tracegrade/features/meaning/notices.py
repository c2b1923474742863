"""Raises, ends and describes the notices of new topics."""

import hashlib
import logging
import math
import time
from collections.abc import Awaitable, Callable

from msgspec import Struct

from tracegrade.adapters.store import topics as store
from tracegrade.adapters.store.audit import record_change
from tracegrade.adapters.store.checkpoints import pipeline_clock
from tracegrade.adapters.store.database import Executor, timestamp
from tracegrade.adapters.store.incidents import Incident, find_incidents, save_incidents
from tracegrade.core.actor import Actor
from tracegrade.core.meaning.groups import EXAMPLES, Grouping
from tracegrade.core.meaning.names import NEW_TOPIC, TOPICS
from tracegrade.core.meaning.notices import OPEN_SECONDS, REMEMBERED_SECONDS, Notice, add_surges
from tracegrade.core.meaning.novelty import REFERENCES, WARM_UP, find_surges
from tracegrade.core.meaning.requests import Request
from tracegrade.features.meaning.tables import COMMAND_PATIENCE, compute, turn, word_table
from tracegrade.features.reports.overview import require_names
from tracegrade.features.runtime import Runtime

logger = logging.getLogger(__name__)

_LEAST_NEW, _MOST_NEW = 10, 2000  # requests in one look
_MOST_BEHIND = 12_000  # requests; the service skips those before them
_LOOK_BACK = 5000  # requests, which should hold the longest window of visits
_REST = 20  # times as long as a look took
_TRACE_IDS = 20
_KNOWN = "it is a known topic by now"


class Example(Struct):
    trace_id: str
    request: str


class NewTopic(Struct):
    incident: Incident  # its rates are the share of visits, before and when it fired
    name: str | None  # null once every example has been erased or has expired
    examples: list[Example]


class Acknowledged(Struct):
    resolved: list[Incident]


async def watch_topics(runtime: Runtime, may_look: Callable[[], Awaitable[bool]]) -> None:
    """The service's chore. It rests between looks, and skips ahead when it is far behind."""
    db = runtime.db
    for monitor in _monitors(runtime):
        if not await may_look():
            return
        at, spent = await _progress(db, monitor), 0.0
        if not at.resting and _worth_a_look(at):
            await store.skip_ahead(db, monitor, at, _MOST_BEHIND)
            for _ in range(_MOST_BEHIND // _MOST_NEW):
                if _worth_a_look(at := await _progress(db, monitor)) and await may_look():
                    spent += await _look(runtime, monitor, at, patience=0.0)
            await store.rest(db, monitor, _REST * spent)
        await _end_old_notices(db, monitor)


async def catch_up_on_topics(runtime: Runtime) -> None:
    """Looks at every request that is waiting."""
    for monitor in _monitors(runtime):
        while _worth_a_look(at := await _progress(runtime.db, monitor)):
            await _look(runtime, monitor, at, COMMAND_PATIENCE)
        await _end_old_notices(runtime.db, monitor)


def _monitors(runtime: Runtime) -> list[str]:
    return [name for name, settings in runtime.config.monitors.items() if settings.topics]


async def _progress(db: Executor, monitor: str) -> store.Progress:
    """Waits for the slowest partition. Read out of order, a topic's later requests would make it look known."""
    clock = await pipeline_clock(db)
    return await store.progress(db, monitor, math.inf if clock is None else clock, WARM_UP)


def _worth_a_look(at: store.Progress) -> bool:
    return at.waiting >= (_LEAST_NEW if at.examined.id else WARM_UP)


async def _look(runtime: Runtime, monitor: str, at: store.Progress, patience: float) -> float:
    """Returns the CPU seconds that it took."""
    db = runtime.db
    async with turn():
        stretch = await store.load_stretch(db, monitor, at, new=_MOST_NEW, old=_LOOK_BACK, sampled=REFERENCES)
        first = stretch.requests[0].time if stretch.requests else time.time()
        notices = await _stored_notices(db, monitor, first - REMEMBERED_SECONDS)

        def search() -> float:
            table = word_table(runtime.settings, patience)
            began = time.thread_time()
            add_surges(notices, find_surges(stretch.earlier, stretch.requests, stretch.examined, table))
            return time.thread_time() - began

        spent = await compute(search)
    async with db.transaction() as tx:
        if not await store.advance(tx, monitor, at.examined, stretch.last):
            return spent
        for notice in notices:
            if not notice.id:
                incident = as_incident(monitor, notice)
                await save_incidents(tx, [incident])
                notice.id = incident.id
                logger.info(
                    "alert fired", extra={"incident": notice.id, "monitor": monitor, "kind": NEW_TOPIC}
                )
            await store.mark_examples(tx, notice.id, notice.members)
    return spent


async def _stored_notices(db: Executor, monitor: str, since: float) -> list[Notice]:
    incidents = await find_incidents(db, monitor, TOPICS, since=timestamp(max(0, since)))
    incidents.sort(key=lambda one: one.fired_at)
    members = await store.examples_of(db, [one.id for one in incidents])
    return [
        Notice(one.started_at.timestamp(), one.fired_at.timestamp(), 0.0, 0.0, members[one.id], one.id)
        for one in incidents
    ]


def as_incident(monitor: str, notice: Notice) -> Incident:
    """It holds no content, since it reaches alerts and outlives the requests."""
    trace_ids = list(dict.fromkeys(member.trace_id for member in notice.members))[:_TRACE_IDS]
    return Incident(
        id=hashlib.sha256(f"{monitor}/{notice.fired}/{trace_ids}".encode()).hexdigest()[:16],
        monitor=monitor,
        grader=TOPICS,
        grader_version="",
        kind=NEW_TOPIC,
        started_at=timestamp(notice.started),
        fired_at=timestamp(notice.fired),
        rate_before=notice.usual_share,
        rate_after=notice.share,
        trace_ids=trace_ids,
        users=notice.users,
    )


def end_if_old(incident: Incident, now: float) -> bool:
    if (end := incident.fired_at.timestamp() + OPEN_SECONDS) <= now:
        incident.resolved_at, incident.resolution = timestamp(end), _KNOWN
    return end <= now


async def _end_old_notices(db: Executor, monitor: str) -> None:
    firing = await find_incidents(db, monitor, TOPICS, open_only=True)
    await save_incidents(db, [incident for incident in firing if end_if_old(incident, time.time())])


async def acknowledge_topics(
    runtime: Runtime, monitor: str, actor: Actor, incident_id: str | None = None
) -> Acknowledged:
    """Ends one of the monitor's notices, or all. A topic stays known, so it is not noticed again."""
    await require_names(runtime, monitor, None)
    async with runtime.db.transaction() as tx:
        firing = await find_incidents(tx, monitor, TOPICS, open_only=True)
        ended = [incident for incident in firing if incident_id in (None, incident.id)]
        for incident in ended:
            incident.resolved_at = max(timestamp(time.time()), incident.fired_at)
            incident.resolution = "acknowledged"
        if ended:
            await save_incidents(tx, ended)
            await record_change(tx, actor, "topic.acknowledge", monitor, incidents=[one.id for one in ended])
    return Acknowledged(ended)


async def describe_notices(db: Executor, incidents: list[Incident]) -> list[NewTopic]:
    """Names and examples are made afresh from the requests that are still kept."""
    members = await store.examples_of(db, [incident.id for incident in incidents])
    return await compute(lambda: [described(one, members[one.id]) for one in incidents])


def described(incident: Incident, members: list[Request]) -> NewTopic:
    if not members:
        return NewTopic(incident, None, [])
    whole = Grouping([member.text for member in members], None, together=True).groups[0]
    examples = [Example(members[index].trace_id, members[index].text) for index in whole.examples[:EXAMPLES]]
    return NewTopic(incident, whole.name, examples)
