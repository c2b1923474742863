"""A monitor's settings with its graders resolved, and the version that names them."""

from collections.abc import Mapping

from tracegrade.core.config.monitor import MonitorConfig
from tracegrade.core.grading.grader import Grader
from tracegrade.core.pipeline.dimensions import Dimensions
from tracegrade.core.pipeline.effects import Origin, Profile, SeriesAttribution
from tracegrade.core.versions import content_version

_POLICY_KEYS = {"where", "exclude", "scope", "session_idle", "sampling"}


def tool_series(config: MonitorConfig, graders: Mapping[str, Grader]) -> str:
    """The grader whose series carries the monitor's tool use: the first that sees every unit, if one does."""
    return min(config.graders, key=lambda name: graders[name].is_judge)


class Policy:
    def __init__(self, name: str, config: MonitorConfig, graders: Mapping[str, Grader]) -> None:
        self.monitor = name
        self.config = config
        self.spec = {"monitor": name} | config.model_dump(
            mode="json", include=_POLICY_KEYS, exclude_defaults=True
        )
        self.version = content_version(self.spec)
        # A candidate counts under its live grader's name, so that it can seed that series.
        self.graders: list[tuple[str, Origin, Grader]] = [
            *((live, "live", graders[live]) for live in dict.fromkeys(config.graders)),
            *((live, "shadow", graders[candidate]) for candidate, live in config.shadow.items()),
        ]
        self.code = [(name, origin, g) for name, origin, g in self.graders if not g.is_judge]
        self.judges = [(name, origin, g) for name, origin, g in self.graders if g.is_judge]
        self._tool_series = tool_series(config, graders)

    def attribution(
        self,
        name: str,
        origin: Origin,
        grader: Grader,
        time: float,
        dimensions: Dimensions,
        weight: float,
        cluster: int | None,
        profile: Profile | None = None,
    ) -> SeriesAttribution:
        return SeriesAttribution(
            monitor=self.monitor,
            grader=name,
            grader_version=grader.version,
            policy_version=self.version,
            time=time,
            segment=dimensions[0][1] if dimensions else "",
            dimensions=dimensions,
            weight=weight,
            cluster=cluster,
            origin=origin,
            rated=grader.rated,
            profile=profile,
            counts_tools=profile is not None and name == self._tool_series,
        )
