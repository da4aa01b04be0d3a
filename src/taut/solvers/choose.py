"""The one function that picks a method for a problem."""

import math
from contextlib import suppress
from functools import partial

import numpy as np

from taut.objective.kinks import is_hard
from taut.objective.losses import term_of
from taut.objective.problem import Problem
from taut.solvers.descent import Stepper
from taut.solvers.effort import Effort, Solution
from taut.solvers.kinked import solve_kinked
from taut.solvers.metrics import LARGEST_HESSIAN, pass_cost, plan_metric
from taut.solvers.moments import solve_from_moments
from taut.solvers.small import solve_small
from taut.solvers.smooth import TooSharp, solve_smooth
from taut.solvers.wide import solve_on_row_span

# Problems of at most this many rows × columns × outputs are solved to machine precision.
POLISHED_SIZE = 50_000
# Epochs of dual ascent that L-BFGS would be expected to beat.
_DUAL_EPOCHS = 150
_TRIAL_EPOCHS, _SUSPECTS = 100, 400


def is_polished(problem: Problem) -> bool:
    return problem.live_rows * problem.matrix.n_columns * problem.outputs <= POLISHED_SIZE


def solve(
    problem: Problem, start: Solution | None, tol: float, effort: Effort, polish: bool = False
) -> Solution:
    """Minimise until the gap is at most `tol`, the effort is spent, or nothing more can be gained."""
    matrix, term = problem.matrix, term_of(problem.loss)
    polish = effort.proof and (polish or tol == 0.0 or is_polished(problem))
    kinked = term is not None and term.width == 0.0
    if (
        polish
        and start is None
        and not (kinked or matrix.compiled)
        and (found := solve_small(problem, effort))
    ):
        return found
    penalised = matrix.n_columns - (np.count_nonzero(problem.free) if problem.l2.any() else 0)
    wide = problem.l1 is None and penalised > max(2 * problem.live_rows, 100)
    order = problem.outputs * (problem.live_rows if wide else matrix.width)  # Of a Newton system.
    factorable = order**2 <= LARGEST_HESSIAN
    solve_reduced = partial(_solve_reduced, tol=tol, effort=effort, polish=polish)

    if (
        problem.quadratic
        and not polish
        and (found := solve_from_moments(problem, start, effort, solve_reduced))
    ):
        if found.gap <= tol or not effort.proof:
            return found
        start = Solution(found.theta, math.inf)
    if epochs := _dual_epochs(problem, start, kinked, order if factorable else math.inf, polish):
        from taut.solvers.dual import ascend

        if is_hard(problem) and (start := ascend(problem, None, tol, effort, _TRIAL_EPOCHS)):
            if start.gap <= tol:
                return start
            _test_the_suspects(problem, start, effort)
        if found := ascend(problem, start, tol, effort, epochs):
            if found.gap <= tol or effort.exhausted or epochs == math.inf:
                return found
            start = Solution(found.theta, problem.evaluate(problem.zeros()).objective)
    if wide and problem.live_rows**2 <= LARGEST_HESSIAN and (kinked or not matrix.sparse or order <= 500):
        if problem.live_rows < matrix.n_rows:
            return _without_removed_rows(problem, tol, effort, polish)
        return solve_on_row_span(problem, partial(solve_reduced, start=None), tol, polish)
    if not kinked:
        with suppress(TooSharp):
            give_up = factorable and term is not None and not problem.quadratic
            return solve_smooth(problem, start, tol, effort, polish, give_up)
    return solve_kinked(problem, start, 0.0 if polish else tol if effort.proof else max(tol, 1e-4), effort)


def _test_the_suspects(problem: Problem, trial: Solution, effort: Effort) -> None:
    """Ascent cannot prove classes inseparable, but it heaps its multipliers on the rows that may."""
    if trial.objective == math.inf and trial.multipliers is not None:
        sizes = np.abs(trial.multipliers).max(axis=0)
        rows = np.sort(np.argsort(-sizes)[: min(_SUSPECTS // problem.outputs, np.count_nonzero(sizes))])
        solve_kinked(problem.take(rows), None, 0.5, effort)


def _dual_epochs(problem: Problem, start: Solution | None, kinked: bool, order: float, polish: bool) -> float:
    """How many epochs of dual ascent cost what the alternative would; 0 if it should not be tried."""
    matrix = problem.matrix
    if problem.l1 is not None or (problem.outputs > 1 and not problem.loss.joint):
        return 0
    if kinked and order == math.inf:
        return math.inf
    # Ascent only slows as the penalty falls, so once it has been abandoned on a path it stays so.
    if polish or problem.has_free_features or (start and isinstance(start.progress, Stepper)):
        return 0
    if kinked:
        epochs = (
            20 * (order**3 / 100 + min(problem.live_rows, 10 * order) * order**2 / 100) / pass_cost(problem)
        )
        return epochs if epochs > (300 if matrix.sparse else 3000) else 0
    if matrix.sparse and matrix.compiled and plan_metric(problem, 10 * pass_cost(problem)).build is None:
        # A visit to a row costs as much as some dozens of entries do in a pass.
        return 0 if matrix.entries < 10 * matrix.n_rows or matrix.crowded is not None else _DUAL_EPOCHS
    return 0


def _solve_reduced(
    reduced: Problem, start: Solution | None, tol: float, effort: Effort, polish: bool
) -> Solution:
    """Passes over an equivalent problem of fewer rows are counted in full, as it may be no easier."""
    own = Effort(reduced.matrix.entries, effort.limit - effort.passes, proof=effort.proof)
    solution = solve(reduced, start, 0.25 * tol, own, polish)
    effort.passes += own.passes
    return solution


def _without_removed_rows(problem: Problem, tol: float, effort: Effort, polish: bool) -> Solution:
    rows = np.flatnonzero(problem.weights)  # type: ignore[arg-type]
    solution = solve(problem.take(rows), None, tol, effort, polish)
    if solution.multipliers is not None:
        multipliers = np.zeros((problem.outputs, problem.matrix.n_rows))
        multipliers[:, rows] = solution.multipliers
        solution.multipliers = multipliers
    return solution
