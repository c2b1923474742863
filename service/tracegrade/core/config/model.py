"""The whole configuration file."""

from typing import Self

from pydantic import model_validator

from tracegrade.core.config.calibration import CalibrationConfig
from tracegrade.core.config.console import ConsoleConfig
from tracegrade.core.config.datasets import GateConfig, ScheduleConfig, TargetConfig
from tracegrade.core.config.events import EventsConfig, SinkName
from tracegrade.core.config.judge import JudgeConfig
from tracegrade.core.config.kafka import KafkaConfig
from tracegrade.core.config.lanes import LanesConfig
from tracegrade.core.config.monitor import MonitorConfig
from tracegrade.core.config.pipeline import AssemblyConfig, RetentionConfig
from tracegrade.core.grading.specs import GraderSpec
from tracegrade.core.reading.records.mapping import RecordMapping
from tracegrade.core.reading.spans.mapping import SpanMapping
from tracegrade.core.redaction.redactor import RedactionRules
from tracegrade.core.schema import Name, Section


class Config(Section):
    kafka: KafkaConfig = KafkaConfig()
    mapping: RecordMapping | None = None
    spans: SpanMapping | None = None
    assembly: AssemblyConfig = AssemblyConfig()
    retention: RetentionConfig = RetentionConfig()
    redaction: RedactionRules = RedactionRules()
    judge: JudgeConfig = JudgeConfig()
    graders: dict[Name, GraderSpec] = {}
    monitors: dict[Name, MonitorConfig] = {}
    calibration: CalibrationConfig = CalibrationConfig()
    console: ConsoleConfig = ConsoleConfig()
    lanes: LanesConfig = LanesConfig()
    targets: dict[Name, TargetConfig] = {}
    gate: GateConfig = GateConfig()
    schedules: dict[Name, ScheduleConfig] = {}
    events: EventsConfig = EventsConfig()

    @property
    def event_sinks(self) -> list[SinkName]:
        places: dict[SinkName, object] = {
            "otlp": self.events.otlp_endpoint,
            "kafka": self.kafka.verdicts_topic,
            "langfuse": self.events.langfuse,
            "phoenix": self.events.phoenix,
        }
        return [name for name, place in places.items() if place]

    @model_validator(mode="after")
    def _monitors_name_known_graders(self) -> Self:
        for name, monitor in self.monitors.items():
            for grader in (*monitor.graders, *monitor.shadow):
                if grader not in self.graders:
                    known = ", ".join(self.graders) or "none"
                    raise ValueError(
                        f"monitors.{name}.graders: there is no grader {grader!r}; "
                        f"define it under `graders` (defined: {known})"
                    )
        return self

    @model_validator(mode="after")
    def _boosts_name_code_graders(self) -> Self:
        for name, monitor in self.monitors.items():
            code = [grader for grader in monitor.graders if not self.graders[grader].is_judge]
            for boost in monitor.sampling.boost:
                if strangers := boost.when.graders.difference(code):
                    raise ValueError(
                        f"monitors.{name}.sampling.boost: `failed` names {min(strangers)!r}; it takes "
                        f"this monitor's code graders ({', '.join(code) or 'none'})"
                    )
                if boost.when.graders and monitor.scope == "session":
                    raise ValueError(
                        f"monitors.{name}.sampling.boost: `failed` must name one of the monitor's code "
                        f"graders, at trace or span scope, and {min(boost.when.graders)!r} is not one"
                    )
        return self

    @model_validator(mode="after")
    def _sampling_can_take_effect(self) -> Self:
        if unknown := self.judge.budget.reserve.keys() - self.monitors.keys():
            raise ValueError(f"judge.budget.reserve: there is no monitor {min(unknown)!r}")
        for name, monitor in self.monitors.items():
            for boost in monitor.sampling.boost:
                if boost.rate is None and monitor.sampling.rate == 0:
                    raise ValueError(f"monitors.{name}.sampling.boost: at rate 0, give each boost a `rate`")
            if monitor.sampling.segment_floor and not monitor.segment_by:
                raise ValueError(f"monitors.{name}.sampling.segment_floor: set `segment_by` too")
        return self

    @model_validator(mode="after")
    def _feedback_is_no_grader(self) -> Self:
        if "feedback" in self.graders:
            raise ValueError("graders.feedback: this name is taken by end users' feedback; choose another")
        return self

    @model_validator(mode="after")
    def _schedules_name_known_targets_and_graders(self) -> Self:
        for name, schedule in self.schedules.items():
            if schedule.target not in self.targets:
                raise ValueError(f"schedules.{name}.target: define {schedule.target!r} under `targets`")
            if unknown := set(schedule.graders) - self.graders.keys():
                raise ValueError(f"schedules.{name}.graders: define {min(unknown)!r} under `graders`")
        return self
