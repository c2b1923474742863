"""Applies changes to the configuration without a restart. A bad one is refused and the old one runs on."""

import logging
from pathlib import Path

from prometheus_client import Gauge

from tracegrade.core.config.graders import build_graders
from tracegrade.core.errors import BadInput
from tracegrade.features.configuration import load_config
from tracegrade.features.loops import Every
from tracegrade.features.runtime import Runtime

logger = logging.getLogger(__name__)

CONFIG_VALID = Gauge("tracegrade_config_valid", "0 while the configuration file is refused.")
CONFIG_VALID.set(1)


class Reloader:
    def __init__(self, runtime: Runtime, path: Path) -> None:
        self._runtime = runtime
        self._path = path
        self._seen = self._loaded = self._read()
        self._named_files = Every(10)  # a rubric file can change while the configuration does not
        self._complaint = ""

    async def check(self) -> None:
        previous, self._seen = self._seen, self._read()
        # A file caught in the middle of being saved can be valid and wrong: wait until it stands still.
        if self._seen != previous or not (self._seen or self._loaded):
            return
        if self._seen == self._loaded and not self._named_files.due():
            return
        self._loaded = self._seen or self._loaded
        try:
            self._apply()
        except BadInput as error:
            CONFIG_VALID.set(0)
            self._complain("configuration refused; the previous one stays in force", str(error))
        else:
            CONFIG_VALID.set(1)

    def _apply(self) -> None:
        runtime = self._runtime
        config = load_config(self._path)
        if not self._seen.strip():
            raise BadInput(f"{self._path} is empty")
        if config.kafka != runtime.config.kafka:
            self._complain("part of the configuration waits for a restart", "the `kafka` section has changed")
            config = config.model_copy(update={"kafka": runtime.config.kafka})
        else:
            self._complaint = ""
        versions = {name: grader.version for name, grader in build_graders(config).items()}
        running = {name: grader.version for name, grader in runtime.graders.items()}
        if versions != running or config.model_dump(mode="json") != runtime.config.model_dump(mode="json"):
            runtime.apply(config)
            logger.info("configuration reloaded", extra={"graders": versions})

    def _complain(self, message: str, detail: str) -> None:
        if detail != self._complaint:
            logger.error(message, extra={"detail": detail})
        self._complaint = detail

    def _read(self) -> bytes:
        try:
            return self._path.read_bytes()
        except OSError:
            return b""
