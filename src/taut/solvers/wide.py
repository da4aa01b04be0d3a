"""With fewer rows than features and no L1 penalty, the optimum lies in the span of the rows.

So the problem has an equivalent with one feature for each row, which any solver can take.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, solve_triangular

from taut.matrix import as_matrix
from taut.matrix.parallel import interruptibly
from taut.objective.bounds import allowing_for_rounding, dual_plane, held, lower_bound
from taut.objective.kinks import measure
from taut.objective.problem import Problem
from taut.solvers.effort import NoMinimiser, NotFinite, Solution
from taut.solvers.span import graded_qr

# The most entries of a sparse matrix that may be written out for a QR factorisation.
_DENSE_COPY_ENTRIES = 1 << 20
Factors = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]


def solve_on_row_span(
    problem: Problem, solve: Callable[[Problem], Solution], tol: float, polish: bool
) -> Solution:
    """Try the rows' inner products, which are quick, and then QR, which loses no digits."""
    matrix, n_features = problem.matrix, problem.matrix.n_columns
    l2 = problem.l2[:n_features]
    leeway = np.where(l2 > 0.0, 1.0 / l2, 0.0) if l2.any() else np.ones(n_features)
    can_copy = not matrix.sparse or matrix.n_rows * n_features <= _DENSE_COPY_ENTRIES
    if not (polish and can_copy):
        try:
            solution = _solve_reduced(problem, leeway, _by_products(problem, leeway), solve, trusted=False)
            if solution.gap <= tol or not can_copy:
                return solution
        except NoMinimiser:
            if not can_copy:
                raise
    return _solve_reduced(problem, leeway, _by_qr(problem, leeway), solve, trusted=True)


def _by_products(problem: Problem, leeway: np.ndarray) -> Factors:
    matrix = problem.matrix
    products = matrix.row_products(leeway)
    if not np.isfinite(products.trace()):
        raise NotFinite
    factor, pivots, rank, _ = interruptibly(lambda: lapack.dpstrf(products, lower=True), len(products) ** 3)
    lower, pivots = np.tril(factor[:, : max(rank, 1)]), pivots - 1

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


def _solve_reduced(
    problem: Problem,
    leeway: np.ndarray,
    factors: Factors,
    solve: Callable[[Problem], Solution],
    trusted: bool,
) -> Solution:
    matrix, (features, expand) = problem.matrix, factors
    unreduced, rank = np.flatnonzero(leeway == 0.0), features.shape[1]
    if len(unreduced):
        block = matrix.take_columns(unreduced).block(slice(0, matrix.n_rows))
        features = np.hstack([features, block.design()[:, : len(unreduced)]])
    reduced_matrix = as_matrix(features, matrix.intercept)
    l2 = np.zeros(reduced_matrix.width)
    l2[:rank] = float(problem.l2.any())
    reduced = replace(problem, matrix=reduced_matrix, l2=l2)
    found = solve(reduced)

    theta = problem.zeros()
    theta[:, : matrix.n_columns] = expand(found.theta[:, :rank])
    theta[:, unreduced] = found.theta[:, rank : features.shape[1]]
    if matrix.intercept:
        theta[:, -1] = found.theta[:, -1] - found.theta[:, :-1] @ reduced_matrix.shift
    point = measure(problem, theta)
    lower, multipliers = found.lower, found.multipliers
    if not trusted:
        if multipliers is None:
            multipliers = problem.loss.evaluate(problem.targets, reduced_matrix.scores(found.theta))[1]
        lower = lower_bound(problem, dual_plane(problem, theta, held(multipliers)))
    return Solution(
        point.theta, point.objective, allowing_for_rounding(problem, point, lower), found.multipliers
    )
