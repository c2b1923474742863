"""The overview, each monitor's page, and the record of changes."""

from fastapi import APIRouter, Request, Response
from msgspec import structs

from tracegrade.core.window import parse_rate_window
from tracegrade.features.reports.listings import recent_changes
from tracegrade.features.reports.overview import monitor_report, overview
from tracegrade.web.console.pages import PAGE_AND_ONE, is_https, page
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import Offset, RuntimeDep

router = APIRouter()


@router.get("/")
@needs(Right.READ)
async def home(request: Request, runtime: RuntimeDep, window: str | None = None) -> Response:
    report = structs.asdict(await overview(runtime, parse_rate_window(window)))
    scheme = "https" if is_https(request) else "http"
    return page(
        request,
        "overview",
        **report,
        window=window,
        monitors=runtime.config.monitors,
        address=f"{scheme}://{request.url.netloc}",
    )


@router.get("/monitors/{name}")
@needs(Right.READ)
async def monitor(request: Request, runtime: RuntimeDep, name: str, window: str | None = None) -> Response:
    report = structs.asdict(await monitor_report(runtime, name, parse_rate_window(window)))
    settings = runtime.config.monitors.get(name)
    return page(request, "monitor", **report, name=name, settings=settings, window=window)


@router.get("/changes")
@needs(Right.READ)
async def changes(request: Request, runtime: RuntimeDep, offset: Offset = 0) -> Response:
    found = await recent_changes(runtime.db, PAGE_AND_ONE, offset)
    return page(request, "changes", changes=found, offset=offset)
