"""Losses with a kink, on rows in partitions: gather the few that matter, and solve for those in memory.

Every other row is replaced by a line below its loss, so the working set's lower bound holds for all rows.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from taut.objective.bounds import allowing_for_rounding
from taut.objective.kinks import errors_at, is_hard, measure, piece
from taut.objective.losses import Piecewise
from taut.objective.problem import Problem
from taut.objective.scattered import ScatteredProblem
from taut.partitions.draws import draws
from taut.solvers.effort import Effort, NotFinite, Solution
from taut.solvers.rounding import distances_of, minimise_rounded, rounded_over, slopes_of

InMemory = Callable[[Problem, Solution | None, float], Solution]

_NARROWING = 6.0
_MOST_ROUNDS = 30
_PATIENCE = 6


def solve_gathered(
    problem: ScatteredProblem, start: Solution | None, tol: float, effort: Effort, solve: InMemory
) -> Solution:
    if not np.isfinite(problem.scales).all():
        raise NotFinite
    if is_hard(problem):
        return _by_violations(problem, tol, effort, solve)
    sample = problem.sample() if problem.sample_rows else None
    theta = start.theta if start else solve(sample, None, 1e-2).theta if sample else problem.zeros()
    count = min(max(problem.sample_rows, 20 * theta.size), problem.room // 2)
    # The sample's error can have left about this share of the rows on the wrong side of the kink.
    share = min(3.0 * math.sqrt(theta.size / (problem.sample_rows + 1)), 0.7)
    reach, tried = math.inf, list[np.ndarray]()
    best, lower, waited = Solution(theta, math.inf), 0.0, 0
    for _ in range(_MOST_ROUNDS):
        reach = _next_reach(sample, theta, share, reach)
        rounded = rounded_over(piece(problem), reach)
        theta = minimise_rounded(problem, rounded, theta, effort, 12 << len(tried), 0.1 ** len(tried))
        if not effort.proof and (share <= 0.1 or effort.exhausted):
            return Solution(theta, 1.0, 1.0)
        if effort.proof and (
            share * problem.live_rows <= 2 * count or share < 0.02 or tried or effort.exhausted
        ):
            # Where many rows tie, the very nearest may be copies of too few to hold θ in every direction.
            near = _Near(theta, _row_scales(problem), reach if tried and not lower else 0.0)
            working = _working_set(problem, sample, near, rounded, tried, count)
            found = solve(working, Solution(theta, math.inf), 0.25 * tol) if working else Solution(theta, 0.0)
            effort.spend(problem, 2)
            point, gap = measure(problem, found.theta), best.gap
            if point.objective > 1.001 * found.objective:  # So many rows crossed that θ may be the better.
                point = min(point, measure(problem, theta), key=lambda point: point.objective)
            if point.objective < best.objective:
                best = Solution(point.theta, point.objective)
            lower = max(lower, found.lower)
            best.lower = allowing_for_rounding(problem, point, lower) if found.gap == 0.0 else lower
            waited = 0 if best.gap < 0.7 * gap else waited + 1
            if best.gap <= max(tol, 1e-12) or effort.exhausted or waited >= _PATIENCE:
                break
            tried.append(found.theta)
            count = min(2 * count, problem.room // 2)
        share /= _NARROWING
    return best


class _Near(NamedTuple):
    """Rows near the kink at θ, each distance being shared out over the row's length in `scales`."""

    theta: np.ndarray
    scales: np.ndarray
    least: float  # Rows within this distance are equally near.

    def distances(self, part: Problem, errors: np.ndarray) -> np.ndarray:
        lengths = np.maximum(part.matrix.row_norms(self.scales), 1.0)
        return np.maximum(distances_of(part, errors, lengths), self.least)


def _row_scales(problem: Problem) -> np.ndarray:
    """Under these a row's mean squared length is 1. A row with a rare column is long, so counts as near."""
    squares = problem.scales[: problem.matrix.n_columns] ** 2
    return np.where(squares > 1e-300, 1.0 / (np.count_nonzero(squares) * squares), 0.0)


def _next_reach(sample: Problem | None, theta: np.ndarray, share: float, last: float) -> float:
    """The distance from the kink that holds a share of the rows. It falls steadily, even where they tie."""
    distances = np.ones(1) if sample is None else distances_of(sample, errors_at(sample, theta))
    distances = distances[distances < math.inf]
    least = last / 20.0 if last < math.inf else 0.05 * share * (distances.mean() or 1.0)
    return min(max(float(np.quantile(distances, share)), least), last / 3.0)


def _candidates(part: Problem, near: _Near, tried: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The errors; and the distances of all rows, then of those that each earlier answer took across."""
    errors = errors_at(part, near.theta)
    distances, slopes = near.distances(part, errors), slopes_of(part, errors)
    crossed = ((slopes_of(part, errors_at(part, theta)) != slopes).any(axis=0) for theta in tried)
    return errors, [distances, *(np.where(rows, distances, math.inf) for rows in crossed)]


def _quota(distances: np.ndarray, count: float) -> tuple[float, float]:
    """The limit on a distance that keeps about `count` of these rows, and the share to keep despite ties."""
    finite = distances[distances < math.inf]
    if len(finite) <= count:
        return math.inf, 1.0
    limit = float(np.partition(finite, int(count))[int(count)])
    return limit, min((count + 1.0) / np.count_nonzero(finite <= limit), 1.0)


def _working_set(
    problem: ScatteredProblem,
    sample: Problem | None,
    near: _Near,
    rounded: Piecewise,
    tried: list[np.ndarray],
    count: int,
) -> Problem | None:
    """About `count` rows, and as many again that have crossed. The rest keep the rounded loss's slopes."""
    tried = tried[-8:]
    quotas = [(math.inf, min(count / problem.live_rows, 1.0))] * (1 + len(tried))
    if sample is not None and count < problem.live_rows:
        each = count * sample.live_rows / problem.live_rows
        rivals = _candidates(sample, near, tried)[1]
        quotas = [_quota(distances, each / (len(tried) if k else 1)) for k, distances in enumerate(rivals)]

    def gather(part: Problem) -> tuple:
        errors, candidates = _candidates(part, near, tried)
        luck, kept = draws(np.arange(part.matrix.n_rows), len(tried)), np.zeros(part.matrix.n_rows, bool)
        for distances, (limit, share) in zip(candidates, quotas, strict=True):
            kept |= (distances <= limit) & (distances < math.inf) & (luck < share)
        loss: Any = part.loss
        u = loss.from_terms(part.targets, rounded._replace(margin=False).evaluate(0.0, errors)[1])
        weights = np.where(kept, 0.0, part.unit if part.weights is None else part.unit * part.weights)
        constant = -float((loss.conjugate(part.targets, u) @ weights).sum())
        return (
            [part.take(np.flatnonzero(kept))] if kept.any() else [],
            part.matrix.pull(u * weights),
            constant,
        )

    parts, tilt, constant = problem.fold(gather)
    if not parts:
        return None
    working = replace(parts[0].followed_by(parts[1:]), l2=problem.l2, l1=problem.l1)
    return (
        working if working.live_rows == problem.live_rows else replace(working, tilt=tilt, constant=constant)
    )


def _by_violations(problem: ScatteredProblem, tol: float, effort: Effort, solve: InMemory) -> Solution:
    """Add the rows that most break the margin until none does. Fewer constraints can only cost less."""
    count = min(200 + 4 * problem.zeros().size, problem.room // 4)
    found = solve(problem.sample(), None, 0.1) if problem.sample_rows else Solution(problem.zeros(), 0.0)
    best, working, risen_to, waited = Solution(found.theta, math.inf, found.lower), None, 0.0, 0
    while True:
        worst = _worst_rows(problem, found.theta, count, -math.inf if working is None else 0.0)
        if worst is None:
            return best
        working = replace(worst, l2=problem.l2) if working is None else working.followed_by([worst])
        found = solve(working, None, 0.1 * tol)
        effort.spend(problem, 2)
        point = measure(problem, found.theta)
        best = min(best, Solution(point.theta, point.objective), key=lambda solution: solution.objective)
        best.lower = max(best.lower, found.lower)
        risen_to, waited = (found.lower, 0) if found.lower > risen_to else (risen_to, waited + 1)
        stuck = waited >= _PATIENCE or working.live_rows > problem.room
        if best.gap <= max(tol, 1e-12) or effort.exhausted or stuck:
            return best


def _worst_rows(problem: Problem, theta: np.ndarray, count: int, floor: float) -> Problem | None:
    """The rows with the largest errors above `floor`."""

    def worst(part: Problem) -> Problem | None:
        distances = distances_of(part, errors_at(part, theta))
        rows = np.flatnonzero(distances < -floor)
        rows = rows if len(rows) <= count else np.sort(rows[np.argpartition(distances[rows], count)[:count]])
        return part.take(rows) if len(rows) else None

    return problem.fold(worst, lambda first, second: worst(first.followed_by([second])))
