"""Settings that come from the environment: where things are, and secrets."""

from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, IPvAnyNetwork, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from tracegrade.core.errors import BadInput


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TRACEGRADE_", env_ignore_empty=True, extra="ignore")

    home: Path = Field(default_factory=lambda: Path.home() / ".tracegrade")
    database_url: SecretStr | None = None
    private_database: bool = True  # off in containers, where a private cluster would vanish with the pod
    kafka_bootstrap_servers: str | None = None
    kafka_password: SecretStr | None = None
    api_token: SecretStr | None = None  # may do everything
    ingest_token: SecretStr | None = None
    read_token: SecretStr | None = None
    secret_key: SecretStr | None = None  # keys the hashes of ids; by default made once and kept in PostgreSQL
    trusted_proxies: Annotated[list[IPvAnyNetwork], NoDecode] = []  # whose `user_header` is believed
    user_header: str = "X-Forwarded-User"
    log_level: str = "INFO"

    def __init__(self, **given: Any) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            [first, *_] = error.errors()
            raise BadInput(f"TRACEGRADE_{str(first['loc'][0]).upper()}: {first['msg']}") from None

    @field_validator("trusted_proxies", mode="before")
    @classmethod
    def _comma_separated(cls, given: object) -> object:
        if not isinstance(given, str):
            return given
        try:
            return [ip_network(part) for part in given.replace(",", " ").split()]
        except ValueError as error:
            raise BadInput(f"TRACEGRADE_TRUSTED_PROXIES: {error}") from None
