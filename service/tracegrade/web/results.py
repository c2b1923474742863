"""Routes that return a feature's result. Its type gives both the JSON and the OpenAPI schema."""

import functools
import json
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, get_type_hints

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from tracegrade.core.traces.embedded_json import parse_json

# Marks where `DescribedApp` puts a result's schema, once it has all of them and can share their parts.
RESULT_TYPE = "x-result-type"
result_types: list[Any] = []

ERROR_SCHEMA = {"$ref": "#/components/schemas/Error"}


class Json(Response):
    """Encodes msgspec structs and dataclasses directly."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


class ResultRouter(APIRouter):
    """A handler returns its result and is annotated with its type.

    One that returns a `Response` describes it in `responses`, and one that returns None has no body.
    """

    def add_api_route(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        result_type = get_type_hints(endpoint)["return"]
        if not (isinstance(result_type, type) and issubclass(result_type, Response | None)):
            status = options.get("status_code") or 200
            options["responses"] = {status: described(result_type), **(options.get("responses") or {})}
            endpoint = _encoding(endpoint, status)
        # With the plain class, FastAPI adds no media type or schema of its own.
        options |= {"response_class": Response, "response_model": None, "route_class_override": _Route}
        super().add_api_route(path, endpoint, **options)


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_leniently(request: Request) -> Response:
            return await handle(_Request(request.scope, request.receive))

        return handle_leniently


class _Request(Request):
    async def json(self) -> Any:
        """Replaces half of a surrogate pair, which a client leaves when it cuts an emoji and which cannot be stored."""
        body = await self.body()
        return parse_json(body.decode(json.detect_encoding(body)))


def described(result_type: Any, description: str = "Success.") -> dict[str, Any]:
    """An entry for a route's `responses`."""
    result_types.append(result_type)
    schema = {RESULT_TYPE: len(result_types) - 1}
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def refusal(result_type: Any) -> dict[str, Any]:
    """For a status that comes with either this result or a plain error."""
    entry = described(result_type, "Refused.")
    media = entry["content"]["application/json"]
    media["schema"] = {"anyOf": [media["schema"], ERROR_SCHEMA]}
    return entry


def _encoding(handler: Callable[..., Awaitable[Any]], status: int) -> Callable[..., Awaitable[Response]]:
    @functools.wraps(handler)
    async def answer(**arguments: Any) -> Response:
        return Json(await handler(**arguments), status)

    return answer
