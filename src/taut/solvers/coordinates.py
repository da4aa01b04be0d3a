"""Minimise a quadratic model plus an L1 penalty with no Hessian, by sweeping X's columns."""

from itertools import count
from typing import Any

import numpy as np

from taut.matrix.parallel import stop_if_cancelled
from taut.objective.losses import term_of
from taut.objective.problem import Point, Problem
from taut.solvers.lasso_steps import Coordinates, Rows, add_scores, measure_columns, sweep_columns

_SHUFFLED_SWEEPS = 3
_LONGEST_WAIT, _FADE, _URGENT = 32, 0.1, 1.0
_SWEEP_COST = 30_000  # Python's part in one, in entries.
_FIRST_ROUND, _ROUND = 12, 3  # The work between leaps, in sweeps over all the columns.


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
    rows, diagonal = _row_hessians(problem, point, _scores(problem, theta, storage, at), damping)
    totals = diagonal.sum(axis=1)
    total = float(totals[0]) if matrix.intercept and problem.outputs == 1 else np.inf
    measure_columns(storage, at, diagonal, total)
    order = everything = np.arange(len(start))
    rng = np.random.default_rng(0)
    first, work, urgency = 0.0, sweeps * costs.sum(), np.zeros(len(start))
    momentum = _Momentum(at.x, theta[:, -1], rows.own_change, rows.left_change, rows.right_change)
    round_start, round_end = 0, work - _FIRST_ROUND * costs.sum()
    for sweep in count(1):
        stop_if_cancelled()
        # Shuffling speeds the first sweeps. Over many, reading the columns in order gains more.
        if sweep <= _SHUFFLED_SWEEPS:
            order = rng.permutation(order)
            order = order[np.argsort(outputs[order], kind="stable")]  # An output's rows stay in cache.
        sweep_columns(storage, at, rows, order, total, point.gradient[0, -1] + rows.own_change[0].sum())
        gain = gains.sum()
        if matrix.intercept and total == np.inf:
            gain += _move_intercepts(theta, point.gradient, rows, totals)
        first, work = first or gain, work - costs[order].sum() - 2 * len(start) - matrix.n_rows
        # While all the sweeps have cost less than half a pass, going further may save one.
        cheap = matrix.sparse and sweeps * costs.sum() - work + _SWEEP_COST * sweep < 0.5 * matrix.entries
        enough = first * (accuracy**2 if cheap else accuracy)
        if work <= 0.0 or (gain <= enough and len(order) == len(start)):
            break
        # Columns are visited about as often as their gain for each entry deserves.
        urgency[order] = np.maximum(gains[order] / costs[order], _FADE * urgency[order])
        complete, age = gain <= enough or sweep == 1, sweep - round_start
        wait = age & -age
        if not complete and (work <= round_end or wait >= _LONGEST_WAIT):
            if total < np.inf:
                _move_intercepts(theta, point.gradient, rows, totals)
            rise = matrix.intercept * point.gradient[:, -1] @ (theta[:, -1] - point.theta[:, -1])
            momentum.leap(rise + _model_value(at, rows))
            complete, round_start, round_end = True, sweep, work - _ROUND * costs.sum()
        order = everything if complete else np.flatnonzero(urgency * wait > _URGENT * gain / costs.sum())
    if total < np.inf:
        _move_intercepts(theta, point.gradient, rows, totals)
    theta[outputs, columns] = at.x
    return theta, sweeps - work / max(costs.sum(), 1.0)


class _Momentum:
    """Nesterov's, from one round of sweeps to the next. Where they crawl, it saves most of them."""

    def __init__(self, *state: np.ndarray) -> None:
        """The arrays are linear in the coordinates, and are moved in place."""
        self._state, self._before = state, state
        self._value, self._rounds = -np.inf, 0

    def leap(self, value: float) -> None:
        """It starts afresh whenever the model's `value` has risen."""
        self._rounds = self._rounds + 1 if value < self._value else 0
        reached = tuple(array.copy() for array in self._state)
        for array, before in zip(self._state, self._before, strict=True):
            array += self._rounds / (self._rounds + 3) * (array - before)
        self._before, self._value = reached, value


def _model_value(at: Coordinates, rows: Rows) -> float:
    """Its rise from the start, but for the intercepts' slopes."""
    step = at.x - at.start
    bent = (
        np.vdot(rows.own_change, rows.own_change / (rows.own + 1e-300)) - rows.left_change @ rows.right_change
    )
    return float(
        step @ (at.slope + 0.5 * at.l2 * step) + at.l1 @ (np.abs(at.x) - np.abs(at.start)) + 0.5 * bent
    )


def _scores(problem: Problem, theta: np.ndarray, storage: Any, at: Coordinates) -> np.ndarray:
    """As nearly as the loss's curvature needs them."""
    matrix, term = problem.matrix, term_of(problem.loss)
    # Sparse columns may be rounded, which would show in a residual far smaller than its target.
    if matrix.sparse and term and term.low < 0.0 and not problem.quadratic:
        return matrix.scores(theta)
    scores = np.zeros((problem.outputs, matrix.n_rows)) + theta[:, -1:] * matrix.intercept
    if not problem.quadratic:
        add_scores(storage, at, scores)
    return scores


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
