"""Linear models fitted to a proven optimum."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from taut import forks as forks  # It has to see every fork from now on.

if TYPE_CHECKING:
    from taut.errors import ConvergenceWarning, DataError, UsageError
    from taut.estimators import LinearClassifier, LinearRegressor, NaiveBayes, Perceptron
    from taut.evaluation import bias_variance, learning_curve
    from taut.model import Model, load, softmax
    from taut.objective.certificate import Certificate
    from taut.study import Study, compare, evaluate, fit
    from taut.training.gradient_check import check_gradient

__version__ = "0.1.0"

__all__ = [
    "Certificate",
    "ConvergenceWarning",
    "DataError",
    "LinearClassifier",
    "LinearRegressor",
    "Model",
    "NaiveBayes",
    "Perceptron",
    "Study",
    "UsageError",
    "bias_variance",
    "check_gradient",
    "compare",
    "evaluate",
    "fit",
    "learning_curve",
    "load",
    "softmax",
]

# Imported on first use: scikit-learn alone takes longer to import than most fits take to run.
_HOMES = {
    "Certificate": "objective.certificate",
    "ConvergenceWarning": "errors",
    "DataError": "errors",
    "LinearClassifier": "estimators",
    "LinearRegressor": "estimators",
    "Model": "model",
    "NaiveBayes": "estimators",
    "Perceptron": "estimators",
    "Study": "study",
    "UsageError": "errors",
    "bias_variance": "evaluation",
    "compare": "study",
    "check_gradient": "training.gradient_check",
    "evaluate": "study",
    "fit": "study",
    "learning_curve": "evaluation",
    "load": "model",
    "softmax": "model",
}


def __getattr__(name: str) -> Any:
    if name in ("demos", "solvers"):
        return import_module(f"taut.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'taut' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"taut.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
