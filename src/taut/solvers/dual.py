"""Dual coordinate ascent in shuffled order, for an L2 penalty on X too wide for a Hessian.

An unpenalised column would constrain the multipliers, and a very large one would slow every step. Each gets
a further penalty about a centre, which follows it after each epoch and so in the limit adds nothing.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from taut.matrix.parallel import stop_if_cancelled
from taut.objective.bounds import allowing_for_rounding, dual_plane, held, lower_bound
from taut.objective.kinks import assess, errors_at, measure
from taut.objective.losses import term_of
from taut.objective.problem import Problem
from taut.solvers.dual_layouts import zeros_for
from taut.solvers.dual_steps import ROW, State, ascend_blocks, ascend_rows, shuffle_urgent, step_rule
from taut.solvers.effort import ROUGH_GAP, Effort, NotFinite, Solution

# The share of a row's norm that the intercept is given.
_INTERCEPT_SHARE, _INTERCEPT_GIVE = 0.02, 30.0
# No column is given more than this share of what all but the largest few have together.
_COLUMN_SHARE, _MANY_COLUMNS = 0.1, 100
_LONGEST_WAIT = 32  # Epochs between visits to a row.
_URGENT = 2.0  # The multiple of the mean gap that earns a row a visit in every epoch.
_CAUTIOUS_EPOCHS = 8  # Steps grow bolder over these, since overshooting would only slow an easy problem.
_QUICK = 0.15  # While an epoch leaves less than this of the gap, no row is passed over.
_CRAWL = 0.2  # A share of the gap that, left by the longest wait, calls for momentum.
_FAIR_TRIAL = 0.04  # Of the epochs allowed.
_OVERHEAD = 0.02  # Of an epoch, however few rows are awake.


class _Progress(NamedTuple):
    problem: Problem
    state: State
    centre: np.ndarray


def ascend(problem: Problem, start: Solution | None, tol: float, effort: Effort, epochs: float) -> Solution:
    """Stop at `tol`, or once that looks to need more than `epochs`."""
    if (progress := _resumed(problem, start)) is None:
        state = _initial_state(problem)
        progress = _Progress(problem, state, np.zeros(state.theta.shape))
    _, state, centre = progress
    tied, ties, prices = _ties(problem, state.leeway)
    rows, live, order = state.rows, problem.live_rows, np.empty(len(state.rows), np.int64)
    best = Solution(problem.zeros(), math.inf)
    if epochs < math.inf:  # The method that follows needs passes too.
        epochs = min(epochs, 0.5 * (effort.limit - effort.passes))
    history: list[float] = []
    falls: list[float] = []  # The gaps themselves: on the way to an exact fit the objective falls with them.
    certified_at = math.inf
    spent, least, momentum = 0.0, -math.inf, _Momentum(problem, state)
    bar = goal = tol if effort.proof else max(tol, ROUGH_GAP * min(10 * state.theta.size / live, 1.0))
    while True:
        awake = shuffle_urgent(rows, least, len(history), order)
        boldness = min(len(history) / _CAUTIOUS_EPOCHS, 1.0)
        mean_gap = falls[-1] / live if falls else math.inf
        _epoch(problem, state, order[:awake], boldness, mean_gap)
        effort.spend(problem, awake / live + _OVERHEAD)
        spent += awake / live + _OVERHEAD
        theta, gap = state.theta[: problem.matrix.width].T, float(rows["gap"].sum())
        if 4 * awake > live:
            objective = float(rows["value"].sum()) + problem.penalty(theta) + problem.constant
            objective += 0.0 if problem.tilt is None else float(np.vdot(problem.tilt, theta))
        drift = state.theta[tied] - centre[tied]
        falls.append(gap + float(np.vdot(prices * drift, drift)))
        history.append(falls[-1] / objective if objective > 0.0 else 1.0)
        # The gaps were met during the epoch, so by its end half an epoch's progress has been added.
        pace = history[-1] / history[-2] if len(history) > 1 and history[-2] > history[-1] else 1.0
        expected = history[-1] * math.sqrt(pace)
        fresh = 2 * awake > live
        if expected <= bar and fresh and not effort.proof:
            return Solution(theta.copy(), objective, objective, progress=progress)
        last = effort.exhausted or _too_slow(falls, history[-1], spent, goal, epochs)
        overdue = expected <= goal and spent > 1.5 * certified_at + 10.0
        if (expected <= bar and fresh) or overdue or last:
            best = _better(best, _certify(problem, state, theta.copy()))
            if best.gap <= tol or last:
                best.progress = progress
                return best
            bar, certified_at = 0.7 * expected * max(tol / best.gap, 0.1), spent
        centre[tied] += drift
        state.theta[tied] += ties * drift
        if len(history) % _LONGEST_WAIT == 0 and momentum.leap(falls[-1]):
            effort.spend(problem, 0.5)
        # Rows are visited about as often as their share of the gap deserves: all of them every so often.
        if len(history) == 1:
            rows["urgency"] = np.maximum(rows["gap"], gap / live)
        wait = len(history) & -len(history)
        everyone = (
            wait >= _LONGEST_WAIT
            or (expected <= 0.5 * bar and not fresh)
            or pace < _QUICK
            or len(history) == 1
        )
        least = -math.inf if everyone else _URGENT * gap / (live * wait)


class _Momentum:
    """Nesterov's, from one visit of all rows to the next. Where ascent crawls, it saves most epochs."""

    def __init__(self, problem: Problem, state: State) -> None:
        self._problem, self._state, self._rounds, self._gap = problem, state, 0, math.inf
        self._reached = self._leapt = np.empty(0)  # The terms' multipliers, before and after the last leap.

    def leap(self, gap: float) -> bool:
        """It begins once the `gap` falls slowly, and stops whenever the epochs have turned back."""
        problem, state, y = self._problem, self._state, self._problem.targets
        loss: Any = problem.loss
        if (term := term_of(loss)) is None:
            return False
        u = loss.to_terms(y, np.maximum(state.multipliers.T, 0.0 if loss.joint else -np.inf))
        before, leapt, self._reached, self._leapt = self._reached, self._leapt, u, u
        crawls, self._gap = gap > _CRAWL * self._gap, gap
        onward = (self._rounds or crawls) and np.vdot(u - leapt, u - before) > 0.0
        self._rounds = self._rounds + 1 if onward else 0
        if self._rounds:
            self._leapt = np.clip(u + self._rounds / (self._rounds + 3) * (u - before), term.low, term.high)
            pulled = problem.matrix.pull(loss.from_terms(y, self._leapt - u) * state.rows["weight"]).T
            state.multipliers[:] = loss.from_terms(y, self._leapt).T
            state.theta[: len(pulled)] -= state.leeway[: len(pulled), None] * pulled
        return self._rounds > 0


def _ties(problem: Problem, leeway: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns that are tied to a centre, that tie's share of their penalty, and the price of a drift.

    The rows' gaps close however far the centres have yet to go. A drift's square times its price is the rest.
    """
    own = leeway.copy()
    own[:-1] *= problem.l2[: len(own) - 1]
    own[-1] = 0.0
    tied = np.flatnonzero(own < 1.0 - 1e-9)
    own, leeway = own[tied, None], leeway[tied, None]
    return tied, 1.0 - own, np.where(own > 0.0, 0.5 * (1.0 - own) ** 2 / (own * leeway), 0.0)


def _resumed(problem: Problem, start: Solution | None) -> _Progress | None:
    """The same θ under a fraction of the penalty, held by that fraction of the multipliers."""
    earlier = start and start.progress
    if not isinstance(earlier, _Progress) or not problem.has_rows_of(earlier.problem) or not problem.l2.any():
        return None
    fraction = problem.l2.max() / earlier.problem.l2.max()
    if fraction > 1.0 or not problem.has_penalty_like(earlier.problem):
        return None
    state = earlier.state
    state.multipliers[:] *= fraction
    state.leeway[:] /= fraction
    state.rows["norm"] /= fraction
    if problem.matrix.intercept:
        leeway = _intercept_leeway(problem, state.rows["norm"])
        earlier.centre[-1] = (
            state.theta[-1] - (state.theta[-1] - earlier.centre[-1]) * leeway / state.leeway[-1]
        )
        state.leeway[-1] = leeway
    return earlier._replace(problem=problem)


def _too_slow(gaps: list[float], share: float, spent: float, tol: float, epochs: float) -> bool:
    """`share` is the last gap over the objective."""
    count = len(gaps)
    if spent >= epochs or not math.isfinite(share):
        return True
    # The gaps of rows that wait are out of date, so an early pace is not to be believed.
    if count % 16 or not share > 0.0 or epochs == math.inf or spent < min(_FAIR_TRIAL * epochs, 25):
        return False
    fall = math.log(max(gaps[count // 2 - 1] / gaps[-1], 1.0))
    return 0.5 * spent * math.log(share / max(tol, 1e-15)) > 2.0 * fall * epochs + 1e-9


def _epoch(problem: Problem, state: State, order: np.ndarray, boldness: float, mean_gap: float) -> None:
    visit = ascend_blocks
    if problem.outputs == 1:
        visit = partial(ascend_rows, mean_gap=mean_gap)
        state = state._replace(theta=state.theta.ravel(), multipliers=state.multipliers.ravel())
    storage, rule = problem.matrix.by_rows(), step_rule(problem.loss)
    chunk = problem.matrix.sweep_rows() // problem.outputs + 1
    for first in range(0, len(order), chunk):
        stop_if_cancelled()
        visit(storage, rule, state, order[first : first + chunk], boldness)


def _leeway(problem: Problem) -> np.ndarray:
    """1/l2, but less for a column that would then outweigh the many, as an unpenalised one always would.

    The last place is left for the intercept.
    """
    n_features = problem.matrix.n_columns
    scales, leeway = problem.scales[:n_features], np.append(problem.l2[:n_features], np.inf)
    np.reciprocal(leeway, out=leeway)
    many = problem.reach * problem.live_rows / problem.mass
    most = (_COLUMN_SHARE if n_features > _MANY_COLUMNS else 1.0) * many or problem.live_rows / n_features
    heavy = np.flatnonzero(~(scales * scales * leeway[:-1] <= most))
    squares = scales[heavy] ** 2
    leeway[heavy] = np.where(squares > 0.0, most / squares, 0.0)
    return leeway


def _intercept_leeway(problem: Problem, norms: np.ndarray) -> float:
    """A share of a row's norm; but under a strong penalty that would hold the intercept back for ever."""
    if not problem.matrix.intercept:
        return 0.0
    usual = float(np.median(norms if problem.weights is None else norms[problem.weights > 0.0]))
    # How far a score moves for a unit of the loss's derivative.
    give, term = 1.0 / problem.loss.stiffness, term_of(problem.loss)
    if term is not None and term.high < math.inf:
        give += 1.0 if term.low == 0.0 else float(np.ptp(np.quantile(problem.targets, [0.1, 0.9]))) / 4.0
    least = min(_INTERCEPT_GIVE, 0.1 * problem.live_rows) * give / problem.mass
    return max(_INTERCEPT_SHARE * usual, least) or norms.mean() or 1.0


def _initial_state(problem: Problem) -> State:
    matrix = problem.matrix
    leeway = _leeway(problem)
    norms = matrix.row_norms(leeway[:-1])
    if not math.isfinite(norms.sum()):
        raise NotFinite
    leeway[-1] = _intercept_leeway(problem, norms)
    multipliers = np.zeros((matrix.n_rows, problem.outputs))
    layout, theta = zeros_for(matrix, problem.outputs)
    if problem.tilt is not None:
        theta[: matrix.width] = -leeway[: matrix.width, None] * problem.tilt.T
    rows = np.zeros(matrix.n_rows, ROW)
    rows["target"], rows["norm"] = problem.targets[0], norms
    rows["weight"] = problem.unit * (1.0 if problem.weights is None else problem.weights)
    uniform = bool((leeway[:-1] == leeway[0]).all())
    return State(theta, leeway, uniform, multipliers, rows, np.empty(problem.outputs), layout)


def _certify(problem: Problem, state: State, theta: np.ndarray) -> Solution:
    multipliers = state.multipliers.T.copy()
    errors = errors_at(problem, theta) if problem.matrix.sparse and term_of(problem.loss) else None
    point = measure(problem, theta) if errors is None else assess(problem, theta, errors)
    lower = lower_bound(problem, dual_plane(problem, theta, held(multipliers)))
    found = Solution(point.theta, point.objective, allowing_for_rounding(problem, point, lower), multipliers)
    found.errors = errors if point.theta is theta else None
    return found


def _better(old: Solution, new: Solution) -> Solution:
    best = old if old.objective < new.objective else new
    best.lower, best.multipliers = max(old.lower, new.lower), new.multipliers
    return best
