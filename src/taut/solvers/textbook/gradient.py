"""Gradient descent: w ← w − rate·∇P, with a subgradient at a kink and a proximal step for L1."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from taut.objective.problem import Point, Problem
from taut.solvers.textbook.method import Iterate, Start
from taut.solvers.textbook.rates import FirstOrder, Frame, depth, is_smooth, typical_bend

_GROWTH, _HALVINGS = 1.25, 60


@dataclass(frozen=True)
class GradientDescent(FirstOrder):
    """Full-batch gradient descent. `FirstOrder` and `Method` describe the other options.

    With a number as its rate it takes exactly `steps` steps. With "auto" the rate grows while the objective
    falls and halves when it would not, and the best iterate is kept.
    """

    steps: int = 1000

    length = "steps"

    def steps_from(self, problem: Problem, start: Start) -> Iterator[Iterate]:
        path = self._at_fixed_rate if self.has_fixed_rate else self._at_own_rate
        best, mean, passes = start.point, problem.zeros(), 0
        for step, (point, cost) in enumerate(path(problem, start), 1):
            if self.average:
                mean = mean + (point.theta - mean) / step
                point = problem.evaluate(mean)
            passes += cost + self.average
            best = point if self.has_fixed_rate or point.objective <= best.objective else best
            yield Iterate(step, passes, best.theta, best.objective)

    def _at_fixed_rate(self, problem: Problem, start: Start) -> Iterator[tuple[Point, int]]:
        frame, point, velocity = Frame.of_user(problem), start.point, problem.zeros()
        # On a parabola, a plain step that goes up proves that all later ones will.
        must_fall = problem.quadratic and not self.momentum and self.schedule in (None, "constant")
        rounding = 1e-9 * max(point.objective, float(np.mean(problem.targets**2)))
        for rate in float(self.learning_rate) * self.factors(np.arange(self.steps), self.steps):
            velocity = self.momentum * velocity + frame.slope(point.gradient)
            before, point = point, problem.evaluate(frame.stepped(point.theta, velocity, rate, problem.l1))
            if must_fall and not point.objective <= before.objective + rounding:
                raise self.divergence(problem, start)
            yield point, 1

    def _at_own_rate(self, problem: Problem, start: Start) -> Iterator[tuple[Point, int]]:
        point, velocity, smooth = start.point, problem.zeros(), is_smooth(problem)
        frame = Frame.standard(
            problem, start.moments, typical_bend(problem, point.force, depth(problem, point))
        )
        rate, longest = 1.0, 0.0
        for step, factor in enumerate(self.factors(np.arange(self.steps), self.steps), 1):
            # At a kink no step may lead down, so one that is short enough is taken even if it leads up.
            short = 0.0 if smooth else longest / step
            for tries in range(1, _HALVINGS):  # noqa: B007
                velocity = self.momentum * velocity + frame.slope(point.gradient)
                trial = problem.evaluate(frame.stepped(point.theta, velocity, factor * rate, problem.l1))
                if trial.objective < point.objective:
                    rate, longest = rate * _GROWTH, max(longest, rate)
                    break
                if rate <= short and np.isfinite(trial.objective):
                    break
                rate, velocity = 0.5 * rate, problem.zeros()
            else:
                yield point, tries
                return
            point = trial
            yield point, tries
