"""The constraint ‖W‖ ≤ r, met by searching for its Lagrange multiplier: a further L2 penalty.

For any multiplier μ, the penalised optimum less μr²/2 is a lower bound on the constrained one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from taut.matrix.parallel import spread
from taut.objective.bounds import allowing_for_rounding
from taut.objective.losses import term_of
from taut.objective.problem import Problem
from taut.partitions import together
from taut.solvers.choose import is_polished, solve
from taut.solvers.effort import ROUGH_GAP, Effort, NoMinimiser, Solution

_MOST_TRIES = 60


class _Progress(NamedTuple):
    """Where a search ended, for the next on a path of penalties."""

    inner: Solution
    l2: np.ndarray
    extra: float


def solve_within_ball(
    builders: Sequence[Callable[[], Problem]],
    radius: float,
    tol: float,
    efforts: list[Effort],
    starts: list[Solution] | None = None,
) -> list[Solution]:
    """Minimise the sum of some problems, whose coefficients share one ball."""
    first = builders[0]()
    each = together if first.scattered else spread
    n_features = first.matrix.n_columns
    is_feature = np.arange(first.matrix.width) < n_features
    proof = efforts[0].proof
    tol = min(tol, 1e-12) if proof and is_polished(first) else tol
    if not proof and (term := term_of(first.loss)) and not term.width:
        tol = max(tol, ROUGH_GAP)
    may_diverge = first.free.all() and not term_of(first.loss)
    own = first.l2[:n_features]
    least = float(own.min())
    # From a start under a penalty of another shape, descent crawls along all that the rows leave free.
    afresh = first.live_rows < n_features and own.max() > least
    earlier = [start.progress for start in starts or () if isinstance(start.progress, _Progress)]
    found = [progress.inner for progress in earlier]
    last, best_objective = earlier[0].extra if earlier else 0.0, math.inf

    def solve_part(index: int, extra: float) -> Solution:
        problem = builders[index]()
        warm = found and not (afresh and (extra or last))
        start = replace(found[index], objective=math.inf) if warm else None
        # The further penalty adds to the objective that a gap is a share of.
        own_tol = 0.1 * tol / (1.0 + 0.5 * extra * radius**2 / best_objective if best_objective else 1.0)
        return solve(replace(problem, l2=problem.l2 + extra * is_feature), start, own_tol, efforts[index])

    def scaled(index: int, factor: float) -> Solution:
        problem = builders[index]()
        point = problem.evaluate(found[index].theta * np.where(is_feature, factor, max(factor, 1.0)))
        lower = allowing_for_rounding(problem, point, 0.0)
        return Solution(point.theta, point.objective, lower, found[index].multipliers)

    indices = range(len(builders))
    # At this multiplier, leaving the ball would cost more than staying at zero.
    at_zero = sum((problem := build()).evaluate(problem.zeros()).objective for build in builders)
    extra = ample = 2.0 * at_zero / max(radius**2, 1e-200)
    if earlier:  # The multiplier makes up for what the penalty has lost.
        sizes = sum((part.theta[:, :n_features] ** 2).sum(axis=0) for part in found)
        lost = (earlier[0].l2 - first.l2)[:n_features] @ sizes / max(np.sum(sizes), 1e-300)
        extra = (max(last + lost, 0.0) if last else 0.0) or (0.0 if least else ample)
    tried: list[tuple[float, float]] = []
    best, lower, free_tried = found, 0.0, extra == 0.0
    for _ in range(_MOST_TRIES):
        try:
            found = each(lambda index, extra=extra: solve_part(index, extra), indices)  # type: ignore[misc]
        except NoMinimiser:
            if not tried and extra == ample:
                break
            extra = _next_multiplier(tried, least) if tried else ample
            continue
        last = extra
        norm = math.hypot(*(linalg.norm(part.theta[:, :n_features].ravel()) for part in found))
        # Classes that are separated this surely only gain from a longer step the same way.
        outwards = may_diverge and 0.0 < sum(part.objective for part in found) < 1e-12 * at_zero
        # On the sphere the objective errs by the square of a miss, and inside it by the miss itself.
        factor = radius / norm if norm > (0.99 if extra else 1.0) * radius or outwards else 1.0
        feasible = each(lambda index, factor=factor: scaled(index, factor), indices)  # type: ignore[misc]
        if (objective := sum(part.objective for part in feasible)) <= best_objective * (1.0 + 1e-15):
            best, best_objective = feasible, objective
        bound = sum(part.lower if proof else part.objective for part in found) - 0.5 * extra * radius**2
        lower = max(lower, bound, sum(part.lower for part in feasible))
        settled = abs(norm - radius) <= max(tol, 1e-13) * radius or (extra == 0.0 and norm <= radius)
        if (
            settled
            or (lower >= (1.0 - tol) * best_objective and tol > 1e-12)
            or any(e.exhausted for e in efforts)
        ):
            break
        if extra + least > 0.0 and norm > 0.0:
            tried.append((math.log(extra + least), math.log(norm / radius)))
        if not free_tried and (norm == 0.0 or _stays_inside(tried)):
            extra, free_tried = 0.0, True  # The ball may not bind at all.
        elif tried and lower < (1.0 - 1e-14) * best_objective:
            extra = _next_multiplier(tried, least)
        else:
            break
    share = min(lower / best_objective, 1.0) if best_objective > 0.0 else 1.0
    return [
        replace(part, lower=share * part.objective, progress=_Progress(inner, first.l2, last))
        for part, inner in zip(best, found, strict=True)
    ]


def _stays_inside(tried: list[tuple[float, float]]) -> bool:
    misses = [miss for _, miss in tried]
    return len(misses) >= 3 and max(misses) < 0.0 and misses[-1] < 0.5 * misses[-2]


def _next_multiplier(tried: list[tuple[float, float]], least: float) -> float:
    """The secant method on (log of multiplier + `least`, log of norm over radius), within what is known."""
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
    return math.exp(guess) - least if math.exp(guess) > least * (1.0 + 1e-14) else 0.0
