"""Building blocks for every configuration model."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_PART = r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d|w)\s*"


def parse_duration(value: object) -> float:
    """Seconds in `90s`, `1h30m` or a bare number of seconds."""
    text = str(value).strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if not re.fullmatch(f"({_DURATION_PART})+", text):
        raise ValueError(f"{value!r} is not a duration; write one like 10s, 5m, 24h or 30d")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_DURATION_PART, text))


def _fits_the_calendar(seconds: float) -> float:
    if seconds > 36500 * _SECONDS["d"]:
        raise ValueError("a duration is at most 36500d")
    return seconds


Duration = Annotated[float, BeforeValidator(parse_duration), Field(gt=0), AfterValidator(_fits_the_calendar)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$", max_length=100)]


class Section(BaseModel):
    """Unknown keys are errors: a misspelt key must not silently leave a default in force."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)
