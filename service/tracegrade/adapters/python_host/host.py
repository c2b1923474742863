"""Finds the module of a user's function without importing it: none of the user's code runs in this process."""

import ast
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.util import decode_source
from pathlib import Path

from tracegrade.adapters.python_host.pool import FunctionPool
from tracegrade.core.grading.host import FunctionPlan, Returned
from tracegrade.core.grading.verdict import Verdict


@dataclass(frozen=True)
class ChildProcessHost:
    directory: Path  # searched before the Python path

    def source(self, function: str) -> str:
        module, name = function.split(":")
        if (file := self._find(module)) is None:
            raise ValueError(f"there is no Python module {module} in {self.directory} or on the Python path")
        try:
            source = decode_source(file.read_bytes())
            names = _names_in(ast.parse(source, file))
        except (OSError, SyntaxError, ValueError) as error:
            raise ValueError(f"cannot use {file}: {error}") from None
        if name not in names:
            raise ValueError(f"{file} does not define {name}; name the module that holds its source")
        return source

    def load(self, plan: FunctionPlan, conclude: Callable[[Returned], Verdict]) -> FunctionPool:
        file = self._find(plan.function.partition(":")[0])
        return FunctionPool(plan, conclude, self.directory, file)

    def _find(self, module: str) -> Path | None:
        search, found = [str(self.directory), *sys.path], None
        PathFinder.invalidate_caches()
        for part in module.split("."):
            if (found := PathFinder.find_spec(part, search)) is None:
                return None
            search = list(found.submodule_search_locations or ())
        return Path(found.origin) if found and found.origin else None


def _names_in(module: ast.Module) -> set[str]:
    """Names that the module defines. An imported one has its source, and so its version, elsewhere."""
    nodes = list(ast.walk(module))
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return assigned | {
        node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }
