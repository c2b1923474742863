"""How rates and times read, in the terminal and the console alike."""

from datetime import datetime


def percent(rate: float | None) -> str:
    if rate is None:
        return "-"
    # A rate that has failures in it must not read as 100%.
    return f"{min(max(rate, 0.001), 0.999) if 0 < rate < 1 else rate:.1%}"


def spread(interval: tuple[float, float] | None) -> str:
    return "-" if interval is None else f"{percent(interval[0])[:-1]}–{percent(interval[1])}"


def moment(time: datetime | None) -> str:
    return "-" if time is None else f"{time:%Y-%m-%d %H:%M}Z"
