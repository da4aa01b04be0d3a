"""The constraint ‖W‖ ≤ r, met by searching for its Lagrange multiplier: a further L2 penalty.

For any multiplier μ, the penalised optimum less μr²/2 is a lower bound on the constrained one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from taut.matrix.parallel import spread
from taut.objective.bounds import allowing_for_rounding
from taut.objective.losses import term_of
from taut.objective.problem import Problem
from taut.partitions import together
from taut.solvers.choose import is_polished, solve
from taut.solvers.effort import Effort, NoMinimiser, Solution

_MOST_TRIES = 60


def solve_within_ball(
    builders: Sequence[Callable[[], Problem]], radius: float, tol: float, efforts: list[Effort]
) -> list[Solution]:
    """Minimise the sum of some problems, whose coefficients share one ball."""
    first = builders[0]()
    each = together if first.scattered else spread
    n_features = first.matrix.n_columns
    is_feature = np.arange(first.matrix.width) < n_features
    tol = min(tol, 1e-12) if is_polished(first) else tol
    may_diverge = first.free.all() and not term_of(first.loss)
    found: list[Solution] = []

    def solve_part(index: int, extra: float) -> Solution:
        problem = builders[index]()
        start = replace(found[index], objective=math.inf) if found else None
        return solve(replace(problem, l2=problem.l2 + extra * is_feature), start, 0.01 * tol, efforts[index])

    def scaled(index: int, factor: float) -> Solution:
        problem = builders[index]()
        point = problem.evaluate(found[index].theta * np.where(is_feature, factor, max(factor, 1.0)))
        lower = allowing_for_rounding(problem, point, 0.0)
        return Solution(point.theta, point.objective, lower, found[index].multipliers)

    indices = range(len(builders))
    # At this multiplier, leaving the ball would cost more than staying at zero.
    at_zero = sum((problem := build()).evaluate(problem.zeros()).objective for build in builders)
    extra = 2.0 * at_zero / max(radius**2, 1e-200)
    tried: list[tuple[float, float]] = []
    best, best_objective, lower, free_tried = found, math.inf, 0.0, False
    for _ in range(_MOST_TRIES):
        try:
            found = each(lambda index, extra=extra: solve_part(index, extra), indices)  # type: ignore[misc]
        except NoMinimiser:
            if not tried:
                break
            extra = _next_multiplier(tried)
            continue
        norm = math.hypot(*(linalg.norm(part.theta[:, :n_features].ravel()) for part in found))
        # Classes that are separated this surely only gain from a longer step the same way.
        outwards = may_diverge and 0.0 < sum(part.objective for part in found) < 1e-12 * at_zero
        factor = radius / norm if norm > radius or outwards else 1.0
        feasible = each(lambda index, factor=factor: scaled(index, factor), indices)  # type: ignore[misc]
        if (objective := sum(part.objective for part in feasible)) <= best_objective * (1.0 + 1e-15):
            best, best_objective = feasible, objective
        bound = sum(part.lower for part in found) - 0.5 * extra * radius**2
        lower = max(lower, bound, sum(part.lower for part in feasible))
        settled = abs(norm - radius) <= max(tol, 1e-13) * radius or (extra == 0.0 and norm <= radius)
        if (
            settled
            or (lower >= (1.0 - tol) * best_objective and tol > 1e-12)
            or any(e.exhausted for e in efforts)
        ):
            break
        if extra > 0.0 and norm > 0.0:
            tried.append((math.log(extra), math.log(norm / radius)))
        if not free_tried and (norm == 0.0 or (len(tried) >= 3 and all(miss < 0.0 for _, miss in tried))):
            extra, free_tried = 0.0, True  # The ball may not bind at all.
        elif tried and lower < (1.0 - 1e-14) * best_objective:
            extra = _next_multiplier(tried)
        else:
            break
    share = min(lower / best_objective, 1.0) if best_objective > 0.0 else 1.0
    return [replace(part, lower=share * part.objective) for part in best]


def _next_multiplier(tried: list[tuple[float, float]]) -> float:
    """The secant method on (log multiplier, log of norm over radius), held within what is known."""
    at, miss = tried[-1]
    slope = -1.0
    if len(tried) > 1 and at != tried[-2][0]:
        slope = min((miss - tried[-2][1]) / (at - tried[-2][0]), -1e-9)
    stride = max(5.0, abs(at - tried[0][0]))  # On separable classes the norm grows only as the logarithm.
    guess = at + min(max(-miss / slope, -stride), 5.0)
    low = max((at for at, miss in tried if miss > 0.0), default=-math.inf)
    high = min((at for at, miss in tried if miss < 0.0), default=math.inf)
    crawling = len(tried) > 2 and abs(miss) > 0.5 * abs(tried[-3][1])
    if high - low < math.inf and (crawling or not low < guess < high):
        guess = 0.5 * (low + high)
    return math.exp(guess)
