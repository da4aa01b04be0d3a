"""Losses with a kink: find the few rows near it, and give only those to the interior point method.

Far from the kink a row's loss is linear, so such rows fold into one tilt. They are found by rounding the kink
off, solving that smooth problem roughly, and repeating on ever fewer rows with ever less rounding.
"""

import math
from dataclasses import replace

import numpy as np

from taut.objective.bounds import allowing_for_rounding, dual_plane, held, lower_bound
from taut.objective.kinks import assess, errors_at, is_hard, piece
from taut.objective.losses import with_term
from taut.objective.problem import Problem
from taut.solvers.effort import Effort, NotFinite, Solution
from taut.solvers.interior import interior_point
from taut.solvers.metrics import LARGEST_HESSIAN
from taut.solvers.smooth import approach, begin, worth_sampling

_SHRINK = 4
_FIRST_FEATURES = 100
# The last few steps are cheap, and they decide which multipliers and coefficients are exactly at a bound.
_OVERSHOOT = 1e-2


def solve_kinked(problem: Problem, start: Solution | None, tol: float, effort: Effort) -> Solution:
    if problem.l1 is not None and problem.matrix.n_columns > 2 * _FIRST_FEATURES:
        return _on_few_columns(problem, start, tol, effort)
    return _on_few_rows(problem, start, tol, effort)


def _enough_rows(problem: Problem) -> int:
    return 400 + 4 * problem.outputs * problem.matrix.width


def _on_few_rows(problem: Problem, start: Solution | None, tol: float, effort: Effort) -> Solution:
    n_rows, count = problem.matrix.n_rows, _enough_rows(problem)
    if problem.live_rows <= 2 * count:
        if not math.isfinite(problem.scales.sum()):
            raise NotFinite
        theta, count = problem.zeros(), n_rows
    else:
        theta = _narrow(problem, _first_guess(problem, effort) if start is None else start.theta, effort)
    effort.spend(problem)
    errors = errors_at(problem, theta)
    if not math.isfinite(errors.sum()):
        raise NotFinite
    distances = _distances(problem, errors)
    kept = _nearest(distances, count)
    slopes = np.zeros_like(errors) if is_hard(problem) else _slopes(problem, errors)
    multipliers = problem.loss.from_terms(problem.targets, slopes)  # type: ignore[attr-defined]
    anchor = None if is_hard(problem) or count == n_rows else problem.evaluate(theta)
    best, lower = assess(problem, theta, errors), 0.0
    while True:
        rows = np.flatnonzero(kept)
        part = problem if len(rows) == n_rows else problem.take(rows)
        if anchor is not None and len(rows) < problem.live_rows:
            part = problem.minorant(part, anchor)[0]
        found = interior_point(part, theta, _OVERSHOOT * tol, effort)
        if part is problem:
            return found
        effort.spend(problem)
        errors = errors_at(problem, found.theta)
        point = assess(problem, found.theta, errors)
        best, lower = min(point, best, key=lambda point: point.objective), max(lower, found.lower)
        solution = Solution(best.theta, best.objective, lower, multipliers)
        crossed = (_slopes(problem, errors) != slopes).any(axis=0) & ~kept & (distances < math.inf)
        if solution.gap <= tol or effort.exhausted or len(rows) == problem.live_rows:
            multipliers[:, rows] = found.multipliers
            return solution
        if is_hard(problem):
            distances = _distances(problem, errors)
        if crossed.any():
            kept |= _nearest(np.where(crossed, distances, math.inf), len(rows))
        if found.gap > tol or not crossed.any():
            kept |= _nearest(distances, 2 * len(rows))


def _slopes(problem: Problem, errors: np.ndarray) -> np.ndarray:
    """The loss's derivative in each error; under a hard margin, whether the constraint is broken."""
    if is_hard(problem):
        return 1.0 * (errors > 0.0)
    return piece(problem)._replace(margin=False).evaluate(0.0, errors)[1]


def _distances(problem: Problem, errors: np.ndarray) -> np.ndarray:
    """How far each row is from mattering."""
    distances = -errors.max(axis=0) if is_hard(problem) else np.abs(errors).min(axis=0)
    return distances if problem.weights is None else np.where(problem.weights > 0.0, distances, math.inf)


def _quantile(values: np.ndarray, share: float) -> float:
    """A rough quantile, for which a few thousand values will do."""
    stride = max(int(share * values.size) // 200, 1) | 1
    thinned = values.ravel()[::stride]
    rank = min(int(share * len(thinned)), len(thinned) - 1)
    return float(np.partition(thinned, rank)[rank])


def _nearest(distances: np.ndarray, count: int) -> np.ndarray:
    return (distances <= _quantile(distances, count / len(distances))) & (distances < math.inf)


def _first_guess(problem: Problem, effort: Effort) -> np.ndarray:
    if worth_sampling(problem) or (is_hard(problem) and problem.live_rows >= 64):
        sample = problem.sample()
        if is_hard(problem):
            return _on_few_rows(sample, None, 0.1, effort).theta
        theta = _first_guess(sample, effort)
        return _round_off(sample, theta, errors_at(sample, theta), 0.25, effort)
    theta, spread = problem.zeros(), math.inf
    for _ in range(20):
        errors = errors_at(problem, theta)
        previous, spread = (
            spread,
            _quantile(_distances(problem, errors), 0.5 * problem.live_rows / len(errors[0])),
        )
        if not spread < 0.5 * previous and previous < math.inf:
            break
        theta = _round_off(problem, theta, errors, 0.7, effort)
    return theta


def _narrow(problem: Problem, theta: np.ndarray, effort: Effort) -> np.ndarray:
    enough = _enough_rows(problem)
    while not is_hard(problem):
        errors = errors_at(problem, theta)
        count = max(problem.live_rows // _SHRINK, enough)
        theta = _round_off(problem, theta, errors, 0.5 * count / problem.live_rows, effort)
        kept = _nearest(_distances(problem, errors_at(problem, theta)), count)
        if count < 2 * enough or np.count_nonzero(kept) > 2 * count:  # Ties can hold many rows at the kink.
            break
        problem = problem.minorant(problem.take(np.flatnonzero(kept)), problem.evaluate(theta))[0]
    return theta


def _round_off(
    problem: Problem, theta: np.ndarray, errors: np.ndarray, share: float, effort: Effort
) -> np.ndarray:
    """Roughly minimise the loss with its kink rounded over a share of the rows."""
    term = piece(problem)
    distances = _distances(problem, errors)
    reach = _quantile(distances, share * problem.live_rows / len(distances))
    if not reach < math.inf:
        raise NotFinite
    low, high = term.low, min(term.high, 2.0)
    width = max(2.0 * reach / (high - low), term.width)
    if width == 0.0:
        return theta
    rounded = term._replace(width=width, offset=0.5 * (width - term.width) * (low + high))
    smooth = replace(problem, loss=with_term(problem.loss, rounded))
    stepper = begin(smooth, Solution(theta, math.inf), effort, rough=True)
    # The rounding itself moves θ about as much as sampling the rounded rows would.
    noise = 0.1 * theta.size * problem.mass * width * (high - low) ** 2 / problem.live_rows
    approach(stepper, absolute=noise, steps=12)
    return stepper.point.theta if stepper.point.objective > 0.0 else theta


def _on_few_columns(problem: Problem, start: Solution | None, tol: float, effort: Effort) -> Solution:
    """Under an L1 penalty, solve on the features in use and add those that the multipliers pull hardest."""
    assert problem.l1 is not None
    n_features = problem.matrix.n_columns
    l1, theta = problem.l1[:n_features], problem.zeros() if start is None else start.theta
    if not math.isfinite(problem.scales.sum()):
        raise NotFinite
    chosen = (l1 == 0.0) | theta[:, :n_features].any(axis=0)
    slope, best = problem.evaluate(theta).gradient, Solution(theta, math.inf)
    while True:
        pulls = np.where(chosen, 0.0, np.abs(slope[:, :n_features]).max(axis=0) / l1)
        room = math.isqrt(LARGEST_HESSIAN) // problem.outputs - np.count_nonzero(chosen)
        wanted = np.argsort(-pulls)[: max(min(max(_FIRST_FEATURES, np.count_nonzero(chosen) // 2), room), 0)]
        if best.multipliers is not None:
            if not (pulls[wanted] > 1.0).any():
                return best
            wanted = wanted[pulls[wanted] > 0.9]
        chosen[wanted] = True
        part, columns = problem.take_columns(np.flatnonzero(chosen))
        found = _on_few_rows(part, None, tol, effort)
        theta, u = problem.zeros(), found.multipliers
        theta[:, columns] = found.theta
        effort.spend(problem)
        assert u is not None
        plane = dual_plane(problem, theta, held(u))
        point = assess(problem, theta, errors_at(problem, theta))
        lower = allowing_for_rounding(problem, point, lower_bound(problem, plane))
        slope = plane.slope
        if point.objective < 0.99 * best.objective:  # Only while it falls, so that the loop cannot cycle.
            chosen &= (np.abs(slope[:, :n_features]).max(axis=0) >= 0.7 * l1) | theta[:, :n_features].any(
                axis=0
            )
        best = Solution(theta, point.objective, max(lower, best.lower), u)
        if best.gap <= tol or effort.exhausted:
            return best
