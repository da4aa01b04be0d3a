"""A small problem with a kink: interior steps show which terms lie on it, and one system does the rest.

The steps are Mehrotra's, as in `interior`, but they stay too far from the walls to need its safeguards.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from taut.objective.kinks import assess, piece
from taut.objective.problem import Problem
from taut.solvers.effort import Solution
from taut.solvers.small.design import LARGEST_ORDER, Design

_MOST_STEPS = 30
# Of the terms' dense matrix. Beyond it the general route's working sets are quicker.
_MOST_ENTRIES = 150_000
_WALLS = np.array([[1.0], [-1.0]])
# Beside the barrier's own, this give lets repeated rows share a multiplier. Refinement takes it out again.
_GIVE = 1e-8


def has_few_terms(problem: Problem) -> bool:
    order = problem.outputs * problem.matrix.width
    return (
        order <= LARGEST_ORDER
        and problem.live_rows * max(problem.outputs - 1, 1) * (order + 20) <= _MOST_ENTRIES
    )


def find_vertex(design: Design) -> Solution | None:
    problem = design.problem
    terms = _Terms(design)
    slopes, widths, errors = terms.slopes, terms.widths, terms.at_zero
    order, count = slopes.shape
    # Each share's distance from 0 and from 1, and the prices of these walls.
    theta, distances = np.zeros(order), np.full((2, count), 0.5)
    prices = np.maximum(_WALLS * (0.5 * widths - errors), 0.0) + 2.0 * np.abs(errors).sum() / count
    first = float(np.vdot(distances, prices))
    for steps in range(1, _MOST_STEPS):
        shares, ratios, slackness = distances[0], prices / distances, float(np.vdot(distances, prices))
        give = ratios[0] + ratios[1] + widths
        scaled = slopes / give
        hessian = scaled.dot(slopes.T)
        hessian.ravel()[:: order + 1] += terms.l2
        factor, failed = lapack.dpotrf(hessian.T, lower=True, clean=False, overwrite_a=True)
        if failed or not slackness > 1e-11 * first:
            return None
        residual, strain = terms.residual(theta, shares), errors - widths * shares

        # The predictor moves each distance by this share of itself, and its price by −1 less that share.
        step = lapack.dpotrs(factor, residual + scaled.dot(strain), lower=True)[0]
        moves = (strain - step.dot(slopes)) / give * _WALLS / distances
        length = 1.0 / max(-_least(moves), 1.0 + moves.item(moves.argmax()), 1.0)
        clear = slackness < (0.02 if length > 0.7 else 1e-6) * first
        if clear and (found := terms.settle(theta, shares, moves < -0.5, give)):
            design.effort.spend(problem, steps)
            return found

        second_order = moves * (1.0 + moves) * distances * prices
        foreseen = min(1.0 - length - length**2 * float(second_order.sum()) / slackness, 1.0)
        aims = (
            foreseen**3 * slackness / (2 * count) + min(4.0 * length, 1.0) ** 2 * second_order
        ) / distances
        strain += aims[0] - aims[1]
        step = lapack.dpotrs(factor, residual + scaled.dot(strain), lower=True)[0]
        change = step.dot(slopes)
        d_distances = (strain - change) / give * _WALLS
        d_prices = aims - prices - ratios * d_distances
        length = 0.995 / max(-_least(d_distances / distances), -_least(d_prices / prices), 0.995)
        theta, errors = theta - length * step, errors - length * change
        distances, prices = distances + length * d_distances, prices + length * d_prices
    return None


def _least(values: np.ndarray) -> float:
    return values.item(values.argmin())  # A few times quicker than `min`.


class _Terms:
    """The objective as tilt·θ + Σ l2·θ²/2 + Σ max over 0 ≤ share ≤ 1 of share·error − width·share²/2.

    The errors are θ·slopes + at_zero. The rows' terms come first, and then one for each L1 weight.
    """

    def __init__(self, design: Design) -> None:
        problem = design.problem
        self.design, self.l2 = design, design.l2
        loss: Any = problem.loss
        term, outputs = piece(problem), problem.outputs
        self._live = live = slice(None) if problem.weights is None else problem.weights > 0.0
        y, weights = design.targets[:, live], design.weights[live]
        slopes = design.columns[:, live] * weights
        if outputs == 1:
            slopes = loss.to_terms(y, slopes)
        else:
            units = np.eye(outputs)[:, :, None].repeat(len(weights), axis=2)
            by_class = np.array([loss.to_terms(y, unit) for unit in units])
            slopes = (by_class[:, None] * slopes[:, None]).reshape(len(self.l2), -1)
            if problem.matrix.intercept:  # Only their differences matter, so the last may be held at zero.
                self.l2 = np.append(self.l2[:-1], 1.0)
        errors = loss.errors(y, np.zeros((outputs, len(weights))))
        span, self._of_rows = term.high - term.low, errors.size
        self.tilt, self.slopes = term.low * slopes.sum(axis=1), span * slopes
        if problem.tilt is not None:
            self.tilt += problem.tilt.ravel()
        self.at_zero = ((errors - term.low * term.width) * (span * weights)).ravel()
        self.widths = np.concatenate([(span**2 * term.width) * weights] * len(errors))
        self._penalised = np.empty(0, np.intp)
        if design.l1 is not None:
            self._penalised = design.l1.nonzero()[0]
            zeros = np.zeros(len(self._penalised))
            self.tilt -= design.l1
            self.slopes = np.concatenate([self.slopes, np.diag(2.0 * design.l1)[:, self._penalised]], axis=1)
            self.at_zero = np.concatenate([self.at_zero, zeros])
            self.widths = np.concatenate([self.widths, zeros])

    def residual(self, theta: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return self.slopes.dot(shares) + self.tilt + self.l2 * theta

    def settle(
        self, theta: np.ndarray, shares: np.ndarray, walls: np.ndarray, give: np.ndarray
    ) -> Solution | None:
        """The optimum, if it has its shares at these `walls`, and the other terms are enough to fix θ."""
        order, inside = len(theta), (walls[0] == walls[1]).nonzero()[0]
        if not order - np.count_nonzero(self.l2) <= len(inside) <= LARGEST_ORDER:
            return None
        system = np.zeros((order + len(inside),) * 2)
        system[:order, order:] = self.slopes.take(inside, 1)
        system[order:, :order] = system[:order, order:].T
        system.ravel()[:: len(system) + 1] = np.concatenate([self.l2, (-_GIVE * give - self.widths)[inside]])
        factor, pivots, failed = lapack.dgetrf(system.T, overwrite_a=True)
        if failed:
            return None
        shares = np.where(walls[0] == walls[1], shares, walls[1])
        errors = theta.dot(self.slopes) + self.at_zero
        for _ in range(2):
            wanted = np.concatenate([self.residual(theta, shares), (errors - self.widths * shares)[inside]])
            step = lapack.dgetrs(factor, pivots, wanted)[0]
            theta = theta - step[:order]
            shares[inside] -= step[order:]
            errors = theta.dot(self.slopes) + self.at_zero
            pressures = walls * _WALLS * (self.widths * shares - errors)
            if not (_least(shares) >= 0.0 and _least(1.0 - shares) >= 0.0 and _least(pressures) >= 0.0):
                return None
        theta[self._penalised[inside[inside >= self._of_rows] - self._of_rows]] = 0.0
        return self._proven(theta, shares[: self._of_rows])

    def _proven(self, theta: np.ndarray, shares: np.ndarray) -> Solution | None:
        design, problem = self.design, self.design.problem
        loss: Any = problem.loss
        term, theta = piece(problem), theta.reshape(problem.outputs, -1)
        errors = loss.errors(design.targets, theta.dot(design.columns))
        u = np.zeros(errors.shape)
        u[:, self._live] = (term.low + (term.high - term.low) * shares).reshape(len(u), -1)
        point = assess(problem, theta, errors)
        height = float(np.vdot(u * design.weights, errors - 0.5 * term.width * u))
        u = loss.from_terms(design.targets, u)
        found = design.proven(theta, point.objective, height, u)
        return found and Solution(point.theta, found.objective, found.lower, u)
