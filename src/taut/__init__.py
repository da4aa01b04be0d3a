"""Linear models fitted to a proven optimum."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from taut.errors import ConvergenceWarning, DataError, UsageError
    from taut.estimators import LinearClassifier, LinearRegressor
    from taut.model import Model, load
    from taut.objective.certificate import Certificate
    from taut.study import Study, evaluate, fit

__version__ = "0.1.0"

__all__ = [
    "Certificate",
    "ConvergenceWarning",
    "DataError",
    "LinearClassifier",
    "LinearRegressor",
    "Model",
    "Study",
    "UsageError",
    "evaluate",
    "fit",
    "load",
]

# Imported on first use: scikit-learn alone takes longer to import than most fits take to run.
_HOMES = {
    "Certificate": "objective.certificate",
    "ConvergenceWarning": "errors",
    "DataError": "errors",
    "LinearClassifier": "estimators",
    "LinearRegressor": "estimators",
    "Model": "model",
    "Study": "study",
    "UsageError": "errors",
    "evaluate": "study",
    "fit": "study",
    "load": "model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'taut' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"taut.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
