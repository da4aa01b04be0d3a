"""Minimise a quadratic model plus an L1 penalty with no Hessian, by sweeping X's columns."""

from itertools import count

import numpy as np

from taut.matrix.parallel import stop_if_cancelled
from taut.objective.problem import Point, Problem
from taut.solvers.lasso_steps import Coordinates, Rows, add_scores, measure_columns, sweep_columns

_SHUFFLED_SWEEPS = 3
_LONGEST_WAIT, _FADE, _URGENT = 32, 0.1, 1.0


def minimise_on_columns(
    problem: Problem, point: Point, features: np.ndarray, accuracy: float, sweeps: int, damping: float
) -> tuple[np.ndarray, float]:
    """The new θ, and its cost in sweeps over all the columns, which is at most `sweeps`."""
    assert problem.l1 is not None
    matrix, theta = problem.matrix, point.theta.copy()
    storage, lines = matrix.by_columns(features)
    wanted = (theta[:, features] != 0.0) | (np.abs(point.gradient[:, features]) >= 0.9 * problem.l1[features])
    outputs, places = (np.ascontiguousarray(index) for index in np.nonzero(wanted))
    columns = features[places]
    start, slope = theta[outputs, columns], point.gradient[outputs, columns]
    curvature, centre, gains, costs = np.zeros((4, len(start)))
    terms = (curvature, centre, problem.l1[columns], problem.l2[columns], gains, costs)
    at = Coordinates(lines[places], outputs, start, start.copy(), slope, *terms)
    scores = np.zeros((problem.outputs, matrix.n_rows)) + theta[:, -1:] * matrix.intercept
    add_scores(storage, at, scores)
    rows, diagonal = _row_hessians(problem, point, scores, damping)
    totals = diagonal.sum(axis=1)
    total = float(totals[0]) if matrix.intercept and problem.outputs == 1 else np.inf
    measure_columns(storage, at, diagonal, total)
    order = everything = np.arange(len(start))
    rng = np.random.default_rng(0)
    first, work, urgency = 0.0, sweeps * costs.sum(), np.zeros(len(start))
    for sweep in count(1):
        stop_if_cancelled()
        # Shuffling speeds the first sweeps. Over many, reading the columns in order gains more.
        order = rng.permutation(order) if sweep <= _SHUFFLED_SWEEPS else order
        sweep_columns(storage, at, rows, order, total, point.gradient[0, -1] + rows.own_change[0].sum())
        gain = gains.sum()
        if matrix.intercept and total == np.inf:
            gain += _move_intercepts(theta, point.gradient, rows, totals)
        first, work = first or gain, work - costs[order].sum() - 2 * len(start) - matrix.n_rows
        if work <= 0.0 or (gain <= accuracy * first and len(order) == len(start)):
            break
        # Columns are visited about as often as their gain for each entry deserves.
        urgency[order] = np.maximum(gains[order] / costs[order], _FADE * urgency[order])
        wait = sweep & -sweep
        complete = gain <= accuracy * first or wait >= _LONGEST_WAIT or sweep == 1
        order = everything if complete else np.flatnonzero(urgency * wait > _URGENT * gain / costs.sum())
    if total < np.inf:
        _move_intercepts(theta, point.gradient, rows, totals)
    theta[outputs, columns] = at.x
    return theta, sweeps - work / max(costs.sum(), 1.0)


def _row_hessians(
    problem: Problem, point: Point, scores: np.ndarray, damping: float
) -> tuple[Rows, np.ndarray]:
    block = problem.matrix.block(slice(0, problem.matrix.n_rows))
    derivative, curvature = problem.loss.evaluate(problem.targets, scores)[1:]
    weights = problem.row_weights(block)
    # Without some curvature everywhere, a column whose rows are all on a straight part would leap.
    diagonal = (
        np.maximum(curvature + 1e-6 * point.bend + 1e-12 * problem.loss.stiffness, damping * point.bend)
        * weights
    )
    own, left, right = diagonal, np.empty((0, 0)), np.empty((0, 0))
    if problem.loss.joint:
        left, right = problem.loss.coupling(problem.targets, derivative, curvature)  # type: ignore[attr-defined]
        left = left * weights
        own = diagonal + left * right
    return Rows(
        own, left, right, np.zeros_like(own), np.zeros(block.n_rows), np.zeros(block.n_rows)
    ), diagonal


def _move_intercepts(theta: np.ndarray, gradient: np.ndarray, rows: Rows, totals: np.ndarray) -> float:
    gain = 0.0
    for k, curvature in enumerate(totals):
        slope = gradient[k, -1] + rows.own_change[k].sum()
        if len(rows.left):
            slope -= 0.5 * (rows.left[k] @ rows.right_change + rows.right[k] @ rows.left_change)
        change = -slope / curvature
        theta[k, -1] += change
        gain -= slope * change
        rows.own_change[k] += change * rows.own[k]
        if len(rows.left):
            rows.left_change[:] += change * rows.left[k]
            rows.right_change[:] += change * rows.right[k]
    return gain
