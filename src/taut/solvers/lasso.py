"""Minimise a quadratic model plus an L1 penalty: on its Hessian if that is at hand, else on X's columns."""

import numpy as np

from taut.matrix.parallel import stop_if_cancelled
from taut.objective.problem import Point, Problem
from taut.solvers.lasso_steps import Coordinates, Rows, measure_columns, sweep_columns, sweep_gram
from taut.solvers.metrics import Factor

_ROUNDS = 30


def minimise_on_gram(
    hessian: np.ndarray, slope: np.ndarray, start: np.ndarray, l1: np.ndarray, accuracy: float
) -> np.ndarray:
    """Coordinate descent finds the signs, and Newton's method on the non-zeros does what it is slow at."""
    x, slope = start.copy(), slope.copy()
    enough = accuracy * sweep_gram(hessian, slope, x, l1, 1, 0.0)
    for _ in range(_ROUNDS):
        stop_if_cancelled()
        # About as many sweeps as a factorisation costs.
        sweeps = min(20 + np.count_nonzero(x) // 10, 1 + 10**9 // (len(x) ** 2 + 1))
        if sweep_gram(hessian, slope, x, l1, sweeps, enough) <= enough:
            break
        _settle_signs(hessian, slope, x, l1)
    return x


def _settle_signs(hessian: np.ndarray, slope: np.ndarray, x: np.ndarray, l1: np.ndarray) -> None:
    """Head for the minimiser with the present signs, dropping the coefficients that reach zero on the way."""
    for _ in range(max(10**8 // (np.count_nonzero(x) ** 3 + 10**6), 2)):
        used = np.flatnonzero((x != 0.0) | (l1 == 0.0))
        inner, held = hessian[used][:, used], x[used]
        residual = slope[used] + l1[used] * np.sign(held)
        step = -Factor.of(inner, 0.0).solve(residual[None])[0]
        reach = np.where((l1[used] > 0.0) & (held * step < 0.0), -held / step, np.inf)
        first = min(reach.min(initial=np.inf), 1.0)
        for length in (1.0, np.sqrt(first), first):
            change = np.where(reach <= length, -held, length * step)
            if change @ (residual + 0.5 * (inner @ change)) < 0.0:
                break
        else:
            return
        x[used] += change
        slope += change @ hessian[used]
        if first == 1.0:
            return


def minimise_on_columns(
    problem: Problem, point: Point, features: np.ndarray, accuracy: float, sweeps: int
) -> np.ndarray:
    """The new θ. Each sweep reads the columns of the non-zeros once, in a fresh order."""
    assert problem.l1 is not None
    matrix, theta = problem.matrix, point.theta.copy()
    storage, lines = matrix.by_columns(features)
    wanted = (theta[:, features] != 0.0) | (np.abs(point.gradient[:, features]) >= 0.9 * problem.l1[features])
    outputs, places = (np.ascontiguousarray(index) for index in np.nonzero(wanted))
    columns = features[places]
    start, slope = theta[outputs, columns], point.gradient[outputs, columns]
    at = Coordinates(
        lines[places],
        outputs,
        start,
        start.copy(),
        slope,
        np.empty(len(start)),
        problem.l1[columns],
        problem.l2[columns],
    )
    rows, diagonal = _row_hessians(problem, point)
    measure_columns(storage, at, diagonal)
    rng, everything = np.random.default_rng(0), np.arange(len(start))
    first, complete = 0.0, True
    for sweep in range(sweeps):
        stop_if_cancelled()
        order = everything if complete else np.flatnonzero(at.x)
        gain = sweep_columns(storage, at, rows, rng.permutation(order))
        if matrix.intercept:
            gain += _move_intercepts(theta, point.gradient, rows, diagonal)
        first = first or gain
        if gain <= accuracy * first and complete:
            break
        complete = gain <= accuracy * first or sweep % 8 == 1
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


def _move_intercepts(theta: np.ndarray, gradient: np.ndarray, rows: Rows, diagonal: np.ndarray) -> float:
    gain = 0.0
    for k, curvature in enumerate(diagonal.sum(axis=1)):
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
