"""Logging in and out."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from tracegrade.core.actor import MAX_NAME_LENGTH
from tracegrade.core.errors import BadInput
from tracegrade.features.access.logins import LOGIN_SECONDS, end_login
from tracegrade.web.console.pages import Text, go, is_https, page
from tracegrade.web.identity import COOKIE, Identities
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import RuntimeDep

router = APIRouter()


@router.get("/login")
@needs(Right.NONE)
async def login_form(request: Request, target: Annotated[str, Query(alias="next")] = "/") -> Response:
    if not request.app.state.identities.needs_token:
        return go(target)
    return page(request, "login", target=target, name="", problem=None)


@router.post("/login")
@needs(Right.NONE)
async def log_in(
    request: Request,
    token: Text = "",
    name: Annotated[str, Form(max_length=MAX_NAME_LENGTH)] = "",
    target: Text = "/",
) -> Response:
    identities: Identities = request.app.state.identities
    name = name.strip() or request.state.caller.person or ""
    try:
        cookie = await identities.log_in(token, name)
    except BadInput as error:
        return page(request, "login", 400, target=target, name=name, problem=str(error))
    response = go(target)
    secure = is_https(request)
    # Lax, so that an alert's link arrives logged in.
    response.set_cookie(COOKIE, cookie, LOGIN_SECONDS, secure=secure, httponly=True, samesite="lax")
    return response


@router.post("/logout")
@needs(Right.NONE)
async def log_out(request: Request, runtime: RuntimeDep) -> Response:
    if login := request.state.caller.login:
        await end_login(runtime.db, login)
    response = go("/login")
    response.delete_cookie(COOKIE)
    return response
