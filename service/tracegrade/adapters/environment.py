"""The TRACEGRADE_* environment variables."""

import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tracegrade.core.errors import BadInput
from tracegrade.core.settings import Settings

_PREFIX = "tracegrade_"


def read_settings(**overrides: Any) -> Settings:
    """A variable that is empty counts as unset."""
    variables = {
        name.lower().removeprefix(_PREFIX): value
        for name, value in os.environ.items()
        if value and name.lower().startswith(_PREFIX)
    }
    given = variables | overrides
    if "home" not in given:
        given["home"] = Path.home() / ".tracegrade"
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        [first, *_] = error.errors()
        raise BadInput(f"TRACEGRADE_{str(first['loc'][0]).upper()}: {first['msg']}") from None
