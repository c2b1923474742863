"""The `kafka` section. Addresses and secrets come from the environment, or from files named here."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, HttpUrl, StringConstraints, ValidationInfo, model_validator

from tracegrade.core.schema import Duration, Section


def _beside_the_configuration(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context["locate"](path)) if info.context else path


File = Annotated[Path, AfterValidator(_beside_the_configuration)]
Topic = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]+$", max_length=249)]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]

_PASSWORD_KEYS = {"username", "password_file"}
_SASL_KEYS: dict[Mechanism | None, set[str]] = {
    None: set(),
    "PLAIN": _PASSWORD_KEYS,
    "SCRAM-SHA-256": _PASSWORD_KEYS,
    "SCRAM-SHA-512": _PASSWORD_KEYS,
    "OAUTHBEARER": _PASSWORD_KEYS | {"token_url", "token_file", "scope", "extensions"},
    "AWS_MSK_IAM": {"region"},
}


class KafkaSecurity(Section):
    tls: bool | None = None  # by default, on as soon as anything else here is set
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None
    sasl: Mechanism | None = None
    username: str | None = None  # with `token_url`, the client id
    password_file: File | None = None  # or TRACEGRADE_KAFKA_PASSWORD; with `token_url`, the client secret
    token_url: HttpUrl | None = None
    token_file: File | None = None
    scope: str | None = None
    extensions: dict[str, str] = Field({})
    region: str | None = None

    @property
    def uses_tls(self) -> bool:
        return bool(self.ca_file or self.cert_file or self.sasl) if self.tls is None else self.tls

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        for key in sorted(set().union(*_SASL_KEYS.values()) - _SASL_KEYS[self.sasl]):
            if getattr(self, key):
                raise ValueError(
                    f"`{key}` does not go with `sasl: {self.sasl or 'null'}`; change one of them"
                )
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")
        if not self.uses_tls and (self.ca_file or self.cert_file):
            raise ValueError("certificates are unused with `tls: false`; remove one or the other")
        if self.sasl == "AWS_MSK_IAM" and not self.region:
            raise ValueError("AWS_MSK_IAM needs `region`")
        if self.sasl == "OAUTHBEARER" and bool(self.token_url) == bool(self.token_file):
            raise ValueError("OAUTHBEARER needs either `token_url` or `token_file`")
        if "username" in _SASL_KEYS[self.sasl] and not (self.username or self.token_file):
            raise ValueError(f"{self.sasl} needs `username`")
        return self


class KafkaConfig(Section):
    topics: list[Topic] = Field(["otlp_spans"])
    logs_topics: list[Topic] = Field([])
    keyed: bool = False
    group: Topic = "tracegrade"
    start: Literal["earliest", "latest"] = "earliest"
    session_timeout: Duration = 10
    rekey_topic: Topic = "tracegrade.rekey"
    ingest_topic: Topic = "tracegrade.ingest"
    verdicts_topic: Topic | None = None
    partitions: int | None = Field(None, ge=1)
    replication: int | None = Field(None, ge=1)
    rekey_retention: Duration = 86400
    security: KafkaSecurity = KafkaSecurity()

    @property
    def source_topics(self) -> list[str]:
        return [*self.topics, *self.logs_topics]

    @property
    def own_topics(self) -> list[str]:
        return [self.rekey_topic, self.ingest_topic, *filter(None, [self.verdicts_topic])]

    @model_validator(mode="before")
    @classmethod
    def _name_own_topics_after_the_group(cls, given: Any) -> Any:
        if isinstance(given, dict) and (group := given.get("group")):
            return {"rekey_topic": f"{group}.rekey", "ingest_topic": f"{group}.ingest"} | given
        return given

    @model_validator(mode="after")
    def _topics_are_usable(self) -> Self:
        if self.keyed and (len(self.topics) != 1 or self.logs_topics):
            raise ValueError(
                "`keyed: true` needs exactly one entry in `topics` and none in `logs_topics`, "
                "since a trace must stay in one partition; set `keyed: false`"
            )
        names = [*self.source_topics, *self.own_topics]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"the topic {repeated!r} is named twice; each topic has one use")
        return self
