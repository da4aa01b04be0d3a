"""Least squares on narrow X in one pass: its second moments make an equivalent problem of a few rows.

Moments square the condition number and leave the objective to a difference, so they are used only where
their rounding provably does not matter.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from taut.matrix import Block, as_matrix
from taut.objective.problem import Problem
from taut.solvers.effort import Effort, NotFinite, Solution
from taut.solvers.metrics import Factor, pass_cost

# The rounding error of a moment, beside the product of its two columns' root mean squares.
_ROUNDING = 2e-14
_LEAST_RCOND = 1e-9
# Passes that the iterative route would take.
_WORTH_PASSES = 4.5


@dataclass
class Moments:
    """The weighted second moments of [A, y], and rows that have the same once the intercept is taken out."""

    raw: np.ndarray
    rows: np.ndarray

    def adapted(self, problem: Problem) -> None:
        """They are no metric for a descent."""


def moments_for(problem: Problem, start: Solution | None, effort: Effort) -> Moments | None:
    """A start's moments, which are of the same rows under another penalty, or new ones if they are cheap."""
    matrix = problem.matrix
    if start is not None and isinstance(start.metric, Moments):
        return start.metric
    if matrix.n_rows < 8 * matrix.width or matrix.gram_cost() > _WORTH_PASSES * pass_cost(problem):
        return None

    def task(block: Block) -> tuple:
        return (block.gram_with(problem.row_weights(block), problem.targets[:, block.rows]),)

    effort.spend(problem)
    (raw,) = matrix.reduce(task, matrix.gram_rows())
    if not math.isfinite(raw.sum()):
        raise NotFinite
    centred = raw
    if matrix.intercept:
        sums = raw[matrix.n_columns]
        centred = raw - np.outer(sums, sums / sums[matrix.n_columns])
    scales = np.sqrt(np.where(raw.diagonal() > 0.0, raw.diagonal(), 1.0))
    upper, pivots, rank, _ = lapack.dpstrf(centred / scales / scales[:, None], tol=0.1 * _ROUNDING)
    rows = np.triu(upper[: max(rank, 1)])[:, np.argsort(pivots)] * scales
    return Moments(raw, rows)


def solve_from_moments(
    problem: Problem, moments: Moments, solve: Callable[[Problem], Solution]
) -> Solution | None:
    """None if the moments cannot be trusted. The bound is 0 if the objective needs a pass of its own."""
    n_features, width, raw = problem.matrix.n_columns, problem.matrix.width, moments.raw
    scales = np.sqrt(raw.diagonal())
    reach = math.inf  # A limit on Σ scale·|θ| at the optimum, for each unit of objective.
    if Factor.of(raw[:width, :width] + np.diag(problem.l2), _LEAST_RCOND).rcond >= _LEAST_RCOND:
        reach = 0.0  # The optimum is unique, and next to the one that we find.
    elif problem.l1 is not None:
        reach = 2.0 * float(np.max(scales[:n_features] / problem.l1[:n_features]))
    if not reach < math.inf:
        return None
    reduced = replace(
        problem,
        matrix=as_matrix(moments.rows[:, :n_features], intercept=False),
        targets=moments.rows[:, width:].T,
        weights=None,
        unit=1.0,
        l2=problem.l2[:n_features],
        l1=None if problem.l1 is None else problem.l1[:n_features],
    )
    found = solve(reduced)
    theta = found.theta
    if problem.matrix.intercept:
        means = raw[n_features] / raw[n_features, n_features]
        theta = np.column_stack([theta, means[width:] - theta @ means[:n_features]])
    sizes = np.abs(theta) @ scales[:width] + scales[width:]
    error = _ROUNDING * float(sizes @ sizes)
    lower = found.lower - 2.0 * error - _ROUNDING * (reach * found.objective) ** 2
    return Solution(
        theta, found.objective, max(lower, 0.0) if error <= 1e-9 * found.objective else 0.0, metric=moments
    )
