"""Plain Newton steps for a small ridge problem, where safeguards would cost more than the arithmetic.

At the first sign of trouble it gives up, and the general route starts afresh.
"""

import math

import numpy as np
from scipy.linalg import lapack

from taut.objective.bounds import CANCELLED, EPSILON
from taut.objective.problem import Point, Problem
from taut.solvers.effort import Effort, Solution
from taut.solvers.hessian import coupled_gram, curvature_at

_MOST_STEPS = 16
_LARGEST_ORDER = 150
_GAP = 1e-12


def solve_small(problem: Problem, effort: Effort) -> Solution | None:
    matrix = problem.matrix
    suited = problem.l1 is None and (problem.outputs == 1 or problem.loss.joint)
    if not suited or matrix.sparse or problem.outputs * matrix.width > _LARGEST_ORDER or effort.limit < 100:
        return None
    l2 = problem.l2[: matrix.n_columns]
    if not l2.all():
        return None
    point, decrement = problem.evaluate(problem.zeros()), math.inf
    for steps in range(_MOST_STEPS):
        if decrement > 1e-6 * point.objective and not (steps and problem.quadratic):
            hessian = _hessian(problem, point)
            factor, failed = lapack.dpotrf(hessian, clean=False)
            if failed:
                return None
        step = lapack.dpotrs(factor, point.gradient.ravel())[0].reshape(point.theta.shape)
        decrement = float(np.vdot(step, point.gradient))
        if decrement <= 1e-22 * point.objective:
            effort.passes += steps + 1
            return _proven(problem, point, step, hessian.diagonal())
        previous, point = point, problem.evaluate(point.theta - step)
        if not point.objective <= (1.0 + 1e-13) * previous.objective:
            return None
    return None


def _hessian(problem: Problem, point: Point) -> np.ndarray:
    matrix, count = problem.matrix, problem.outputs
    if count == 1:
        block = matrix.block(slice(0, matrix.n_rows))
        weights = problem.unit if problem.weights is None else problem.unit * problem.weights
        hessian = block.gram(problem.derivatives(point, block)[1][0] * weights)
    else:
        hessian = coupled_gram(problem, curvature_at(problem, point))[0]
        if matrix.intercept:  # Steps never move all intercepts together, so any curvature there will serve.
            hessian[matrix.n_columns :: matrix.width, matrix.n_columns :: matrix.width] += hessian[-1, -1]
    diagonal = hessian.reshape(-1)[:: len(hessian) + 1].reshape(count, -1)
    diagonal += problem.l2
    return hessian


def _proven(problem: Problem, point: Point, step: np.ndarray, curvatures: np.ndarray) -> Solution | None:
    """The L2 penalty alone bounds the excess by Σ gradient²/(2·l2), once the intercepts are balanced."""
    n_features, size = problem.matrix.n_columns, math.sqrt(point.force)
    features, intercepts = point.gradient[:, :n_features], point.gradient[:, n_features:]
    blur = EPSILON * float(np.abs(point.theta).ravel() @ np.sqrt(curvatures / (point.bend or 1.0)))
    excess = 0.5 * float(np.vdot(features, features / problem.l2[:n_features]))
    excess += 64 * EPSILON * point.objective + blur * size
    if not excess < _GAP * point.objective or np.vdot(intercepts, intercepts) > (CANCELLED * size) ** 2:
        return None
    return Solution(point.theta - step, point.objective, point.objective - excess)
