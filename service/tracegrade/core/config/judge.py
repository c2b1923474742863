"""The `judge` section."""

from typing import Annotated, Literal

from pydantic import Field, HttpUrl, JsonValue, field_validator, model_validator

from tracegrade.core.config.budget import BudgetConfig
from tracegrade.core.grading.judge_settings import JudgeSettings
from tracegrade.core.grading.prompt import INSTRUCTIONS
from tracegrade.core.grading.revisions import StoredSpec
from tracegrade.core.schema import Duration, Section

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class PriceConfig(Section):
    """Dollars for a million tokens."""

    input: Dollars
    output: Dollars


class JudgeConfig(Section):
    provider: Literal["anthropic", "bedrock", "vertex", "openai"] = "anthropic"
    model: str = Field("claude-haiku-5-5", min_length=1)
    base_url: str | None = None
    max_tokens: int = Field(2048, ge=1)  # thinking counts against it
    max_input_chars: int = Field(300_000, ge=1)
    parameters: dict[str, JsonValue] = {}  # added to each request; null takes a key out
    prices: dict[str, PriceConfig] = {}  # by model, in place of the listed price
    max_concurrency: int = Field(1280, ge=1)
    timeout: Duration = 60  # for one attempt
    deadline: Duration = 120  # for a call with all its waits and retries
    budget: BudgetConfig = BudgetConfig()

    def grader_settings(self, redaction: StoredSpec) -> JudgeSettings:
        """The part of this section that shapes verdicts, and so is in each judge's version."""
        shaping = self.model_dump(include=set(JudgeSettings.model_fields))
        return JudgeSettings(**shaping, instructions=INSTRUCTIONS, redaction=redaction)

    @field_validator("base_url")
    @classmethod
    def _is_a_url(cls, url: str | None) -> str | None:
        if url is not None and not url.startswith(("http://", "https://")):
            raise ValueError("write a URL that starts with http:// or https://")
        return url and str(HttpUrl(url)).rstrip("/")

    @model_validator(mode="after")
    def _names_the_providers_model(self) -> "JudgeConfig":
        if self.provider in ("openai", "bedrock") and "model" not in self.model_fields_set:
            raise ValueError(f"provider {self.provider} has no default model; set `model`")
        return self
