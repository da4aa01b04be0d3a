"""Smooth losses: start from a sample's optimum, descend, and prove the result as cheaply as possible."""

import math

import numpy as np

from taut.objective.bounds import (
    allowing_for_rounding,
    dual_plane,
    lower_bound,
    residual_floor,
    rounding_allowance,
    tangent_plane,
)
from taut.objective.losses import term_of
from taut.objective.problem import SAMPLE_RATIO, Point, Problem
from taut.solvers.descent import Descent, Stepper
from taut.solvers.effort import Effort, NoMinimiser, NotFinite, Solution
from taut.solvers.hessian import intercept_hessian
from taut.solvers.metrics import OVERHEAD, Factor, Metric, pass_cost

# Steps in which the decrement must halve, once it is too small for the objective to show progress.
_STALL_STEPS = 4
_PROOF_STEPS = 20
_ROUGH_TOL = 1e-5


class TooSharp(Exception):
    """The loss bends over so narrow a range that it is better treated as having a kink."""


def worth_sampling(problem: Problem) -> bool:
    rows_needed = 10 * problem.matrix.width * (problem.outputs if problem.loss.joint else 1)
    return problem.live_rows >= SAMPLE_RATIO * rows_needed and pass_cost(problem) > 3 * OVERHEAD


def new_stepper(
    problem: Problem, point: Point, effort: Effort, rough: bool, metric: Metric | None
) -> Stepper:
    if problem.l1 is None:
        return Descent(problem, point, effort, rough, metric)
    from taut.solvers.proximal import ProximalNewton

    return ProximalNewton(problem, point, effort, rough, metric)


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
    metric = start.metric.adapted(problem) if start and start.metric and same_kind else None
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
        raise TooSharp
    stepper.sharpen(SAMPLE_RATIO * pass_cost(sample))
    theta = stepper.point.theta
    if stepper.decrement <= accuracy * stepper.point.objective:
        theta = theta + stepper.direction
    metric = stepper.metric
    return Solution(theta, ceiling, metric=metric if metric and metric.trusted else None)


def solve_smooth(
    problem: Problem, start: Solution | None, tol: float, effort: Effort, polish: bool, give_up: bool = False
) -> Solution:
    """With `give_up`, raises TooSharp rather than crawl."""
    sampled = worth_sampling(problem) and (effort.proof or start is None)
    prover = _Prover(problem, effort, problem.sample() if sampled else None)
    if start is None and prover.sample is not None:
        start = start_from(prover.sample, effort, give_up)
        prover.sample_metric = start.metric
    stepper = begin(problem, start, effort)
    if not effort.proof:
        return _estimate(stepper, tol, give_up)
    steps_before = stepper.steps
    stepper.goal = 1e-20 if polish else 0.2 * tol if prover.sample else 1e-4 * tol
    lower, stalled, least, first = 0.0, 0, math.inf, stepper.point.objective if start is None else math.inf
    while True:
        point = stepper.point
        _require_minimiser(problem, point)
        if point.objective < 1e-10 * first and point.objective <= residual_floor(prover.measured(), point):
            break
        if stepper.decrement <= (1e-19 if polish else tol) * point.objective:
            lower = max(lower, prover.bound(stepper, 0.0 if polish else tol))
            if lower >= (1.0 - (min(tol, 1e-13) or 1e-13 if polish else tol)) * point.objective:
                break
        hidden = stepper.decrement <= 1e-14 * point.objective or stepper.rate > 0.5
        if (
            hidden
            and stepper.decrement > 0.5 * least
            and stepper.decrement <= rounding_allowance(problem, point)
        ):
            stalled += 1
        elif stepper.decrement < 0.5 * least:
            stalled, least = 0, stepper.decrement
        if give_up and _crawls(stepper, stepper.steps - steps_before):
            raise TooSharp
        exact = stepper.metric is not None and stepper.metric.exact
        if stalled < (2 if exact else _STALL_STEPS * 10) and stepper.advance():
            # Under an L1 penalty aiming costs more than a bound, and the bound lags by several steps.
            if problem.l1 is not None and not polish and stepper.decrement <= 1e-2 * tol * point.objective:
                if (lower := max(lower, prover.bound(stepper, tol))) >= (1.0 - tol) * stepper.point.objective:
                    break
            stepper.aim()
        elif (
            effort.exhausted or stalled > 2 * _STALL_STEPS * 10 or exact and stalled or not stepper.sharpen()
        ):
            lower = max(lower, prover.bound(stepper, 1.0))
            break
    solution = _conclude(stepper, lower, prover.measured(), polish)
    if give_up and solution.gap > max(tol, 1e-11) and not effort.exhausted:
        raise TooSharp
    return solution


def _estimate(stepper: Stepper, tol: float, give_up: bool) -> Solution:
    """Stop on the decrement: well within `tol` while steps are quick, and sooner when they are not."""
    stepper.goal, steps_before = 0.1 * tol, stepper.steps
    while (
        stepper.decrement
        > (_ROUGH_TOL if stepper.rate > 0.2 and stepper.steps > steps_before + 1 else stepper.goal)
        * stepper.point.objective
    ):
        _require_minimiser(stepper.problem, stepper.point)
        if give_up and _crawls(stepper, stepper.steps - steps_before):
            raise TooSharp
        if stepper.steps > steps_before + 200 or not stepper.advance():
            stepper.direction = 0.0 * stepper.direction
            break
        stepper.aim()
    point = stepper.point
    return Solution(
        point.theta + stepper.direction, point.objective, point.objective, None, stepper.metric, stepper
    )


def _crawls(stepper: Stepper, steps: int) -> bool:
    return steps > 4 and (_too_sharp(stepper) or steps > 100)


def _conclude(stepper: Stepper, lower: float, measured: Problem, polish: bool) -> Solution:
    point, theta = stepper.point, stepper.point.theta
    lower = allowing_for_rounding(measured, point, lower)
    if polish and (stepper.decrement <= 1e-17 * point.objective or lower == point.objective):
        theta = theta + stepper.direction  # Too small for the objective to notice, but not the coefficients.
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
    lightest = 1.0 if problem.weights is None else problem.weights[problem.weights > 0.0].min()
    if problem.evaluate(point.theta * problem.free).objective < 0.99 * math.log(2) * lightest * problem.unit:
        raise NoMinimiser


class _Prover:
    """Finds lower bounds, trying the cheapest first."""

    def __init__(self, problem: Problem, effort: Effort, sample: Problem | None) -> None:
        self.problem, self.effort, self.sample = problem, effort, sample
        self.sample_metric: Metric | None = None
        self._attempts = 0
        self._waiting = 0  # Balancing several intercepts takes a slow pass, so it is not tried at each step.

    def measured(self) -> Problem:
        """A problem whose columns' scales cost no further pass."""
        return self.problem if self.sample is None else self.sample

    def bound(self, stepper: Stepper, tol: float) -> float:
        """A lower bound. Work that is unlikely to bring it within `tol` is left out; at 1, none is."""
        problem, point = self.problem, stepper.point
        wanted = (1.0 - tol) * point.objective
        if self.sample is not None and self._attempts < 2 and 0.0 < tol < 1.0:
            # The sample holds an eighth of the curvature, so its bound is eight times as loose.
            if SAMPLE_RATIO * stepper.decrement > 1.6 * tol * point.objective:
                return 0.0
            self._attempts += 1
            if (lower := self._from_sample(self.sample, stepper, wanted)) >= wanted:
                return lower
        if (
            problem.has_free_features
            and not (stepper.metric and stepper.metric.trusted)
            and problem.l1 is None
        ):
            stepper.sharpen()
            if not (stepper.metric and stepper.metric.trusted):
                return 0.0
            point = stepper.point
        return self._bound_at(stepper, wanted if tol < 1.0 else 0.0)

    def _bound_at(self, stepper: Stepper, wanted: float) -> float:
        """The tangent's bound, with the intercept balanced if that is all that stands in the way of `wanted`."""
        problem, point, metric = stepper.problem, stepper.point, stepper.metric
        if (
            problem.quadratic
            and problem.l1 is None
            and metric is not None
            and metric.exact
            and metric.trusted
        ):
            return _quadratic_bound(point, metric)
        plane = tangent_plane(problem, point)
        lower = lower_bound(problem, plane, stepper.charge)
        if lower >= wanted > 0.0 or not problem.matrix.intercept or problem.has_free_features:
            return lower
        plane.noise[-1] = math.inf
        if wanted and (self._waiting or lower_bound(problem, plane, stepper.charge) < wanted):
            self._waiting = max(self._waiting - 1, 0)
            return lower
        self._waiting = 2 * (problem.outputs > 1)
        if wanted:
            factor, moved = Factor.of(intercept_hessian(problem, point), 0.0), point
            for _ in range(3):
                theta = moved.theta.copy()
                theta[:, -1] -= factor.solve(moved.gradient[None, :, -1])[0]
                plane = tangent_plane(problem, moved := stepper.evaluate(theta))
                if np.abs(plane.slope[:, -1]).max() <= plane.noise[-1]:
                    break
        else:
            plane = dual_plane(problem, point.theta, lambda block: problem.derivatives(point, block)[0])
        return max(lower, lower_bound(problem, plane, stepper.charge))

    def _from_sample(self, sample: Problem, stepper: Stepper, wanted: float) -> float:
        """Minimise the problem with all rows but the sample's replaced by their tangents."""
        problem, metric = self.problem, self.sample_metric
        share = problem.unit / sample.unit
        if problem.quadratic and metric is not None and metric.share and problem.l1 is None:
            return _quadratic_bound(stepper.point, metric.adapted(problem, share))
        minorant, point = problem.minorant(sample, stepper.point)
        minorant.scales = sample.scales
        inner = new_stepper(minorant, point, self.effort, True, metric and metric.adapted(minorant, share))
        inner.goal = 1e-14
        inner.aim()
        lower = 0.0
        while inner.steps < _PROOF_STEPS and inner.point.objective >= wanted and inner.advance():
            inner.aim()
            proven = not problem.has_free_features or (inner.metric is not None and inner.metric.trusted)
            near = inner.decrement < 1e-9 * wanted
            if proven and near and (lower := self._bound_at(inner, wanted)) >= wanted:
                break
        return lower


def _quadratic_bound(point: Point, metric: Metric) -> float:
    """The least value of a parabola that is no more curved than the objective; 0.6 is 1/2 and a margin."""
    return point.objective - 0.6 * float(np.vdot(point.gradient, metric.solve(point.gradient)))
