"""A lower bound for a run that stopped wherever it was told to.

Any feasible dual point bounds the optimum, and one near the optimum says best how far off the run is. So the
bound comes from a certified solver, on a budget. Its coefficients are thrown away.
"""

import math
from dataclasses import replace
from itertools import islice

import numpy as np

from taut.objective.bounds import (
    allowing_for_rounding,
    derivatives_at,
    dual_plane,
    held,
    lower_bound,
    rounding_allowance,
)
from taut.objective.custom import OwnLoss, ZeroOne
from taut.objective.problem import Problem
from taut.solvers.choose import solve
from taut.solvers.effort import Effort, NoMinimiser
from taut.solvers.metrics import pass_cost
from taut.solvers.textbook.method import Iterate
from taut.solvers.textbook.newton import newton_steps

# The proof may take half of the run's passes, and this many nanoseconds' worth more.
_ALLOWANCE = 2e7
_ROUGH, _MARGIN = 1e-3, 1e-9
# With fewer passes than this on sparse rows, the run's own derivatives make as good a dual point.
_SPARSE_PASSES = 10
_NEWTON_STEPS = 50


def prove(problem: Problem, last: Iterate, tol: float) -> float:
    """A lower bound on the optimum; −∞ if none is known."""
    if isinstance(problem.loss, ZeroOne):
        return 0.0
    if isinstance(problem.loss, OwnLoss):
        return _from_conjugate(replace(problem, loss=replace(problem.loss, derivatives=2)), last.theta)
    effort = Effort(problem.matrix.entries, 0.5 * last.passes + _ALLOWANCE / pass_cost(problem))
    if problem.matrix.sparse and effort.limit < _SPARSE_PASSES:
        slopes = problem.loss.evaluate(problem.targets, problem.matrix.scores(last.theta))[1]
        return (1.0 - _MARGIN) * lower_bound(problem, dual_plane(problem, last.theta, held(slopes)))
    try:
        found = solve(problem, None, _ROUGH, effort)
        lower = found.lower
        if last.objective - found.objective < 10.0 * (found.objective - lower) and not effort.exhausted:
            lower = max(lower, solve(problem, replace(found, objective=math.inf), 0.1 * tol, effort).lower)
    except NoMinimiser:
        return 0.0
    # Only a run that fits exactly needs the further pass that would show it.
    return (
        lower
        if lower < (1.0 - _MARGIN) * last.objective and lower > 1e-20
        else _settled(problem, last, lower)
    )


def _settled(problem: Problem, last: Iterate, lower: float) -> float:
    return allowing_for_rounding(problem, problem.evaluate(last.theta), lower)


def _from_conjugate(problem: Problem, theta: np.ndarray) -> float:
    loss, y = problem.loss, problem.targets
    if not loss.is_convex:  # type: ignore[attr-defined]
        return -math.inf
    # The bounds take the loss to be nowhere negative, so it is raised by its least value.
    floor = -float(np.average(loss.conjugate(y, np.zeros(y.shape))[0], weights=problem.weights))
    if not math.isfinite(floor):
        return -math.inf
    effort = Effort(problem.matrix.entries, math.inf)
    *_, stepper = islice(newton_steps(problem, problem.evaluate(theta), effort), _NEWTON_STEPS)
    point = stepper.point
    if problem.has_free_features and not (stepper.metric and stepper.metric.trusted):
        return -math.inf
    raised = replace(problem, constant=-floor)
    plane = dual_plane(raised, point.theta, derivatives_at(point))
    lower = floor + lower_bound(raised, plane, stepper.charge)
    return min(lower, point.objective) - rounding_allowance(problem, point)
