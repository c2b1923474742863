"""The `calibration` section."""

from pydantic import Field

from tracegrade.core.schema import Duration, Section


class CalibrationConfig(Section):
    regrade_every: Duration = 86400
    reference_size: int = Field(
        100, ge=0, le=1000
    )  # labelled samples that each judge regrades; 0 turns it off
