"""What a solver is asked for, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from taut.matrix.parallel import stop_if_cancelled
from taut.objective.problem import Problem

# Near enough, at a kink, for a model that is only to be scored.
ROUGH_GAP = 2e-3


class NoMinimiser(Exception):
    """The objective falls for ever (separable classes), or nothing is feasible (inseparable ones)."""


class NotFinite(Exception):
    """A pass met NaN or infinity before any step was taken, so the data holds it."""


@dataclass
class Effort:
    """The passes that one fit may use. A pass over a part of the data counts as that part of one."""

    entries: int
    limit: float
    passes: float = 0.0
    # A model that is only to be scored may stop on an estimate, which then stands as its bound.
    proof: bool = True
    oversized: bool = False  # Set if the only method that could finish would need too large a matrix.

    def spend(self, problem: Problem, passes: float = 1.0) -> None:
        stop_if_cancelled()
        self.passes += passes * min((problem.matrix.entries + 1) / (self.entries + 1), 1.0)

    @property
    def exhausted(self) -> bool:
        return self.passes >= self.limit


@dataclass
class Solution:
    """Coefficients, their objective, and a proven lower bound on the optimum."""

    theta: np.ndarray
    objective: float
    lower: float = 0.0
    multipliers: np.ndarray | None = None  # The dual point of a loss with a kink, outputs × rows.
    metric: Any = None  # Curvature that a similar problem can start with.
    progress: Any = None  # A solver's state, from which it can go on under another penalty on the same rows.
    # Of each term at θ, if the solver has them. `replace` drops them, since it may change θ.
    errors: np.ndarray | None = field(default=None, init=False)

    @property
    def gap(self) -> float:
        if self.objective <= self.lower:
            return 0.0
        return min(1.0 - self.lower / self.objective, 1.0) if self.objective > 0.0 else 1.0


Solve = Callable[[Problem, Solution | None], Solution]


def better_of(first: Solution, second: Solution) -> Solution:
    """The lower objective, and the higher bound with its multipliers."""
    lowest = second if second.objective < first.objective else first
    proof = second if second.lower > first.lower else first
    return replace(lowest, lower=proof.lower, multipliers=proof.multipliers)
