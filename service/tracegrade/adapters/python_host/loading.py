"""Imports a user's function, or another library's scorer. It runs in the child."""

import importlib
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

SCORER_LIBRARIES = ("autoevals", "deepeval", "openevals", "pydantic_evals", "ragas")
# Unless the user says otherwise, they neither report to their makers nor write beside the configuration.
_QUIET = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_FILE_SYSTEM": "READ_ONLY",
    "RAGAS_DO_NOT_TRACK": "true",
}


def is_library(module: str) -> bool:
    return module.partition(".")[0] in SCORER_LIBRARIES


def load(plan: dict[str, Any]) -> Callable[[Any], Any]:
    sys.path[:] = plan["path"]
    os.environ.update(_QUIET | dict(os.environ))
    name, function = plan["function"].split(":")
    module = importlib.import_module(name) if is_library(name) else _versioned_module(name, plan)
    loaded: Callable[[Any], Any] = getattr(module, function)
    if plan["scorer"]:
        from tracegrade.adapters.python_host.scorers import adapt

        if plan["arguments"] or inspect.isclass(loaded):
            loaded = getattr(module, function)(**plan["arguments"])
        return adapt(loaded, _library_of(loaded))
    if library := _library_of(loaded):  # it might send every trace, unredacted, to a model
        raise TypeError(f"it is a scorer of {library}; add `scorer: true`")
    if not inspect.iscoroutinefunction(loaded):
        return loaded
    import asyncio

    return lambda value: asyncio.run(loaded(value))


def _versioned_module(name: str, plan: dict[str, Any]) -> ModuleType:
    """Runs the source that was versioned, whatever the file holds by now."""
    module = ModuleType(name)
    module.__file__ = plan["file"] or name
    module.__package__ = name.rpartition(".")[0]
    if Path(module.__file__).name == "__init__.py":
        module.__package__, module.__path__ = name, [str(Path(module.__file__).parent)]
    elif module.__package__ and plan["file"]:
        importlib.import_module(module.__package__)
    sys.modules[name] = module
    exec(compile(plan["source"], module.__file__, "exec"), vars(module))
    return module


def _library_of(loaded: object) -> str | None:
    modules = [kind.__module__ for kind in type(loaded).__mro__] + [getattr(loaded, "__module__", None) or ""]
    return next((module.partition(".")[0] for module in modules if is_library(module)), None)
