"""Each route says which right it needs, with `@needs(Right.READ)` under its router's decorator."""

from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import Request
from starlette.exceptions import HTTPException

from tracegrade.core.rights import Right as Right

_ATTRIBUTE = "needed_right"

Handler = TypeVar("Handler", bound=Callable[..., Any])


def needs(right: Right) -> Callable[[Handler], Handler]:
    def declare(handler: Handler) -> Handler:
        setattr(handler, _ATTRIBUTE, right)
        return handler

    return declare


def declared_right(handler: Callable[..., Any]) -> Right | None:
    right: Right | None = getattr(handler, _ATTRIBUTE, None)
    return right


async def check_right(request: Request) -> None:
    """Runs before every route. One that declares nothing is refused to all but an admin."""
    needed = declared_right(request.scope["endpoint"])
    if needed is not Right.NONE and (needed or Right.ALL) not in (caller := request.state.caller).rights:
        raise HTTPException(403, f"the {caller.role} may not do this")
