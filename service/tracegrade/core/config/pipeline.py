"""The `assembly` and `retention` sections."""

from pydantic import ByteSize, Field

from tracegrade.core.schema import Duration, Section
from tracegrade.core.traces.filters import Filter


class AssemblyConfig(Section):
    quiet: Duration = 10
    idle: Duration = 120
    max_age: Duration = 1800
    entry: Filter | None = None
    buffer: ByteSize = Field(ByteSize(512 * 2**20), ge=2**20)


class RetentionConfig(Section):
    ledger: Duration = 86400
    samples: Duration = 30 * 86400
    rates: Duration = 400 * 86400
