"""Other projects' Go modules and programs, fetched or built on first use."""

import json
import shutil
import tempfile
from pathlib import Path

from tests.support.process import TOOLS, run, tool


def module_folder(module):
    """Of `path@version`, in Go's own cache."""
    with tempfile.TemporaryDirectory() as outside_any_module:
        return Path(
            json.loads(run(tool("go"), "mod", "download", "-json", module, cwd=outside_any_module))["Dir"]
        )


def built(name):
    """The program whose source is in the folder of that name, beside this file."""
    program = TOOLS / name
    if not program.exists():
        with tempfile.TemporaryDirectory() as folder:  # Go completes go.mod as it builds
            shutil.copytree(Path(__file__).with_name(name), folder, dirs_exist_ok=True)
            run(tool("go"), "build", "-mod=mod", "-o", program, ".", cwd=folder)
    return program
