"""Compares two values of a field, and lists the canaries that have been watched."""

from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from starlette.datastructures import ImmutableMultiDict

from tracegrade.core.canary.model import COLUMNS, Question
from tracegrade.features.canaries.live import compare_canary, watch_canary, watched_canaries
from tracegrade.web.console.pages import PAGE_AND_ONE, go, page
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import Offset, RuntimeDep

router = APIRouter()


@router.get("/canaries")
@needs(Right.READ)
async def canaries(request: Request, runtime: RuntimeDep, offset: Offset = 0) -> Response:
    question = _question(request.query_params) if "candidate" in request.query_params else None
    monitors = runtime.config.monitors
    return page(
        request,
        "canaries",
        question=question,
        answer=await compare_canary(runtime, question) if question else None,
        judges={name for name, grader in runtime.graders.items() if grader.is_judge},
        watched=await watched_canaries(runtime.db, PAGE_AND_ONE, offset),
        offset=offset,
        monitors=list(monitors),
        fields=dict.fromkeys(field for monitor in monitors.values() for field in monitor.dimension_fields),
        columns=COLUMNS,
        address=_address,
    )


@router.post("/canaries")
@needs(Right.RUN)
async def share(request: Request, runtime: RuntimeDep) -> Response:
    question = _question(await request.form())
    answer = await watch_canary(runtime, question)
    notice = "Judge calls are shared evenly for the next 15 minutes." if answer.sharing_judge_calls else ""
    return go(_address(question.model_dump(exclude_defaults=True)), notice)


def _question(given: ImmutableMultiDict[str, Any]) -> Question:
    lists = "graders", "higher_is_better"
    return Question.of(
        **{
            key: given.getlist(key) if key in lists else given.get(key) or None
            for key in Question.model_fields
        }
    )


def _address(question: dict[str, Any]) -> str:
    return f"/canaries?{urlencode(question, doseq=True)}"
