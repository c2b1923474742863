"""Keeps the ledger small and quick to search."""

import logging

from tracegrade.adapters.store.ledger.upkeep import maintain_ledger
from tracegrade.features.runtime import Runtime

log = logging.getLogger(__name__)


async def tend_ledger(runtime: Runtime) -> None:
    if expired := await maintain_ledger(runtime.db, runtime.config.retention.ledger):
        log.info("expired old rows", extra={"ledger": expired})
