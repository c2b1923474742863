"""What all routes share: the runtime, the caller's name and paging."""

from typing import Annotated

from fastapi import Depends, Query, Request

from tracegrade.core import actor as actors
from tracegrade.features.runtime import Runtime


async def _runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


async def _actor(request: Request) -> actors.Actor:
    actor: actors.Actor = request.state.caller.actor
    return actor


async def _actor_name(request: Request) -> str:
    return (await _actor(request)).name


RuntimeDep = Annotated[Runtime, Depends(_runtime)]
ActorDep = Annotated[actors.Actor, Depends(_actor)]
Actor = Annotated[str, Depends(_actor_name)]
Limit = Annotated[int, Query(ge=1, le=1000, description="Items in one page.")]
Offset = Annotated[int, Query(ge=0, le=2**31, description="Items to skip.")]
