"""Live ROC AUC, KS, precision and recall for classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streameval.client import Client
    from streameval.embedded import Monitor
    from streameval.errors import StreamevalError
    from streameval.explanations.explanation import Explanation
    from streameval.query.explain_files import explain
    from streameval.results import Report, Result
    from streameval.stats.evaluator import Evaluator
    from streameval.stats.multiclass.evaluator import MulticlassEvaluator

__all__ = [
    "Client",
    "Evaluator",
    "Explanation",
    "Monitor",
    "MulticlassEvaluator",
    "Report",
    "Result",
    "StreamevalError",
    "explain",
]

# Loaded on first use, so that a program pays only for the part it needs.
_HOMES = {
    "Client": "client",
    "Evaluator": "stats.evaluator",
    "Explanation": "explanations.explanation",
    "Monitor": "embedded",
    "MulticlassEvaluator": "stats.multiclass.evaluator",
    "Report": "results",
    "Result": "results",
    "StreamevalError": "errors",
    "explain": "query.explain_files",
}


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("streameval")
    if name not in _HOMES:
        raise AttributeError(f"module 'streameval' has no attribute {name!r}")
    return getattr(import_module(f"streameval.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
