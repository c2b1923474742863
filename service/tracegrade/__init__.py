"""Online evaluation of production LLM traces. The names here are its Python API; each loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tracegrade.core.cases.model import Case as Case
    from tracegrade.core.errors import BadInput as BadInput
    from tracegrade.core.errors import Unavailable as Unavailable
    from tracegrade.core.grading.verdict import Verdict as Verdict
    from tracegrade.core.runs.comparison import Comparison as Comparison
    from tracegrade.core.runs.model import CaseResult as CaseResult
    from tracegrade.core.runs.summary import RunReport as RunReport
    from tracegrade.features.runs.gate import GateDecision as GateDecision
    from tracegrade.pytest_plugin.case import PytestCase as PytestCase
    from tracegrade.sdk.client import Client as Client
    from tracegrade.sdk.datasets import Dataset as Dataset
    from tracegrade.sdk.datasets import load_dataset as load_dataset
    from tracegrade.sdk.runs import Run as Run
    from tracegrade.sdk.runs import compare as compare
    from tracegrade.sdk.runs import gate as gate
    from tracegrade.sdk.runs import grade as grade
    from tracegrade.sdk.runs import load_run as load_run
    from tracegrade.sdk.runs import run as run
    from tracegrade.sdk.runs import run_async as run_async
else:  # hidden from type checkers, which would otherwise accept any name
    _MODULES = {
        "Case": "core.cases.model",
        "BadInput": "core.errors",
        "Unavailable": "core.errors",
        "Verdict": "core.grading.verdict",
        "Comparison": "core.runs.comparison",
        "CaseResult": "core.runs.model",
        "RunReport": "core.runs.summary",
        "GateDecision": "features.runs.gate",
        "PytestCase": "pytest_plugin.case",
        "Client": "sdk.client",
        "Dataset": "sdk.datasets",
        "load_dataset": "sdk.datasets",
        **dict.fromkeys(("Run", "compare", "gate", "grade", "load_run", "run", "run_async"), "sdk.runs"),
    }

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'tracegrade' has no attribute {name!r}")
        return getattr(import_module(f"tracegrade.{_MODULES[name]}"), name)

    def __dir__():
        return sorted(_MODULES)
