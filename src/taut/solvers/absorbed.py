"""The exact Hessian of a problem whose columns are mostly one category's levels, with those eliminated."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.matrix import Matrix
from taut.objective.problem import Problem
from taut.solvers.factor import Factor
from taut.solvers.hessian import Curvature

if TYPE_CHECKING:
    from taut.matrix.levels import Levels


def may_absorb(problem: Problem) -> bool:
    """Whether there seem to be levels enough for that to cost less than the whole Hessian."""
    matrix = problem.matrix
    if problem.scattered or problem.l1 is not None or problem.loss.joint or not matrix.sparse:
        return False
    if problem.has_free_features or not matrix.likely_levels:
        return False
    return absorbing_cost(matrix) < matrix.gram_cost() + matrix.width**3 / 100


def absorbing_cost(matrix: Any) -> float:
    """Rough nanoseconds."""
    count = len(matrix.likely_levels)
    return (
        1.5 * matrix.pairs_cost() + 12.0 * matrix.entries + 200.0 * count + (matrix.width - count) ** 3 / 100
    )


@dataclass
class Absorbed:
    """It steers but proves nothing, since digits cancel where the levels add up to another column."""

    levels: "Levels"
    diagonal: np.ndarray
    mixed: Matrix
    gram: np.ndarray
    problem: Problem
    weight: float = 1.0  # Of the products, in the data term.
    exact: bool = True
    steers, trusted, share, span = True, False, 0.0, None

    def __post_init__(self) -> None:
        l2 = self.problem.l2 / self.weight
        self._inverse = 1.0 / (self.diagonal + l2[self.levels.run])
        # A trace of each column's own curvature outweighs what cancelling leaves of it.
        added = l2[self.levels.others] + 1e-13 * self.gram.diagonal()
        self._factor = Factor.of(self.gram - self.mixed.gram(self._inverse), 0.0, added)

    @classmethod
    def of(cls, problem: Problem, curvature: Curvature, floor: float) -> "Absorbed":
        levels, whole = problem.matrix.levels, problem.matrix.block(slice(0, problem.matrix.n_rows))
        assert levels is not None
        weights = (curvature(problem, whole)[1][0] + floor) * problem.row_weights(whole)
        diagonal, mixed, gram = levels.products(weights)
        return cls(levels, diagonal, mixed, gram, problem)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        run, others, step = self.levels.run, self.levels.others, np.empty_like(gradient)
        alone = gradient[:, run] * self._inverse
        step[:, others] = moved = self._factor.solve(gradient[:, others] - self.mixed.pull(alone))
        step[:, run] = alone - self.mixed.scores(moved) * self._inverse
        return step / self.weight

    def adapted(self, problem: Problem, weight: float = 1.0) -> "Absorbed | None":
        """This curvature for another problem, whose data term has `weight` times as much."""
        if problem.has_free_features:
            return None
        exact = self.exact and problem.quadratic and problem.has_rows_of(self.problem)
        return replace(self, problem=problem, weight=weight * self.weight, exact=exact)
