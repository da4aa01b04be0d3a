"""The methods, one to a file. `choose.solve` picks among them, and one certificate judges them all.

The textbook methods named here can be passed to an estimator as `solver=`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from taut.solvers.textbook import SGD, Annealing, Genetic, GradientDescent, Newton

__all__ = ["SGD", "Annealing", "Genetic", "GradientDescent", "Newton"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'taut.solvers' has no attribute {name!r}")
    return getattr(import_module("taut.solvers.textbook"), name)
