"""The configuration file on disk."""

from functools import partial
from importlib.resources import files
from pathlib import Path

from tracegrade.core.config.loader import parse_config
from tracegrade.core.config.model import Config
from tracegrade.core.errors import BadInput
from tracegrade.core.grading.host import GraderContext

DEFAULT_PATH = Path("tracegrade.yaml")
MAX_CONFIG_BYTES = 2**20


def read_config(path: Path | None, context: GraderContext) -> Config:
    """With no path and no ./tracegrade.yaml, the empty configuration."""
    if path is None and not DEFAULT_PATH.exists():
        return Config()
    path = path or DEFAULT_PATH
    try:
        with path.open("rb") as file:
            source = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise BadInput(
            f"{path}: {error.strerror}; `tracegrade init` writes a starter configuration"
        ) from None
    if len(source) > MAX_CONFIG_BYTES:
        raise BadInput(f"{path}: a configuration is at most 1 MiB; move long rubrics out with `rubric_file`")
    return parse_config(source, path, locate=partial(_locate, path.absolute().parent), **context)


def _locate(directory: Path, name: Path | str) -> Path:
    return directory / Path(name).expanduser()


def read_beside(directory: Path, name: str) -> str:
    """A file that the configuration names. Its ValueError is reported at the key that names it."""
    path = _locate(directory, name)
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def write_starter(path: Path | None) -> Path:
    path = path or DEFAULT_PATH
    try:
        with path.open("xb") as file:
            file.write(files(__package__).joinpath("starter.yaml").read_bytes())
    except FileExistsError:
        raise BadInput(f"{path} already exists; edit it, or name a new file with --config") from None
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    return path
