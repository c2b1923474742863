"""One grader version in full: its siblings, how it differs from another, and the verdicts that it flips."""

from collections.abc import Mapping

from msgspec import Struct

from tracegrade.adapters.store.database import Executor
from tracegrade.core.config.model import Config
from tracegrade.core.grading.grader import Grader
from tracegrade.features.rubrics.shadow import ShadowReport, shadow_reports
from tracegrade.features.rubrics.versions import (
    Difference,
    GraderVersion,
    diff_versions,
    list_versions,
    resolve_version,
)

MOST_COMPARED = 10_000


class VersionDetails(Struct):
    version: GraderVersion
    versions: list[GraderVersion]  # of the same grader
    everything: list[GraderVersion]
    difference: Difference | None
    reports: list[ShadowReport]


async def version_details(
    db: Executor,
    config: Config,
    graders: Mapping[str, Grader],
    reference: str,
    *,
    against: str | None,
    window: str,
    limit: int,
    offset: int,
) -> VersionDetails:
    """By default a version is compared with the live grader that it shadows, or else the version before."""
    version = await resolve_version(db, graders, reference)
    everything = (await list_versions(db, graders)).versions
    own = [each for each in everything if each.name == version.name]
    likely = [
        *(m.shadow[version.name] for m in config.monitors.values() if version.name in m.shadow),
        *(each.reference for each in own if each.created_at < version.created_at),
    ]
    against = against or next(iter(likely), None)
    difference = await diff_versions(db, graders, against, version.reference) if against else None
    shadows = await shadow_reports(
        db, config, graders, version.reference, None, window, limit, offset, MOST_COMPARED
    )
    return VersionDetails(version, own, everything, difference, shadows.reports)
