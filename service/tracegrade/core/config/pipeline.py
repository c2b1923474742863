"""The `assembly` and `retention` sections."""

from pydantic import ByteSize, Field

from tracegrade.core.schema import Duration, Section
from tracegrade.core.traces.filters import Filter

_IDLE_PERIODS_IN_PAUSE = 15


class AssemblyConfig(Section):
    quiet: Duration = 10
    idle: Duration = 120
    max_pause: Duration | None = None
    max_age: Duration = 12 * 3600
    entry: Filter | None = None
    parents_filtered: bool = False
    buffer: ByteSize = Field(ByteSize(512 * 2**20), ge=2**20)
    parked: ByteSize = Field(ByteSize(2 * 2**30), ge=2**20)
    inbox: ByteSize = Field(ByteSize(2**30), ge=2**20)

    @property
    def longest_pause(self) -> float:
        return max(self.max_pause or _IDLE_PERIODS_IN_PAUSE * self.idle, self.idle)


class RetentionConfig(Section):
    ledger: Duration = 86400
    samples: Duration = 30 * 86400
    rates: Duration = 400 * 86400
