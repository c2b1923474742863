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


RuntimeDep = Annotated[Runtime, Depends(_runtime)]
ActorDep = Annotated[Actor, Depends(_actor)]
Limit = Annotated[int, Query(ge=1, le=1000, description="Items in one page.")]
Offset = Annotated[int, Query(ge=0, le=2**31, description="Items to skip.")]
