"""Delivery of verdict events: a loop for each sink, so that an outage holds only its own."""

import asyncio
from functools import partial
from typing import get_args

from tracegrade.core.config.events import SinkName
from tracegrade.features.events.sender import OutboxSender
from tracegrade.features.runtime import Runtime
from tracegrade.serve.supervision import repeat


async def deliver_events(runtime: Runtime, stop: asyncio.Event) -> None:
    async def run(sender: OutboxSender) -> None:
        try:
            await repeat(runtime.pulses, f"{sender.name} events", partial(sender.deliver, stop), 1, stop)
        finally:
            await sender.close()

    await asyncio.gather(*(run(OutboxSender(runtime, name)) for name in get_args(SinkName)))
