"""L-BFGS on a metric that is rebuilt, and improved, whenever slow progress has paid for it.

On small problems the metric is the Hessian, on wide sparse ones a diagonal, and between them it comes from a
share of the rows. Costs are modelled, not timed, so that runs repeat exactly.
"""

import math
from typing import Any

import numpy as np

from taut.objective.bounds import EPSILON, rounding_allowance
from taut.objective.problem import Point, Problem
from taut.solvers.effort import Effort
from taut.solvers.hessian import curvature_at
from taut.solvers.metrics import OVERHEAD, Gram, Metric, Plan, build_metric, pass_cost, plan_metric
from taut.solvers.secants import Secants

# A step that leaves less than this share of the decrement needs no better metric.
FAST = 0.01
_SEARCH_TRIES = 40


class Stepper:
    """A point on its way down. `aim` sets a direction and a decrement, about twice the excess objective."""

    metric: Any = None
    step_cost = 1.0  # In passes.
    light_steps = 0  # Those that cost little more than their pass, if others cost far more.

    def __init__(self, problem: Problem, point: Point, effort: Effort, rough: bool = False) -> None:
        self.problem, self.point, self.effort, self.rough = problem, point, effort, rough
        self.direction = point.theta
        self.decrement = math.inf
        self.rate = 1.0  # The decrement over the one before.
        self.steps = 0
        self.opposite: Point | None = None  # The last point that pulled the intercept the other way.
        # The decrement, as a share of the objective, at which the descent is likely to end.
        self.goal = 1e-12

    def aim(self) -> None:
        raise NotImplementedError

    def advance(self) -> bool:
        """Take a step, if any is better than none."""
        raise NotImplementedError

    def sharpen(self, budget: float = math.inf) -> bool:
        """Aim again on curvature taken at this point, unless it already was."""
        raise NotImplementedError

    def charge(self, gradient: np.ndarray) -> float:
        """A generous price for a gradient at the level of rounding."""
        raise NotImplementedError

    def move_to(self, point: Point) -> None:
        if self.problem.matrix.intercept and point.gradient[0, -1] * self.point.gradient[0, -1] < 0.0:
            self.opposite = self.point
        self.point = point
        self.steps += 1

    def record_rate(self, previous: float) -> None:
        self.rate = self.decrement / previous if 0.0 < previous < math.inf else 1.0

    def steps_left(self, previous: float) -> float:
        """How many more steps the goal would take at the pace of the last one."""
        if not 0.0 < self.decrement < previous:
            return 10.0 + self.steps
        distance = self.decrement / max(self.goal * self.point.objective, 1e-300)
        return math.log(max(distance, 1.0)) / math.log(previous / self.decrement)

    def evaluate(self, theta: np.ndarray) -> Point:
        self.effort.spend(self.problem)
        return self.problem.evaluate(theta)

    def search(self) -> tuple[Point, float] | None:
        """A lower point along the direction, and the length of the step to it."""
        start, direction, decrement = self.point, self.direction, self.decrement
        found, length, too_far = None, 1.0, math.inf
        for _ in range(_SEARCH_TRIES):
            if self.effort.exhausted or not decrement > 0.0:
                break
            trial = self.evaluate(start.theta + (direction if length == 1.0 else length * direction))
            rise = trial.objective - start.objective
            if length == 1.0 and rise <= -1e-4 * decrement:
                return trial, length
            bend = float(np.vdot(trial.gradient - start.gradient, direction))  # The rise in the slope.
            # Near the optimum rounding hides the objective's fall, but the slope still shows it.
            hidden = bend < 1.8 * decrement and rise <= 16 * self._rounding(rise)
            if (hidden or rise <= -1e-4 * length * decrement) and (
                not found or trial.objective <= found[0].objective
            ):
                found = trial, length
                if length == 1.0 or bend > 0.1 * decrement or too_far < 2.0 * length:
                    break
            elif found and length < 2.0 * found[1]:
                break
            else:
                too_far = length
            if found:  # The slope is as steep as ever, so a wall lies somewhere between.
                length = math.sqrt(found[1] * too_far)
            else:
                # The secant suits a parabola, and the tangents' crossing a wall near the far end.
                secant, crossing = np.divide([decrement, bend - decrement - rise / length], bend)
                shrink = crossing if crossing > 0.6 else min(secant, crossing)
                length *= min(max(float(shrink), 1e-4), 0.7) if math.isfinite(shrink) else 1e-4
        return found

    def _rounding(self, rise: float) -> float:
        """Its full allowance may cost a pass, so that is worked out only for a rise that it could explain."""
        least = 4 * EPSILON * abs(self.point.objective)
        return rounding_allowance(self.problem, self.point) if 16 * least < rise < 1e10 * least else least


def _memory_for(problem: Problem) -> int:
    """Past steps to keep: as many as can be read in about half the time of a pass."""
    return min(max(int(pass_cost(problem) / (2 * problem.outputs * problem.matrix.width + 1)), 8), 30)


class Descent(Stepper):
    def __init__(
        self,
        problem: Problem,
        point: Point,
        effort: Effort,
        rough: bool = False,
        metric: Metric | None = None,
    ) -> None:
        super().__init__(problem, point, effort, rough)
        self.metric = metric
        self._secants = Secants(point.theta.size, _memory_for(problem))
        self._pass_cost = pass_cost(problem)
        self._built_at = 0 if metric is None else -1  # The step at which the metric was last built.
        self._budget = self._plan_cost = 0.0
        self._cut_short = False
        self._overshot = False  # Whether a step on this metric has been too long.

    def remember(self, earlier: "Descent") -> None:
        """Keep what was learned of the curvature under another penalty."""
        added = np.tile(self.problem.l2 - earlier.problem.l2, self.problem.outputs)
        for step, change in earlier._secants:
            self._secants.add(step, change + added * step)
        self.steps = earlier.steps
        self._built_at = min(earlier._built_at, earlier.steps - 1)

    def aim(self) -> None:
        previous = self.decrement
        if self.metric is None:
            self._reconsider(previous)
        else:
            self._set_direction()
            if self.steps and (self._cut_short or not 0.0 <= self.decrement <= FAST * previous):
                self._reconsider(previous)
        self.record_rate(previous)

    def _reconsider(self, previous: float) -> None:
        """Spend on curvature about what has been spent on passes."""
        metric, age = self.metric, self.steps - max(self._built_at, 0)
        budget = self._pass_cost * (2 + self.steps) + 300_000.0
        if self._cut_short:  # The metric misled, perhaps for want of some rare rows.
            budget = max(budget, min(2.0 * self._budget, 4.0 * budget))
        if self.problem.quadratic and not (self.rough or (metric and metric.exact)):
            plan = plan_metric(self.problem, math.inf)  # The true Hessian ends the descent.
            if plan.build and plan.cost < self._foreseen_passes(previous) * self._pass_cost:
                return self._rebuild(plan)
        plan = plan_metric(self.problem, budget)
        urgent = self._cut_short and plan.build and plan.cost < (10 + 2 * age) * self._pass_cost + 300_000.0
        if metric is not None and not urgent:
            if self.problem.quadratic and (
                metric.exact or (plan.build is None and plan.cost <= self._plan_cost)
            ):
                return
            # Each new metric costs the memory of past steps, which matters more the cruder the metric is.
            patience = 0.0 if metric.exact else 0.4 * self.steps
            if age < patience or 2.0 * age * self._pass_cost < plan.cost:
                return
            if 0.5 * self.steps_left(previous) * self._pass_cost < plan.cost + 0.7 * (
                self._pass_cost - OVERHEAD
            ):
                return
        self._budget = budget
        self._rebuild(plan)

    def _foreseen_passes(self, previous: float) -> float:
        """Of a quadratic, whose pace only slows. Before any step, what random columns would need."""
        problem = self.problem
        if self.metric is not None:
            return self.steps + self.steps_left(previous) if self.steps > 2 else 0.0
        if problem.matrix.sparse or problem.scattered:
            return 0.0
        aspect = max(math.log(problem.live_rows / problem.matrix.width), 0.1)
        stiffness = (
            problem.reach * problem.live_rows / problem.matrix.width or math.inf
        )  # Over the penalty's.
        return 5.0 + min(30.0 / aspect, 10.0 * math.sqrt(stiffness))

    def sharpen(self, budget: float = math.inf) -> bool:
        plan = plan_metric(self.problem, budget)
        careful, metric = budget == math.inf, self.metric
        doubtful = careful and isinstance(metric, Gram) and metric.steers and not metric.trusted
        if self._built_at == self.steps and plan.cost <= self._budget and not doubtful:
            return False
        self._budget = max(self._budget, plan.cost)
        self._rebuild(plan, careful)
        return True

    def _rebuild(self, plan: Plan, careful: bool = False) -> None:
        problem, span = self.problem, self.metric.span if self.metric else None
        curvature = curvature_at(problem, self.point)
        self.metric = build_metric(
            problem, curvature, plan, problem.loss.stiffness, self.metric, self.rough, careful
        )
        if span is None and self.metric.span and self.metric.span.projector is not None:
            self.point = self.evaluate(self.point.theta @ self.metric.span.projector)
        if plan.build is not None:
            self._secants.clear()
        self._built_at, self._overshot, self._plan_cost = self.steps, False, plan.cost
        self._set_direction()

    def _set_direction(self) -> None:
        assert self.metric is not None
        gradient = self.point.gradient
        rescale = self._overshot or not (self.metric.steers and self.problem.outputs == 1)
        direction = self._secants.solve(gradient, self.metric.solve, rescale)
        self.direction, self.decrement = -direction, float(np.vdot(gradient, direction))

    def advance(self) -> bool:
        found = self.search()
        if found is None:
            return False
        point, length = found
        step, change = point.theta - self.point.theta, point.gradient - self.point.gradient
        self._secants.add(step, change, 1e-8 * length * self.decrement)
        self.move_to(point)
        self._cut_short, self._overshot = length < 0.2, self._overshot or length < 1.0
        return True

    def charge(self, gradient: np.ndarray) -> float:
        assert self.metric is not None
        return 4.0 * abs(float(np.vdot(gradient, self.metric.solve(gradient))))
