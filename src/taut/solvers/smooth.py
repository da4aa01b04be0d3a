"""Smooth losses: start from a sample's optimum, descend, and prove the result as cheaply as possible."""

import math

import numpy as np

from taut.objective.bounds import (
    allowing_for_rounding,
    residual_floor,
    rounding_allowance,
)
from taut.objective.losses import term_of
from taut.objective.problem import SAMPLE_RATIO, Point, Problem
from taut.solvers.descent import Descent, Stepper
from taut.solvers.effort import Effort, NoMinimiser, NotFinite, Solution
from taut.solvers.metrics import OVERHEAD, pass_cost
from taut.solvers.prover import Prover
from taut.solvers.steppers import new_stepper
from taut.solvers.systems import system_cost

_POLISHED_GAP = 1e-13
_ROUGH_TOL = 1e-5


class TooSharp(Exception):
    """The loss bends over so narrow a range that it is better treated as having a kink."""

    def __init__(self, theta: np.ndarray) -> None:
        self.theta = theta  # As far as descent came.


def worth_sampling(problem: Problem) -> bool:
    rows_needed = 10 * problem.matrix.width * (problem.outputs if problem.loss.joint else 1)
    return problem.sample_rows >= rows_needed and pass_cost(problem) > 3 * OVERHEAD


def begin(problem: Problem, start: Solution | None, effort: Effort, rough: bool = False) -> Stepper:
    """A stepper at `start`, or at zero."""
    earlier = start and start.progress
    if not (isinstance(earlier, Stepper) and problem.has_rows_of(earlier.problem)):
        earlier = None
        effort.spend(problem)
        point = problem.evaluate(problem.zeros() if start is None else start.theta)
    else:
        point = problem.repenalised(earlier.problem, earlier.point)
    if start is not None and not point.objective < start.objective:
        return begin(problem, None, effort, rough)
    if not math.isfinite(point.objective + point.gradient.sum()):
        raise NotFinite
    same_kind = earlier is None or (earlier.problem.l1 is None) == (problem.l1 is None)
    metric = start.metric if start and same_kind else None
    if metric and metric.span and not problem.has_penalty_like(metric.problem):
        metric = None  # Which directions a span leaves out depends on the penalty.
    metric = metric and metric.adapted(problem)
    stepper = new_stepper(problem, point, effort, rough, metric)
    if isinstance(stepper, Descent) and isinstance(earlier, Descent):
        stepper.remember(earlier)
    stepper.aim()
    return stepper


def approach(stepper: Stepper, relative: float = 0.0, absolute: float = 0.0, steps: int = 30) -> None:
    """Descend without proof until the decrement is small, by itself or beside the objective."""
    stepper.goal = relative + absolute / max(stepper.point.objective, 1e-300)
    while stepper.steps < steps and stepper.decrement > absolute + relative * stepper.point.objective:
        if stepper.point.objective <= 0.0 or not stepper.advance():
            break
        stepper.aim()


def start_from(sample: Problem, effort: Effort, give_up: bool = False) -> Solution:
    """A sample's optimum, to within its sampling error, and its curvature there.

    The objective is a ceiling: a start that does worse than this on all rows is no better than zero.
    """
    inner = start_from(sample.sample(), effort, give_up) if worth_sampling(sample) else None
    stepper = begin(sample, inner, effort, rough=True)
    ceiling = 1.5 * stepper.point.objective if inner is None else inner.objective
    accuracy = 0.2 * sample.outputs * sample.matrix.width / sample.live_rows
    approach(stepper, accuracy)
    if give_up and _too_sharp(stepper):
        raise TooSharp(stepper.point.theta)
    stepper.sharpen(SAMPLE_RATIO * pass_cost(sample))
    theta = stepper.point.theta
    if stepper.decrement <= accuracy * stepper.point.objective:
        theta = theta + stepper.direction
    metric = stepper.metric
    return Solution(theta, ceiling, metric=metric if metric and metric.steers else None)


def solve_smooth(
    problem: Problem, start: Solution | None, tol: float, effort: Effort, polish: bool, give_up: bool = False
) -> Solution:
    """With `give_up`, raises TooSharp rather than crawl."""
    sampled = worth_sampling(problem) and (effort.proof or start is None)
    prover = Prover(problem, effort, problem.sample() if sampled else None)
    if start is None and prover.sample is not None:
        start = start_from(prover.sample, effort, give_up)
        prover.sample_metric = start.metric
    stepper = begin(problem, start, effort)
    if not effort.proof:
        return _estimate(stepper, tol, give_up, warm=prover.sample is None and start is not None)
    lower = _prove(stepper, prover, min(tol, _POLISHED_GAP) if polish else tol, polish, give_up)
    solution = _conclude(stepper, lower, prover.measured(), polish)
    if give_up and solution.gap > max(tol, 100 * _POLISHED_GAP) and not effort.exhausted:
        raise TooSharp(stepper.point.theta)
    return solution


def _prove(stepper: Stepper, prover: Prover, tol: float, polish: bool, give_up: bool) -> float:
    """Descend until a bound is within `tol` or nothing more can be gained, and return the best bound."""
    problem, steps_before, stall = stepper.problem, stepper.steps, _Stall()
    stepper.goal = 1e-20 if polish else prover.goal(tol)
    lower, first_objective = 0.0, stepper.point.objective

    def is_proven(decrement_bar: float) -> bool:
        nonlocal lower
        if stepper.decrement > decrement_bar * stepper.point.objective:
            return False
        lower = max(lower, prover.bound(stepper, 0.0 if polish else tol))
        return lower >= (1.0 - max(tol, _POLISHED_GAP)) * stepper.point.objective

    while not is_proven(1e-19 if polish else tol):
        _require_minimiser(problem, stepper.point)
        point = stepper.point
        may_be_exact = stepper.steps == steps_before or point.objective <= 0.01 * first_objective
        if may_be_exact and point.objective <= residual_floor(prover.measured(), point):
            break
        if give_up and _crawls(stepper, stepper.steps - steps_before):
            raise TooSharp(stepper.point.theta)
        stalled = stall.has_set_in(stepper)
        if not stalled and stepper.advance():
            # Under an L1 penalty aiming costs more than a bound does, so try one first.
            if problem.l1 is not None and not polish and is_proven(prover.hopeful_decrement(tol)):
                break
            stepper.aim()
        elif stepper.effort.exhausted or not (stall.allows_retry() and stepper.sharpen()):
            return max(lower, prover.bound(stepper, 1.0))
    return lower


class _Stall:
    """Notices when a decrement too small for the objective to show has stopped halving."""

    def __init__(self) -> None:
        self._least, self._steps, self._retries = math.inf, 0, 0

    def has_set_in(self, stepper: Stepper) -> bool:
        if stepper.decrement < 0.5 * self._least:
            self._least, self._steps, self._retries = stepper.decrement, 0, 0
        elif stepper.decrement <= rounding_allowance(stepper.problem, stepper.point):
            self._steps += 1
        return self._steps >= (2 if stepper.metric and stepper.metric.exact else 40)

    def allows_retry(self) -> bool:
        self._steps, self._retries = 0, self._retries + 1
        return self._retries <= 2


def _estimate(stepper: Stepper, tol: float, give_up: bool, warm: bool) -> Solution:
    """Stop on the decrement: well within `tol` while steps are quick, and sooner when they are not."""
    stepper.goal, steps_before = 0.1 * tol, stepper.steps
    # Along a path, a model need only be much nearer to its own optimum than to its neighbour's.
    # But under an L1 penalty a decrement sees no further than the next row to leave a straight part.
    problem = stepper.problem
    myopic = problem.l1 is not None and term_of(problem.loss) is not None and not problem.quadratic
    near_enough = 1e-3 * min(stepper.decrement, stepper.point.objective) if warm and not myopic else 0.0
    while stepper.decrement > max(
        stepper.goal * stepper.point.objective, near_enough * (stepper.rate < 0.05)
    ):
        slow = stepper.rate > 0.2 and stepper.steps > steps_before + 1
        if slow and stepper.decrement <= _ROUGH_TOL * stepper.point.objective:
            break
        _require_minimiser(stepper.problem, stepper.point)
        if give_up and _crawls(stepper, stepper.steps - steps_before):
            raise TooSharp(stepper.point.theta)
        if stepper.steps > steps_before + 200 or not stepper.advance():
            stepper.direction = 0.0 * stepper.direction
            break
        stepper.aim()
    point = stepper.point
    return Solution(
        point.theta + stepper.direction, point.objective, point.objective, None, stepper.metric, stepper
    )


def _crawls(stepper: Stepper, steps: int) -> bool:
    problem, theta = stepper.problem, stepper.point.theta
    # As many steps as a few of the interior point method's would cost.
    patience = max(100.0, problem.matrix.n_rows * theta.size**2 / 30 / pass_cost(problem))
    if problem.l1 is not None and not problem.scattered:
        whole_solve, used = 30.0 * system_cost(problem, problem.matrix.width), np.count_nonzero(theta) + 1.0
        patience = min(patience, max(20.0, whole_solve / pass_cost(problem) / stepper.step_cost))
        if stepper.metric is not None:  # Each step then factorises the Hessian of the non-zeros.
            factors = 5.0 if problem.loss.joint else 1.0  # Classes that move together make it singular.
            patience = min(patience, stepper.light_steps + 30.0 * whole_solve / (factors * used**3))
        if not problem.l2.any() and used > 2.5 * problem.live_rows * problem.outputs:
            patience = min(patience / 5, 12.0)  # An optimum needs no more coefficients than rows.
        elif stepper.decrement < 1e-2 * stepper.point.objective:
            patience *= 1.5  # The last steps are the quickest.
    elif stepper.decrement > 1e-3 * stepper.point.objective and not problem.matrix.sparse:
        bent_rows = stepper.point.bend / problem.loss.stiffness * problem.live_rows
        # With fewer of them than coefficients, each step meets new ones and stops short.
        patience /= 3 if bent_rows < theta.size else 1
    return steps > 4 and (_too_sharp(stepper) or steps > patience)


def _conclude(stepper: Stepper, lower: float, measured: Problem, polish: bool) -> Solution:
    point, theta = stepper.point, stepper.point.theta
    lower = allowing_for_rounding(measured, point, lower)
    if polish and (stepper.decrement <= 1e-17 * point.objective or lower == point.objective):
        # Too small for the objective to notice, but not the coefficients; unless it leaves a straight part.
        problem, last = stepper.problem, theta + stepper.direction
        if problem.quadratic or problem.evaluate(last).objective <= (1.0 + 1e-14) * point.objective:
            theta = last
    term = term_of(stepper.problem.loss)
    if term and term.low == 0.0 and 0.0 < point.objective < 1e-18 and not stepper.problem.penalty(theta):
        # Free columns separate the classes. With room beyond each margin, rounding cannot undo that.
        return Solution(1.001 * theta, stepper.problem.evaluate(1.001 * theta).objective)
    return Solution(theta, point.objective, lower, None, stepper.metric, stepper)


def _too_sharp(stepper: Stepper) -> bool:
    term = term_of(stepper.problem.loss)
    return term is not None and term.high < math.inf and stepper.point.bend * term.width < 0.05


def _require_minimiser(problem: Problem, point: Point) -> None:
    """A misplaced row costs a logistic loss at least log 2, so less than that means that none is."""
    if (
        not problem.has_free_features
        or term_of(problem.loss)
        or point.objective > math.log(2) / problem.live_rows
    ):
        return
    if (
        problem.evaluate(point.theta * problem.free).objective
        < 0.99 * math.log(2) * problem.lightest * problem.unit
    ):
        raise NoMinimiser
