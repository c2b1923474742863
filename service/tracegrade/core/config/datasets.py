"""Harvest rules, run targets, the gate and scheduled runs."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from tracegrade.core.config.lanes import Cron
from tracegrade.core.schema import Duration, Fraction, Name, Section

MAX_TRIALS = 100

Rule = Literal["failure", "feedback", "overrule", "disagreement", "near_threshold"]


class HarvestConfig(Section):
    dataset: Name
    rules: list[Rule] = ["failure", "feedback", "overrule"]
    margin: Fraction = 0.1  # how close to its threshold a score is `near_threshold`
    controls: float = Field(0, ge=0)  # passing cases for each hard one
    review: bool = False
    max_cases: int = Field(5000, ge=1)
    max_per_hour: int = Field(500, ge=1)


class TargetConfig(Section):
    """A version of the application that a run can call."""

    command: list[str] | None = Field(None, min_length=1)
    url: str | None = None
    token_env: str | None = None  # the variable that holds the URL's bearer token
    model: str | None = None
    prompt: str | None = None  # the model's system prompt
    recordings: bool = False  # a command or URL also gets each case's recorded tool calls
    timeout: Duration = 60
    concurrency: int = Field(8, ge=1, le=256)

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        if url is not None and not (urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname):
            raise ValueError("write a URL like https://host/path")
        return url

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.command, self.url, self.model)) != 1:
            raise ValueError("a target is exactly one of `command`, `url` and `model`")
        if self.prompt is not None and self.model is None:
            raise ValueError("`prompt` needs a `model`")
        if self.token_env is not None and self.url is None:
            raise ValueError("`token_env` needs a `url`")
        return self

    def without_secrets(self) -> Self:
        """A command's arguments, and a URL's user and query, may hold credentials."""
        if self.url:
            url = urlsplit(self.url)
            return self.model_copy(
                update={"url": f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"}
            )
        return self.model_copy(update={"command": self.command and self.command[:1]})


class Limits(Section):
    min_pass_rate: Fraction | None = None
    max_broke: int | None = Field(None, ge=0)


class GateConfig(Limits):
    graders: dict[Name, Limits] = {}
    max_missing: Fraction = 0.05  # of a run's cases, ending in `error` or `unknown`
    max_untested: Fraction = 0.05  # of the dataset's cases, added or edited since the run
    max_age: Duration = 7 * 86400
    datasets: list[Name] = []  # that a version must pass to become active; by default, all that it was run on
    owners: list[str] = []  # who may override; by default, anyone with full access


class ScheduleConfig(Section):
    cron: Cron
    dataset: Name
    target: Name
    version: str | None = None  # by default, the active version
    graders: list[Name] = []
    category: str | None = None
    trials: int = Field(1, ge=1, le=MAX_TRIALS)
