"""The Hessian of the data term, from the curvature of each row."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from taut.matrix import Block
from taut.matrix.base import BLOCK_ENTRIES
from taut.matrix.parallel import spread
from taut.objective.losses import WestonWatkins
from taut.objective.problem import Point, Problem

# The loss's derivative and curvature in the scores of a block.
Curvature = Callable[[Problem, Block], tuple[Any, np.ndarray]]
_GOLDEN = 0.6180339887498949


def unit_curvature(part: Problem, block: Block) -> tuple[None, np.ndarray]:
    return None, np.ones((1, block.n_rows))


def curvature_at(problem: Problem, point: Point) -> Curvature:
    if problem.quadratic:  # The same everywhere, and for every output.
        return unit_curvature
    return lambda part, block: part.derivatives(point, block)


def output_grams(
    problem: Problem, curvature: Curvature, keep: float = 1.0, single: bool = False, basis: Any = None
) -> np.ndarray:
    """The Hessian's diagonal block for each output, from a share `keep` of the rows.

    `single` permits float32 products. With a `basis`, A·basis takes the place of A.
    """
    scales = problem.scales if single else None

    def task(part: Problem, block: Block) -> tuple:
        weights = _thinned(curvature(part, block)[1] * part.row_weights(block), keep)
        block = block if basis is None else Block(block.rows, block.design() @ basis, ones=False)
        if len(weights) == 1:
            return (block.gram(weights[0], scales)[None],)
        if np.ptp(weights, axis=0).max() <= 1e-12 * weights.max():  # As they are at zero.
            return (block.gram(weights[0], scales)[None].repeat(len(weights), axis=0),)
        return (np.array([block.gram(row, scales) for row in weights]),)

    matrix = problem.matrix
    block_rows = min(int(matrix.gram_rows() / keep), 4 * BLOCK_ENTRIES // problem.outputs)
    return problem.reduce(task, block_rows if basis is None else matrix.dense_rows())[0]


def coupled_gram(
    problem: Problem, curvature: Curvature, keep: float = 1.0, single: bool = False, basis: Any = None
) -> np.ndarray:
    """The whole Hessian of a joint loss, as one block.

    Moving all scores together changes nothing, so each diagonal block is minus the sum of the others in its
    row. Summing them, unlike subtracting outer products, loses no digits where a class is nearly certain.
    """
    n_classes, loss = problem.outputs, problem.loss
    width = problem.matrix.width if basis is None else basis.shape[1]
    scales = np.where(problem.scales > 0.0, problem.scales, 1.0) if single else np.ones(width)
    dtype = np.float32 if single else np.float64

    def task(part: Problem, block: Block) -> tuple:
        derivative, diagonal = curvature(part, block)
        left, right = loss.coupling(part.targets[:, block.rows], derivative, diagonal)  # type: ignore[attr-defined]
        weights = part.row_weights(block) / part.unit
        rows: Any = None
        if keep < 1.0:
            traces = diagonal.sum(axis=0)
            weights = _thinned((weights * traces)[None], keep)[0] / traces
            rows = np.flatnonzero(weights > 0.0)
        design = block.design(rows) if basis is None else block.design(rows) @ basis
        rows = slice(None) if rows is None else rows
        columns = (design.T * np.sqrt(weights[rows]) / scales[:, None]).astype(dtype, order="C")
        if not one_sided:
            # Subnormal products are slow, and such chances add nothing.
            chances = np.where(left[:, rows] > 1e-15, left[:, rows], 0.0) if single else left[:, rows]
            weighted = (chances.astype(dtype)[:, None] * columns).reshape(n_classes * width, columns.shape[1])
            return (weighted @ weighted.T,)
        links, rivals = np.empty((n_classes, width, size), dtype), left[:, rows].astype(dtype)
        for k, own in enumerate(right[:, rows] > 0.0):
            some = columns[:, own]
            links[k] = some @ (rivals[:, None, own] * some).reshape(n_classes * width, some.shape[1]).T
        return (links.reshape(n_classes * width, -1),)

    # Each block returns a whole Hessian, so where only a row's own class links, blocks are the longer.
    one_sided, size = isinstance(loss, WestonWatkins), n_classes * width
    block_rows = int(max(BLOCK_ENTRIES // (size + 16), 1024, 2 * size * one_sided) / keep)
    (links,) = problem.reduce(task, block_rows)
    links, factors = (
        links.reshape(n_classes, width, n_classes, width),
        -problem.unit * np.outer(scales, scales),
    )
    hessian = np.empty(links.shape)

    def fill(classes: slice) -> None:
        band = links[classes] + links[:, :, classes].transpose(2, 1, 0, 3) if one_sided else links[classes]
        band, own = np.multiply(band, factors[:, None], out=hessian[classes]), np.arange(n_classes)[classes]
        band[own - own[0], :, own] = 0.0
        band[own - own[0], :, own] = -band.sum(axis=2)

    step = BLOCK_ENTRIES // (size * width + 1) + 1
    spread(fill, [slice(first, first + step) for first in range(0, n_classes, step)])
    return hessian.reshape(1, size, size)


def coupled_gram_on(problem: Problem, curvature: Curvature, chosen: np.ndarray, single: bool) -> np.ndarray:
    """The part of `coupled_gram` for the `chosen` entries of θ, of which an L1 penalty leaves few.

    No row is left out: classes that move together are held by so little that a sample would miss it.
    """
    loss, (classes, places) = problem.loss, np.nonzero(chosen)
    spans = [slice(*ends) for ends in pairwise(classes.searchsorted(np.arange(len(chosen) + 1)))]
    scales = np.where(problem.scales > 0.0, problem.scales, 1.0) if single else np.ones(chosen.shape[1])
    dtype, one_sided = np.float32 if single else np.float64, isinstance(loss, WestonWatkins)

    def task(part: Problem, block: Block) -> tuple:
        derivative, diagonal = curvature(part, block)
        left, right = loss.coupling(part.targets[:, block.rows], derivative, diagonal)  # type: ignore[attr-defined]
        weights = part.row_weights(block) / part.unit
        rows = np.flatnonzero((weights > 0.0) & diagonal.any(axis=0))
        columns = (block.design(rows).T * np.sqrt(weights[rows]) / scales[:, None]).astype(dtype, order="C")
        least = 1e-15 * single  # Subnormal products are slow.
        left, roots = ((x * (x > least)).astype(dtype) for x in (left[:, rows], np.sqrt(diagonal[:, rows])))
        entries = columns[places]
        linked = np.empty_like(entries)
        for k, span in enumerate(spans):
            np.multiply(entries[span], left[k], out=linked[span])
        if one_sided:
            links = np.empty((len(places),) * 2, dtype)
            for span, own in zip(spans, right[:, rows] > 0.0, strict=True):
                links[span] = entries[span][:, own] @ linked[:, own].T
        else:
            links = linked @ linked.T
        for k, span in enumerate(spans):
            bent = entries[span] * roots[k]
            links[span, span] = (bent @ bent.T) * (-0.5 if one_sided else -1.0)
        return (links,)

    (links,) = problem.reduce(task, max(BLOCK_ENTRIES // (len(places) + 16), 2048))
    links = links + links.T if one_sided else links
    hessian = links * (-problem.unit * scales[places])
    hessian *= scales[places, None]
    # Moving all of a column's classes together costs no loss, but rounding must not make that a gain.
    for column in np.flatnonzero(chosen.all(axis=0)):
        group = np.flatnonzero(places == column)
        share = 1.0 if problem.free[column] else 1e-5 if single else 1e-11
        hessian[np.ix_(group, group)] += share * hessian[group, group].mean() / len(group)
    return hessian


def intercept_hessian(problem: Problem, point: Point) -> np.ndarray:
    """The Hessian in the intercepts alone. For a joint loss, moving them all together is given some too."""
    if not problem.loss.joint:
        return np.eye(problem.outputs) * (point.bend * problem.mass / problem.outputs)

    def task(part: Problem, block: Block) -> tuple:
        y = part.targets[:, block.rows]
        left, right = part.loss.coupling(y, *part.derivatives(point, block))  # type: ignore[attr-defined]
        return (left * part.row_weights(block) @ right.T,)

    (links,) = problem.reduce(task, problem.matrix.block_rows(4 * problem.outputs))
    links = 0.5 * (links + links.T)
    np.fill_diagonal(links, 0.0)
    return np.diag(links.sum(axis=1)) - links + links.mean()


def _thinned(weights: np.ndarray, keep: float) -> np.ndarray:
    """Weights of the same expectation on about a share `keep` of the rows, favouring the heavy ones."""
    if keep >= 1.0:
        return weights
    level = weights.mean(axis=1, keepdims=True) / keep
    draws = np.arange(1, weights.shape[1] + 1) * _GOLDEN
    draws -= np.floor(draws)  # Evenly spread, and in step with no period of the rows.
    return np.maximum(weights, level) * (weights > level * draws)
