"""A primal-dual interior point method (Mehrotra's) for piecewise losses, with any penalty.

Each term of the loss has a multiplier u between two walls, and each wall has a price. The optimum is where
price × distance is zero at every wall; the method brings all these products down together. An L1 penalty is
a further set of terms, whose errors are the coefficients. The barrier weighs a term as its row does, so a
weight of 2 follows the same path as a repeated row.

A hard margin's multipliers have no upper wall and no known size. So their sum is held fixed and the margin is
let go: the same problem in other units, where they mark the nearest points of the classes' hulls.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from taut.objective.bounds import (
    allowing_for_rounding,
    dual_plane,
    held,
    lower_bound,
    rounding_allowance,
    score_blur,
)
from taut.objective.kinks import assess, is_hard, measure, piece
from taut.objective.problem import Point, Problem
from taut.solvers.barrier import Terms
from taut.solvers.effort import Effort, NoMinimiser, Solution, better_of
from taut.solvers.systems import Move, Systems, first_systems

_MOST_STEPS = 200
_PATIENCE = 5
# A second try's least L2 weight, for an objective and scores of size 1. The first keeps θ from sizes
# that cancel, and the second is for nearly dependent columns, which need them.
_TETHERS = (1e-15, 1e-27)
# Times its rounding error at which a term's error may change its multiplier wholly.
_DAMPING = 100.0
# Classes that nothing has separated, and whose hulls come this near, are taken to meet.
TOUCHING = 1e-8


def interior_point(problem: Problem, theta: np.ndarray, tol: float, effort: Effort) -> Solution:
    """Solve a problem that has no rows of weight zero, from near `theta`."""
    path = _Path(problem, theta)
    found = _follow(path, tol, effort)
    if found.objective == math.inf and not effort.exhausted:
        if path.least_apart < TOUCHING:
            raise NoMinimiser
        # Whether classes are separable does not depend on the columns' units, and is clearest in even ones.
        even = np.where(problem.free, 0.0, np.where(problem.scales > 0.0, problem.scales, 1.0) ** 2)
        if not np.array_equal(even, problem.l2):
            point = measure(problem, interior_point(replace(problem, l2=even), theta, 0.5, effort).theta)
            if problem.penalty(point.theta) == math.inf:  # The margin lies along a tiny column.
                raise NoMinimiser
            found = replace(found, theta=point.theta, objective=point.objective)
    # An optimum many orders of magnitude from the start is reached with few digits left, so start nearer.
    for tether in _TETHERS:
        ceiling = math.inf
        while found.gap > max(tol, 1e-9) and 0.0 < found.objective < 0.5 * ceiling and not effort.exhausted:
            ceiling = found.objective
            start = problem.zeros() if is_hard(problem) else found.theta
            found = better_of(found, _follow(_Path(problem, start, ceiling, tether), tol, effort))
    return found


def _follow(path: "_Path", tol: float, effort: Effort) -> Solution:
    problem, best = path.problem, path.point()
    lower, highest, multipliers, waited, least_gap = 0.0, 0.0, path.multipliers(), 0, math.inf
    for step in range(_MOST_STEPS):
        spent = effort.exhausted or step == _MOST_STEPS - 1 or path.slackness() < 1e-60 * path.first_slackness
        last = spent or not path.advance()
        effort.spend(problem)
        point = path.point()
        if point.objective < 0.0:  # Too few rows were kept to hold the tilt of the others.
            return Solution(point.theta, point.objective, 0.0, multipliers)
        if separated := _separated_freely(problem, path):
            return Solution(separated.theta, 0.0, 0.0, np.zeros_like(multipliers))
        slackness, goal = path.slackness() / path.margin**2, max(tol, 1e-13)
        near = (
            path.unbalanced < 1e-6
            and path.margin > 0.0
            and slackness <= max(tol, 1e-9) * point.objective < math.inf
        )
        if not (near or last or point.objective <= 1e-10 * path.first_slackness):
            best = min(best, point, key=lambda point: point.objective)
            continue
        sparse = path.sparse_point() if problem.l1 is not None else point
        is_sparse = sparse.objective <= (1.0 + goal) * point.objective
        point = sparse if is_sparse else point
        # Rounding must not keep an iterate without exact zeros ahead of one that has them.
        sparser = np.count_nonzero(point.theta) < np.count_nonzero(best.theta)
        slack = 100.0 * rounding_allowance(problem, point) if sparser and is_sparse else 0.0
        best = point if point.objective <= (1.0 + goal) * best.objective + slack else best
        u = path.multipliers()
        if (bound := lower_bound(problem, dual_plane(problem, point.theta, held(u)))) >= highest:
            highest, multipliers = bound, u
        lower = allowing_for_rounding(problem, best, highest)
        gap = best.objective - lower
        waited, least_gap = (0, gap) if gap < 0.7 * least_gap else (waited + bool(near), least_gap)
        if last or (is_sparse and gap <= goal * best.objective < math.inf) or waited >= _PATIENCE:
            break
    return Solution(best.theta, best.objective, lower, multipliers)


def _separated_freely(problem: Problem, path: "_Path") -> Point | None:
    """A point of objective 0, if unpenalised features separate the classes. The path has no end."""
    terms = path.terms
    if not problem.has_free_features or piece(problem).low < 0.0 or terms.of_rows(path.errors).max() >= 0.5:
        return None
    theta = 2.0 * path.theta * problem.free
    point = assess(problem, theta, terms.of_rows(terms.at_zero + terms.change(theta)))
    return point if point.objective == 0.0 and problem.tilt is None else None


class _Path:
    """The iterate. Distances and prices have a row for the low walls and one for the high."""

    def __init__(
        self, problem: Problem, theta: np.ndarray, ceiling: float | None = None, tether: float = 0.0
    ) -> None:
        """A second try knows a `ceiling` on the optimum, and starts with multipliers of its size."""
        self.problem, self.theta, size = problem, theta, 0.5
        self.margin = np.float64(1.0)  # The unit of the errors.
        if ceiling is not None:
            size = ceiling / problem.mass if is_hard(problem) else min(ceiling / problem.mass, size)
        elif is_hard(problem):
            reach = np.sum(problem.scales**2 / np.where(problem.free, np.inf, problem.l2)) or 1.0
            self.theta, size = problem.zeros(), 10.0 / (reach * problem.mass)
        self.least_apart = math.inf
        self.unbalanced = 1.0  # What is left of the first multipliers' failure to balance the penalty.
        l2 = problem.l2
        if ceiling is not None:
            features = np.arange(len(l2)) < problem.matrix.n_columns
            least = tether * ceiling * (problem.typical_scales / problem.target_scale) ** 2
            problem = replace(problem, l2=np.maximum(l2, least * features))
        self.terms = terms = Terms(problem)
        self.systems: Systems | None = None
        self._retry = ceiling is not None
        self.errors = terms.at_zero + terms.change(self.theta)
        walled = np.isfinite(terms.high)
        self.signs = np.array([np.ones(len(walled)), -1.0 * walled])
        self.barrier = np.abs(self.signs) * terms.weights
        self.u = np.where(terms.low < 0.0, 0.0, size)
        if ceiling is not None and problem.uneven:  # A freak row must not outweigh all the others.
            by_column = np.maximum(problem.typical_scales, 1e-50 * problem.scales + 1e-150) ** -2.0
            lengths = np.sqrt(problem.matrix.row_norms(by_column[: problem.matrix.n_columns]))
            terms.of_rows(self.u)[:] /= np.maximum(lengths, 1.0)
        self.distances = np.array([self.u - terms.low, np.where(walled, terms.high - self.u, 1.0)])
        self.typical_error = float(np.vdot(np.abs(self.errors), terms.weights) / terms.weights.sum()) or 1.0
        centred = (size if piece(problem).low == 0.0 else 0.5) * self.typical_error / self.distances
        self.prices = (np.maximum(-self.signs * self.errors, 0.0) + centred) * np.abs(self.signs)
        self.first_slackness = self.slackness()

    def slackness(self) -> float:
        return float(np.vdot(self.distances * self.prices, self.barrier))

    def advance(self) -> bool:
        problem, terms = self.terms.problem, self.terms
        distances, prices, signs = self.distances, self.prices, self.signs
        pulled = terms.pull(self.u)
        if is_hard(problem):
            apart = self._distance_of_hulls(pulled)
            self.least_apart = min(self.least_apart, apart)
            if apart < 1e-13 or (self.least_apart < TOUCHING and apart > 10.0 * self.least_apart):
                return False
        residual = pulled + problem.l2 * self.theta + (0.0 if problem.tilt is None else problem.tilt)
        ratios = prices / distances
        give = ratios[0] + ratios[1] + terms.widths
        # Errors are known only to rounding, which must not be magnified beyond the size of the multipliers.
        typical = math.sqrt(np.mean(terms.of_rows(self.u) ** 2))
        terms.of_rows(give)[:] += _DAMPING * score_blur(problem, self.theta) / typical if typical else 0.0
        curvatures = 1.0 / give
        if not math.isfinite(curvatures.sum() + residual.sum()):
            return False
        if self.systems is None:
            self.systems = first_systems(terms, curvatures, self._retry)
        else:
            self.systems.prepare(curvatures)
        solve = self.systems.solve
        strain = self.errors - terms.widths * self.u if np.ndim(terms.widths) else self.errors

        ones = np.broadcast_to(1.0, give.shape)
        widening = solve(ones, 0.0, solve(ones, 0.0)) if is_hard(problem) else None

        def newton(strain: np.ndarray, refinements: int) -> tuple[np.ndarray, np.ndarray, Any]:
            """A change in u, θ and the margin after which the multipliers balance the penalty."""
            move: Move | None = None
            widened = 0.0
            for _ in range(1 + refinements):
                du, step = move = solve(strain + widened if widened else strain, residual, move)
                if widening is not None:
                    more = -du.sum() / widening[0].sum()
                    du, step = move = du + more * widening[0], step + more * widening[1]
                    widened += more
            return du, step, widened

        def reach(d_distances: np.ndarray, d_prices: np.ndarray) -> float:
            return -1.0 / min(
                np.min(d_distances / distances), np.fmin.reduce(d_prices / prices, axis=None), -1e-9
            )

        du, *_ = newton(strain, 0)
        d_distances = signs * du
        d_prices = -prices - ratios * d_distances
        length, slackness = min(reach(d_distances, d_prices), 1.0), self.slackness()
        foreseen = np.vdot((distances + length * d_distances) * (prices + length * d_prices), self.barrier)
        # A modest aim allows a whole step, which balances the multipliers while rounding is still slight.
        least = 0.01 if self.unbalanced else 0.0
        target = max(min(foreseen / slackness, 1.0) ** 3, least) * slackness / self.barrier.sum()
        # After a short predictor its second-order term is more harm than help.
        aims = (target * np.abs(signs) - min(4.0 * length, 1.0) ** 2 * d_distances * d_prices) / distances
        progress = slackness / self.first_slackness
        du, step, widened = newton(strain + aims[0] - aims[1], int(progress < 1e-4) + int(progress < 1e-8))
        d_distances = signs * du
        d_prices = aims - prices - ratios * d_distances
        length = min(reach(d_distances, d_prices) * (1.0 - min(max(0.1 * (1.0 - length), 1e-3), 0.05)), 1.0)
        if not (length > 0.0 and math.isfinite(step.sum() + du.sum())):
            return False
        self.theta, self.u = self.theta + length * step, self.u + length * du
        self.distances, self.prices = distances + length * d_distances, prices + length * d_prices
        self.margin += length * widened
        self.errors = self.margin * terms.at_zero + terms.change(self.theta)
        self.unbalanced *= 1.0 - length
        return True

    def _distance_of_hulls(self, pulled: np.ndarray) -> float:
        """Between the points that the multipliers mark: the largest over columns, each in its scale."""
        total, scales = np.vdot(self.u, self.terms.weights), self.problem.scales
        return float(np.max(np.abs(pulled) / np.where(scales > 0.0, scales, 1.0)) / total)

    def multipliers(self) -> np.ndarray:
        terms = self.terms
        u = np.clip(self.u / self.margin, terms.low, terms.high)
        return terms.loss.from_terms(self.problem.targets, terms.of_rows(u))

    def point(self) -> Point:
        return assess(self.problem, self.theta / self.margin, self.terms.of_rows(self.errors) / self.margin)

    def sparse_point(self) -> Point:
        """The iterate with exact zeros where an L1 multiplier is clear of walls whose prices are low."""
        terms, theta = self.terms, self.theta.copy()
        clearance = terms.of_columns(self.distances.min(axis=0) / terms.high)
        price = terms.of_columns(self.prices.max(axis=0)) / self.typical_error
        theta[:, terms.penalised] *= price > 0.01 * clearance
        return assess(self.problem, theta, terms.of_rows(terms.at_zero + terms.change(theta)))
