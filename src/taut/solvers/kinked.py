"""Losses with a kink: find the few rows near it, and give only those to the interior point method.

Far from the kink a row's loss is linear, so such rows fold into one tilt. They are found by rounding the kink
off, solving that smooth problem roughly, and repeating on ever fewer rows with ever less rounding.
"""

import math
from dataclasses import replace

import numpy as np

from taut.objective.bounds import Plane, allowing_for_rounding, tangent_plane
from taut.objective.kinks import assess, errors_at, is_hard, measure, piece
from taut.objective.problem import Problem
from taut.solvers.effort import ROUGH_GAP, Effort, NotFinite, Solution
from taut.solvers.interior import interior_point
from taut.solvers.metrics import pass_cost
from taut.solvers.pivoting import solve_by_pivoting, suits_pivoting
from taut.solvers.rounding import (
    distances_of,
    judged,
    probe_of,
    rough_quantile,
    round_off,
    slopes_of,
    solve_rounded,
)
from taut.solvers.small import solve_working_set
from taut.solvers.smooth import worth_sampling
from taut.solvers.systems import LARGEST_ORDER, system_cost
from taut.solvers.wide import solve_on_row_span

_SHRINK = 4
_FIRST_FEATURES = 100
# Solves of about its present size that a set of features can be expected to need yet.
_ROUNDS_LEFT = 6
# The last few steps are cheap, and they decide which multipliers and coefficients are exactly at a bound.
_OVERSHOOT = 1e-2


def solve_kinked(problem: Problem, start: Solution | None, tol: float, effort: Effort) -> Solution:
    if problem.l1 is not None and problem.matrix.n_columns > 2 * _FIRST_FEATURES:
        return _on_few_columns(problem, start, tol, effort)
    return _on_few_rows(problem, start, tol, effort)


def _is_costly(problem: Problem, width: int) -> bool:
    """Whether a few interior point steps on `width` of the columns would pay for a head start."""
    return problem.tilt is None and system_cost(problem, width) > max(20.0 * pass_cost(problem), 1e7)


def _enough_rows(problem: Problem) -> int:
    """Rows for a first working set. Only support vectors matter to a hard margin, and they may be few."""
    size = problem.outputs * problem.matrix.width
    return min(100 + 4 * size, 250) if is_hard(problem) else 400 + 4 * size


def _on_few_rows(problem: Problem, start: Solution | None, tol: float, effort: Effort) -> Solution:
    n_rows, count, hard = problem.matrix.n_rows, _enough_rows(problem), is_hard(problem)
    theta, anchor, leverage = problem.zeros(), None, None
    if problem.live_rows <= 2 * count:
        count, width = n_rows, problem.matrix.width
        if not hard and _is_costly(problem, width):
            theta, goal = (
                theta if start is None else start.theta,
                tol if effort.proof else max(tol, ROUGH_GAP),
            )
            if problem.l1 is None and problem.live_rows > width:
                if (start := solve_rounded(problem, theta, goal, effort)).gap <= goal:
                    return start
                theta = start.theta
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
        if hard and 2 * len(np.unique(distances[rows])) < len(rows) < n_rows:
            rows = _without_copies(problem, rows)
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
        done = solution.gap <= max(tol, 1e-12) or effort.exhausted or kept.sum() == problem.live_rows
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
            kept |= _nearest(distances, 2 * int(kept.sum()))


def _without_copies(problem: Problem, rows: np.ndarray) -> np.ndarray:
    """A constraint gains nothing by being repeated. Copies are known by a random score."""
    part, scales = problem.take(rows), np.where(problem.scales > 0.0, problem.scales, 1.0)
    probe = np.random.default_rng(0).random((1, len(scales))) / scales
    keys = part.matrix.scores(probe)[0] + 1j * part.targets[0]
    return rows[np.sort(np.unique(keys, return_index=True, equal_nan=False)[1])]


def _on_all_rows(problem: Problem, theta: np.ndarray, tol: float, effort: Effort) -> Solution:
    found = None
    if is_hard(problem) and suits_pivoting(problem) and tol:
        found = solve_by_pivoting(problem, None, tol, effort)
    elif problem.tilt is not None and piece(problem).high < math.inf:
        found = solve_working_set(problem, effort)
    if found:
        return found
    if (
        problem.tilt is not None
        or problem.l1 is not None
        or problem.matrix.n_columns < 100 + problem.live_rows
    ):
        return interior_point(problem, theta, tol, effort)
    return solve_on_row_span(
        problem, None, lambda p, _: interior_point(p, p.zeros(), tol, effort), tol / _OVERSHOOT, not tol
    )


def _leverage(problem: Problem) -> np.ndarray | None:
    """Each row's relative length, if some column is so rare that a working set could miss it."""
    probe = probe_of(problem)
    whole = probe.matrix.block(slice(0, probe.matrix.n_rows))
    squares = whole.squares(np.ones((1, whole.n_rows)))[0]
    if problem.matrix.sparse or (np.count_nonzero(whole.design(), axis=0) < 0.05 * whole.n_rows).any():
        squares = problem.scales**2 if squares.min() == 0.0 else squares / whole.n_rows
        by_column = 1.0 / np.maximum(squares, 1e-300)
        norms = problem.matrix.row_norms(by_column[: problem.matrix.n_columns])
        return np.maximum(norms / (norms.mean() or 1.0), 1.0)
    return None


def _nearest(distances: np.ndarray, count: int) -> np.ndarray:
    limit = rough_quantile(distances, count / len(distances)) if count < len(distances) else math.inf
    return distances <= limit if limit < math.inf else distances < limit


def _first_guess(problem: Problem, effort: Effort) -> np.ndarray:
    if is_hard(problem):
        return _on_few_rows(problem.sample(), None, 0.5, effort).theta
    if worth_sampling(problem):
        sample = problem.sample()
        return round_off(sample, _first_guess(sample, effort), 0.25, effort)[0]
    theta, width = problem.zeros(), math.inf
    for _ in range(20):
        previous, (theta, width) = width, round_off(problem, theta, 0.7, effort)
        if not width < 0.5 * previous:
            break
    return theta


def _narrow(problem: Problem, theta: np.ndarray, leverage: np.ndarray | None, effort: Effort) -> np.ndarray:
    enough = _enough_rows(problem)
    while True:
        count = max(problem.live_rows // _SHRINK, enough)
        theta = round_off(problem, theta, 0.5 * count / problem.live_rows, effort)[0]
        if count < 2 * enough:
            return theta
        rows = np.flatnonzero(_nearest(distances_of(problem, errors_at(problem, theta), leverage), count))
        if not 0 < len(rows) < 2 * count:  # Ties can hold many rows at the kink.
            return theta
        problem = problem.minorant(problem.take(rows), problem.evaluate(theta))[0]
        leverage = None if leverage is None else leverage[rows]


def _on_few_columns(problem: Problem, start: Solution | None, tol: float, effort: Effort) -> Solution:
    """Under an L1 penalty, solve on the features in use and add those that the multipliers pull hardest."""
    assert problem.l1 is not None
    n_features = problem.matrix.n_columns
    l1, theta = problem.l1[:n_features], problem.zeros() if start is None else start.theta
    if not math.isfinite(problem.scales.sum()):
        raise NotFinite
    chosen = (l1 == 0.0) | theta[:, :n_features].any(axis=0)
    plane, best, accuracy = tangent_plane(problem, problem.evaluate(theta)), Solution(theta, math.inf), tol
    whole_cost, leapt = system_cost(problem, problem.matrix.width), False
    while True:
        pulls = np.where(chosen, 0.0, np.abs(plane.slope[:, :n_features]).max(axis=0) / l1)
        room = max(LARGEST_ORDER // problem.outputs - 1 - (count := int(chosen.sum())), 1)
        wanted = np.argsort(-pulls)[: min(max(_FIRST_FEATURES, count), room)]
        complete = not (pulls[wanted] > 1.0).any()
        if best.multipliers is not None:
            if complete and accuracy == tol:
                return best
            wanted = wanted[pulls[wanted] > _closeness(best)]
        chosen[wanted] = True
        # Descent finds a large set sooner than doubling does, or shows that it is too large.
        early = whole_cost == math.inf and best.gap > 0.05 and _is_costly(problem, int(chosen.sum()))
        if not leapt and (early or system_cost(problem, int(chosen.sum()) + 1) == math.inf):
            best, plane = judged(problem, solve_rounded(problem, best.theta, tol, effort), effort)
            leapt, chosen = True, _pulled(plane, l1, best)
        cost = system_cost(problem, int(chosen.sum()) + 1)
        if not complete and whole_cost < _ROUNDS_LEFT * cost:
            return _on_few_rows(problem, start, tol, effort)
        if cost == math.inf:
            effort.oversized = True
            return best
        part, columns = problem.take_columns(np.flatnonzero(chosen))
        # While features are still missing, a rough answer shows which.
        accuracy = tol if complete or best.gap < 1e-3 else max(tol, 0.3 * best.gap**2)
        warm = Solution(best.theta[:, columns], math.inf) if leapt or part.tilt is not None else None
        found = _on_few_rows(part, warm, accuracy, effort)
        theta, highest = problem.zeros(), best.objective
        theta[:, columns] = found.theta
        best, plane = judged(problem, replace(found, theta=theta, lower=best.lower), effort)
        if best.gap <= tol or effort.exhausted:
            return best
        if best.objective < 0.9999 * highest:  # Only while it falls, so that the loop cannot cycle.
            chosen &= _pulled(plane, l1, best) | theta[:, :n_features].any(axis=0)


def _closeness(best: Solution) -> float:
    """The share of its L1 weight at which a feature's pull earns it a place."""
    return 1.0 - min(0.05 + 3.0 * best.gap, 0.25)


def _pulled(plane: Plane, l1: np.ndarray, best: Solution) -> np.ndarray:
    return np.abs(plane.slope[:, : len(l1)]).max(axis=0) >= _closeness(best) * l1
