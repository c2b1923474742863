"""What all routes share: the runtime, the caller's name and paging."""

from typing import Annotated

from fastapi import Depends, Query, Request

from tracegrade.core.actor import Actor
from tracegrade.features.runtime import Runtime


async def _runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


async def _actor(request: Request) -> Actor:
    actor: Actor = request.state.caller.actor
    return actor


async def _reviewer(request: Request) -> Actor | None:
    """Samples are not held for someone who may only look at them."""
    return await _actor(request) if request.state.caller.may_label else None


RuntimeDep = Annotated[Runtime, Depends(_runtime)]
ActorDep = Annotated[Actor, Depends(_actor)]
ReviewerDep = Annotated[Actor | None, Depends(_reviewer)]
Search = Annotated[str | None, Query(description="Words that must all occur, in any case.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="Items in one page.")]
Offset = Annotated[int, Query(ge=0, le=2**31, description="Items to skip.")]
