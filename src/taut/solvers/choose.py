"""The one function that picks a method for a problem."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from taut.objective.kinks import is_hard, piece
from taut.objective.losses import Piecewise, term_of
from taut.objective.problem import Problem
from taut.objective.scattered import ScatteredProblem
from taut.solvers.absorbed import may_absorb
from taut.solvers.descent import Stepper
from taut.solvers.effort import Effort, Solution
from taut.solvers.gathered import solve_gathered
from taut.solvers.kinked import solve_kinked
from taut.solvers.metrics import LARGEST_HESSIAN, pass_cost, plan_metric
from taut.solvers.moments import solve_from_moments
from taut.solvers.overlap import refuse_overlap
from taut.solvers.pivoting import solve_by_pivoting, suits_pivoting
from taut.solvers.small import solve_small
from taut.solvers.smooth import TooSharp, solve_smooth
from taut.solvers.strong import is_strongly_held, solve_strongly_held
from taut.solvers.systems import LARGEST_ORDER, suits_rows, system_cost
from taut.solvers.trimmed import (
    Remaining,
    can_merge_columns,
    with_merged_columns,
    without_empty_columns,
    without_removed_rows,
)
from taut.solvers.wide import solve_on_row_span

# Problems of at most this many rows × columns × outputs are solved to machine precision.
POLISHED_SIZE = 50_000
# Epochs of dual ascent that L-BFGS would be expected to beat.
_DUAL_EPOCHS = 150
_TRIAL_EPOCHS = 100
# A penalty is weak if a row's reach times the curvature is above the first, and strong if all rows' together
# are below the second. L-BFGS then needs only a few passes.
_WEAK, _STRONG = 200.0, 5.0
_WEAKEST_STRONG = 0.01  # An L2 weight below which the pass that judges its strength is not worth making.


def is_polished(problem: Problem) -> bool:
    return problem.live_rows * problem.matrix.n_columns * problem.outputs <= POLISHED_SIZE


def solve(
    problem: Problem, start: Solution | None, tol: float, effort: Effort, polish: bool = False
) -> Solution:
    """Minimise until the gap is at most `tol`, the effort is spent, or nothing more can be gained."""
    again = partial(solve, tol=tol, effort=effort, polish=polish)
    if problem.tilt is None and problem.l1 is None and can_merge_columns(problem):
        return with_merged_columns(problem, start, again)
    if problem.tilt is None and problem.matrix.occupied:
        return without_empty_columns(problem, start, again)
    polish = effort.proof and (polish or tol == 0.0 or is_polished(problem))
    if found := solve_small(problem, start, tol, effort, polish or is_polished(problem)):
        if found.objective < math.inf:
            return found
        start = start if start and start.progress else found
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

    if start is None and not polish and is_strongly_held(problem):
        found = solve_strongly_held(problem, tol, effort)
        if found.gap <= tol:
            return found

    epochs = _dual_epochs(problem, start, shape, polish)
    if epochs:
        found = _ascend(problem, start, tol, effort, epochs)
        if found.gap <= tol or effort.exhausted or epochs == math.inf:
            return found
        start = Solution(found.theta, problem.evaluate(problem.zeros()).objective)

    pivots = not polish and shape.pays_to_pivot(problem)
    if (pivots or shape.suits_row_span(problem)) and problem.live_rows < problem.matrix.n_rows:
        return without_removed_rows(problem, start, partial(again, polish=polish))
    if pivots and (found := solve_by_pivoting(problem, start, tol, effort)):
        return found
    if shape.suits_row_span(problem):
        effort.spend(problem)
        return solve_on_row_span(problem, start, solve_reduced, tol, polish, effort.proof)

    if not (shape.kinked or pivots):  # Where pivoting fails, descent would crawl.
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

    def pays_to_pivot(self, problem: Problem) -> bool:
        """A hard margin pivots only on its working sets, and descent is quicker under a strong penalty."""
        if is_hard(problem) or not suits_pivoting(problem):
            return False
        if self.kinked or self.suits_row_span(problem):
            return True
        return not problem.matrix.sparse and problem.loss.stiffness * problem.reach > _WEAK / 4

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
    sparse = problem.matrix.sparse
    if problem.scattered or problem.l1 is not None or (problem.outputs > 1 and not problem.loss.joint):
        return 0
    # Ascent can crawl on dense rows, so for them a larger Newton system is worth its memory.
    if shape.kinked and shape.order > (math.isqrt(LARGEST_HESSIAN) if sparse else LARGEST_ORDER):
        return math.inf
    # Ascent only slows as the penalty falls, so once it has been abandoned on a path it stays so.
    if polish or problem.has_free_features or (start and isinstance(start.progress, Stepper | Remaining)):
        return 0
    return (_epochs_on_sparse_rows if sparse else _epochs_on_dense_rows)(problem, shape)


def _interior_point_in_passes(problem: Problem, order: int) -> float:
    return 0.2 * order**2 * (order + min(problem.live_rows, 10 * order)) / pass_cost(problem)


def _epochs_on_dense_rows(problem: Problem, shape: _Shape) -> float:
    matrix, rows = problem.matrix, problem.live_rows
    if rows <= matrix.width and matrix.compiled and not problem.quadratic:
        # The span of the rows is quickly found, and so are a piecewise loss's multipliers.
        epochs = rows / (50 if shape.wide else 20 if shape.pays_to_pivot(problem) else 4)
        return epochs if epochs > 40 else 0
    if not shape.kinked:
        return 0
    if (epochs := _interior_point_in_passes(problem, shape.order)) > 3000:
        return epochs
    # Under a strong penalty, few multipliers of a hinge are left between their bounds after an epoch.
    long_rows = matrix.compiled and matrix.width >= 150 and problem.tilt is None and piece(problem).low == 0.0
    if not long_rows or is_hard(problem) or problem.l2.max() < _WEAKEST_STRONG:
        return 0
    return 25 if problem.reach * rows < 0.2 * matrix.width**2 else 0


def _epochs_on_sparse_rows(problem: Problem, shape: _Shape) -> float:
    matrix = problem.matrix
    if shape.kinked:
        epochs = _interior_point_in_passes(problem, shape.order)
        return 0 if epochs <= 60 else epochs / 3 if shape.pays_to_pivot(problem) else epochs
    if shape.suits_row_span(problem) or may_absorb(problem):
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
