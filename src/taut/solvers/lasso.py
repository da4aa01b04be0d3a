"""Minimise a quadratic model plus an L1 penalty: on its Hessian if that is at hand, else on X's columns."""

import numpy as np

from taut.matrix.parallel import stop_if_cancelled
from taut.objective.problem import Point, Problem
from taut.solvers.lasso_steps import Coordinates, Rows, measure_columns, sweep_columns, sweep_gram
from taut.solvers.metrics import Factor

_ROUNDS = 30


class GramLasso:
    """Coordinate descent finds the signs, and Newton's method on the non-zeros does what it is slow at."""

    def __init__(self, hessian: np.ndarray, l1: np.ndarray) -> None:
        self.hessian, self.l1 = hessian, l1
        self._factored: tuple[np.ndarray, Factor] | None = None

    def minimise(self, slope: np.ndarray, start: np.ndarray, accuracy: float) -> np.ndarray:
        hessian, l1, x, slope = self.hessian, self.l1, start.copy(), slope.copy()
        enough = accuracy * sweep_gram(hessian, slope, x, l1, 1, 0.0)
        # A factorisation costs about 25 sweeps, and high accuracy will take one in any case.
        sweeps = min(50 if accuracy > 1e-6 else 10, 1 + 10**9 // (len(x) ** 2 + 1))
        for _ in range(_ROUNDS):
            stop_if_cancelled()
            if sweep_gram(hessian, slope, x, l1, sweeps, enough) <= enough:
                break
            self._settle_signs(slope, x)
        return x

    def _solve(self, used: np.ndarray, residual: np.ndarray) -> np.ndarray:
        if self._factored is None or not np.array_equal(used, self._factored[0]):
            self._factored = used, Factor.of(self.hessian.take(used, axis=0).take(used, axis=1), 0.0)
        return self._factored[1].solve(residual[None])[0]

    def _settle_signs(self, slope: np.ndarray, x: np.ndarray) -> None:
        """Head for the minimiser with the present signs, dropping coefficients that reach zero."""
        l1 = self.l1
        for _ in range(max(10**8 // (int(np.count_nonzero(x)) ** 3 + 10**6), 1)):
            used = np.flatnonzero((x != 0.0) | (l1 == 0.0))
            residual, step = slope + l1 * np.sign(x), np.zeros(len(x))
            step[used] = -self._solve(used, residual[used])
            reach = np.where((l1 > 0.0) & (x * step < 0.0), -x / step, np.inf)
            first = min(reach.min(initial=np.inf), 1.0)
            for length in (1.0, np.sqrt(first), first):
                change = np.where(reach <= length, -x, length * step)
                bend = self.hessian @ change
                if change @ (residual + 0.5 * bend) < 0.0:
                    break
            else:
                return
            x += change
            slope += bend
            if first == 1.0:
                return


def minimise_on_columns(
    problem: Problem, point: Point, features: np.ndarray, accuracy: float, sweeps: int
) -> np.ndarray:
    """The new θ. Each sweep reads the columns of the non-zeros once."""
    assert problem.l1 is not None
    matrix, theta = problem.matrix, point.theta.copy()
    storage, lines = matrix.by_columns(features)
    wanted = (theta[:, features] != 0.0) | (np.abs(point.gradient[:, features]) >= 0.9 * problem.l1[features])
    outputs, places = (np.ascontiguousarray(index) for index in np.nonzero(wanted))
    columns = features[places]
    start, slope = theta[outputs, columns], point.gradient[outputs, columns]
    terms = (np.empty(len(start)), np.empty(len(start)), problem.l1[columns], problem.l2[columns])
    at = Coordinates(lines[places], outputs, start, start.copy(), slope, *terms)
    rows, diagonal = _row_hessians(problem, point)
    totals = diagonal.sum(axis=1)
    total = float(totals[0]) if matrix.intercept and problem.outputs == 1 else np.inf
    measure_columns(storage, at, diagonal, total)
    everything = np.arange(len(start))
    first, complete = 0.0, True
    for sweep in range(sweeps):
        stop_if_cancelled()
        order = everything if complete else np.flatnonzero(at.x)
        drift = point.gradient[0, -1] + rows.own_change[0].sum()
        gain = sweep_columns(storage, at, rows, order, total, drift)
        if matrix.intercept and total == np.inf:
            gain += _move_intercepts(theta, point.gradient, rows, totals)
        first = first or gain
        if gain <= accuracy * first and complete:
            break
        complete = gain <= accuracy * first or sweep % 8 == 1
    if total < np.inf:
        _move_intercepts(theta, point.gradient, rows, totals)
    theta[outputs, columns] = at.x
    return theta


def _row_hessians(problem: Problem, point: Point) -> tuple[Rows, np.ndarray]:
    block = problem.matrix.block(slice(0, problem.matrix.n_rows))
    derivative, curvature = problem.derivatives(point, block)
    weights = problem.row_weights(block)
    # Without some curvature everywhere, a column whose rows are all on a straight part would leap.
    diagonal = (curvature + 1e-6 * point.bend + 1e-12 * problem.loss.stiffness) * weights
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
