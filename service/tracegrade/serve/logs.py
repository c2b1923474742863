"""Logs as JSON lines on standard error."""

import logging
import traceback
from datetime import UTC, datetime

import msgspec

from tracegrade.core.errors import BadInput, Unavailable

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
# Errors about connections. Any other error's text may quote a trace, so only its type and place are logged.
_CONTENT_FREE_ERRORS = {
    "KafkaError",
    "OSError",
    "InterfaceError",
    "PostgresConnectionError",
    "OperatorInterventionError",
    "InsufficientResourcesError",
    "InvalidAuthorizationSpecificationError",
    "InsufficientPrivilegeError",
    BadInput.__name__,
    Unavailable.__name__,
}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        } | {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
        if record.exc_info and (error := record.exc_info[1]):
            entry["error"] = type(error).__name__
            kinds = {kind.__name__ for kind in type(error).__mro__}
            if kinds & _CONTENT_FREE_ERRORS and "DataError" not in kinds:
                entry["detail"] = str(error)
            else:
                frames = traceback.extract_tb(error.__traceback__)
                entry["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return msgspec.json.encode(entry, enc_hook=str).decode()


def log_as_json(level: str) -> None:
    if level.upper() not in logging.getLevelNamesMapping():
        raise BadInput(f"TRACEGRADE_LOG_LEVEL is {level!r}; use DEBUG, INFO, WARNING or ERROR")
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    # Libraries stay at WARNING whatever is asked: their debug lines hold whole requests.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("tracegrade").setLevel(level.upper())
    logging.captureWarnings(True)
