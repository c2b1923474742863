"""The `events` section: verdicts, sent on to the user's own systems."""

from typing import Literal

from pydantic import Field, HttpUrl, field_validator

from tracegrade.core.schema import Section

SinkName = Literal["otlp", "kafka", "langfuse", "phoenix"]


class ScoreStoreConfig(Section):
    url: HttpUrl
    explanations: bool = False  # they may quote the trace

    @field_validator("url")
    @classmethod
    def _is_a_base_url(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password or url.query or url.fragment:
            raise ValueError("give only the server's address; its keys come from the environment")
        return url


class EventsConfig(Section):
    otlp_endpoint: HttpUrl | None = None
    langfuse: ScoreStoreConfig | None = None
    phoenix: ScoreStoreConfig | None = None
    max_pending: int = Field(1_000_000, ge=1, lt=2**63)  # verdicts that may wait for each sink

    @field_validator("otlp_endpoint")
    @classmethod
    def _is_a_logs_url(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.username or url.password):
            raise ValueError("put credentials in OTEL_EXPORTER_OTLP_LOGS_HEADERS, not in the URL")
        if url and url.path == "/" and not (url.query or url.fragment):
            return HttpUrl(f"{url}v1/logs")
        return url
