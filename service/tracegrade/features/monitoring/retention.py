"""Expires what monitoring keeps."""

import time

from tracegrade.adapters.store.buckets import expire_buckets
from tracegrade.adapters.store.canaries import expire_canaries
from tracegrade.adapters.store.database import timestamp
from tracegrade.adapters.store.evidence import expire_evidence
from tracegrade.adapters.store.incidents import expire_incidents
from tracegrade.adapters.store.judge_checks import expire_checks
from tracegrade.adapters.store.profiles import expire_profiles
from tracegrade.adapters.store.watches import expire_unwatched
from tracegrade.features.runtime import Runtime

_SEEDS_KEPT = 30 * 86400


async def expire_monitoring(runtime: Runtime) -> None:
    db, now = runtime.db, time.time()
    keep = min(runtime.config.retention.rates, now)
    await expire_buckets(db, int(now // 60), int(keep // 60))
    await expire_profiles(db, now - runtime.config.retention.samples)
    await expire_unwatched(db, timestamp(now - _SEEDS_KEPT))
    for expire in expire_incidents, expire_checks, expire_evidence, expire_canaries:
        await expire(db, timestamp(now - keep))
