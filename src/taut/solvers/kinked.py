"""Losses with a kink: find the few rows near it, and give only those to the interior point method.

Far from the kink a row's loss is linear, so such rows fold into one tilt. They are found by rounding the kink
off, solving that smooth problem roughly, and repeating on ever fewer rows with ever less rounding.
"""

import math
from dataclasses import replace

import numpy as np

from taut.objective.bounds import allowing_for_rounding, dual_plane, held, lower_bound
from taut.objective.kinks import assess, errors_at, is_hard, measure, piece
from taut.objective.losses import Piecewise, with_term
from taut.objective.problem import Problem
from taut.solvers.effort import Effort, NotFinite, Solution
from taut.solvers.interior import interior_point
from taut.solvers.metrics import LARGEST_HESSIAN
from taut.solvers.smooth import approach, begin, worth_sampling
from taut.solvers.wide import solve_on_row_span

_SHRINK = 4
_FIRST_FEATURES = 100
# The last few steps are cheap, and they decide which multipliers and coefficients are exactly at a bound.
_OVERSHOOT = 1e-2


def solve_kinked(problem: Problem, start: Solution | None, tol: float, effort: Effort) -> Solution:
    if problem.l1 is not None and problem.matrix.n_columns > 2 * _FIRST_FEATURES:
        return _on_few_columns(problem, start, tol, effort)
    return _on_few_rows(problem, start, tol, effort)


def _enough_rows(problem: Problem) -> int:
    """Rows for a first working set. Only support vectors matter to a hard margin, and they may be few."""
    size = problem.outputs * problem.matrix.width
    return min(100 + 4 * size, 250) if is_hard(problem) else 400 + 4 * size


def _on_few_rows(problem: Problem, start: Solution | None, tol: float, effort: Effort) -> Solution:
    n_rows, count, hard = problem.matrix.n_rows, _enough_rows(problem), is_hard(problem)
    theta, anchor, leverage = problem.zeros(), None, None
    if problem.live_rows <= 2 * count:
        count = n_rows
    else:
        theta = _first_guess(problem, effort) if start is None else start.theta
        if not hard:
            leverage = _leverage(problem)
            theta = _narrow(problem, theta, leverage, effort)
            anchor = problem.evaluate(theta)
    effort.spend(problem)
    errors = errors_at(problem, theta)
    if not math.isfinite(errors.sum()):
        raise NotFinite
    distances = distances_of(problem, errors, leverage)
    kept, slopes = _nearest(distances, count), np.zeros_like(errors) if hard else slopes_of(problem, errors)
    best, lower = anchor or assess(problem, theta, errors), 0.0
    while True:
        rows = np.flatnonzero(kept)
        part = problem if len(rows) == n_rows else problem.take(rows)
        if anchor is not None and len(rows) < problem.live_rows:
            part = problem.minorant(part, anchor)[0]
        found = _on_all_rows(part, theta, _OVERSHOOT * tol, effort)
        if part is problem:
            return found
        effort.spend(problem)
        best = min(measure(problem, found.theta), best, key=lambda point: point.objective)
        solution = Solution(best.theta, best.objective, max(lower, found.lower))
        if found.gap <= 1e-12:  # The residuals of an exact fit are rounding, and differ from pass to pass.
            solution.lower = allowing_for_rounding(problem, best, solution.lower)
        done = solution.gap <= max(tol, 1e-12) or effort.exhausted or len(rows) == problem.live_rows
        if not done:
            errors = errors_at(problem, found.theta)
            crossed = (slopes_of(problem, errors) != slopes).any(axis=0) & ~kept & (distances < math.inf)
        # With no row on the wrong side, only rounding is left, and more rows would not help with that.
        if done or found.objective == math.inf or ((hard or found.gap < 0.01) and not crossed.any()):
            solution.multipliers = problem.loss.from_terms(problem.targets, slopes)  # type: ignore[attr-defined]
            solution.multipliers[:, rows] = found.multipliers
            return solution
        if hard:
            distances, count = (
                distances_of(problem, errors),
                count * 5 // 4 if found.gap < 0.01 else 2 * count,
            )
            if found.lower > 1.001 * lower:  # Only while it rises, so that the loop cannot cycle.
                kept &= _nearest(np.where(kept, distances, math.inf), count // 2) | (distances < 0.1)
            kept |= _nearest(np.where(kept, math.inf, distances), min(count // 2, 20 + 3 * crossed.sum()))
        elif crossed.any():
            kept |= _nearest(np.where(crossed, distances, math.inf), len(rows))
        lower = solution.lower
        if not crossed.any() or (found.gap > max(tol, 0.01) and found.objective >= 0.0):
            kept |= _nearest(distances, 2 * len(rows))


def _on_all_rows(problem: Problem, theta: np.ndarray, tol: float, effort: Effort) -> Solution:
    if (
        problem.tilt is not None
        or problem.l1 is not None
        or problem.matrix.n_columns < 100 + problem.live_rows
    ):
        return interior_point(problem, theta, tol, effort)
    return solve_on_row_span(
        problem, None, lambda p, _: interior_point(p, p.zeros(), tol, effort), tol / _OVERSHOOT, not tol
    )


def slopes_of(problem: Problem, errors: np.ndarray) -> np.ndarray:
    """The loss's derivative in each error; under a hard margin, whether the constraint is broken."""
    term = piece(problem)
    if is_hard(problem):
        return 1.0 * (errors > 0.0)
    slopes = errors * (1.0 / max(term.width, 1e-300))
    return np.clip(slopes, term.low, term.high, out=slopes)


def _leverage(problem: Problem) -> np.ndarray | None:
    """Each row's relative length, if some column is so rare that a working set could miss it."""
    probe = _probe(problem)
    whole = probe.matrix.block(slice(0, probe.matrix.n_rows))
    squares = whole.squares(np.ones((1, whole.n_rows)))[0]
    if problem.matrix.sparse or (np.count_nonzero(whole.design(), axis=0) < 0.05 * whole.n_rows).any():
        by_column = (
            1.0 / np.maximum(problem.scales**2, 1e-300) if squares.min() == 0.0 else whole.n_rows / squares
        )
        norms = problem.matrix.row_norms(by_column[: problem.matrix.n_columns])
        return np.maximum(norms / (norms.mean() or 1.0), 1.0)
    return None


def _probe(problem: Problem) -> Problem:
    """A few thousand of the rows that count."""
    rows = np.arange(problem.matrix.n_rows) if problem.weights is None else np.flatnonzero(problem.weights)
    return problem.take(rows[:: len(rows) // 2000 | 1])


def distances_of(problem: Problem, errors: np.ndarray, leverage: np.ndarray | None = None) -> np.ndarray:
    """How far each row is from mattering."""
    distances = -errors.max(axis=0) if is_hard(problem) else np.abs(errors).min(axis=0)
    if leverage is not None:
        distances /= leverage
    return distances if problem.weights is None else np.where(problem.weights > 0.0, distances, math.inf)


def _quantile(values: np.ndarray, share: float) -> float:
    """A rough quantile, for which a few thousand values will do."""
    thinned = values[:: int(share * len(values)) // 200 | 1]
    rank = min(int(share * len(thinned)), len(thinned) - 1)
    return float(np.partition(thinned, rank)[rank])


def _nearest(distances: np.ndarray, count: int) -> np.ndarray:
    limit = _quantile(distances, count / len(distances)) if count < len(distances) else math.inf
    return distances <= limit if limit < math.inf else distances < limit


def _first_guess(problem: Problem, effort: Effort) -> np.ndarray:
    if is_hard(problem):
        return _on_few_rows(problem.sample(), None, 0.5, effort).theta
    if worth_sampling(problem):
        sample = problem.sample()
        return _round_off(sample, _first_guess(sample, effort), 0.25, effort)[0]
    theta, width = problem.zeros(), math.inf
    for _ in range(20):
        previous, (theta, width) = width, _round_off(problem, theta, 0.7, effort)
        if not width < 0.5 * previous:
            break
    return theta


def _narrow(problem: Problem, theta: np.ndarray, leverage: np.ndarray | None, effort: Effort) -> np.ndarray:
    enough = _enough_rows(problem)
    while True:
        count = max(problem.live_rows // _SHRINK, enough)
        theta = _round_off(problem, theta, 0.5 * count / problem.live_rows, effort)[0]
        if count < 2 * enough:
            return theta
        rows = np.flatnonzero(_nearest(distances_of(problem, errors_at(problem, theta), leverage), count))
        if not 0 < len(rows) < 2 * count:  # Ties can hold many rows at the kink.
            return theta
        problem = problem.minorant(problem.take(rows), problem.evaluate(theta))[0]
        leverage = None if leverage is None else leverage[rows]


def _round_off(problem: Problem, theta: np.ndarray, share: float, effort: Effort) -> tuple[np.ndarray, float]:
    """Roughly minimise the loss with its kink rounded over a share of the rows; and that width."""
    term, probe = piece(problem), _probe(problem)
    reach = _quantile(distances_of(probe, errors_at(probe, theta)), share)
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


def _on_few_columns(problem: Problem, start: Solution | None, tol: float, effort: Effort) -> Solution:
    """Under an L1 penalty, solve on the features in use and add those that the multipliers pull hardest."""
    assert problem.l1 is not None
    n_features = problem.matrix.n_columns
    l1, theta = problem.l1[:n_features], problem.zeros() if start is None else start.theta
    if not math.isfinite(problem.scales.sum()):
        raise NotFinite
    chosen = (l1 == 0.0) | theta[:, :n_features].any(axis=0)
    slope, best, accuracy = problem.evaluate(theta).gradient, Solution(theta, math.inf), tol
    while True:
        pulls = np.where(chosen, 0.0, np.abs(slope[:, :n_features]).max(axis=0) / l1)
        room = math.isqrt(LARGEST_HESSIAN) // problem.outputs - np.count_nonzero(chosen)
        wanted = np.argsort(-pulls)[: max(min(max(_FIRST_FEATURES, np.count_nonzero(chosen) // 2), room), 0)]
        complete = not (pulls[wanted] > 1.0).any()
        if best.multipliers is not None:
            if complete and accuracy == tol:
                return best
            wanted = wanted[pulls[wanted] > 0.9]
        chosen[wanted] = True
        part, columns = problem.take_columns(np.flatnonzero(chosen))
        # While features are still missing, a rough answer shows which.
        accuracy = tol if complete or best.gap < 1e-3 else max(tol, 0.3 * best.gap**2)
        warm = None if part.tilt is None else Solution(theta[:, columns], math.inf)
        found = _on_few_rows(part, warm, accuracy, effort)
        theta, u = problem.zeros(), found.multipliers
        theta[:, columns] = found.theta
        effort.spend(problem)
        assert u is not None
        plane = dual_plane(problem, theta, held(u))
        point = measure(problem, theta)
        lower = allowing_for_rounding(problem, point, lower_bound(problem, plane))
        slope = plane.slope
        if point.objective < 0.99 * best.objective:  # Only while it falls, so that the loop cannot cycle.
            chosen &= (np.abs(slope[:, :n_features]).max(axis=0) >= 0.7 * l1) | theta[:, :n_features].any(
                axis=0
            )
        best = Solution(theta, point.objective, max(lower, best.lower), u)
        if best.gap <= tol or effort.exhausted:
            return best
