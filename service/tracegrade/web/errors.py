"""Errors as HTTP answers, in the encoding that the client used."""

import logging

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from google.rpc.status_pb2 import Status
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tracegrade.core.errors import BadInput, NotFound, TooLarge, Unavailable
from tracegrade.features.storage import OUTAGES
from tracegrade.web.console.forms import show_form_again
from tracegrade.web.console.pages import page
from tracegrade.web.results import Json

logger = logging.getLogger(__name__)

PROTOBUF = "application/x-protobuf"
FAULT = "tracegrade failed on this request; its log says where"

_FOR_PROGRAMS = {"api", "v1", "metrics", "healthz", "readyz"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "2"}}
_HEADINGS = {
    400: "That did not work",
    403: "Not allowed",
    404: "Not found",
    413: "Too large",
    503: "Try again soon",
}


def answer_errors(app: FastAPI) -> None:
    for kind in (BadInput, Unavailable, HTTPException, RequestValidationError, ClientDisconnect, *OUTAGES):
        app.add_exception_handler(kind, _answer)
    app.add_exception_handler(Exception, _answer_fault)


def describe(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            return 400, "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        case NotFound():
            return 404, str(error)
        case TooLarge():
            return 413, str(error)
        case BadInput() | ClientDisconnect():
            return 400, str(error)
        case Unavailable():
            return 503, str(error)
    logger.warning("request refused: storage is unavailable", exc_info=error)
    return 503, "storage is unavailable; try again"


def is_page(request: Request) -> bool:
    return request.scope["path"][1:].partition("/")[0] not in _FOR_PROGRAMS


def error_response(request: Request, status: int, message: str) -> Response:
    headers = _HEADERS.get(status)
    if request.headers.get("content-type", "").startswith(PROTOBUF):
        return Response(Status(message=message).SerializeToString(), status, headers, PROTOBUF)
    if is_page(request):
        heading = _HEADINGS.get(status, "Something went wrong")
        return page(request, "error", status, heading=heading, message=message)
    key = "message" if request.scope["path"] in ("/v1/traces", "/v1/logs") else "error"
    return Json({key: message}, status, headers)


async def _answer(request: Request, error: Exception) -> Response:
    status, message = describe(error)
    if is_page(request) and isinstance(error, RequestValidationError):
        message = "; ".join(f"`{problem['loc'][-1]}`: {problem['msg'].lower()}" for problem in error.errors())
    if _may_be_from_form(request, error) and (
        again := await show_form_again(request, error, status, message)
    ):
        return again
    return error_response(request, status, message)


def _may_be_from_form(request: Request, error: Exception) -> bool:
    """A page that does not exist has its own answer, even if a search led to it."""
    if not (is_page(request) and isinstance(error, BadInput | RequestValidationError | Unavailable)):
        return False
    return request.method == "POST" or (bool(request.query_params) and not isinstance(error, NotFound))


async def _answer_fault(request: Request, error: Exception) -> Response:
    """The server logs the error itself. Its text may quote content, so it is not shown."""
    return error_response(request, 500, FAULT)
