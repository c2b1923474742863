"""For work on the configuration and files alone, with no database."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tracegrade.adapters.environment import read_settings
from tracegrade.core.config.graders import build_graders
from tracegrade.core.config.model import Config
from tracegrade.core.grading.grader import Grader
from tracegrade.core.redaction.redactor import Redactor
from tracegrade.core.settings import Settings
from tracegrade.features.configuration import load_config

_PROCESS_KEY = secrets.token_bytes()  # where nothing is stored, stand-ins need not match the installation's


class Local(NamedTuple):
    settings: Settings
    config: Config
    graders: dict[str, Grader]
    redactor: Redactor


def load_local(path: Path | None, default_key: Callable[[Settings], bytes] = lambda _: _PROCESS_KEY) -> Local:
    settings, config = read_settings(), load_config(path)
    key = settings.secret_key.get_secret_value().encode() if settings.secret_key else default_key(settings)
    return Local(settings, config, build_graders(config), Redactor(config.redaction, key))
