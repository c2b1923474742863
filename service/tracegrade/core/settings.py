"""Where things are, and secrets. `adapters.environment.read_settings` fills these from the environment."""

from ipaddress import ip_network
from pathlib import Path

from pydantic import BaseModel, IPvAnyNetwork, SecretStr, field_validator

from tracegrade.core.errors import BadInput


class Settings(BaseModel):
    home: Path
    database_url: SecretStr | None = None
    installation: str | None = None  # a name, so that no other installation is taken for an update of this
    private_database: bool = True  # off in containers, where a private cluster would vanish with the pod
    kafka_bootstrap_servers: str | None = None
    kafka_password: SecretStr | None = None
    api_token: SecretStr | None = None  # may do everything
    ingest_token: SecretStr | None = None
    read_token: SecretStr | None = None
    secret_key: SecretStr | None = None  # keys the hashes of ids; by default made once and kept in PostgreSQL
    trusted_proxies: list[IPvAnyNetwork] = []  # whose `user_header` is believed
    user_header: str = "X-Forwarded-User"
    vectors: str = "hub"  # or `ngrams`, or a folder that holds a model
    log_level: str = "INFO"

    @field_validator("trusted_proxies", mode="before")
    @classmethod
    def _comma_separated(cls, given: object) -> object:
        if not isinstance(given, str):
            return given
        try:
            return [ip_network(part) for part in given.replace(",", " ").split()]
        except ValueError as error:
            raise BadInput(f"TRACEGRADE_TRUSTED_PROXIES: {error}") from None
