"""The HTTP application."""

import importlib
import pkgutil
from importlib.metadata import version

from fastapi import Depends, FastAPI

from tracegrade.features.intake.accept import Intake
from tracegrade.features.intake.transport import Transport
from tracegrade.features.reports.metrics import QualityMetrics
from tracegrade.features.runtime import Runtime
from tracegrade.web import api, probes
from tracegrade.web.access import Access
from tracegrade.web.errors import answer_errors
from tracegrade.web.identity import Identities
from tracegrade.web.limits import BodyLimits, UploadRoom
from tracegrade.web.openapi import DescribedApp
from tracegrade.web.rights import check_right


def build_app(
    runtime: Runtime, transport: Transport, condition: probes.Condition, *, api_role: bool
) -> FastAPI:
    app = DescribedApp(
        title="tracegrade",
        version=version("tracegrade"),
        openapi_url="/api/openapi.json" if api_role else None,
        docs_url=None,  # both viewers load their scripts from elsewhere
        redoc_url=None,
        dependencies=[Depends(check_right)],
    )
    app.state.runtime, app.state.transport, app.state.condition = runtime, transport, condition
    app.state.intake, app.state.upload_room = Intake(transport), UploadRoom()
    app.state.quality_metrics = QualityMetrics(runtime)
    app.state.identities = Identities(runtime)
    app.include_router(probes.router)
    if api_role:
        from tracegrade.web import intake
        from tracegrade.web.console.routes import mount_console

        app.include_router(intake.router)
        for module in pkgutil.iter_modules(api.__path__):
            app.include_router(importlib.import_module(f"{api.__name__}.{module.name}").router, prefix="/api")
        mount_console(app)
    answer_errors(app)
    app.add_middleware(BodyLimits, room=app.state.upload_room)
    app.add_middleware(Access, identities=app.state.identities)
    return app
