"""Minimise a quadratic model plus an L1 penalty: on its Hessian if that is at hand, else on X's columns."""

from itertools import count

import numpy as np

from taut.matrix.parallel import stop_if_cancelled
from taut.objective.problem import Point, Problem
from taut.solvers.factor import Factor
from taut.solvers.lasso_steps import Coordinates, Rows, add_scores, measure_columns, sweep_columns, sweep_gram

_ROUNDS = 30
_SHUFFLED_SWEEPS = 24
_ROUNDING = 1e-15
# Of a singular Hessian: enough that its inverse keeps some digits as ranks are taken from it.
_DAMPING = 1e-9
_LONGEST_WAIT, _FADE, _URGENT = 32, 0.02, 1.0


class GramLasso:
    """Coordinate descent finds the signs, and Newton's method on the non-zeros does what it is slow at."""

    def __init__(self, hessian: np.ndarray, l1: np.ndarray, intercept: int) -> None:
        self.hessian, self.l1, self.intercept = hessian, l1, intercept
        self._factored: tuple[np.ndarray, Factor] | None = None

    def minimise(self, slope: np.ndarray, start: np.ndarray, accuracy: float) -> np.ndarray:
        hessian, l1, x, slope = self.hessian, self.l1, start.copy(), slope.copy()
        enough = accuracy * sweep_gram(hessian, slope, x, l1, self.intercept, 1, 0.0)
        # A factorisation costs about 25 sweeps, or 50 if it is large. High accuracy will likely need one.
        sweeps = min(50 if accuracy > 1e-6 or len(x) > 1000 else 10, 1 + 10**9 // (len(x) ** 2 + 1))
        for _ in range(_ROUNDS):
            stop_if_cancelled()
            if sweep_gram(hessian, slope, x, l1, self.intercept, sweeps, enough) <= enough:
                break
            self._settle_signs(slope, x)
            # From here on, rounding alone would keep the coefficients in use moving by this much.
            blur = _ROUNDING * (l1 + hessian.diagonal() * np.abs(x))
            enough = max(enough, float(np.sum(blur * blur / hessian.diagonal(), where=x != 0.0)))
        return x

    def _factor(self, used: np.ndarray) -> Factor:
        if self._factored is None or not np.array_equal(used, self._factored[0]):
            hessian = self.hessian.take(used, axis=0).take(used, axis=1)
            self._factored = used, Factor.of(hessian, 0.0, least_damping=_DAMPING)
        return self._factored[1]

    def _settle_signs(self, slope: np.ndarray, x: np.ndarray) -> None:
        """Head for the minimiser with the present signs, holding each coefficient that reaches zero there."""
        used = np.flatnonzero((x != 0.0) | (self.l1 == 0.0))
        factor, l1, moved = self._factor(used), self.l1[used], x[used]
        residual = slope[used] + l1 * np.sign(moved)
        step, signs = -factor.solve(residual[None])[0], np.sign(moved) * (l1 > 0.0)
        # Holding a coefficient takes one rank from the inverse Hessian, so one factorisation serves for all.
        lost = np.empty((len(used), len(used)))
        for held in range(len(used) + 1):
            reach = np.where(signs * step < 0.0, -moved / step, np.inf)
            if reach.min(initial=np.inf) >= 1.0:
                moved += step
                break
            j, unit = int(reach.argmin()), np.zeros((1, len(used)))
            moved += reach[j] * step
            moved[j], signs[j], unit[0, j] = 0.0, 0.0, 1.0
            column = factor.solve(unit)[0] - lost[:held, j] @ lost[:held]
            column[(signs == 0.0) & (l1 > 0.0) & (unit[0] == 0.0)] = 0.0
            if not column[j] > 0.0:
                break
            lost[held] = column / np.sqrt(column[j])
            step = (1.0 - reach[j]) * (step - column * (step[j] / column[j]))
            step[j] = 0.0
            stop_if_cancelled()
        change = np.zeros(len(x))
        change[used] = moved - x[used]
        bend = self.hessian @ change
        if change[used] @ (residual + 0.5 * bend[used]) < 0.0:
            x[used] = moved
            slope += bend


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
