"""A well-conditioned basis for the coefficients, from a QR factorisation of the columns.

A Gram matrix squares the condition number, so it cannot tell a null direction from a small real one.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from taut.matrix import Block
from taut.matrix.parallel import interruptibly
from taut.objective.bounds import EPSILON
from taut.objective.problem import Problem


class Span(NamedTuple):
    basis: np.ndarray  # width × rank. In it, the Hessian at the loss's full curvature is the identity.
    projector: np.ndarray | None  # θ @ projector has the same scores and the least penalty, or norm.


def span_of(problem: Problem, stiffness: float) -> Span:
    matrix = problem.matrix
    triangle = _triangle(problem)
    directions = _independent_directions(problem, triangle)
    images = triangle if directions is None else triangle @ directions
    root = np.sqrt(problem.l2 / (stiffness * problem.mass))
    stacked = np.vstack([images, np.diag(root) if directions is None else root[:, None] * directions])
    whitener = linalg.solve_triangular(upper_factor(stacked), np.eye(stacked.shape[1]), check_finite=False)
    whitener /= math.sqrt(stiffness * problem.mass)
    if directions is None:
        return Span(whitener, None)
    if not directions.size:
        return Span(directions, np.zeros((matrix.width, matrix.width)))
    orthogonal, upper = linalg.qr(images, mode="economic", check_finite=False)
    coordinates = linalg.solve_triangular(upper, orthogonal.T @ triangle, check_finite=False)
    return Span(directions @ whitener, (directions @ coordinates).T)


def graded_qr(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Q and R with rows = QR, accurate in every row however their sizes differ."""
    sizes = np.abs(rows).max(axis=1)
    if sizes.max() <= 1e3 * sizes[sizes > 0.0].min(initial=np.inf):  # Pivoting is several times slower.
        return interruptibly(lambda: np.linalg.qr(rows), 4.0 * rows.size * min(rows.shape))
    order = np.argsort(-sizes, kind="stable")
    sorted_q, upper, pivots = _pivoted_qr(rows[order])
    return sorted_q[np.argsort(order)], upper[:, np.argsort(pivots)]


def _pivoted_qr(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    flops = 20.0 * values.size * min(values.shape)
    return interruptibly(lambda: linalg.qr(values, mode="economic", pivoting=True, check_finite=False), flops)


def upper_factor(values: np.ndarray) -> np.ndarray:
    flops = 2.0 * values.size * min(values.shape)
    return np.asarray(interruptibly(lambda: np.linalg.qr(values, mode="r"), flops))


def _triangle(problem: Problem) -> np.ndarray:
    """R with RᵀR the weighted mean of aaᵀ. The intercept is eliminated first, into the first row."""
    matrix = problem.matrix
    lead, mass = int(matrix.intercept), problem.mass
    block_rows = max(matrix.dense_rows() // 4, 4 * matrix.width)

    def task(part: Problem, block: Block) -> np.ndarray:
        weights = np.sqrt(part.row_weights(block) / mass)
        return upper_factor(np.roll(block.design(), lead, axis=1) * weights[:, None])

    def merge(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
        return upper_factor(np.vstack([upper, lower]))

    triangle = problem.fold(lambda part: part.matrix.fold(partial(task, part), merge, block_rows), merge)
    return np.roll(triangle, -lead, axis=1)


def _independent_directions(problem: Problem, triangle: np.ndarray) -> np.ndarray | None:
    """A basis for the coefficients of least penalty among those with equal scores. None at full rank."""
    matrix = problem.matrix
    n_features, lead = matrix.n_columns, int(matrix.intercept)
    # In units of each column's own rounding error, whatever is below 1 is nothing.
    # On repeated values, as in indicators, the errors within a block of rows add up and do not cancel.
    growth = 8.0 + math.sqrt(matrix.width) + math.log2(matrix.n_rows) + min(matrix.n_rows, 4096) / 4
    noise = EPSILON * (growth * np.hypot.reduce(triangle[:, :n_features], axis=0) + np.abs(matrix.shift))
    noise[noise == 0.0] = noise.max() or 1.0
    centred = np.vstack([triangle[lead:, :n_features] / noise, np.zeros(n_features)])
    _, upper, order = _pivoted_qr(centred)
    rank = int(np.count_nonzero(np.abs(np.diagonal(upper)) > 1.0))
    if rank == n_features:
        return None
    directions = np.zeros((matrix.width, rank + lead))
    directions[n_features:, rank:] = 1.0
    if rank:
        inverse = linalg.solve_triangular(upper[:rank, :rank], np.eye(rank), check_finite=False)
        recipes = inverse @ upper[:rank, rank:]
        # Left in, a trace of a tiny column in the recipe of a huge one would decide the norm.
        recipes[np.abs(recipes) * np.linalg.norm(upper[:rank, :rank], axis=0)[:, None] <= 1.0] = 0.0
        effects = np.empty((n_features, rank))
        effects[order] = np.vstack([np.eye(rank), recipes.T])
        l2 = problem.l2[:n_features]
        # Only least squares promises the least norm. Other free columns share alike, whatever their units.
        slight = np.ones(n_features) if problem.quadratic and not l2.any() else noise
        slight = slight * np.min(1e-9 * np.sqrt(l2) / slight, where=l2 > 0.0, initial=1.0 / slight.max())
        leeway = 1.0 / np.where(l2 > 0.0, np.sqrt(l2), slight)
        effects *= (noise * leeway)[:, None]
        directions[:n_features, :rank] = leeway[:, None] * graded_qr(effects)[0]
    return directions
