"""One entry under `monitors`."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from tracegrade.core.config.alerting import AlertingKeys
from tracegrade.core.config.datasets import HarvestConfig
from tracegrade.core.config.sampling import SamplingConfig
from tracegrade.core.config.segments import check_segment
from tracegrade.core.schema import Duration, Name
from tracegrade.core.traces.filters import FieldPath, Filter

MAX_DIMENSIONS = 5


class MonitorConfig(AlertingKeys):
    where: Filter | None = None
    exclude: Filter | None = None
    scope: Literal["trace", "span", "session"] = "trace"
    session_idle: Duration = 1800
    graders: list[Name] = Field(min_length=1)
    shadow: dict[Name, Name] = {}  # a candidate grader -> the live grader it may replace
    sampling: SamplingConfig = SamplingConfig()
    segment_by: list[FieldPath] = Field([], max_length=MAX_DIMENSIONS)
    keep_per_minute: int = Field(60, ge=0)  # unjudged failures to keep, for each consumer; passes get a sixth
    feedback: bool = False  # end users' feedback on its traces is a series too
    topics: bool = False  # learn what its users ask about, and notice new subjects
    harvest: HarvestConfig | None = None

    @field_validator("segment_by", mode="before")
    @classmethod
    def _one_field_or_several(cls, fields: object) -> object:
        return [] if fields is None else fields if isinstance(fields, list) else [fields]

    @field_validator("segment_by")
    @classmethod
    def _segments_are_not_content(cls, paths: list[FieldPath]) -> list[FieldPath]:
        for path in paths:
            check_segment(path)
            if paths.count(path) > 1:
                raise ValueError(f"`{path}` is named twice")
        return paths

    @property
    def dimension_fields(self) -> list[str]:
        return [path.source for path in self.segment_by]

    @model_validator(mode="after")
    def _names_its_own_graders(self) -> Self:
        for live in self.shadow.values():
            if live not in self.graders:
                raise ValueError(
                    f"`shadow` maps a candidate to one of this monitor's graders, and {live!r} is not one"
                )
        for key, rule in (("where", self.where), ("exclude", self.exclude)):
            if rule and rule.graders:
                raise ValueError(
                    f"`failed` cannot be used in `{key}`, which comes before grading; use it in a boost"
                )
        return self
