"""Loading the configuration, with the files and Python functions that its graders name."""

from pathlib import Path

from tracegrade.adapters.config_file import DEFAULT_PATH, read_beside, read_config
from tracegrade.adapters.python_host.host import ChildProcessHost
from tracegrade.core.config.model import Config
from tracegrade.core.grading.host import GraderContext


def load_config(path: Path | None) -> Config:
    return read_config(path, grader_context((path or DEFAULT_PATH).absolute().parent))


def grader_context(directory: Path) -> GraderContext:
    return {"read_file": lambda name: read_beside(directory, name), "python": ChildProcessHost(directory)}
