"""Lower bounds on the optimum, from dual points.

Multipliers u in the range of the loss's derivative give a plane that lies below the data term everywhere.
The least value of that plane plus the penalty is the dual objective, and no θ can do better.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from taut.matrix import Block
from taut.objective.losses import term_of
from taut.objective.problem import Point, Problem

EPSILON = float(np.finfo(np.float64).eps)
# A sum is taken as zero when it is this small beside its terms.
CANCELLED = 1e-12
_MOST_BLUR = 5e-7

Charge = Callable[[np.ndarray], float]
Multipliers = Callable[[Problem, Block], np.ndarray]


class Plane(NamedTuple):
    """A plane below the data term: its height at `theta`, its slope, and the slope's rounding error."""

    theta: np.ndarray
    height: float
    slope: np.ndarray
    noise: np.ndarray


def score_blur(problem: Problem, theta: np.ndarray) -> float:
    """The rounding error of a typical score."""
    return EPSILON * float((np.abs(theta) @ problem.typical_scales).max())


def felt_scales(problem: Problem, multipliers: Multipliers) -> np.ndarray:
    """The columns' scales in the rows that have multipliers. It takes a pass only if entries are uneven.

    A freak entry adds to the rounding of a slope only as much as its row pulls.
    """
    if not problem.uneven:
        return problem.typical_scales

    def task(part: Problem, block: Block) -> tuple:
        pulls = np.square(multipliers(part, block)).sum(axis=0) * part.row_weights(block)
        return block.squares(pulls[None])[0], pulls.sum()

    squares, total = problem.reduce(task, problem.matrix.block_rows(4 * problem.outputs))
    return np.fmax(problem.typical_scales, np.sqrt(squares / total))


def gradient_noise(problem: Problem, scales: np.ndarray, force: float, bent_blur: float = 0.0) -> np.ndarray:
    """How far from zero rounding can leave each column's gradient at an optimum."""
    size = math.sqrt(force)
    noise = scales * (problem.mass * (CANCELLED * size + 4.0 * bent_blur))
    if problem.matrix.shifted:  # The user's values were themselves rounded, far from zero.
        noise[: problem.matrix.n_columns] += np.abs(problem.matrix.shift) * (problem.mass * EPSILON * size)
    return noise


def tangent_plane(problem: Problem, point: Point) -> Plane:
    """The plane whose multipliers are the loss's derivatives at a point."""
    theta = point.theta
    scales = felt_scales(problem, derivatives_at(point))
    noise = gradient_noise(problem, scales, point.force, point.bend * score_blur(problem, theta))
    return Plane(theta, point.objective - problem.penalty(theta), point.gradient - problem.l2 * theta, noise)


def levelled(problem: Problem, plane: Plane, other: Point) -> Plane:
    """For one output, the mixture of `plane` and the tangent at `other` that has no slope in the intercept.

    Any mixture lies below the data term, and this one takes no pass. Their slopes must differ in sign.
    """
    slope = other.gradient - problem.l2 * other.theta
    own, theirs = plane.slope[0, -1], slope[0, -1]
    height = other.objective - problem.penalty(other.theta) + float(np.vdot(slope, plane.theta - other.theta))
    share = own / (own - theirs) if own * theirs < 0.0 else 0.0
    return plane._replace(
        height=plane.height + share * (height - plane.height),
        slope=plane.slope + share * (slope - plane.slope),
    )


def held(multipliers: np.ndarray) -> Multipliers:
    """Multipliers that a solver holds for all rows."""
    return lambda part, block: multipliers[:, block.rows]


def derivatives_at(point: Point) -> Multipliers:
    return lambda part, block: part.derivatives(point, block)[0]


def dual_plane(problem: Problem, theta: np.ndarray, multipliers: Multipliers) -> Plane:
    """The plane of any multipliers, shrunk first until they sum to zero as a free intercept demands."""
    matrix = problem.matrix
    block_rows = matrix.block_rows(4 * problem.outputs)
    shrink = _balance(problem, multipliers, block_rows) if matrix.intercept else None

    def task(part: Problem, block: Block) -> tuple:
        y, weights, u = part.targets[:, block.rows], part.row_weights(block), multipliers(part, block)
        u = u if shrink is None else u * shrink(y, u)
        weighted = u * weights
        return (part.loss.conjugate(y, u) @ weights).sum(), block.pull(weighted), np.vdot(weighted, u)

    conjugate, slope, force = problem.reduce(task, block_rows)
    if problem.tilt is not None:
        slope = slope + problem.tilt
    scales = felt_scales(problem, multipliers)
    height = problem.constant - conjugate + np.vdot(slope, theta)
    return Plane(theta, float(height), slope, gradient_noise(problem, scales, force / problem.mass))


def _balance(problem: Problem, multipliers: Multipliers, block_rows: int) -> Callable[..., np.ndarray]:
    """A factor in [0, 1] for each multiplier. Every loss's range holds zero, so shrinking stays within it."""
    n_classes = problem.outputs
    tilt = np.zeros(n_classes) if problem.tilt is None else problem.tilt[:, -1]

    def signed_totals(part: Problem, block: Block) -> tuple:
        u, weights = multipliers(part, block), part.row_weights(block)
        return np.maximum(u, 0.0) @ weights, np.maximum(-u, 0.0) @ weights

    def class_totals(part: Problem, block: Block) -> tuple:
        codes, u = part.targets[0, block.rows], multipliers(part, block)
        weighted = u * part.row_weights(block)
        return np.array([np.bincount(codes, row, n_classes) for row in weighted]), np.vdot(weighted, u)

    if problem.loss.joint:
        flows, force = problem.reduce(class_totals, block_rows)
        excess = flows.sum(axis=1) + tilt
        # A class with next to no multipliers would magnify mere rounding, and upset the free columns.
        excess *= np.abs(excess).max() > 0.9 * CANCELLED * math.sqrt(force * problem.mass)
        factors = 1.0 - np.linalg.lstsq(flows, excess, rcond=1e-13)[0]
        factors = np.maximum(factors / max(factors.max(), 1.0), 0.0)
        return lambda y, u: factors[y]
    up, down = problem.reduce(signed_totals, block_rows)
    up_factor = np.fmax(np.fmin((down - tilt) / up, 1.0), 0.0)[:, None]
    down_factor = np.fmax(np.fmin((up + tilt) / down, 1.0), 0.0)[:, None]
    return lambda y, u: np.where(u > 0.0, up_factor, down_factor)


def imbalance(problem: Problem, theta: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The smallest subgradient of the objective, given the gradient of all but its L1 penalty."""
    l1 = problem.l1
    if l1 is None:
        return gradient
    return gradient + np.where(theta == 0.0, np.clip(-gradient, -l1, l1), l1 * np.sign(theta))


def lower_bound(problem: Problem, plane: Plane, charge: Charge | None = None) -> float:
    """The least value of the plane plus the penalty.

    In floating point no slope is exactly zero, so the part within rounding is taken off and charged for:
    by `charge` where curvature limits what it can be worth, otherwise as if θ could double.
    """
    theta, height, slope, noise = plane
    l2 = problem.l2
    rounding = np.minimum(np.maximum(imbalance(problem, theta, slope + l2 * theta), -noise), noise)
    height -= charge(rounding) if charge else float(np.vdot(np.abs(rounding), np.abs(theta)))
    slope = slope - rounding
    height -= float(np.vdot(slope, theta))
    size, l1 = np.abs(slope), 0.0 if problem.l1 is None else problem.l1
    excess = size if problem.l1 is None else np.maximum(size - l1, 0.0)
    # Without an L2 term the slope must not outweigh the L1 term. The data term is not negative, so a
    # fraction of the plane lies below it too.
    unheld = (excess > 0.0) & (l2 == 0.0)
    if unheld.any():
        fraction = float((l1 / size)[unheld].min())
        height, excess = fraction * height, np.maximum(fraction * size - l1, 0.0)
    bound = height - 0.5 * float(np.vdot(excess, excess / np.where(l2 > 0.0, l2, np.inf)))
    return bound if bound > 0.0 else 0.0


def rounding_allowance(problem: Problem, point: Point) -> float:
    """What rounding can make of the objective. The errors of different rows largely cancel."""
    # A freak row's score is of no account beyond a margin, but it is where it must match a target.
    term = term_of(problem.loss)
    scales = problem.scales if term and term.low < 0.0 else problem.typical_scales
    blur = EPSILON * float((np.abs(point.theta) @ scales).max()) * math.sqrt(point.force / problem.live_rows)
    return 64 * EPSILON * abs(point.objective) + blur * problem.mass


def data_blur(problem: Problem, theta: np.ndarray) -> float:
    """The most that rounding can add to a score as the user computes it, without the shift."""
    matrix, blur = problem.matrix, 8.0 * score_blur(problem, theta)
    if matrix.shifted:
        blur += 2.0 * EPSILON * float((np.abs(theta[:, : matrix.n_columns]) @ np.abs(matrix.shift)).max())
    return blur


def residual_floor(problem: Problem, point: Point) -> float:
    """The data term of residuals that are no more than rounding."""
    blur = data_blur(problem, point.theta)
    pull = math.sqrt(point.force) * problem.mass * (problem.tilt is None)
    if point.objective - problem.penalty(point.theta) <= blur * pull:
        # Huge coefficients that cancel must not pass a poor fit off as exact.
        blur = min(blur, _MOST_BLUR * problem.target_scale)
    return blur * pull


def allowing_for_rounding(problem: Problem, point: Point, lower: float) -> float:
    """The lower bound to report beside a point's objective. Residuals at rounding level count as none."""
    if not math.isfinite(point.objective):
        return 0.0
    floor, data_term = residual_floor(problem, point), point.objective - problem.penalty(point.theta)
    if point.objective <= floor:
        return point.objective
    if lower > 0.0 and 0.0 < data_term <= floor:
        return min(lower + data_term, (1.0 - 64 * EPSILON) * point.objective)
    return max(min(lower, point.objective) - rounding_allowance(problem, point), 0.0)
