"""Finding, listing and comparing versions of graders and policies."""

import difflib
import time
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec
import yaml

from tracegrade.adapters.store.database import timestamp
from tracegrade.adapters.store.versions import (
    Version,
    find_version,
    grader_versions,
    policy_versions,
    register_versions,
)
from tracegrade.core.errors import BadInput, NotFound
from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.specs import grader_from_spec
from tracegrade.core.schema import parse_duration
from tracegrade.features.runtime import Runtime


class ListedVersion(Version):
    current: bool  # the configuration has it


class Difference(msgspec.Struct):
    old: str
    new: str
    changed: list[str]  # keys of the specification
    diff: str


async def grader_of_version(runtime: Runtime, version: str) -> Grader:
    """Raises BadInput if the version is not stored, or can no longer be built."""
    for grader in runtime.graders.values():
        if grader.version == version:
            return grader
    stored = await find_version(runtime.db, version)
    if stored is None:
        raise NotFound(f"grader version {version} is not stored")
    with suppress(ValueError, BadInput):
        if (grader := grader_from_spec(stored.name, stored.spec)).version == version:
            return grader
    raise BadInput(f"{stored.name}@{version} cannot be rebuilt by this release of tracegrade")


async def list_versions(
    runtime: Runtime, grader: str | None = None, limit: int | None = None, offset: int = 0
) -> list[ListedVersion]:
    """Stored versions, with the configuration's own among them. Newest first within each grader."""
    await register_versions(runtime.db, runtime.graders)
    versions = await grader_versions(runtime.db, grader, limit, offset)
    if grader is not None and not versions and not offset:
        raise NotFound(f"there is no grader {grader!r}; `tracegrade rubric list` shows them all")
    current = {(name, configured.version) for name, configured in runtime.graders.items()}
    return [
        ListedVersion(v.name, v.version, v.created_at, v.spec, (v.name, v.version) in current)
        for v in versions
    ]


async def list_policies(
    runtime: Runtime, monitor: str | None = None, limit: int | None = None, offset: int = 0
) -> list[Version]:
    """Those that have sampled traffic. Newest first within each monitor."""
    if monitor is not None:
        await require_monitor(runtime, monitor)
    return await policy_versions(runtime.db, monitor, limit, offset)


async def require_monitor(runtime: Runtime, name: str) -> None:
    """One that was removed from the configuration still has its history."""
    monitors = runtime.config.monitors
    if name not in monitors and not await policy_versions(runtime.db, name, limit=1):
        raise NotFound(f"there is no monitor {name!r} (configured: {', '.join(monitors) or 'none'})")


def window_start(window: str | None) -> datetime | None:
    try:
        return None if window is None else timestamp(max(0, time.time() - parse_duration(window)))
    except ValueError as error:
        raise BadInput(f"window: {error}") from None


async def resolve_version(runtime: Runtime, reference: str) -> Version:
    """A reference is a grader's name, for its current version, or `NAME@VERSION`, or a version alone."""
    name, _, prefix = reference.partition("@")
    versions = await list_versions(runtime)
    named = [version for version in versions if version.name == name]
    if named and not prefix:
        return next((version for version in named if version.current), named[0])
    candidates, prefix = (named, prefix) if prefix else (versions, name)
    matches = [version for version in candidates if len(prefix) >= 4 and version.version.startswith(prefix)]
    if len({version.version for version in matches}) != 1:
        problem = "matches several versions" if matches else "is no grader or version"
        raise NotFound(f"{reference!r} {problem}; `tracegrade rubric list` shows them all")
    return matches[0]


async def diff_versions(runtime: Runtime, first: str, second: str | None = None) -> Difference:
    """From the first to the second. One alone is compared with its grader's current or previous version."""
    old = await resolve_version(runtime, first)
    new = await resolve_version(runtime, second or old.name)
    if second is None and old.version == new.version:
        others = [
            stored for stored in await list_versions(runtime, old.name) if stored.version != new.version
        ]
        if not others:
            raise NotFound(f"{old.name} has only one version; name another grader to compare it with")
        old = others[0]
    labels = f"{old.name}@{old.version}", f"{new.name}@{new.version}"
    changed = [key for key in old.spec | new.spec if old.spec.get(key, ...) != new.spec.get(key, ...)]
    lines = difflib.unified_diff(_lines(old.spec), _lines(new.spec), *labels, lineterm="")
    return Difference(*labels, sorted(changed), "\n".join(lines))


def _lines(spec: dict[str, Any]) -> list[str]:
    """Text keeps its own lines, so that a diff shows the line of a rubric that changed."""
    lines = []
    for key, value in sorted(spec.items()):
        if isinstance(value, str) and "\n" in value:
            lines += [f"{key}: |", *(f"  {line}" for line in value.split("\n"))]
        else:
            lines += yaml.safe_dump({key: value}, allow_unicode=True, width=2**20).splitlines()
    return lines
