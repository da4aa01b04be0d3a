"""A ridge system with an unknown for each row, which is the smaller side of wide X."""

import numpy as np

from taut.matrix.caching import cached_property
from taut.objective.problem import Problem
from taut.solvers.factor import Factor

_LEAST_RCOND = 1e-13


def has_few_free_columns(problem: Problem) -> bool:
    return 4 * int(np.count_nonzero(problem.free)) < problem.live_rows


class RowSystem:
    """Solves give·q − A·step = wanted and step / leeway + Aᵀq = −excess.

    The second holds to rounding however the factor errs. `leeway` is ignored for free columns, where it is
    infinite. `single` permits float32 products.
    """

    def __init__(self, problem: Problem, single: bool = False) -> None:
        self._problem, self._single = problem, single

    def set_leeway(self, leeway: np.ndarray) -> None:
        problem, free = self._problem, self._free_columns
        self._leeway = np.where(problem.free, 0.0, leeway)
        products = problem.matrix.row_products(self._leeway[: problem.matrix.n_columns], self._single)
        # Free columns are solved for apart, but without a share in the products those could be singular.
        shares = products.diagonal().mean() / np.maximum((free**2).sum(axis=1), 1e-300)
        for first in range(0, free.shape[1] if len(free) else 0, 64):
            products[first : first + 64] += np.dot(free[:, first : first + 64].T * shares, free)
        self._leeway[problem.free], self._products = shares, products

    def set_give(self, give: np.ndarray) -> None:
        self._factor = Factor.of(self._products, 0.0, give, _LEAST_RCOND, self._single)
        if len(free := self._free_columns):
            self._responses = self._factor.solve(free)
            self._free_factor = Factor.of(self._responses @ free.T, _LEAST_RCOND)

    def is_sound(self) -> bool:
        """Whether no row has lost most of its digits to those before it."""
        return bool(self._factor.lower.diagonal().min() > 1e-4)

    def solve(self, wanted: np.ndarray, excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """q and the step, each with a row for each output."""
        matrix, free, step = self._problem.matrix, self._free_columns, np.zeros_like(excess)
        forces = self._factor.solve(wanted - matrix.scores(self._leeway * excess) if excess.any() else wanted)
        if len(free):
            moves = self._free_factor.solve(-excess[:, self._problem.free] - forces @ free.T)
            forces, step[:, self._problem.free] = forces + moves @ self._responses, moves
        return forces, step - self._leeway * (excess + matrix.pull(forces))

    @cached_property
    def _free_columns(self) -> np.ndarray:
        """Each as a row."""
        matrix = self._problem.matrix
        features = np.flatnonzero(self._problem.free[: matrix.n_columns])
        if not len(features):
            return np.ones((int(matrix.intercept), matrix.n_rows))
        return matrix.take_columns(features).block(slice(0, matrix.n_rows)).design().T
