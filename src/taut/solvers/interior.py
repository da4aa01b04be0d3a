"""A primal-dual interior point method (Mehrotra's) for piecewise losses, with any penalty.

Each term of the loss has a multiplier u between two walls, and each wall has a price. The optimum is where
price × distance is zero at every wall; the method brings all these products down together. An L1 penalty is
a further set of terms, whose errors are the coefficients. The barrier weighs a term as its row does, so a
weight of 2 follows the same path as a repeated row.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from taut.matrix import Block
from taut.objective.bounds import (
    allowing_for_rounding,
    dual_plane,
    gradient_noise,
    held,
    lower_bound,
)
from taut.objective.kinks import assess, is_hard, piece
from taut.objective.problem import Point, Problem
from taut.solvers.effort import Effort, NoMinimiser, Solution
from taut.solvers.hessian import coupled_gram, output_grams
from taut.solvers.metrics import Factor, Gram
from taut.solvers.span import Span, span_of

_MOST_STEPS = 200
_PATIENCE = 5
# Above this many numbers, a Newton system that Cholesky cannot factorise is damped and not given to QR.
_QR_ENTRIES = 1 << 23


def interior_point(problem: Problem, theta: np.ndarray, tol: float, effort: Effort) -> Solution:
    """Solve a problem that has no rows of weight zero, from near `theta`."""
    path = _Path(problem, theta, _first_size(problem))
    best = assess(problem, theta, path.terms.of_rows(path.errors))
    lower, multipliers, waited, least_gap = 0.0, path.multipliers(), 0, math.inf
    for step in range(_MOST_STEPS):
        if path.least_total > 10.0 * path.size * path.terms.count and path.unbalanced > 0.1:
            # Multipliers fall a hundredfold in a step but hardly grow, so start again from above.
            path = _Path(problem, theta, 1e4 * path.least_total)
        last = effort.exhausted or step == _MOST_STEPS - 1 or not path.advance()
        effort.spend(problem)
        point = assess(problem, path.theta, path.terms.of_rows(path.errors))
        if point.objective < 0.0:  # Too few rows were kept to hold the tilt of the others.
            return Solution(point.theta, point.objective, 0.0, multipliers)
        if separated := _separated_freely(problem, path):
            return Solution(separated.theta, 0.0, 0.0, np.zeros_like(multipliers))
        slackness, goal = path.slackness(), max(tol, 1e-13)
        near = path.unbalanced < 1e-6 and slackness <= max(tol, 1e-9) * point.objective < math.inf
        if not (near or last or point.objective <= 1e-10 * path.first_slackness):
            best = min(best, point, key=lambda point: point.objective)
            continue
        sparse = path.sparse_point() if problem.l1 is not None else point
        is_sparse = sparse.objective <= (1.0 + goal) * point.objective
        point = sparse if is_sparse else point
        best = point if point.objective <= (1.0 + goal) * best.objective else best
        u = path.multipliers()
        bound = allowing_for_rounding(
            problem, best, lower_bound(problem, dual_plane(problem, point.theta, held(u)))
        )
        if bound >= lower:
            lower, multipliers = bound, u
        gap = best.objective - lower
        waited, least_gap = (0, gap) if gap < 0.7 * least_gap else (waited + near, least_gap)
        if last or (is_sparse and gap <= goal * best.objective < math.inf) or waited >= _PATIENCE:
            break
    return Solution(best.theta, best.objective, lower, multipliers)


def _separated_freely(problem: Problem, path: "_Path") -> Point | None:
    """A point of objective 0, if unpenalised features separate the classes. The path would run off to infinity."""
    terms = path.terms
    if not problem.has_free_features or piece(problem).low < 0.0 or terms.of_rows(path.errors).max() >= 0.5:
        return None
    theta = 2.0 * path.theta * problem.free
    point = assess(problem, theta, terms.of_rows(terms.at_zero + terms.change(theta)))
    return point if point.objective == 0.0 and problem.tilt is None else None


def _first_size(problem: Problem) -> float:
    """Where multipliers with a wall at zero start. A hard margin's add up to ‖w‖², at least 1/‖x‖²."""
    if not is_hard(problem):
        return 0.5
    return 10.0 / (float(np.sum(problem.scales**2 / np.where(problem.free, np.inf, problem.l2))) or 1.0)


class _Terms:
    """The loss's terms and the L1 penalty's, as one vector of errors that is affine in θ."""

    def __init__(self, problem: Problem) -> None:
        self.problem, term = problem, piece(problem)
        self.loss: Any = problem.loss
        self.shape = (problem.outputs - problem.loss.joint, problem.matrix.n_rows)
        self.count = self.shape[0] * self.shape[1]
        self.penalised = np.flatnonzero(0.0 if problem.l1 is None else problem.l1)
        # In units of the scores, the penalty's errors are like the loss's.
        self.scales = np.where(problem.scales > 0.0, problem.scales, 1.0)[self.penalised]
        extra = problem.outputs * len(self.penalised)
        weight = problem.mass / max(extra, 1)
        # No multiplier of the loss can pull a column harder than this, so a higher wall would change nothing.
        strongest = 8.0 * problem.outputs * problem.mass if problem.tilt is None else math.inf
        l1 = np.zeros(0) if problem.l1 is None else problem.l1[self.penalised]
        walls = np.tile(np.minimum(l1 / self.scales, strongest), problem.outputs) / weight
        by_row = problem.row_weights(problem.matrix.block(slice(0, self.shape[1])))
        self.weights = np.concatenate([np.tile(by_row, self.shape[0]), np.full(extra, weight)])
        self.low = np.concatenate([np.full(self.count, term.low), -walls])
        self.high = np.concatenate([np.full(self.count, term.high), walls])
        self.widths = (
            np.concatenate([np.full(self.count, term.width), np.zeros(extra)]) if term.width else 0.0
        )
        at_zero = self.loss.errors(problem.targets, np.zeros((problem.outputs, self.shape[1])))
        self.at_zero = np.concatenate([at_zero.ravel(), np.zeros(extra)])

    def of_rows(self, vector: np.ndarray) -> np.ndarray:
        return vector[: self.count].reshape(self.shape)

    def of_columns(self, vector: np.ndarray) -> np.ndarray:
        return vector[self.count :].reshape(self.problem.outputs, -1)

    def change(self, step: np.ndarray) -> np.ndarray:
        change = self.loss.to_terms(self.problem.targets, self.problem.matrix.scores(step)).ravel()
        return (
            np.concatenate([change, (step[:, self.penalised] * self.scales).ravel()])
            if len(self.scales)
            else change
        )

    def pull(self, multipliers: np.ndarray) -> np.ndarray:
        weighted = multipliers * self.weights
        pulled = self.problem.matrix.pull(self.loss.from_terms(self.problem.targets, self.of_rows(weighted)))
        if len(self.scales):
            pulled[:, self.penalised] += self.of_columns(weighted) * self.scales
        return pulled


class _Systems:
    """Factorises the Newton system, given each term's curvature."""

    def __init__(self, terms: _Terms) -> None:
        self.terms, self.problem = terms, terms.problem
        self.span: Span | None = None
        self.first_diagonal: np.ndarray | None = None

    def solver(self, curvatures: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        problem, terms, first = self.problem, self.terms, self.first_diagonal is None
        stiffness = float(terms.of_rows(curvatures).mean()) if first else 0.0
        if self.first_diagonal is None:
            self.first_diagonal = (
                stiffness * problem.mass * np.where(problem.scales > 0.0, problem.scales, 1.0) ** 2
            )
        # A trace of curvature keeps θ from wandering where nothing holds it.
        ridge = np.tile(np.where(problem.free, 1e-15 * self.first_diagonal, problem.l2), (problem.outputs, 1))
        ridge[:, terms.penalised] += terms.of_columns(curvatures * terms.weights) * terms.scales**2
        metric = self._gram(terms.of_rows(curvatures), ridge)
        if first and problem.l1 is None and metric.factors[0].rcond < 1e-7:
            self.span = span_of(problem, stiffness)
            metric = self._gram(terms.of_rows(curvatures), ridge)
        if metric.factors[0].rcond < 1e-13 and (terms.count + ridge.size) * ridge.size <= _QR_ENTRIES:
            metric.factors = [self._factor_by_qr(terms.of_rows(curvatures * terms.weights), ridge)]
        if not problem.loss.joint:
            return metric.solve
        loose = 1.0 if problem.l1 is None else problem.l1 == 0.0
        return lambda gradient: (step := metric.solve(gradient)) - loose * step.mean(axis=0)

    def _gram(self, curvatures: np.ndarray, ridge: np.ndarray) -> Gram:
        problem, joint = self.problem, self.problem.loss.joint
        by_output = self.terms.loss.from_terms(problem.targets, curvatures, 1.0) if joint else curvatures

        def curvature(block: Block) -> tuple[None, np.ndarray]:
            return None, by_output[:, block.rows]

        grams = (coupled_gram if joint else output_grams)(
            problem, curvature, basis=self.span and self.span.basis
        )
        return Gram(grams, problem, self.span, least_rcond=1e-13, ridge=ridge)

    def _factor_by_qr(self, curvatures: np.ndarray, ridge: np.ndarray) -> Factor:
        """Near the optimum curvatures span more orders of magnitude than their Gram matrix can hold."""
        problem, (count, n_rows) = self.problem, self.terms.shape
        basis = np.eye(problem.matrix.width) if self.span is None else self.span.basis
        design = problem.matrix.block(slice(0, n_rows)).design() @ basis
        parts = [np.diag(np.sqrt(ridge).ravel())]
        if self.span is not None:
            held = np.vstack([np.sqrt(problem.l2)[:, None] * basis, 3e-8 * np.eye(basis.shape[1])])
            parts = [np.kron(np.eye(problem.outputs), held)]
        if (
            problem.loss.joint
        ):  # Any curvature will serve for moving all classes together, which steps never do.
            gauge = np.sqrt(self.first_diagonal * (1.0 if problem.l1 is None else problem.l1 == 0.0))
            parts.append(
                np.tile(np.diag(gauge) if self.span is None else np.eye(basis.shape[1]), problem.outputs)
            )
        for chosen in np.eye(count):
            by_output = self.terms.loss.from_terms(problem.targets, chosen[:, None] * np.sqrt(curvatures))
            parts.append((by_output.T[:, :, None] * design[:, None]).reshape(n_rows, -1))
        rows = np.vstack(parts)
        upper = np.linalg.qr(rows[np.argsort(-np.abs(rows).max(axis=1))], mode="r")
        return Factor(upper.T, np.ones(len(upper)), 1.0)


class _Path:
    """The iterate. Distances and prices have a row for the low walls and one for the high."""

    def __init__(self, problem: Problem, theta: np.ndarray, size: float) -> None:
        self.problem, self.theta, self.size = problem, theta, size
        self.least_total = 0.0  # What the multipliers of a hard margin must add up to, at least.
        self.unbalanced = 1.0  # What is left of the first multipliers' failure to balance the penalty.
        self.terms = terms = _Terms(problem)
        self.systems = _Systems(terms)
        self.errors = terms.at_zero + terms.change(theta)
        walled = np.isfinite(terms.high)
        self.signs = np.array([np.ones(len(walled)), -1.0 * walled])
        self.barrier = np.abs(self.signs) * terms.weights
        self.u = np.where(terms.low < 0.0, 0.0, size)
        self.distances = np.array([self.u - terms.low, np.where(walled, terms.high - self.u, 1.0)])
        self.typical_error = float(np.vdot(np.abs(self.errors), terms.weights) / terms.weights.sum()) or 1.0
        centred = size * self.typical_error / self.distances
        self.prices = (np.maximum(-self.signs * self.errors, 0.0) + centred) * np.abs(self.signs)
        self.first_slackness = self.slackness()

    def slackness(self) -> float:
        return float(np.vdot(self.distances * self.prices, self.barrier))

    def advance(self) -> bool:
        problem, terms = self.problem, self.terms
        distances, prices, signs = self.distances, self.prices, self.signs
        pulled = terms.pull(self.u)
        if is_hard(problem):
            self._require_separable(pulled)
        residual = pulled + problem.l2 * self.theta + (0.0 if problem.tilt is None else problem.tilt)
        ratios = prices / distances
        curvatures = 1.0 / (ratios[0] + ratios[1] + terms.widths)
        if not math.isfinite(curvatures.sum() + residual.sum()):
            return False
        solve = self.systems.solver(curvatures)
        strain = self.errors - terms.widths * self.u if np.ndim(terms.widths) else self.errors

        def newton(du: np.ndarray, step: Any) -> tuple[np.ndarray, np.ndarray]:
            """Correct a change in u and θ so that the multipliers balance the penalty."""
            correction = -solve(residual + terms.pull(du) + problem.l2 * step)
            return du + curvatures * terms.change(correction), step + correction

        def reach(d_distances: np.ndarray, d_prices: np.ndarray) -> float:
            return -1.0 / min(
                np.min(d_distances / distances), np.fmin.reduce(d_prices / prices, axis=None), -1e-9
            )

        du, _ = newton(curvatures * strain, 0.0)
        d_distances = signs * du
        d_prices = -prices - ratios * d_distances
        length, slackness = min(reach(d_distances, d_prices), 1.0), self.slackness()
        foreseen = np.vdot((distances + length * d_distances) * (prices + length * d_prices), self.barrier)
        # A modest aim allows a whole step, which balances the multipliers while rounding is still slight.
        least = 0.01 if self.unbalanced else 0.0
        target = max(min(foreseen / slackness, 1.0) ** 3, least) * slackness / self.barrier.sum()
        # After a short predictor its second-order term is more harm than help.
        aims = (target * np.abs(signs) - min(4.0 * length, 1.0) ** 2 * d_distances * d_prices) / distances
        du, step = newton(curvatures * (strain + aims[0] - aims[1]), 0.0)
        progress = slackness / self.first_slackness
        for _ in range((progress < 1e-4 or is_hard(problem)) + (progress < 1e-8)):
            du, step = newton(du, step)
        d_distances = signs * du
        d_prices = aims - prices - ratios * d_distances
        length = min(reach(d_distances, d_prices) * (1.0 - min(max(0.1 * (1.0 - length), 1e-3), 0.05)), 1.0)
        if not (length > 0.0 and math.isfinite(step.sum() + du.sum())):
            return False
        self.theta, self.u = self.theta + length * step, self.u + length * du
        self.distances, self.prices = distances + length * d_distances, prices + length * d_prices
        self.errors = terms.at_zero + terms.change(self.theta)
        self.unbalanced *= 1.0 - length
        return True

    def _require_separable(self, pulled: np.ndarray) -> None:
        """Multipliers that cancel in every column mark a point that lies in the hulls of both classes."""
        problem, total = self.problem, np.vdot(self.u, self.terms.weights)
        if (np.abs(pulled) <= 0.1 * gradient_noise(problem, (total / problem.mass) ** 2)).all():
            raise NoMinimiser
        leeway = np.where(problem.free, 10.0 / _first_size(problem), 1.0 / problem.l2)
        self.least_total = total**2 / np.vdot(pulled, pulled * leeway)

    def multipliers(self) -> np.ndarray:
        terms = self.terms
        return terms.loss.from_terms(
            self.problem.targets, terms.of_rows(np.clip(self.u, terms.low, terms.high))
        )

    def sparse_point(self) -> Point:
        """The iterate with exact zeros where an L1 multiplier is clear of its walls and their prices are low."""
        terms, theta = self.terms, self.theta.copy()
        clearance = terms.of_columns(self.distances.min(axis=0) / terms.high)
        price = terms.of_columns(self.prices.max(axis=0)) / self.typical_error
        theta[:, terms.penalised] *= price > 0.01 * clearance
        return assess(self.problem, theta, terms.of_rows(terms.at_zero + terms.change(theta)))
