"""Runs kept as files. Each is three lines of JSON: the run, its cases and its results."""

import secrets
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec

from tracegrade.core.cases.datasets import CaseRow
from tracegrade.core.config.datasets import TargetConfig
from tracegrade.core.errors import BadInput
from tracegrade.core.runs.model import CaseResult, RunState
from tracegrade.core.runs.record import CaseFile, RunRecord

_OPENING = b'{"tracegrade_run":'


class _Header(msgspec.Struct):
    tracegrade_run: int  # the format's version
    run: RunState
    origin: CaseFile | None


def _without_secrets(target: TargetConfig) -> dict[str, object]:
    """A saved run gets passed around, and it is never resumed."""
    return target.without_secrets().model_dump(exclude_defaults=True)


def is_run_file(path: Path) -> bool:
    with suppress(OSError, ValueError), path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING
    return False


def save_run(path: Path, record: RunRecord) -> None:
    """Whole or not at all. It replaces only an earlier run."""
    lines = (_Header(1, record.run, record.origin), record.cases, record.results)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        if path.exists() and not is_run_file(path) and not (path.is_file() and path.stat().st_size == 0):
            raise BadInput(f"{path} exists and is not a saved run; choose another name")
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(msgspec.json.Encoder(enc_hook=_without_secrets).encode_lines(lines))
        draft.replace(path)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def read_run(path: Path, *, whole: bool = True) -> RunRecord:
    """Unless it is `whole`, it has no cases or results."""
    try:
        with path.open("rb") as file:
            first, *rest = islice(file, 3 if whole else 1)
        header = msgspec.json.decode(first, type=_Header, dec_hook=lambda _, keys: TargetConfig(**keys))
        cases, results = rest if whole else (b"[]", b"[]")
        return RunRecord(
            header.run,
            msgspec.json.decode(cases, type=list[CaseRow]),
            msgspec.json.decode(results, type=list[CaseResult]),
            header.origin,
        )
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except (ValueError, msgspec.DecodeError):
        raise BadInput(f"{path} is not a whole saved run; `run --save` writes one") from None


def runs_folder(home: Path) -> Path:
    """Only its owner may enter it."""
    folder = home / "runs"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(
            f"{folder}: {error.strerror}; set TRACEGRADE_HOME to a folder that you can write"
        ) from None
    return folder


def folder_key(home: Path) -> bytes:
    """Made once, so that a private value has the same stand-in in all of this machine's runs."""
    path = runs_folder(home) / "key"
    if not path.exists():
        draft = path.with_suffix(f".{secrets.token_hex(4)}")
        draft.write_bytes(secrets.token_bytes())
        with suppress(FileExistsError):  # another run made it first
            path.hardlink_to(draft)
        draft.unlink()
    return path.read_bytes()
