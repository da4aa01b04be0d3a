"""The textbook methods, which run as they are told and show their steps."""

from taut.solvers.textbook.gradient import GradientDescent
from taut.solvers.textbook.method import Method
from taut.solvers.textbook.newton import Newton
from taut.solvers.textbook.search import Annealing, Genetic
from taut.solvers.textbook.sgd import SGD

__all__ = ["BY_NAME", "SGD", "Annealing", "Genetic", "GradientDescent", "Method", "Newton"]

BY_NAME: dict[str, type[Method]] = {
    "gd": GradientDescent,
    "sgd": SGD,
    "newton": Newton,
    "annealing": Annealing,
    "genetic": Genetic,
}
