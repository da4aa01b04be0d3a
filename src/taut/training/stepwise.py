"""Training by a textbook method. The parts of a model step together, so that a check sees all of it."""

import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from taut.errors import UsageError
from taut.model import Model
from taut.objective.custom import OwnLoss, ZeroOne
from taut.objective.problem import Point, Problem
from taut.solvers.effort import Effort, Solution
from taut.solvers.textbook import Method
from taut.solvers.textbook.method import Iterate, Start
from taut.solvers.textbook.proof import prove
from taut.training.fit import Fit
from taut.training.lesson import Lesson
from taut.training.settings import Settings
from taut.training.start import Initial, starting_thetas
from taut.training.train import Trained
from taut.training.watch import Validation, Watch

# A fixed rate has diverged if the objective is ever, or is in the end, this many times that at the start.
_EVER, _IN_THE_END = 1e6, 2.0


class Run:
    """A method on a lesson, from its start to its last check."""

    def __init__(
        self, lesson: Lesson, method: Method, alpha: float | None, start: Model | Initial | None
    ) -> None:
        self.lesson, self.method, self.alpha = lesson, method, alpha
        self.problems = [part(alpha) for part in lesson.parts()]
        thetas = start and starting_thetas(lesson, start)
        self.points = [
            self._first_point(problem, theta) for problem, theta in zip_longest(self.problems, thetas or [])
        ]
        self.height = sum(abs(point.objective) for point in self.points)
        if thetas and method.has_fixed_rate:  # From near an optimum, mere noise would look like divergence.
            self.height += sum(abs(problem.evaluate(problem.zeros()).objective) for problem in self.problems)

    def _first_point(self, problem: Problem, theta: np.ndarray | None) -> Point:
        point = problem.evaluate(problem.zeros() if theta is None else theta)
        if not math.isfinite(point.objective + point.gradient.sum()):
            if isinstance(problem.loss, OwnLoss) and np.isfinite(problem.matrix.scores(point.theta)).all():
                raise UsageError(
                    f"The loss {problem.loss.name} or its derivative is not finite where the fit starts. "
                    "Check it at a score of 0, or pass coef_init and intercept_init."
                )
            self.lesson.refuse_values()
        if (
            theta is None
            and self.lesson.classes is None
            and problem.matrix.intercept
            and not self.method.has_fixed_rate
        ):
            # Targets may lie far from zero, and walking there would use up the steps.
            level, live = problem.zeros(), slice(None) if problem.weights is None else problem.weights > 0.0
            targets = problem.targets[:, live]
            level[:, -1] = np.median(targets[:, :: targets.shape[1] // 1000 + 1], axis=1)
            point = min(point, problem.evaluate(level), key=lambda candidate: candidate.objective)
        return point

    def checks(self, rng: np.random.Generator, memories: list[Any] | None = None) -> Iterator[list[Iterate]]:
        self._starts = [
            Start(point, lambda: self.lesson.moments, own_rng, memory)
            for point, own_rng, memory in zip_longest(
                self.points, rng.spawn(len(self.points)), memories or []
            )
        ]
        latest: Any = self.points
        for fresh in zip_longest(*map(self.method.checks_from, self.problems, self._starts)):
            latest = [new or old for new, old in zip(fresh, latest, strict=True)]
            self.refuse_above(latest, _EVER * self.height)
            yield latest

    def refuse_above(self, iterates: list[Iterate], ceiling: float) -> None:
        if self.method.has_fixed_rate and not -math.inf < sum(one.objective for one in iterates) <= (
            ceiling or math.inf
        ):
            raise self.method.divergence(self.problems[0], self._starts[0])  # type: ignore[attr-defined]

    def model(self, iterates: list[Iterate], lowers: list[float] | None = None) -> Model:
        solutions = [
            Solution(iterate.theta, iterate.objective, lower)
            for iterate, lower in zip(iterates, lowers or [-math.inf] * len(iterates), strict=True)
        ]
        model = Fit(self.lesson, self.alpha, solutions, [Effort(0, math.inf)]).model()
        return replace(model, loss=self.lesson.loss_name)


def train_stepwise(
    lesson: Lesson, settings: Settings, alpha: float | None, start: Model | Initial | None, validation: Any
) -> Trained:
    method = settings.method()
    run = Run(lesson, method, alpha, start)
    held = None if validation is None else Validation(validation, lesson, settings)
    watch, stopped = Watch(method, run.model, held, bool(settings.verbose)), False
    for iterates in run.checks(np.random.default_rng(settings.random_state)):
        if stopped := watch.check(iterates):
            break
    run.refuse_above(iterates, _IN_THE_END * run.height)
    lowers = [prove(*pair, settings.tol) for pair in zip(run.problems, watch.kept, strict=True)]
    model = run.model(watch.kept, lowers)
    assert model.certificate is not None
    if settings.verbose:
        print(f"kept {watch.history[watch.best]}  gap {model.certificate.gap:.2g}", file=sys.stderr)
    # A checkpoint, or a stop that was asked for, is not meant to be the optimum.
    expected = model.certificate.converged or stopped or held is not None
    warnings = [] if expected else [_shortfall(lesson, method, model.certificate.gap, settings.tol)]
    passes = math.ceil(watch.history[-1].passes)
    return Trained(model, warnings, passes, None, None, watch.history, watch.history[watch.best].step)


def _shortfall(lesson: Lesson, method: Method, gap: float, tol: float) -> str:
    loss, name = lesson.loss, type(method).__name__
    if isinstance(loss, ZeroOne):
        return f"No bound is known for the 0-1 loss, so {name} may have missed its optimum. Try other seeds."
    if isinstance(loss, OwnLoss) and not loss.is_convex:
        return f"The loss {loss.name} has no conjugate, so the fit has no proof. If it is convex, add one."
    proven = (
        "no bound on its distance from the optimum was proven"
        if gap >= 1.0
        else f"its objective is proven only to be within {gap:.1e} of the optimum (tol={tol:g})"
    )
    remedy = "or accept this with a larger tol" if loss else "or use solver='auto'"
    return f"{name} has finished, and {proven}. Raise its {method.length}, {remedy}."
