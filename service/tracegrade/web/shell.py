"""What all routes share: the runtime, the caller's name and paging."""

from typing import Annotated

from fastapi import Depends, Query, Request

from tracegrade.features.runtime import Runtime


async def _runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


async def _actor(request: Request) -> str:
    actor: str = request.state.caller.actor
    return actor


RuntimeDep = Annotated[Runtime, Depends(_runtime)]
Actor = Annotated[str, Depends(_actor)]
Limit = Annotated[int, Query(ge=1, le=1000, description="Items in one page.")]
Offset = Annotated[int, Query(ge=0, le=2**31, description="Items to skip.")]
