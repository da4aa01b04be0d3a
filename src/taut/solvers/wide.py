"""With fewer rows than features and no L1 penalty, the optimum lies in the span of the rows.

So the problem has an equivalent with one feature for each row, which any solver can take.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, solve_triangular

from taut.matrix import as_matrix, as_part
from taut.objective.bounds import allowing_for_rounding, dual_plane, held, lower_bound
from taut.objective.kinks import is_hard, measure
from taut.objective.problem import Problem
from taut.solvers.effort import NoMinimiser, NotFinite, Solution, Solve
from taut.solvers.factor import Factor
from taut.solvers.row_system import RowSystem, has_few_free_columns
from taut.solvers.span import graded_qr

# The most entries of a sparse matrix that may be written out for a QR factorisation.
_DENSE_COPY_ENTRIES = 1 << 20
# Rows whose products have pivots within this ratio keep enough digits for a model that is only scored.
_LEAST_PIVOT = 1e-5
_LEAST_RCOND = 1e-6
_COMPILED_ROWS = 230  # With more, the problem is too large to be polished, and dual ascent is quicker.
Factors = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]


def solve_on_row_span(
    problem: Problem, start: Solution | None, solve: Solve, tol: float, polish: bool, proof: bool = True
) -> Solution:
    """Try the rows' inner products, first in float32, and then QR, which loses no digits."""
    earlier = start and start.progress
    if isinstance(earlier, _Reduction) and not proof and earlier.serves(problem):
        return earlier.solve(problem, solve, proof)
    matrix, n_features = problem.matrix, problem.matrix.n_columns
    l2 = problem.l2[:n_features]
    leeway = np.where(l2 > 0.0, 1.0 / l2, 0.0) if l2.any() else np.ones(n_features)
    can_copy = not matrix.sparse or matrix.n_rows * n_features <= _DENSE_COPY_ENTRIES
    if proof and not polish and problem.quadratic and has_few_free_columns(problem):
        for single in _precisions(problem, tol):
            if (solution := _solve_ridge(problem, leeway, tol, single)).gap <= tol:
                return solution
    for single in () if polish and can_copy else _precisions(problem, tol if proof else 0.0):
        factors, last = _by_products(problem, leeway, single), not (single or can_copy)
        try:
            if factors and (proof or last or _keeps_digits(factors[0])):
                solution = _Reduction(problem, leeway, factors, exact=False).solve(problem, solve, proof)
                if solution.gap <= tol or last or not proof:
                    return solution
        except NoMinimiser:
            if last:
                raise
    return _Reduction(problem, leeway, _by_qr(problem, leeway), exact=True).solve(problem, solve, proof)


def _precisions(problem: Problem, tol: float) -> tuple[bool, ...]:
    """Whether to use float32, in each attempt. Its errors count in full at a kink, and elsewhere squared."""
    least = 1e-9 if problem.loss.stiffness < math.inf else 1e-5
    return (
        (True, False) if tol >= least and problem.matrix.compiled and not problem.matrix.sparse else (False,)
    )


def _solve_ridge(problem: Problem, leeway: np.ndarray, tol: float, single: bool) -> Solution:
    """One factorisation, refined on the true residuals."""
    matrix, system, best = problem.matrix, RowSystem(problem, single), Solution(problem.zeros(), math.inf)
    weights = problem.row_weights(matrix.block(slice(0, matrix.n_rows)))
    system.set_leeway(np.append(leeway, [0.0] * matrix.intercept))
    system.set_give(1.0 / weights)
    theta, u, scores = problem.zeros(), np.zeros_like(problem.targets), np.zeros(1)
    while True:
        forces, step = system.solve(scores - problem.targets - u, problem.zeros())
        theta, u, gap = theta + step, u + forces / weights, best.gap
        point, lower = problem.evaluate(theta), lower_bound(problem, dual_plane(problem, theta, held(u)))
        best = Solution(theta, point.objective, allowing_for_rounding(problem, point, lower))
        if not tol < best.gap < 0.1 * gap:
            return best
        scores = matrix.scores(theta)


def _keeps_digits(features: np.ndarray) -> bool:
    pivots = np.abs(features).max(axis=0)
    return 2 * len(pivots) > len(features) and pivots.min() > _LEAST_PIVOT * pivots.max()


def _by_products(problem: Problem, leeway: np.ndarray, single: bool) -> Factors | None:
    matrix = problem.matrix
    products = matrix.row_products(leeway, single)
    if not np.isfinite(products.trace()):
        if single:
            return None
        raise NotFinite
    factor = Factor.of(products, _LEAST_RCOND, single=single)
    if factor.rcond >= _LEAST_RCOND:
        lower, rank, pivots = (
            np.tril(factor.lower) / factor.scale[:, None],
            len(products),
            np.arange(len(products)),
        )
    elif single:
        return None
    else:  # Pivoting finds the rank, at several times the cost.
        lower, pivots, rank, _ = lapack.dpstrf(products, lower=True)
        lower, pivots = np.tril(lower[:, : max(rank, 1)]), pivots - 1

    def expand(coefficients: np.ndarray) -> np.ndarray:
        amounts = np.zeros((len(coefficients), matrix.n_rows))
        if rank:
            amounts[:, pivots[:rank]] = solve_triangular(
                lower[:rank], coefficients.T, lower=True, trans="T"
            ).T
        return matrix.pull(amounts)[:, : matrix.n_columns] * leeway

    return lower[np.argsort(pivots)], expand


def _by_qr(problem: Problem, leeway: np.ndarray) -> Factors:
    matrix, root = problem.matrix, np.sqrt(leeway)
    scaled = matrix.block(slice(0, matrix.n_rows)).design()[:, : matrix.n_columns] * root
    if not np.isfinite(scaled.sum()):
        raise NotFinite
    orthogonal, upper = graded_qr(scaled.T)
    # What is left of a row that the others explain is rounding, and must not pass for a feature.
    real = np.abs(upper).max(axis=1) > 1e-14 * (np.abs(orthogonal).T @ np.abs(scaled).max(axis=0))
    return upper.T * real, lambda coefficients: (coefficients * real) @ orthogonal.T * root


class _Reduction:
    """The features of the equivalent problem. They serve for any multiple of the same penalty."""

    def __init__(self, problem: Problem, leeway: np.ndarray, factors: Factors, exact: bool) -> None:
        self._problem, self._exact, (features, self._expand) = problem, exact, factors
        self._unreduced, self._rank = np.flatnonzero(leeway == 0.0), features.shape[1]
        if len(self._unreduced):
            block = problem.matrix.take_columns(self._unreduced).block(slice(0, problem.matrix.n_rows))
            features = np.hstack([features, block.design()[:, : len(self._unreduced)]])
        matrix = problem.matrix
        plain = not (exact or len(self._unreduced) or is_hard(problem))
        if plain and matrix.compiled and len(features) > _COMPILED_ROWS:
            self._matrix = as_part(np.ascontiguousarray(features), np.zeros(self._rank), matrix.intercept)
        else:
            self._matrix = as_matrix(features, matrix.intercept)
        self._last: Solution | None = None

    def serves(self, problem: Problem) -> bool:
        return problem.has_rows_of(self._problem) and problem.has_penalty_like(self._problem)

    def solve(self, problem: Problem, solve: Solve, proof: bool) -> Solution:
        matrix, rank, l2 = self._matrix, self._rank, np.zeros(self._matrix.width)
        l2[:rank] = problem.l2.max() / (self._problem.l2.max() or 1.0)
        start = self._last and replace(self._last, objective=math.inf)
        self._last = found = solve(replace(problem, matrix=matrix, l2=l2), start)

        theta = problem.zeros()
        theta[:, : problem.matrix.n_columns] = self._expand(found.theta[:, :rank])
        theta[:, self._unreduced] = found.theta[:, rank : matrix.n_columns]
        if matrix.intercept:
            theta[:, -1] = found.theta[:, -1] - found.theta[:, :-1] @ matrix.shift
        if not proof:
            return Solution(theta, found.objective, found.lower, found.multipliers, progress=self)
        point = measure(problem, theta)
        lower, multipliers = found.lower, found.multipliers
        if not self._exact:
            if multipliers is None:
                multipliers = problem.loss.evaluate(problem.targets, matrix.scores(found.theta))[1]
            lower = lower_bound(problem, dual_plane(problem, theta, held(multipliers)))
        lower = allowing_for_rounding(problem, point, lower)
        return Solution(point.theta, point.objective, lower, found.multipliers)
