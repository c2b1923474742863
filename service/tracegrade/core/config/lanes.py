"""The `lanes` section: for each lane, the scopes in which evidence is expected."""

from datetime import UTC, datetime
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator

from tracegrade.core.config.alerting import RoutingLabels
from tracegrade.core.schema import Duration, Name, Section


def _valid_cron(expression: str) -> str:
    try:
        CronSim(expression, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(
            f"{expression!r} is not a cron schedule ({error}); write one like '0 3 * * *'"
        ) from error
    return expression


Cron = Annotated[str, AfterValidator(_valid_cron)]


class Expectation(Section):
    labels: RoutingLabels = {}
    gate: bool = True  # whether `gate` waits for this lane


class RuntimeExpectation(Expectation):
    heartbeat: Duration = 300
    progress: Duration | None = None
    schedule: Cron | None = None
    grace: Duration = 600


class ItemExpectation(Expectation):
    freshness: Duration = 86400
    ids: list[str] = []


class RunExpectation(Expectation):
    freshness: Duration = 7 * 86400


class SignOffExpectation(ItemExpectation):
    freshness: Duration = 7 * 86400
    by: list[str] = []  # empty: anyone who holds the admin token


# `scope:` with nothing after it declares the scope with the defaults.
_defaults = BeforeValidator(lambda value: {} if value is None else value)


class LanesConfig(Section):
    offline_quality: dict[Name, Annotated[RunExpectation, _defaults]] = {}
    regression: dict[Name, Annotated[RunExpectation, _defaults]] = {}
    live_quality: dict[Name, Annotated[Expectation, _defaults]] = {}
    runtime: dict[Name, Annotated[RuntimeExpectation, _defaults]] = {}
    effect: dict[Name, Annotated[ItemExpectation, _defaults]] = {}
    deliverable: dict[Name, Annotated[ItemExpectation, _defaults]] = {}
    review: dict[Name, Annotated[SignOffExpectation, _defaults]] = {}
    authority: dict[Name, Annotated[SignOffExpectation, _defaults]] = {}
