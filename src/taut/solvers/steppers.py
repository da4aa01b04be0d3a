"""Which method descends under which penalty."""

from taut.objective.problem import Point, Problem
from taut.solvers.descent import Descent, Stepper
from taut.solvers.effort import Effort
from taut.solvers.metrics import Metric


def new_stepper(
    problem: Problem, point: Point, effort: Effort, rough: bool, metric: Metric | None
) -> Stepper:
    if problem.l1 is None:
        return Descent(problem, point, effort, rough, metric)
    # Its loops are compiled, and a small fit without them should not load Numba.
    from taut.solvers.proximal import ProximalNewton

    return ProximalNewton(problem, point, effort, rough, metric)
