"""Finding, listing and comparing versions of graders and policies."""

import difflib
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from tracegrade.adapters.python_host.host import ChildProcessHost
from tracegrade.adapters.store.database import Executor
from tracegrade.adapters.store.versions import Version, find_version, grader_versions, policy_versions
from tracegrade.core.config.document import yaml_text
from tracegrade.core.config.model import Config
from tracegrade.core.errors import BadInput, NotFound
from tracegrade.core.grading.grader import Grader
from tracegrade.core.grading.revisions import StoredSpec
from tracegrade.core.grading.specs import grader_from_spec
from tracegrade.core.versions import content_version


class GraderVersion(Version):
    current: bool  # the configuration has it
    type: str
    model: str | None  # a judge's

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


class GraderVersions(msgspec.Struct):
    versions: list[GraderVersion]


class Policies(msgspec.Struct):
    policies: list[Version]


class Difference(msgspec.Struct):
    old: str
    new: str
    changed: list[str]  # keys of the specification
    diff: str


def rebuild_grader(graders: Mapping[str, Grader], name: str, spec: StoredSpec) -> Grader:
    """A configured grader serves if it is the same: a Python one knows where its imports are."""
    version = content_version(spec)
    if (configured := graders.get(name)) and configured.version == version:
        return configured
    try:
        return grader_from_spec(name, spec, ChildProcessHost(Path.cwd()))
    except (ValueError, BadInput):
        raise BadInput(f"{name}@{version} cannot be rebuilt by this release of tracegrade") from None


async def grader_of_version(db: Executor, graders: Mapping[str, Grader], version: str) -> Grader:
    """Raises BadInput if the version is not stored, or can no longer be built."""
    for grader in graders.values():
        if grader.version == version:
            return grader
    stored = await find_version(db, version)
    if stored is None:
        raise NotFound(f"grader version {version} is not stored")
    return rebuild_grader(graders, stored.name, stored.spec)


async def list_versions(
    db: Executor,
    graders: Mapping[str, Grader],
    grader: str | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> GraderVersions:
    """Stored versions and configured ones that have not been used yet. Newest first within each grader."""
    stored = await grader_versions(db, grader)
    configured = {(name, each.version): each for name, each in graders.items() if grader in (None, name)}
    unused = configured.keys() - {(each.name, each.version) for each in stored}
    new = [Version(*key, datetime.now(UTC), configured[key].spec) for key in unused]
    if grader is not None and not stored and not new:
        raise NotFound(f"there is no grader {grader!r}; `tracegrade rubric list` shows them all")
    page = sorted([*new, *stored], key=lambda each: each.name)[offset:][:limit]
    return GraderVersions(
        [
            GraderVersion(
                **msgspec.structs.asdict(each),
                current=(each.name, each.version) in configured,
                type=each.spec["type"],
                model=each.spec.get("model"),
            )
            for each in page
        ]
    )


async def list_policies(
    db: Executor, config: Config, monitor: str | None = None, limit: int | None = None, offset: int = 0
) -> Policies:
    """Those that have sampled traffic. Newest first within each monitor."""
    if monitor is not None:
        await require_monitor(db, config, monitor)
    return Policies(await policy_versions(db, monitor, limit, offset))


async def require_monitor(db: Executor, config: Config, name: str) -> None:
    """One that was removed from the configuration still has its history."""
    if name not in config.monitors and not await policy_versions(db, name, limit=1):
        raise NotFound(f"there is no monitor {name!r} (configured: {', '.join(config.monitors) or 'none'})")


async def resolve_version(db: Executor, graders: Mapping[str, Grader], reference: str) -> GraderVersion:
    """A reference is a grader's name, for its current version, or `NAME@VERSION`, or a version alone."""
    name, _, prefix = reference.partition("@")
    versions = (await list_versions(db, graders)).versions
    named = [version for version in versions if version.name == name]
    if named and not prefix:
        return next((version for version in named if version.current), named[0])
    candidates, prefix = (named, prefix) if prefix else (versions, name)
    matches = [version for version in candidates if len(prefix) >= 4 and version.version.startswith(prefix)]
    if len({version.version for version in matches}) != 1:
        problem = "matches several versions" if matches else "is no grader or version"
        raise NotFound(f"{reference!r} {problem}; `tracegrade rubric list` shows them all")
    return matches[0]


async def diff_versions(
    db: Executor, graders: Mapping[str, Grader], first: str, second: str | None = None
) -> Difference:
    """From the first to the second. One alone is compared with its grader's current or previous version."""
    old = await resolve_version(db, graders, first)
    new = await resolve_version(db, graders, second or old.name)
    if second is None and old.version == new.version:
        others = [
            stored
            for stored in (await list_versions(db, graders, old.name)).versions
            if stored.version != new.version
        ]
        if not others:
            raise NotFound(f"{old.name} has only one version; name another grader to compare it with")
        old = others[0]
    labels = old.reference, new.reference
    changed = [key for key in old.spec | new.spec if old.spec.get(key, ...) != new.spec.get(key, ...)]
    lines = difflib.unified_diff(_lines(old.spec), _lines(new.spec), *labels, lineterm="")
    return Difference(*labels, sorted(changed), "\n".join(lines))


def _lines(spec: StoredSpec) -> list[str]:
    """Text keeps its own lines, so that a diff shows the line of a rubric that changed."""
    lines = []
    for key, value in sorted(spec.items()):
        if isinstance(value, str) and "\n" in value:
            lines += [f"{key}: |", *(f"  {line}" for line in value.split("\n"))]
        else:
            lines += yaml_text({key: value}).splitlines()
    return lines
