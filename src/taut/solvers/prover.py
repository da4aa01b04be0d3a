"""Lower bounds for a descent on a smooth loss, at the least cost in passes."""

import math
from typing import Any

import numpy as np

from taut.matrix.caching import cached_property
from taut.objective.bounds import Plane, derivatives_at, dual_plane, levelled, lower_bound, tangent_plane
from taut.objective.problem import Point, Problem
from taut.solvers.descent import Stepper
from taut.solvers.effort import Effort
from taut.solvers.factor import Factor
from taut.solvers.hessian import intercept_hessian, output_grams, unit_curvature
from taut.solvers.metrics import Metric
from taut.solvers.steppers import new_stepper

_PROOF_STEPS = 20
_FEW_FREE = 1000


class Prover:
    """Finds lower bounds, trying the cheapest first."""

    def __init__(self, problem: Problem, effort: Effort, sample: Problem | None) -> None:
        self.problem, self.effort, self.sample = problem, effort, sample
        self.sample_metric: Metric | None = None
        self._attempts = 0
        self._waiting = 0  # Balancing several intercepts takes a slow pass, so it is not tried at each step.

    def measured(self) -> Problem:
        """A problem whose columns' scales cost no further pass."""
        return self.problem if self.sample is None else self.sample

    def goal(self, tol: float) -> float:
        """The decrement, as a share of the objective, from which a proof of `tol` can be expected."""
        # A sample's bound is looser by as much as it has less of the curvature.
        return 1e-4 * tol if self.sample is None else 1.6 * tol * self.problem.unit / self.sample.unit

    def hopeful_decrement(self, tol: float) -> float:
        """Under an L1 penalty, the decrement of a step after which a bound is worth trying."""
        return 1e-3 if self.sample is None and _is_plain_lasso(self.problem) else 0.01 * tol

    def bound(self, stepper: Stepper, tol: float) -> float:
        """A lower bound. Work that is unlikely to bring it within `tol` is left out; at 1, none is."""
        problem, point = self.problem, stepper.point
        wanted = (1.0 - tol) * point.objective
        if self.sample is not None and self._attempts < 2 and 0.0 < tol < 1.0:
            if stepper.decrement > self.goal(tol) * point.objective:
                return 0.0
            self._attempts += 1
            if (lower := self._from_sample(self.sample, stepper, wanted)) >= wanted:
                return lower
        if 0.0 < tol < 1.0 and _is_hopeless(problem, point, tol):
            return 0.0
        if problem.l1 is None and not self._sees_every_direction(stepper):
            stepper.sharpen()
            if not (stepper.metric and stepper.metric.trusted):
                return 0.0
        return self._bound_at(stepper, wanted if tol < 1.0 else 0.0)

    def _sees_every_direction(self, stepper: Stepper) -> bool:
        """A slope at the level of rounding proves little if unpenalised columns are nearly dependent."""
        trusted = stepper.metric is not None and stepper.metric.trusted
        return trusted or not self.problem.has_free_features or self._free_are_independent

    @cached_property
    def _free_are_independent(self) -> bool:
        features = np.flatnonzero(self.problem.free[: self.problem.matrix.n_columns])
        if len(features) > min(_FEW_FREE, self.problem.matrix.n_columns // 2):
            return False
        part = self.problem.take_columns(features)[0]
        gram = output_grams(part, unit_curvature)[0]
        return Factor.of(gram, 1e-10).rcond >= 1e-10

    def _bound_at(self, stepper: Stepper, wanted: float) -> float:
        """The tangent's bound, with the intercept balanced if only that stands in the way of `wanted`."""
        problem, point, metric = stepper.problem, stepper.point, stepper.metric
        if _is_parabola(problem, metric) and metric.exact:
            return _quadratic_bound(point, metric)
        plane, near = tangent_plane(problem, point), _shrinkable_from(problem, point, wanted)
        lower = self._bound_of(stepper, point, plane, near, wanted)
        if lower >= wanted > 0.0 or not problem.matrix.intercept or problem.has_free_features:
            return lower
        other = stepper.opposite
        if other is not None and problem.outputs == 1 and other.objective < 2.0 * point.objective:
            lower = max(lower, lower_bound(problem, levelled(problem, plane, other), stepper.charge))
            if lower >= wanted > 0.0:
                return lower
        plane.noise[-1] = math.inf
        if wanted and (self._waiting or lower_bound(problem, plane, stepper.charge) < near):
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
            return max(lower, self._bound_of(stepper, moved, plane, near, wanted))
        plane = dual_plane(problem, point.theta, derivatives_at(point))
        return max(lower, lower_bound(problem, plane, stepper.charge))

    def _bound_of(self, stepper: Stepper, point: Point, plane: Plane, near: float, wanted: float) -> float:
        """A tangent's bound; or from `near` up, that of its multipliers shrunk to fit the L1 penalty."""
        problem = stepper.problem
        lower = lower_bound(problem, plane, stepper.charge)
        if not near <= lower < wanted:
            return lower
        self.effort.spend(problem)
        fraction, derivatives = lower / point.objective, derivatives_at(point)
        plane = dual_plane(problem, point.theta, lambda part, block: fraction**1.2 * derivatives(part, block))
        return max(lower, lower_bound(problem, plane, stepper.charge))

    def _from_sample(self, sample: Problem, stepper: Stepper, wanted: float) -> float:
        """Minimise the problem with all rows but the sample's replaced by their tangents."""
        problem, metric = self.problem, self.sample_metric
        share = problem.unit / sample.unit
        flatter = metric.adapted(problem, share) if problem.quadratic and metric and metric.share else None
        if flatter and _is_parabola(problem, flatter):
            return _quadratic_bound(stepper.point, flatter)
        minorant, point = problem.minorant(sample, stepper.point)
        minorant.scales, minorant.typical_scales = sample.scales, sample.typical_scales
        inner = new_stepper(minorant, point, self.effort, True, metric and metric.adapted(minorant, share))
        inner.goal = 1e-14
        inner.aim()
        lower = 0.0
        while inner.steps < _PROOF_STEPS and inner.point.objective >= wanted and inner.advance():
            inner.aim()
            near = inner.decrement < 1e-9 * wanted
            if (
                near
                and self._sees_every_direction(inner)
                and (lower := self._bound_at(inner, wanted)) >= wanted
            ):
                break
        return lower


def _is_plain_lasso(problem: Problem) -> bool:
    return problem.l1 is not None and not (problem.has_free_features or problem.l2.any() or problem.uneven)


def _is_hopeless(problem: Problem, point: Point, tol: float) -> bool:
    """Whether a slope so exceeds its L1 weight that shrinking it to fit would lose more than `tol`."""
    if not _is_plain_lasso(problem):
        return False
    features = slice(problem.matrix.n_columns)
    excess = float((np.abs(point.gradient[:, features]) / problem.l1[features]).max(initial=0.0)) - 1.0  # type: ignore[index]
    return excess * problem.penalty(point.theta) > 3.0 * tol * point.objective


def _shrinkable_from(problem: Problem, point: Point, wanted: float) -> float:
    """The least tangent's bound from which shrunk multipliers can be expected to reach `wanted`.

    Shrinking a plane loses a share of the whole objective, but shrinking its multipliers only of the penalty.
    """
    if (
        problem.l1 is None
        or problem.l2.any()
        or problem.tilt is not None
        or not 0.0 < wanted < point.objective
    ):
        return wanted
    share = 2.5 * problem.penalty(point.theta) / point.objective + math.sqrt(1.0 - wanted / point.objective)
    return point.objective - (point.objective - wanted) / min(share, 1.0)


def _is_parabola(problem: Problem, metric: Any) -> bool:
    """Whether the objective is quadratic, and the metric has dropped no direction of it."""
    if not problem.quadratic or problem.l1 is not None or not metric.trusted:
        return False
    return metric.span is None or metric.span.projector is None


def _quadratic_bound(point: Point, metric: Metric) -> float:
    """The least value of a parabola that is no more curved than the objective; 0.6 is 1/2 and a margin."""
    return point.objective - 0.6 * float(np.vdot(point.gradient, metric.solve(point.gradient)))
