"""Rounding a kink off, so that the solvers for smooth losses can come near the optimum."""

import math
from dataclasses import replace

import numpy as np

from taut.objective.bounds import Plane, allowing_for_rounding, dual_plane, held, lower_bound
from taut.objective.kinks import errors_at, is_hard, measure, piece
from taut.objective.losses import Piecewise, with_term
from taut.objective.problem import Problem
from taut.solvers.descent import Stepper
from taut.solvers.effort import Effort, NotFinite, Solution
from taut.solvers.smooth import approach, begin

_MOST_ROUNDS = 8


def slopes_of(problem: Problem, errors: np.ndarray) -> np.ndarray:
    """The loss's derivative in each error; under a hard margin, whether the constraint is broken."""
    term = piece(problem)
    if is_hard(problem):
        return 1.0 * (errors > 0.0)
    slopes = errors * (1.0 / max(term.width, 1e-300))
    return np.clip(slopes, term.low, term.high, out=slopes)


def probe_of(problem: Problem) -> Problem:
    """A few thousand of the rows that count."""
    rows = np.arange(problem.matrix.n_rows) if problem.weights is None else np.flatnonzero(problem.weights)
    return problem.take(rows[:: len(rows) // 2000 | 1])


def distances_of(problem: Problem, errors: np.ndarray, leverage: np.ndarray | None = None) -> np.ndarray:
    """How far each row is from mattering."""
    distances = -errors.max(axis=0) if is_hard(problem) else np.abs(errors).min(axis=0)
    if leverage is not None:
        distances /= leverage
    return distances if problem.weights is None else np.where(problem.weights > 0.0, distances, math.inf)


def rough_quantile(values: np.ndarray, share: float) -> float:
    """A rough quantile, for which a few thousand values will do."""
    thinned = values[:: int(share * len(values)) // 200 | 1]
    rank = min(int(share * len(thinned)), len(thinned) - 1)
    return float(np.partition(thinned, rank)[rank])


def round_off(problem: Problem, theta: np.ndarray, share: float, effort: Effort) -> tuple[np.ndarray, float]:
    """Roughly minimise the loss with its kink rounded over a share of the rows; and that width."""
    term, probe = piece(problem), probe_of(problem)
    reach = rough_quantile(distances_of(probe, errors_at(probe, theta)), share)
    if not reach < math.inf:
        raise NotFinite
    rounded = rounded_over(term, reach)
    return minimise_rounded(problem, rounded, theta, effort) if rounded.width else theta, rounded.width


def rounded_over(term: Piecewise, reach: float) -> Piecewise:
    """The term made quadratic within about `reach` of its kink."""
    low, high = term.low, min(term.high, 2.0)
    width = max(2.0 * reach / (high - low), term.width)
    return term._replace(width=width, offset=0.5 * (width - term.width) * (low + high))


def minimise_rounded(
    problem: Problem,
    rounded: Piecewise,
    theta: np.ndarray,
    effort: Effort,
    steps: int = 12,
    slack: float = 1.0,
) -> np.ndarray:
    smooth = replace(problem, loss=with_term(problem.loss, rounded))
    stepper = begin(smooth, Solution(theta, math.inf), effort, rough=True)
    # The rounding itself moves θ about as much as sampling the rounded rows would.
    variance = rounded.width * (min(rounded.high, 2.0) - rounded.low) ** 2
    noise = 0.1 * slack * theta.size * problem.mass * variance / problem.live_rows
    approach(stepper, 1e-13, noise, steps)
    if not stepper.point.objective > 0.0:
        return theta
    return stepper.point.theta + (stepper.direction if stepper.decrement <= noise else 0.0)


def solve_rounded(problem: Problem, theta: np.ndarray, tol: float, effort: Effort) -> Solution:
    """Descend on ever less rounding for as long as that is quick.

    Where terms far outnumber coefficients this can prove a loose `tol`. Otherwise it is a head start.
    """
    term, probe = piece(problem), probe_of(problem)
    reach = (
        rough_quantile(distances_of(probe, errors_at(probe, problem.zeros())), 0.7)
        or problem.target_scale
        or 1.0
    )
    best = Solution(theta, math.inf)
    for attempt in range(_MOST_ROUNDS):
        rounded = rounded_over(term, reach / 3.0**attempt)
        if attempt and rounded.width == term.width:
            break
        smooth = replace(problem, loss=with_term(problem.loss, rounded))
        stepper = begin(smooth, Solution(best.theta, math.inf), effort, rough=True)
        steps = 40 if problem.l1 is None else 20 if stepper.step_cost > 1.0 else 190
        approach(stepper, 1e-6 if problem.l1 is None else 1e-7, steps=steps)
        slow, (best, plane) = stepper.steps == steps, _judged_at(problem, stepper, best.lower)
        # What the rounding itself costs. The rest of the gap is the descent's to close.
        lost, gap = 1.0 - (plane.height + problem.penalty(best.theta)) / (best.objective or 1.0), math.inf
        while lost < 0.7 * tol and tol < best.gap < 0.8 * gap:
            approach(stepper, steps=stepper.steps + 15)
            gap, best = best.gap, _judged_at(problem, stepper, best.lower)[0]
        if lost < 0.7 * tol or (attempt and slow) or (attempt > 1 and problem.l1 is not None):
            break
    return best


def _judged_at(problem: Problem, stepper: Stepper, lower: float) -> tuple[Solution, Plane]:
    theta = stepper.point.theta
    multipliers = stepper.problem.loss.evaluate(problem.targets, problem.matrix.scores(theta))[1]
    return judged(problem, Solution(theta, math.inf, lower, multipliers), stepper.effort)


def judged(problem: Problem, found: Solution, effort: Effort) -> tuple[Solution, Plane]:
    """`found` with its objective on this problem, and the bound of its multipliers if that is higher."""
    effort.spend(problem)
    assert found.multipliers is not None
    plane, point = dual_plane(problem, found.theta, held(found.multipliers)), measure(problem, found.theta)
    lower = max(found.lower, allowing_for_rounding(problem, point, lower_bound(problem, plane)))
    return Solution(point.theta, point.objective, lower, found.multipliers), plane
