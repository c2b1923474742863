"""Finds the module of a user's function without importing it: none of the user's code runs in this process."""

import ast
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.metadata import PackageNotFoundError, version
from importlib.util import decode_source
from pathlib import Path

from tracegrade.adapters.python_host.loading import is_library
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
        if is_library(module):
            return _release_of(module.partition(".")[0])
        try:
            source = decode_source(file.read_bytes())
            names = _names_in(ast.parse(source, file))
        except (OSError, SyntaxError, ValueError) as error:
            raise ValueError(f"cannot use {file}: {error}") from None
        if name not in names:
            raise ValueError(f"{file} does not define {name}; name the module that holds its source")
        return source

    def is_scorer(self, function: str, source: str) -> bool:
        module, name = function.split(":")
        return is_library(module) or name in _made_from_libraries(ast.parse(source))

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


def _release_of(library: str) -> str:
    """A library's scorer is versioned by the release that is installed."""
    try:
        return f"# {library} {version(library)}"
    except PackageNotFoundError:
        raise ValueError(f"{library} is not installed as a package, so its version is unknown") from None


def _made_from_libraries(module: ast.Module) -> set[str]:
    """Names that stand for a scorer library's objects, for subclasses of its classes, or for what they return."""
    names: set[str] = set()
    for node in sorted(ast.walk(module), key=lambda node: getattr(node, "lineno", 0)):
        match node:
            case ast.ImportFrom(module=str(source), level=0) if is_library(source):
                names.update(each.asname or each.name for each in node.names)
            case ast.Import():
                names.update(
                    each.asname or each.name.partition(".")[0] for each in node.names if is_library(each.name)
                )
            case ast.ClassDef() if names.intersection(map(_root_name, node.bases)):
                names.add(node.name)
            case ast.Assign(targets=[ast.Name(name)], value=value) | ast.AnnAssign(
                ast.Name(name), value=value
            ):
                if _root_name(value) in names:
                    names.add(name)
    return names


def _root_name(node: ast.expr | None) -> str | None:
    """`a` of `a.b[c](d)`."""
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def _names_in(module: ast.Module) -> set[str]:
    """Names that the module defines. An imported one has its source, and so its version, elsewhere."""
    nodes = list(ast.walk(module))
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return assigned | {
        node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    }
