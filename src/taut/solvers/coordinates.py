"""Minimise a quadratic model plus an L1 penalty with no Hessian, by sweeping X's columns."""

from typing import Any

import numpy as np

from taut.matrix.parallel import stop_if_cancelled
from taut.objective.losses import term_of
from taut.objective.problem import Point, Problem
from taut.solvers.lasso_steps import (
    Coordinates,
    Intercepts,
    Rows,
    add_scores,
    measure_columns,
    move_intercepts,
    move_together,
    sweep_round,
)

_SHUFFLED_SWEEPS = 2  # Shuffling speeds the first sweeps. Over many, reading in order gains more.
_MOST_WORK = 1e8  # Entries between two looks for Ctrl-C.
_ROUND_COST = 30_000  # Python's part in one, in entries.
_FIRST_ROUND, _ROUND = 4, 3  # The work between leaps, in sweeps over all the columns.


def minimise_on_columns(
    problem: Problem,
    point: Point,
    features: np.ndarray,
    accuracy: float,
    sweeps: float,
    damping: float,
    least: float,
) -> tuple[np.ndarray, float, float]:
    """The new θ, its cost in sweeps over all the columns (about `sweeps` at most), and in entries.

    Sweeps end when they gain the share `accuracy` of what the first did, or the `least` worth having.
    """
    assert problem.l1 is not None
    matrix, theta = problem.matrix, point.theta.copy()
    storage, lines = matrix.by_columns(features)
    wanted = (theta[:, features] != 0.0) | (np.abs(point.gradient[:, features]) >= 0.9 * problem.l1[features])
    outputs, places = (np.ascontiguousarray(index) for index in np.nonzero(wanted))
    columns = features[places]
    start, slope = theta[outputs, columns], point.gradient[outputs, columns]
    curvature, centre, *visits = np.zeros((5, len(start)))
    terms = (curvature, centre, problem.l1[columns], problem.l2[columns], *visits)
    at = Coordinates(lines[places], outputs, start, start.copy(), slope, *terms)
    rows, diagonal = _row_hessians(problem, point, _scores(problem, theta, storage, at), damping)
    count = problem.outputs * matrix.intercept
    intercepts = Intercepts(
        theta[:count, -1].copy(), point.gradient[:count, -1].copy(), diagonal[:count].sum(axis=1)
    )
    measure_columns(storage, at, diagonal, intercepts.curvature[0] if count == 1 else np.inf)
    rng, whole = np.random.default_rng(0), max(at.costs.sum(), 1.0)
    momentum = _Momentum(at.x, intercepts.x, rows.own_change, rows.left_change, rows.right_change)
    first = spent = enough = 0.0
    turn, leap_at = 0, _FIRST_ROUND * whole
    while spent < sweeps * whole:
        stop_if_cancelled()
        order, work = np.arange(len(start)), min(leap_at - spent, _MOST_WORK)
        if turn < _SHUFFLED_SWEEPS:
            order, work = rng.permutation(order), work * (turn == _SHUFFLED_SWEEPS - 1)
            order = order[np.argsort(outputs[order], kind="stable")]  # An output's rows stay in cache.
        done, gain, complete = sweep_round(storage, at, rows, intercepts, order, work, enough)
        first, spent, turn = first or gain, spent + done, turn + 1
        # While all the sweeps have cost less than half a pass, going further may save one.
        cheap = matrix.sparse and spent + _ROUND_COST * turn < 0.5 * matrix.entries
        enough = max(first * (accuracy**2 if cheap else accuracy), least)
        if complete and gain <= enough:
            break
        if gain > enough and leap_at <= spent < sweeps * whole:
            for group in _majorities(at, places, problem.outputs) if problem.loss.joint else ():
                move_together(storage, at, rows, group)
            move_intercepts(intercepts, rows)
            momentum.leap(intercepts.slope @ (intercepts.x - theta[:count, -1]) + _model_value(at, rows))
            leap_at = spent + _ROUND * whole
    move_intercepts(intercepts, rows)
    theta[outputs, columns], theta[:count, -1] = at.x, intercepts.x
    return theta, spent / whole, spent


def _majorities(at: Coordinates, places: np.ndarray, n_classes: int) -> list[np.ndarray]:
    """The non-zero coordinates of each column that has them in most classes."""
    used = np.flatnonzero(at.x)
    used = used[2 * np.bincount(places[used])[places[used]] > n_classes]
    used = used[np.argsort(places[used], kind="stable")]
    return np.split(used, np.flatnonzero(np.diff(places[used])) + 1) if len(used) else []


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
