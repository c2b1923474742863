"""Other projects' Go modules and programs, fetched or built on first use."""

import hashlib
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
    source = Path(__file__).with_name(name)
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(source.iterdir())))
    program = TOOLS / f"{name}-{digest.hexdigest()[:8]}"  # so that a change of the source is built
    if not program.exists():
        with tempfile.TemporaryDirectory() as folder:  # Go completes go.mod as it builds
            shutil.copytree(source, folder, dirs_exist_ok=True)
            run(tool("go"), "build", "-mod=mod", "-o", program, ".", cwd=folder)
    return program
