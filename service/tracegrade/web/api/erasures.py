from tracegrade.core.schema import Section
from tracegrade.features.privacy.erasure import ErasureReceipt, erase_content
from tracegrade.web.results import ResultRouter
from tracegrade.web.rights import Right, needs
from tracegrade.web.shell import ActorDep, RuntimeDep

router = ResultRouter(tags=["privacy"])


class Erasure(Section):
    """Exactly one id. It travels in the body, which access logs leave out."""

    user: str | None = None
    session: str | None = None
    trace: str | None = None


@router.post("/erasures")
@needs(Right.CHANGE)
async def erase(erasure: Erasure, runtime: RuntimeDep, actor: ActorDep) -> ErasureReceipt:
    """Remove a user's, session's or trace's content everywhere, and return a receipt."""
    return await erase_content(runtime.db, runtime.redactor, actor, **erasure.model_dump())
