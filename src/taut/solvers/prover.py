"""Lower bounds for a descent on a smooth loss, at the least cost in passes."""

import math

import numpy as np

from taut.objective.bounds import dual_plane, lower_bound, tangent_plane
from taut.objective.problem import SAMPLE_RATIO, Point, Problem
from taut.solvers.descent import Stepper
from taut.solvers.effort import Effort
from taut.solvers.hessian import intercept_hessian
from taut.solvers.metrics import Factor, Metric
from taut.solvers.steppers import new_stepper

_PROOF_STEPS = 20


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
        """The tangent's bound, with the intercept balanced if only that stands in the way of `wanted`."""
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
