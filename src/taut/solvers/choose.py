"""The one function that picks a method for a problem."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from taut.objective.kinks import is_hard
from taut.objective.losses import Piecewise, term_of
from taut.objective.problem import Problem
from taut.objective.scattered import ScatteredProblem
from taut.solvers.descent import Stepper
from taut.solvers.effort import Effort, Solution
from taut.solvers.gathered import solve_gathered
from taut.solvers.kinked import solve_kinked
from taut.solvers.metrics import LARGEST_HESSIAN, pass_cost, plan_metric
from taut.solvers.moments import solve_from_moments
from taut.solvers.overlap import refuse_overlap
from taut.solvers.small import solve_small
from taut.solvers.smooth import TooSharp, solve_smooth
from taut.solvers.systems import LARGEST_ORDER, suits_rows, system_cost
from taut.solvers.wide import solve_on_row_span

# Problems of at most this many rows × columns × outputs are solved to machine precision.
POLISHED_SIZE = 50_000
# Epochs of dual ascent that L-BFGS would be expected to beat.
_DUAL_EPOCHS = 150
_TRIAL_EPOCHS = 100
# A penalty is weak if a row's reach times the curvature is above the first, and strong if all rows' together
# are below the second. L-BFGS then needs only a few passes.
_WEAK, _STRONG = 200.0, 5.0


def is_polished(problem: Problem) -> bool:
    return problem.live_rows * problem.matrix.n_columns * problem.outputs <= POLISHED_SIZE


def solve(
    problem: Problem, start: Solution | None, tol: float, effort: Effort, polish: bool = False
) -> Solution:
    """Minimise until the gap is at most `tol`, the effort is spent, or nothing more can be gained."""
    if problem.tilt is None and problem.l1 is None and _can_condense(problem):
        return _condensed(problem, start, tol, effort, polish)
    if problem.tilt is None and problem.matrix.occupied:
        return _without_empty_columns(problem, start, tol, effort, polish)
    polish = effort.proof and (polish or tol == 0.0 or is_polished(problem))
    if found := solve_small(problem, start, tol, effort, polish or is_polished(problem)):
        return found
    shape = _Shape.of(problem)
    solve_reduced = partial(_solve_reduced, tol=tol, effort=effort, polish=polish)

    if (
        problem.quadratic
        and not polish
        and (found := solve_from_moments(problem, start, effort, solve_reduced))
    ):
        if found.gap <= tol or not effort.proof:
            return found
        start = Solution(found.theta, math.inf)

    epochs = _dual_epochs(problem, start, shape, polish)
    if epochs:
        found = _ascend(problem, start, tol, effort, epochs)
        if found.gap <= tol or effort.exhausted or epochs == math.inf:
            return found
        start = Solution(found.theta, problem.evaluate(problem.zeros()).objective)

    if shape.suits_row_span(problem):
        if problem.live_rows < problem.matrix.n_rows:
            return _without_removed_rows(problem, start, tol, effort, polish)
        effort.spend(problem)
        return solve_on_row_span(problem, start, solve_reduced, tol, polish, effort.proof)

    if not shape.kinked:
        try:
            give_up = shape.factorable and _suits_interior_point(problem)
            return solve_smooth(problem, start, tol, effort, polish, give_up)
        except TooSharp as sharp:
            if not problem.scattered and system_cost(problem, problem.matrix.width) > 1e7:
                start = Solution(sharp.theta, math.inf)

    tol = 0.0 if polish else tol if effort.proof else max(tol, 1e-4)
    if isinstance(problem, ScatteredProblem):
        return solve_gathered(problem, start, tol, effort, partial(_solve_in_memory, effort=effort))
    return solve_kinked(_as_huber(problem) if problem.quadratic else problem, start, tol, effort)


def _suits_interior_point(problem: Problem) -> bool:
    if not problem.quadratic:
        return term_of(problem.loss) is not None
    # Only the route for least squares gives the least norm, or serves several outputs.
    may_crawl = is_polished(problem) or (problem.l1 is not None and problem.live_rows <= problem.matrix.width)
    return may_crawl and problem.outputs == 1 and not (problem.scattered or problem.free.all())


def _as_huber(problem: Problem) -> Problem:
    """Least squares with straight parts, which begin beyond any residual that improves on θ = 0."""
    reach = 2.0 * math.sqrt(
        2.0 * problem.evaluate(problem.zeros()).objective / (problem.unit * problem.lightest)
    )
    return replace(problem, loss=Piecewise(-1.0, 1.0, reach), unit=reach * problem.unit)


class _Shape(NamedTuple):
    kinked: bool  # A working set, with its tilt, comes only from a loss that is as good as kinked.
    wide: bool
    order: int  # Of a Newton system.

    @classmethod
    def of(cls, problem: Problem) -> "_Shape":
        matrix, term, tilted = problem.matrix, term_of(problem.loss), problem.tilt is not None
        penalised = matrix.n_columns - (np.count_nonzero(problem.free) if problem.l2.any() else 0)
        wide = problem.l1 is None and penalised > max(2 * problem.live_rows, 100)
        wide = wide and not (tilted or problem.scattered)
        by_rows = wide or (
            problem.l1 is not None and suits_rows(problem, matrix.width) and not problem.scattered
        )
        order = problem.outputs * (problem.live_rows if by_rows else matrix.width)
        return cls(term is not None and (term.width == 0.0 or tilted), bool(wide), order)

    @property
    def factorable(self) -> bool:
        return self.order**2 <= LARGEST_HESSIAN

    def suits_row_span(self, problem: Problem) -> bool:
        pays = self.kinked or not problem.matrix.sparse or self.order <= 500
        return self.wide and pays and problem.live_rows**2 <= LARGEST_HESSIAN


def _ascend(problem: Problem, start: Solution | None, tol: float, effort: Effort, epochs: float) -> Solution:
    from taut.solvers.dual import ascend

    if is_hard(problem):
        start = ascend(problem, None, tol, effort, _TRIAL_EPOCHS)
        if start.gap <= tol:
            return start
        if start.objective == math.inf:
            refuse_overlap(problem, start, effort)
    return ascend(problem, start, tol, effort, epochs)


def _dual_epochs(problem: Problem, start: Solution | None, shape: _Shape, polish: bool) -> float:
    """How many epochs of dual ascent cost what the alternative would; 0 if it should not be tried."""
    matrix, kinked, order = problem.matrix, shape.kinked, shape.order
    if problem.scattered or problem.l1 is not None or (problem.outputs > 1 and not problem.loss.joint):
        return 0
    # Ascent can crawl on dense rows, so for them a larger Newton system is worth its memory.
    if kinked and order > (math.isqrt(LARGEST_HESSIAN) if matrix.sparse else LARGEST_ORDER):
        return math.inf
    # Ascent only slows as the penalty falls, so once it has been abandoned on a path it stays so.
    if polish or problem.has_free_features or (start and isinstance(start.progress, Stepper | _Remaining)):
        return 0
    if problem.live_rows <= matrix.width and matrix.compiled and not (matrix.sparse or problem.quadratic):
        epochs = problem.live_rows / (50 if shape.wide else 4)  # The span of the rows is quickly found.
        return epochs if epochs > 40 else 0
    if kinked:
        epochs = (
            20 * (order**3 / 100 + min(problem.live_rows, 10 * order) * order**2 / 100) / pass_cost(problem)
        )
        return epochs if epochs > (300 if matrix.sparse else 3000) else 0
    if not matrix.sparse or shape.suits_row_span(problem):
        return 0
    if shape.wide and problem.loss.stiffness * problem.reach > _WEAK:
        return 20 * _DUAL_EPOCHS  # L-BFGS would crawl along all that the rows leave to the penalty.
    # A visit to a row costs as much as some dozens of entries do in a pass.
    if not matrix.compiled or matrix.entries < 10 * matrix.n_rows or matrix.crowded is not None:
        return 0
    if plan_metric(problem, 10 * pass_cost(problem)).build is not None:
        return 0
    pull = problem.loss.stiffness * problem.reach
    bounded = (term := term_of(problem.loss)) is not None and term.high < math.inf
    return 0 if pull * problem.live_rows < _STRONG or (pull > _WEAK and not bounded) else _DUAL_EPOCHS


def _can_condense(problem: Problem) -> bool:
    """Under one L2 weight, a turn of the columns changes nothing."""
    matrix, l2 = problem.matrix, problem.l2
    return matrix.sparse and (l2[: matrix.n_columns] == l2[0]).all() and matrix.condensed is not None


def _condensed(
    problem: Problem, start: Solution | None, tol: float, effort: Effort, polish: bool
) -> Solution:
    columns, matrix, basis = problem.matrix.condensed  # type: ignore[misc]

    def turned(solution: Solution, by: Any) -> Solution:
        features, intercept = np.hsplit(solution.theta, [by.shape[1]])
        # On a path, the other alphas may have a penalty that this one lacks, and so other columns.
        metric = solution.metric if problem.l2[0] else None
        theta = np.hstack([(by @ features.T).T.reshape(len(features), -1), intercept])
        return replace(solution, theta=theta, metric=metric)

    narrow = problem.take_columns(columns, matrix)[0]
    return turned(solve(narrow, start and turned(start, basis.T), tol, effort, polish), basis)


def _without_empty_columns(
    problem: Problem, start: Solution | None, tol: float, effort: Effort, polish: bool
) -> Solution:
    narrow, columns = problem.take_columns(*problem.matrix.occupied)  # type: ignore[misc]
    found = solve(narrow, start and replace(start, theta=start.theta[:, columns]), tol, effort, polish)
    theta = problem.zeros()
    theta[:, columns] = found.theta
    return replace(found, theta=theta)


def _solve_reduced(
    reduced: Problem, start: Solution | None, tol: float, effort: Effort, polish: bool
) -> Solution:
    """Passes over an equivalent problem of fewer rows are counted in full, as it may be no easier."""
    own = Effort(reduced.matrix.entries, effort.limit - effort.passes, proof=effort.proof)
    solution = solve(reduced, start, 0.25 * tol, own, polish)
    effort.passes += own.passes
    return solution


def _solve_in_memory(part: Problem, start: Solution | None, tol: float, effort: Effort) -> Solution:
    """For a sample or a working set, whose passes are none over the data."""
    return solve(part, start, tol, Effort(part.matrix.entries, max(effort.limit, 1000)))


class _Remaining(NamedTuple):
    """A problem, the same without its rows of weight zero, and the last solution of that."""

    whole: Problem
    part: Problem
    solution: Solution


def _without_removed_rows(
    problem: Problem, start: Solution | None, tol: float, effort: Effort, polish: bool
) -> Solution:
    rows, earlier = np.flatnonzero(problem.weights), start and start.progress  # type: ignore[arg-type]
    if isinstance(earlier, _Remaining) and problem.has_rows_of(earlier.whole):
        part, start = replace(earlier.part, l2=problem.l2), replace(earlier.solution, objective=math.inf)
    else:
        part, start = problem.take(rows), None
    solution = solve(part, start, tol, effort, polish)
    solution = replace(solution, progress=_Remaining(problem, part, solution))
    if solution.multipliers is not None:
        multipliers = np.zeros((problem.outputs, problem.matrix.n_rows))
        multipliers[:, rows] = solution.multipliers
        solution.multipliers = multipliers
    return solution
