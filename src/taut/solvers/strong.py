"""An L2 penalty so strong that the scores barely move, and θ is little more than a gradient over it.

A round reads X twice: for the plane of the loss's derivatives, and for the scores of that plane's minimiser.
It leaves of the gap about the square of the data's curvature over the penalty's.
"""

import math

import numpy as np

from taut.objective.bounds import allowing_for_rounding, dual_plane, held, lower_bound
from taut.objective.kinks import is_hard, piece
from taut.objective.problem import Point, Problem
from taut.solvers.effort import Effort, Solution

_WEAKEST = 1e-3  # An L2 weight below which the pass that judges its strength is not worth making.
_MOST_CURVATURE = 10.0  # Over the penalty's. It is a sum over the columns, which on text no direction nears.
_QUICK = 0.01  # The most that a round may leave of the gap.
_INTERCEPT_STEPS = 12


def is_strongly_held(problem: Problem) -> bool:
    matrix, stiffness = problem.matrix, problem.loss.stiffness
    if problem.scattered or problem.outputs > 1 or problem.l1 is not None or problem.tilt is not None:
        return False
    # Descent on dense rows is as quick, but not the route for a kink.
    suited = matrix.compiled and (matrix.sparse or stiffness == math.inf)
    if not (suited and (l2 := problem.l2[: matrix.n_columns]).min() >= _WEAKEST):
        return False
    if stiffness == math.inf:  # Without an intercept, a hinge is straight for all scores below 1.
        if matrix.intercept or is_hard(problem) or not piece(problem).margin:
            return False
        stiffness = 1.0
    return bool(stiffness * problem.mass * (problem.scales[: len(l2)] ** 2 / l2).sum() < _MOST_CURVATURE)


def solve_strongly_held(problem: Problem, tol: float, effort: Effort) -> Solution:
    """Stop at `tol`, or after a round that gains too little."""
    matrix, theta = problem.matrix, problem.zeros()
    features, scores = slice(matrix.n_columns), np.zeros((1, matrix.n_rows))
    point, multipliers = _with_best_intercept(problem, theta, scores, tol)
    gap = 1.0
    while True:
        effort.spend(problem)
        plane, theta = dual_plane(problem, point.theta, held(multipliers)), point.theta.copy()
        theta[:, features] = -plane.slope[:, features] / problem.l2[features]
        point, newer = _with_best_intercept(problem, theta, scores := matrix.scores(theta), tol)
        # Rounding is charged for at the plane's θ, which must be the better one.
        rise = float(np.vdot(plane.slope, point.theta - plane.theta))
        plane = plane._replace(theta=point.theta, height=plane.height + rise)
        lower = allowing_for_rounding(problem, point, lower_bound(problem, plane))
        found = Solution(point.theta, point.objective, lower, multipliers)
        if not tol < found.gap < _QUICK * gap or effort.exhausted:
            if problem.loss.stiffness == math.inf:
                found.errors = piece(problem).errors(problem.targets, scores)
            return found
        multipliers, gap = newer, found.gap


def _with_best_intercept(
    problem: Problem, theta: np.ndarray, scores: np.ndarray, tol: float
) -> tuple[Point, np.ndarray]:
    """A point without a gradient, and the loss's derivatives there. Newton's steps need only the scores."""
    weights = problem.row_weights(problem.matrix.block(slice(0, problem.matrix.n_rows)))
    theta, move = theta.copy(), 0.0
    for _ in range(_INTERCEPT_STEPS):
        theta[0, -1] += move
        values, derivatives, curvatures = problem.loss.evaluate(problem.targets, scores := scores + move)
        value, slope, bend = (float(terms[0] @ weights) for terms in (values, derivatives, curvatures))
        if not (problem.matrix.intercept and slope * slope > 0.01 * tol * value * bend > 0.0):
            break
        move = -slope / bend
    force = float(derivatives[0] ** 2 @ weights) / problem.mass
    return Point(theta, value + problem.penalty(theta), theta, 0.0, force), derivatives
