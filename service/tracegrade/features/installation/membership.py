"""Keeps a second installation off this one's database, and lets replicas differ during a rolling update."""

import asyncio
import contextlib
import hashlib
import secrets
import socket

from prometheus_client import Gauge

from tracegrade.adapters.store.database import OUTAGES
from tracegrade.adapters.store.installation import (
    Outline,
    Process,
    kafka_place,
    remove_process,
    report_process,
)
from tracegrade.core.errors import BadInput
from tracegrade.features.runtime import Runtime

RENEWAL_SECONDS = 2
OWN_DATABASE = "Give each installation its own database (TRACEGRADE_DATABASE_URL)."
_PATIENCE_SECONDS = 3

CONFIGURATIONS = Gauge("tracegrade_configurations", "Different configurations among the running processes.")


class Membership:
    """This process's place among those that serve the database."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._id = f"{socket.gethostname()}/{secrets.token_hex(4)}"
        self._others: list[Process] = []

    async def join(self) -> None:
        """Raises BadInput if the database is another installation's."""
        await require_own_group(self._runtime)
        first_seen: dict[str, float] = {}
        # A process that was just killed still looks alive, so wait for it to speak again or to lapse.
        while strangers := await self._strangers():
            for other in strangers:
                if other.seen_at > first_seen.setdefault(other.id, other.seen_at):
                    await self.leave()
                    raise BadInput(
                        f"another installation runs on this database: the process {other.id} has none of "
                        f"these monitors, only {', '.join(other.outline.monitors)}. {OWN_DATABASE} If this "
                        "is an update of that one, let it reload the new file or stop it first."
                    )
            await asyncio.sleep(0.5)

    async def renew(self) -> None:
        with contextlib.suppress(*OUTAGES):  # the loops that need the database report it
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._report()

    async def leave(self) -> None:
        with contextlib.suppress(*OUTAGES):
            async with asyncio.timeout(1):
                await remove_process(self._runtime.db, self._id)

    async def may_expire(self) -> bool:
        """Not while another running process is configured to keep something for longer."""
        own = await self._report()
        return not any(
            other.outline.retention.get(kind, 0) > seconds
            for other in self._others
            for kind, seconds in own.retention.items()
        )

    async def _strangers(self) -> list[Process]:
        own = await self._report()
        return [other for other in self._others if other.earlier and _unrelated(own, other.outline)]

    async def _report(self) -> Outline:
        own = _outline(self._runtime)
        self._others = await report_process(self._runtime.db, self._id, own)
        CONFIGURATIONS.set(len({own.digest, *(other.outline.digest for other in self._others)}))
        return own


async def require_own_group(runtime: Runtime) -> None:
    place, group = await kafka_place(runtime.db), runtime.config.kafka.group
    if place and place.group != group:
        raise BadInput(
            f"this database belongs to the installation with kafka.group {place.group!r}, not {group!r}. "
            f"{OWN_DATABASE} If that one has changed its group, stop it and run `tracegrade adopt`."
        )


def _outline(runtime: Runtime) -> Outline:
    config = runtime.config
    # Sections such as `judge` are left out: roles may rightly differ in them.
    shared = config.model_dump_json(include={"retention", "assembly"})
    graded = sorted((name, sorted(monitor.graders)) for name, monitor in config.monitors.items())
    versions = sorted((name, grader.version) for name, grader in runtime.graders.items())
    digest = hashlib.sha256(repr((shared, graded, versions, config.kafka.source_topics)).encode()).hexdigest()
    topics = config.kafka.source_topics if runtime.settings.kafka_bootstrap_servers else []
    return Outline(sorted(config.monitors), topics, config.retention.model_dump(), digest)


def _unrelated(one: Outline, other: Outline) -> bool:
    """An update keeps at least a monitor or a source topic."""
    if not one.monitors or not other.monitors:
        return False
    return set(one.monitors).isdisjoint(other.monitors) and set(one.source_topics).isdisjoint(
        other.source_topics
    )
