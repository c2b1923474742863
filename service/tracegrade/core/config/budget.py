"""The judge's `budget` section. Its limits hold across all replicas."""

from typing import Self

from pydantic import Field, model_validator

from tracegrade.core.schema import Duration, Fraction, Name, Section


class BudgetConfig(Section):
    usd_per_day: float = Field(20, gt=0, allow_inf_nan=False)  # days start at midnight UTC
    calls_per_minute: float | None = Field(None, gt=0, allow_inf_nan=False)
    reserve: dict[Name, Fraction] = {}  # a monitor -> the share that only it may use
    max_wait: Duration = 900  # a live job that has no verdict by then ends as `error`

    @model_validator(mode="after")
    def _reserves_fit(self) -> Self:
        if (total := round(sum(self.reserve.values()), 9)) > 1:
            raise ValueError(f"the shares under `reserve` add up to {total:g}; they may add up to 1 at most")
        return self
