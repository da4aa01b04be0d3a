"""Least squares on narrow X in one pass: its second moments make an equivalent problem of a few rows.

Moments square the condition number and leave the objective to a difference, so they are used only where
their rounding provably does not matter.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from taut.matrix import Block, Matrix, as_matrix
from taut.matrix.caching import cached_property
from taut.objective.problem import Problem
from taut.solvers.absorbed import may_absorb
from taut.solvers.effort import Effort, NotFinite, Solution, Solve
from taut.solvers.factor import Factor
from taut.solvers.metrics import pass_cost

# The rounding error of a moment, beside the product of its two columns' root mean squares.
_ROUNDING = 2e-14
_LEAST_RCOND = 1e-9
# Passes that the iterative route would take.
_DENSE_PASSES, _SPARSE_PASSES, _FITS_ON_A_PATH = 5.5, 12.0, 8
_SET_UP = 500_000.0  # Its nanoseconds besides, which under L1 the reduced problem takes too.


@dataclass
class Moments:
    """The weighted second moments of [A, y]."""

    raw: np.ndarray
    n_features: int
    intercept: bool

    @classmethod
    def of(cls, problem: Problem) -> "Moments":
        def task(part: Problem, block: Block) -> tuple:
            return (block.gram_with(part.row_weights(block), part.targets[:, block.rows]),)

        matrix = problem.matrix
        (raw,) = problem.reduce(task, matrix.gram_rows())
        if not math.isfinite(raw.sum()):
            raise NotFinite
        return cls(raw, matrix.n_columns, matrix.intercept)

    @cached_property
    def means(self) -> np.ndarray:
        """Zeros without an intercept."""
        sums = self.raw[self.n_features]
        return sums / sums[self.n_features] if self.intercept else np.zeros(len(sums))

    @cached_property
    def rows(self) -> np.ndarray:
        """A few rows with the same moments as the data has about its means."""
        raw = self.raw
        centred = raw - np.outer(self.means, raw[self.n_features])
        scales = np.sqrt(np.where(raw.diagonal() > 0.0, raw.diagonal(), 1.0))
        upper, pivots, rank, _ = lapack.dpstrf(centred / scales / scales[:, None], tol=0.1 * _ROUNDING)
        return (np.triu(upper[:rank]) if rank else np.zeros((1, len(raw))))[:, np.argsort(pivots)] * scales

    @cached_property
    def features(self) -> Matrix:
        return as_matrix(self.rows[:, : self.n_features], intercept=False)


def solve_from_moments(
    problem: Problem,
    start: Solution | None,
    effort: Effort,
    solve: Solve,
) -> Solution | None:
    """None if moments cost too much or cannot be trusted. The bound is 0 if the objective needs a pass."""
    matrix = problem.matrix
    n_features, width = matrix.n_columns, matrix.width
    earlier = start and start.progress
    if isinstance(earlier, _Progress) and problem.has_rows_of(earlier.problem):
        moments, inner = earlier.moments, earlier.inner
    else:
        descent = (_SPARSE_PASSES if matrix.sparse else _DENSE_PASSES) * pass_cost(problem)
        cost = matrix.gram_cost() + (width**3 / 100 - _SET_UP if problem.l1 is None else width**3 / 20)
        if (
            matrix.n_rows < 4 * width
            or may_absorb(problem)
            or cost > descent * (1 if effort.proof else _FITS_ON_A_PATH)
        ):
            return None
        effort.spend(problem)
        moments, inner = Moments.of(problem), None
    raw = moments.raw
    scales = np.sqrt(raw.diagonal())
    factor = Factor.of(raw[:width, :width] + np.diag(problem.l2), _LEAST_RCOND)
    reach = (
        0.0  # A limit on Σ scale·|θ| at the optimum for each unit of objective, if that is not next to ours.
    )
    if factor.rcond < _LEAST_RCOND:
        reach = (
            math.inf
            if problem.l1 is None
            else 2.0 * float(np.max(scales[:n_features] / problem.l1[:n_features]))
        )
        if not reach < math.inf:
            return None
    if problem.l1 is None:
        theta = factor.solve(raw[width:, :width])
        objective = lower = 0.5 * float(raw.diagonal()[width:].sum() - np.vdot(theta, raw[width:, :width]))
    else:
        targets, penalties = moments.rows[:, width:].T, (problem.l2[:n_features], problem.l1[:n_features])
        reduced = Problem(moments.features, problem.loss, targets, None, 1.0, problem.outputs, *penalties)
        inner = solve(reduced, inner and replace(inner, objective=math.inf))
        theta, objective, lower = inner.theta, inner.objective, inner.lower
        if matrix.intercept:
            theta = np.column_stack([theta, moments.means[width:] - theta @ moments.means[:n_features]])
    sizes = np.abs(theta) @ scales[:width] + scales[width:]
    error = _ROUNDING * float(sizes @ sizes)
    if effort.proof:
        lower = max(lower - 2.0 * error - _ROUNDING * (reach * objective) ** 2, 0.0) * (
            error <= 1e-9 * objective
        )
    # Cancellation can leave the objective of a perfect fit at or below zero.
    return Solution(theta, max(objective, error), lower, progress=_Progress(problem, moments, inner))


class _Progress(NamedTuple):
    problem: Problem
    moments: Moments
    inner: Solution | None
