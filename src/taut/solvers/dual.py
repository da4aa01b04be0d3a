"""Dual coordinate ascent in shuffled order, for an L2 penalty on X too wide for a Hessian.

An unpenalised column would constrain the multipliers. It gets a penalty about a centre instead, and the centre
follows it after each epoch: the method of multipliers, whose limit has no penalty there at all.
"""

import math

import numpy as np

from taut.matrix.parallel import stop_if_cancelled
from taut.objective.bounds import dual_plane, held, lower_bound
from taut.objective.kinks import allowing_for_rounding, assess, errors_at, is_hard
from taut.objective.losses import term_of
from taut.objective.problem import Point, Problem
from taut.solvers.dual_steps import State, ascend_blocks, ascend_rows, row_norms, step_rule
from taut.solvers.effort import Effort, NotFinite, Solution

# The share of a row's norm that the intercept is given.
_INTERCEPT_SHARE = 0.02
_LONGEST_SLEEP = 4  # A row that stays put is visited every 2, 4, … up to 2⁴ epochs.


def ascend(problem: Problem, start: Solution | None, tol: float, effort: Effort, epochs: float) -> Solution:
    """Stop at `tol`, or as soon as the pace shows that it would take more than `epochs`."""
    state = _initial_state(problem, start)
    free = np.flatnonzero(np.append(problem.free[: problem.matrix.n_columns], True))
    centre = np.zeros_like(state.theta[free])
    if start is not None and start.multipliers is not None:
        centre = _padded(problem, start.theta)[free]
        state.theta[free] += centre
    rng, live = np.random.default_rng(0), np.flatnonzero(state.weights)
    best = Solution(problem.zeros(), math.inf)
    history: list[float] = []
    spent, size, bar, awake = 0.0, 0.0, tol, live
    while True:
        value, gap = _epoch(problem, state, rng.permutation(awake))
        effort.spend(problem, len(awake) / len(live))
        spent += len(awake) / len(live) + 0.02
        theta = state.theta[: problem.matrix.width].T
        if len(awake) == len(live) or len(history) % 8 == 0:
            scale = (value if len(awake) == len(live) else 0.0) + problem.penalty(theta)
            size = max(scale, size) if len(awake) < len(live) else scale
        history.append(gap / size if size > 0.0 else 1.0)
        # The gaps were met during the epoch, so at its end about half an epoch's progress has been added.
        expected = (
            history[-1] * min(history[-1] / history[-2], 1.0) ** 0.5
            if len(history) > 1 and gap
            else history[-1]
        )
        last = effort.exhausted or _too_slow(history, spent, tol, epochs)
        if expected <= bar or last:
            best = _better(best, _certify(problem, state, theta.copy()))
            if best.gap <= tol or last:
                return best
            bar = 0.7 * expected * max(tol / best.gap, 0.1)
            if np.count_nonzero(state.idle):
                np.minimum(state.idle, 1, out=state.idle)
            spent += 2.0
        drift = state.theta[free] - centre
        centre += drift
        state.theta[free] += drift
        sleeps = (1 << np.clip(state.idle[live] - 1, 0, _LONGEST_SLEEP)) - 1
        awake = live[len(history) & sleeps == 0]


def _too_slow(history: list[float], spent: float, tol: float, epochs: float) -> bool:
    count = len(history)
    if spent >= epochs or not math.isfinite(history[-1]):
        return True
    if count % 16 or not history[-1]:
        return False
    fall = math.log(max(history[count // 2 - 1] / history[-1], 1.0))
    return (
        0.5 * spent * math.log(history[-1] / max(tol, 1e-15)) > 2.0 * fall * epochs + 1e-9
        and epochs < math.inf
    )


def _epoch(problem: Problem, state: State, order: np.ndarray) -> tuple[float, float]:
    visit = ascend_blocks
    if problem.outputs == 1:
        visit, state = (
            ascend_rows,
            state._replace(theta=state.theta.ravel(), multipliers=state.multipliers.ravel()),
        )
    storage, rule = problem.matrix.by_rows(), step_rule(problem.loss)
    chunk = problem.matrix.sweep_rows() // problem.outputs + 1
    value = gap = 0.0
    for first in range(0, len(order), chunk):
        stop_if_cancelled()
        chunk_value, chunk_gap = visit(storage, rule, state, order[first : first + chunk])
        value, gap = value + chunk_value, gap + chunk_gap
    return value, gap


def _initial_state(problem: Problem, start: Solution | None) -> State:
    matrix = problem.matrix
    weights = problem.unit * (np.ones(matrix.n_rows) if problem.weights is None else problem.weights)
    leeway = np.zeros(matrix.n_columns + 1)
    l2, free = problem.l2[: matrix.n_columns], problem.free[: matrix.n_columns]
    leeway[:-1] = 1.0 / l2
    if free.any():
        squares = np.where(problem.scales > 0.0, problem.scales, np.inf)[: matrix.n_columns] ** 2
        penalised = np.vdot(leeway[:-1][~free], problem.scales[: matrix.n_columns][~free] ** 2)
        leeway[:-1][free] = (penalised or matrix.n_rows) / (squares[free] * np.count_nonzero(free))
    norms = np.empty(matrix.n_rows)
    matrix.reduce(
        lambda b: row_norms(matrix.by_rows(), b.rows.start, leeway, norms[b.rows]) or (), matrix.sweep_rows()
    )
    if not math.isfinite(norms.sum()):
        raise NotFinite
    leeway[-1] = matrix.intercept * (
        _INTERCEPT_SHARE * float(np.median(norms[weights > 0.0])) or norms.mean() or 1.0
    )
    multipliers, theta = np.zeros((matrix.n_rows, problem.outputs)), np.zeros((len(leeway), problem.outputs))
    if start is not None and start.multipliers is not None:
        multipliers[:] = start.multipliers.T
        theta -= _padded(problem, matrix.pull(start.multipliers * weights)) * leeway[:, None]
    uniform, idle = bool((leeway[:-1] == leeway[0]).all()), np.zeros(matrix.n_rows, np.int64)
    return State(
        theta,
        leeway,
        uniform,
        multipliers,
        problem.targets[0].astype(np.float64),
        weights,
        norms,
        idle,
        np.empty(problem.outputs),
    )


def _padded(problem: Problem, theta: np.ndarray) -> np.ndarray:
    return theta.T if problem.matrix.intercept else np.vstack([theta.T, np.zeros(problem.outputs)])


def _certify(problem: Problem, state: State, theta: np.ndarray) -> Solution:
    multipliers = state.multipliers.T.copy()
    point: Point
    if is_hard(problem) or (term_of(problem.loss) and problem.outputs > 1):
        point = assess(problem, theta, errors_at(problem, theta))
    else:
        point = problem.evaluate(theta)
    lower = lower_bound(problem, dual_plane(problem, theta, held(multipliers)))
    return Solution(point.theta, point.objective, allowing_for_rounding(problem, point, lower), multipliers)


def _better(old: Solution, new: Solution) -> Solution:
    best = old if old.objective < new.objective else new
    return Solution(best.theta, best.objective, max(old.lower, new.lower), new.multipliers)
