"""Small dense problems, where safeguards would cost more than the arithmetic, and compiling far more.

Time here is the number of NumPy calls, which is why products are `dot` and LAPACK is called directly.
At the first sign of trouble these methods give up, and the general route starts afresh.
"""

import math

from taut.objective.losses import term_of
from taut.objective.problem import Problem
from taut.solvers.effort import Effort, Solution
from taut.solvers.small.design import LARGEST_ORDER, Design
from taut.solvers.small.newton import Newton
from taut.solvers.small.vertex import find_vertex, has_few_terms

# Multiplications. Along a path, a dearer Hessian is better carried over, as the general route does.
_CHEAP_HESSIAN = 1_000_000
_MIDDLING_ROWS, _MIDDLING_ENTRIES = 15_000, 150_000


def solve_small(
    problem: Problem, start: Solution | None, tol: float, effort: Effort, few_entries: bool
) -> Solution | None:
    """None if the problem does not suit, or gave trouble. An answer with a proof is polished.

    If it came to use too many features, the answer is only a start, and has no objective.
    """
    matrix, outputs = problem.matrix, problem.outputs
    if matrix.sparse or matrix.compiled or problem.scattered or problem.tilt is not None:
        return None
    if effort.limit < 100 or (outputs > 1 and not problem.loss.joint):
        return None
    middling = _is_middling(problem)
    narrow = (few_entries or middling) and outputs * matrix.width <= LARGEST_ORDER
    # An L1 penalty may leave few coefficients of many, and leaves about as many as there are rows at most.
    few_in_use = problem.live_rows <= LARGEST_ORDER or (middling and term_of(problem.loss) is None)
    if not (narrow or (problem.l1 is not None and few_in_use)):
        return None
    term = term_of(problem.loss)
    smooth = term is None or term.width > 0.0
    carries = smooth and start is not None and problem.l1 is None
    if carries and matrix.entries * matrix.width * outputs**2 > _CHEAP_HESSIAN:
        return None
    design = Design(problem, effort, 0.0 if few_entries else tol)
    if not design.is_determined():
        return None
    if smooth and (found := Newton(design).minimise(start, tol)):
        return found
    return (
        find_vertex(design) if narrow and term and term.high < math.inf and has_few_terms(problem) else None
    )


def solve_working_set(problem: Problem, effort: Effort) -> Solution | None:
    """For the few rows that are near a kink, and a tilt for the others."""
    if problem.matrix.sparse or not has_few_terms(problem) or effort.limit < 100:
        return None
    design = Design(problem, effort)
    return find_vertex(design) if design.is_determined() else None


def _is_middling(problem: Problem) -> bool:
    """Whether a Hessian at every step still costs less than the general route's sampling and bookkeeping."""
    matrix = problem.matrix
    if problem.l1 is not None:
        return problem.outputs == 1 and matrix.n_rows <= _MIDDLING_ROWS
    return problem.outputs == 1 and matrix.entries <= _MIDDLING_ENTRIES and not problem.quadratic
