"""Prove that classes overlap, where dual ascent has found no margin and an interior point would be slow."""

from dataclasses import replace

import numpy as np

from taut.objective.kinks import piece
from taut.objective.losses import with_term
from taut.objective.problem import Problem
from taut.solvers.effort import Effort, NoMinimiser, Solution
from taut.solvers.interior import TOUCHING
from taut.solvers.kinked import solve_kinked
from taut.solvers.smooth import begin

_SUSPECTS = 400
_MOST_STEPS = 2000


def refuse_overlap(problem: Problem, trial: Solution, effort: Effort) -> None:
    """Raise NoMinimiser if a few rows contradict each other, or all together do."""
    if trial.multipliers is not None:  # Ascent heaps its multipliers on the rows that conflict.
        sizes = np.abs(trial.multipliers).max(axis=0)
        rows = np.sort(np.argsort(-sizes)[: min(_SUSPECTS // problem.outputs, np.count_nonzero(sizes))])
        solve_kinked(problem.take(rows), None, 0.5, effort)
    # Where the unpenalised squared shortfalls are least but not zero, they mark where the hulls meet.
    loss = with_term(problem.loss, piece(problem)._replace(width=1.0))
    stepper = begin(replace(problem, loss=loss, l2=0.0 * problem.l2), None, effort, rough=True)
    scales = np.where(problem.scales > 0.0, problem.scales, 1.0)
    # Any row on the wrong side costs at least half a unit.
    while stepper.point.objective >= 0.5 * problem.unit and stepper.steps < _MOST_STEPS:
        theta, objective, gradient, *_ = stepper.point
        shortfall = 2.0 * objective - np.vdot(theta, gradient)
        if np.max(np.abs(gradient) / scales) < 0.01 * TOUCHING * shortfall:
            raise NoMinimiser
        if not stepper.advance():
            break
        stepper.aim()
