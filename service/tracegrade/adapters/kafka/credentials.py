"""Certificates, passwords and tokens for Kafka."""

import asyncio
import ssl
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import aiohttp
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError
from faststream.security import BaseSecurity, SASLOAuthBearer, SASLPlaintext, SASLScram256, SASLScram512

from tracegrade.core.config.kafka import KafkaSecurity
from tracegrade.core.errors import BadInput
from tracegrade.core.settings import Settings

_WITH_PASSWORD = {"PLAIN": SASLPlaintext, "SCRAM-SHA-256": SASLScram256, "SCRAM-SHA-512": SASLScram512}

Fetch = Callable[[], Awaitable[tuple[str, float]]]  # a token, and the seconds for which it holds


def broker_security(config: KafkaSecurity, settings: Settings) -> BaseSecurity:
    context = _tls_context(config) if config.uses_tls else None
    if config.sasl is None:
        return BaseSecurity(context)
    if config.sasl in _WITH_PASSWORD and config.username:
        return _WITH_PASSWORD[config.sasl](config.username, _password(config, settings), context)
    return SASLOAuthBearer(context)


def token_provider(config: KafkaSecurity, settings: Settings) -> "RefreshingToken | None":
    if config.region:
        return RefreshingToken(_msk_signer(config.region), {})
    if config.token_file:
        _read_secret(config.token_file)
        return RefreshingToken(partial(_token_from_file, config.token_file), config.extensions)
    if config.token_url:
        _password(config, settings)
        return RefreshingToken(partial(_token_from_url, config, settings), config.extensions)
    return None


class RefreshingToken(AbstractTokenProvider):  # type: ignore[misc]
    """Asked at each new connection, which is enough: a broker closes one whose token has expired."""

    def __init__(self, fetch: Fetch, extensions: dict[str, str]) -> None:
        self._fetch, self._extensions = fetch, extensions
        self._token, self._refresh_at = "", 0.0
        self._lock = asyncio.Lock()

    async def token(self) -> str:
        async with self._lock:
            if time.monotonic() >= self._refresh_at:
                try:
                    self._token, lifetime = await self._fetch()
                except Exception as error:
                    # Any other exception would end aiokafka's background tasks instead of being retried.
                    reason = str(error) or type(error).__name__
                    raise KafkaConnectionError(f"cannot get a token for Kafka: {reason}") from error
                self._refresh_at = time.monotonic() + lifetime / 2
            return self._token

    def extensions(self) -> dict[str, str]:
        return self._extensions


async def _token_from_file(path: Path) -> tuple[str, float]:
    return _read_secret(path), 0


async def _token_from_url(config: KafkaSecurity, settings: Settings) -> tuple[str, float]:
    """OAuth's client credentials grant."""
    form = {"grant_type": "client_credentials"} | ({"scope": config.scope} if config.scope else {})
    headers = {"Authorization": aiohttp.encode_basic_auth(config.username or "", _password(config, settings))}
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(10), raise_for_status=True) as session,
        session.post(str(config.token_url), data=form, headers=headers) as response,
    ):
        grant = await response.json()
    return grant["access_token"], float(grant.get("expires_in", 0))


def _msk_signer(region: str) -> Fetch:
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    except ImportError as error:
        raise BadInput("AWS_MSK_IAM needs tracegrade's `msk` extra: pip install '.[msk]'") from error

    async def sign() -> tuple[str, float]:
        token, _ = await asyncio.to_thread(MSKAuthTokenProvider.generate_auth_token, region)
        return token, 0  # signing is local, and the credentials behind a token may expire before it does

    return sign


def _tls_context(config: KafkaSecurity) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
    except OSError as error:
        raise BadInput(f"kafka.security.ca_file: cannot load {config.ca_file} as PEM: {error}") from error
    if config.cert_file:
        try:
            context.load_cert_chain(config.cert_file, config.key_file, password="")  # never prompt
        except OSError as error:
            raise BadInput(
                f"kafka.security.cert_file: {config.cert_file} needs an unencrypted PEM key: {error}"
            ) from error
    return context


def _password(config: KafkaSecurity, settings: Settings) -> str:
    if config.password_file:
        return _read_secret(config.password_file)
    if settings.kafka_password:
        return settings.kafka_password.get_secret_value()
    raise BadInput(f"{config.sasl} needs TRACEGRADE_KAFKA_PASSWORD or kafka.security.password_file")


def _read_secret(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise BadInput(f"kafka.security: cannot read {path} as text: {type(error).__name__}") from error
