"""Connections to model APIs. Each sends one attempt; waiting and retrying are the judge's."""

import logging
import os
import resource
import socket
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from tracegrade.adapters.llm import wire
from tracegrade.adapters.llm.failures import Outage, Rejected, failure
from tracegrade.core.config.judge import JudgeConfig
from tracegrade.core.grading.grader import JudgeGrader
from tracegrade.core.grading.prompt import Prompt
from tracegrade.core.retry_after import retry_after_seconds

if TYPE_CHECKING:
    import aiohttp
    import anthropic
    import httpx2

_FILES_BESIDES_CALLS = 1024
_KEEP_ALIVE = 30
_UNACKNOWLEDGED_MS = 2000
_CREDENTIALS = {
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY",
    "bedrock": "AWS_REGION, the AWS credentials and that tracegrade[bedrock] is installed",
    "vertex": "CLOUD_ML_REGION, the Google credentials and that tracegrade[vertex] is installed",
}


class Provider(ABC):
    def __init__(self, config: JudgeConfig) -> None:
        self._provider = config.provider

    @abstractmethod
    def grading_request(self, grader: JudgeGrader, prompt: Prompt) -> dict[str, Any]: ...

    @abstractmethod
    async def send(self, request: dict[str, Any]) -> wire.Reply:
        """Raises Outage or Rejected."""

    @abstractmethod
    async def close(self) -> None: ...

    def _failure(self, response: "httpx2.Response") -> Outage | Rejected:
        return failure_of(response, self._provider)


def failure_of(response: "httpx2.Response", provider: str) -> Outage | Rejected:
    retry_after = retry_after_seconds(response.headers.get("retry-after"))
    return failure(
        response.status_code, response.content, response.url.host, retry_after, _CREDENTIALS[provider]
    )


class AnthropicProvider(Provider):
    """Anthropic's own API, Bedrock and Vertex, through the anthropic SDK."""

    def __init__(self, config: JudgeConfig) -> None:
        super().__init__(config)
        self._client = anthropic_client(config)
        direct = config.provider == "anthropic"
        self._direct_url = str(self._client.base_url.join("v1/messages")) if direct else None

    def grading_request(self, grader: JudgeGrader, prompt: Prompt) -> dict[str, Any]:
        return wire.messages_request(grader, prompt)

    async def send(self, request: dict[str, Any]) -> wire.Reply:
        import anthropic
        import httpx2

        try:
            if self._direct_url:
                # Bytes and a whole URL skip the SDK's walk over the parameters and its joining of URLs.
                content = msgspec.json.encode(request)
                response = await self._client.post(self._direct_url, cast_to=httpx2.Response, content=content)
            else:  # the clouds' clients rewrite the path and the body
                response = await self._client.post("/v1/messages", cast_to=httpx2.Response, body=request)
        except anthropic.APIStatusError as error:
            raise self._failure(error.response) from None
        except anthropic.APIConnectionError as error:
            raise _unreachable(self._client.base_url.host, error.__cause__ or error) from None
        except Exception as error:  # each cloud's credential library has errors of its own
            message = (
                f"cannot sign in to the judge ({type(error).__name__}); check {_CREDENTIALS[self._provider]}"
            )
            raise Outage(message, "misconfigured") from None
        return wire.read_message(response.content)

    async def close(self) -> None:
        await self._client.close()


class OpenAIProvider(Provider):
    """Any server with OpenAI's Chat Completions. A local one needs no key."""

    def __init__(self, config: JudgeConfig) -> None:
        super().__init__(config)
        base_url, key = (
            config.base_url or os.getenv("OPENAI_BASE_URL"),
            os.getenv("OPENAI_API_KEY", "").strip(),
        )
        if not base_url and not key:
            raise Outage("the judge has no API key; set OPENAI_API_KEY, or judge.base_url", "misconfigured")
        url = urlsplit(base_url or "https://api.openai.com")
        path = (url.path.rstrip("/") or "/v1").removesuffix("/chat/completions")
        self._url = url._replace(path=f"{path}/chat/completions").geturl()
        self._client = _http_client(config)
        self._client.headers["Content-Type"] = "application/json"
        if key:
            self._client.headers["Authorization"] = f"Bearer {key}"
            if "api-version=" in url.query:  # Azure's classic API takes its keys in this header
                self._client.headers["api-key"] = key

    def grading_request(self, grader: JudgeGrader, prompt: Prompt) -> dict[str, Any]:
        return wire.completions_request(grader, prompt)

    async def send(self, request: dict[str, Any]) -> wire.Reply:
        try:
            response = await self._client.post(self._url, content=msgspec.json.encode(request))
        except Exception as error:  # the aiohttp transport lets some of aiohttp's own errors through
            raise _unreachable(urlsplit(self._url).hostname, error) from None
        if not response.is_success:
            raise self._failure(response)
        return wire.read_completion(response.content)

    async def close(self) -> None:
        await self._client.aclose()


def connect(config: JudgeConfig) -> Provider:
    """Raises Outage when the credentials are missing."""
    return OpenAIProvider(config) if config.provider == "openai" else AnthropicProvider(config)


def anthropic_client(config: JudgeConfig) -> "anthropic.AsyncAnthropic":
    import anthropic

    clients: dict[str, Any] = {
        "anthropic": anthropic.AsyncAnthropic,
        "bedrock": anthropic.AsyncAnthropicBedrock,
        "vertex": anthropic.AsyncAnthropicVertex,
    }
    base_url, _, query = (config.base_url or "").partition("?")
    if config.provider == "anthropic":
        base_url = base_url.rstrip("/").removesuffix("/v1")  # the SDK adds it
    try:
        client: anthropic.AsyncAnthropic = clients[config.provider](
            base_url=base_url or None,
            default_query=dict(parse_qsl(query)),
            max_retries=0,
            open_telemetry=False,
            http_client=_http_client(config),
        )
    except (ValueError, anthropic.AnthropicError) as error:
        raise Outage(f"cannot set up the {config.provider} judge: {error}", "misconfigured") from None
    if config.provider == "anthropic" and not (client.api_key or client.auth_token or client.credentials):
        raise Outage("the judge has no API key; set ANTHROPIC_API_KEY", "misconfigured")
    return client


def _http_client(config: JudgeConfig) -> "httpx2.AsyncClient":
    import aiohttp
    import anthropic
    import httpx2

    # These log every call, and at debug level the prompt too.
    for library in ("anthropic", "httpx2"):
        logging.getLogger(library).setLevel(logging.WARNING)
    _allow_open_files(config.max_concurrency + _FILES_BESIDES_CALLS)
    client = anthropic.DefaultAioHttpClient(
        limits=httpx2.Limits(max_connections=config.max_concurrency, keepalive_expiry=_KEEP_ALIVE),
        follow_redirects=False,  # content goes only where the configuration says
    )
    transport: Any = client._transport  # it ignores socket options, but takes a maker of sessions
    transport.client = lambda: aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=config.max_concurrency,
            keepalive_timeout=_KEEP_ALIVE,
            ssl=transport.ssl_context,
            socket_factory=_impatient_socket,
        )
    )
    return client


def _impatient_socket(address: "aiohttp.AddrInfoType") -> socket.socket:
    """A server whose listen queue is full drops requests in silence, and TCP resends ever more rarely."""
    made = socket.socket(*address[:3])
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux only
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MS)
    return made


def _allow_open_files(count: int) -> None:
    """Each call in flight holds a socket, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))


def _unreachable(host: str | None, error: BaseException) -> Outage:
    message = f"cannot reach the judge's server at {host} ({type(error).__name__}); check judge.base_url"
    return Outage(message, "unreachable")
