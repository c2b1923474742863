"""Keeps a second installation off this one's database, and lets replicas differ during a rolling update."""

import asyncio
import contextlib
import hashlib
import secrets
import socket

from prometheus_client import Gauge

from tracegrade.adapters.store.database import OUTAGES
from tracegrade.adapters.store.installation import (
    ConfigOutline,
    Process,
    kafka_place,
    remove_process,
    report_process,
    settle_name,
)
from tracegrade.core.errors import BadInput
from tracegrade.core.pipeline.policy import Policy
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
            for other, difference in strangers:
                if other.seen_at > first_seen.setdefault(other.id, other.seen_at):
                    await self.leave()
                    raise BadInput(
                        f"another installation runs on this database: the process {other.id} {difference}. "
                        f"{OWN_DATABASE} If this is an update of that one, stop it first, or give both the same "
                        "TRACEGRADE_INSTALLATION."
                    )
            await asyncio.sleep(0.5)
        await self._require_own_name()

    async def _require_own_name(self) -> None:
        name = self._runtime.settings.installation
        if (settled := await settle_name(self._runtime.db, name)) != name:
            await self.leave()
            raise BadInput(
                f"this database belongs to the installation {settled!r}, but TRACEGRADE_INSTALLATION is "
                f"{repr(name) if name else 'not set'}. {OWN_DATABASE} If that one has been renamed, stop it and "
                "run `tracegrade adopt`."
            )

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

    async def _strangers(self) -> list[tuple[Process, str]]:
        own = await self._report()
        earlier = (other for other in self._others if other.earlier)
        return [(other, found) for other in earlier if (found := _difference(own, other.outline))]

    async def _report(self) -> ConfigOutline:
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


def _outline(runtime: Runtime) -> ConfigOutline:
    config = runtime.config
    # Sections such as `judge` are left out: roles may rightly differ in them.
    shared = config.model_dump_json(include={"retention", "assembly"})
    policies = (Policy(name, monitor, runtime.graders) for name, monitor in config.monitors.items())
    graded = sorted((policy.version, sorted(policy.config.graders)) for policy in policies)
    versions = sorted((name, grader.version) for name, grader in runtime.graders.items())
    digest = hashlib.sha256(repr((shared, graded, versions, config.kafka.source_topics)).encode()).hexdigest()
    topics = config.kafka.source_topics if runtime.settings.kafka_bootstrap_servers else []
    return ConfigOutline(
        sorted(config.monitors), topics, config.retention.model_dump(), digest, runtime.settings.installation
    )


def _difference(own: ConfigOutline, other: ConfigOutline) -> str | None:
    """What shows that it is another installation's. Without names, that is what few updates would change."""
    if own.name and other.name:
        return None if own.name == other.name else f"belongs to {other.name!r}"
    if own.source_topics and other.source_topics:
        if set(own.source_topics).isdisjoint(other.source_topics):
            return f"reads none of these topics, only {', '.join(other.source_topics)}"
    elif own.monitors and other.monitors and set(own.monitors).isdisjoint(other.monitors):
        return f"has none of these monitors, only {', '.join(other.monitors)}"
    return None
