"""Newton's method: a fresh Hessian and a line search at every step, proximal under an L1 penalty."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from taut.objective.losses import term_of, with_term
from taut.objective.problem import Point, Problem
from taut.solvers.descent import Stepper
from taut.solvers.effort import Effort
from taut.solvers.steppers import new_stepper
from taut.solvers.textbook.method import Iterate, Method, Start

_NARROWING = 0.3


@dataclass(frozen=True)
class Newton(Method):
    """Damped Newton, for at most `steps` steps. `Method` describes the other options.

    A kink has no curvature, so it is rounded off, and less so each time the rounded problem is solved.
    A Hessian of more than 6,000 coefficients is replaced by L-BFGS.
    """

    steps: int = 200

    derivatives = 2
    length = "steps"

    def steps_from(self, problem: Problem, start: Start) -> Iterator[Iterate]:
        effort, term = Effort(problem.matrix.entries, math.inf), term_of(problem.loss)
        kinked = term is not None and term.width == 0.0
        path = _rounding_off if kinked else _plain
        best = start.point
        for step, point in zip(range(1, self.steps + 1), path(problem, best, effort), strict=False):
            best = best if kinked and point.objective > best.objective else point
            yield Iterate(step, effort.passes, best.theta, best.objective)


def newton_steps(problem: Problem, point: Point, effort: Effort, enough: float = 0.0) -> Iterator[Stepper]:
    """Step until the decrement is down to `enough`, or to rounding."""
    stepper = new_stepper(problem, point, effort, False, None)
    while True:
        before = stepper.point.objective
        stepper.sharpen()
        effort.spend(problem)
        moved = stepper.advance()
        yield stepper
        if not (moved and stepper.point.objective < before) or stepper.decrement <= enough + 1e-18 * abs(
            before
        ):
            return


def _plain(problem: Problem, point: Point, effort: Effort) -> Iterator[Point]:
    return (stepper.point for stepper in newton_steps(problem, point, effort))


def _rounding_off(problem: Problem, point: Point, effort: Effort) -> Iterator[Point]:
    term, width = term_of(problem.loss), 4.0 * point.objective or 1.0
    assert term is not None
    least = 1e-12 * width
    while width > max(least, 1e-9 * point.objective):
        rounded = replace(problem, loss=with_term(problem.loss, term._replace(width=width)))
        for stepper in newton_steps(rounded, rounded.evaluate(point.theta), effort, 1e-5 * width):
            effort.spend(problem)
            yield (point := problem.evaluate(stepper.point.theta))
        width *= _NARROWING
