"""Each peer has a virtual environment of its own in the tools cache, made on first use."""

import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support.process import TOOLS, run


@dataclass(frozen=True)
class Peer:
    name: str
    version: str
    requirements: tuple[str, ...] = ()

    def __str__(self):
        return f"{self.name} {self.version}"

    def programs(self):
        """The environment's bin folder."""
        folder = TOOLS / "peers" / f"{self.name.lower()}-{self.version}"
        if not (folder / "installed").exists():
            print(f"Installing {self} in {folder}", file=sys.stderr)
            run(sys.executable, "-m", "venv", "--clear", folder)
            run(folder / "bin/pip", "install", f"{self.name}=={self.version}", *self.requirements)
            (folder / "installed").touch()
        return folder / "bin"

    def run(self, script, *arguments, **options):
        """The output of one of the scripts beside this file."""
        return run(self.programs() / "python", Path(__file__).with_name(script), *arguments, **options)


PYDANTIC_EVALS = Peer("pydantic-evals", "2.85.0")
MLFLOW = Peer("MLflow", "3.19.0", ("mlflow[genai]", "psycopg2-binary==2.9.13"))
SLICELINE = Peer("SliceLine", "0.3.0")
