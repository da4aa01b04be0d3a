"""Compiled Gram matrices, for where BLAS is at a loss: narrow rows and sparse ones."""

from typing import Any

import numpy as np
from numba import uint64

from taut.matrix.accessors import copy_row, entry, fetch, line
from taut.matrix.jit import inline, kernel
from taut.matrix.lanes import LANES, load, repeat, store

_TILE = 64


@kernel
def narrow_gram(
    storage: Any, start: int, weights: np.ndarray, n_columns: int, extra: np.ndarray
) -> np.ndarray:
    """Σ weight·aaᵀ for a = [row, 1, extra], where `extra` holds further columns as its rows."""
    width = n_columns + 1 + len(extra)
    tile, gram = np.zeros((_TILE, padded(width))), np.zeros((padded(width), padded(width)))
    roots, filled = np.sqrt(weights), 0
    for i in range(len(weights)):
        ahead = min(i + _TILE, len(roots) - 1)
        if roots[ahead] != 0.0:
            fetch(storage, start + ahead)
        if roots[i] != 0.0:
            root, row = roots[i], tile[uint64(filled)]
            copy_row(storage, start + i, root, row)
            row[uint64(n_columns)] = root
            for k in range(uint64(len(extra))):
                row[uint64(n_columns + 1) + k] = root * extra[k, uint64(i)]
            filled += 1
        if filled == _TILE or i == len(weights) - 1:
            add_products(tile, tile[:filled], gram, True)
            filled = 0
    for j in range(width):
        for k in range(j):
            gram[j, k] = gram[k, j]
    return gram[:width, :width]


@inline
def add_products(left: np.ndarray, right: np.ndarray, out: np.ndarray, upper: bool) -> None:
    """out += leftᵀ·right, in 8 × 8 squares that stay in registers. Widths are multiples of 8."""
    for j in range(0, len(out), LANES):
        for k in range(j if upper else 0, out.shape[1], LANES):
            g0, g1, g2, g3 = load(out[j], k), load(out[j + 1], k), load(out[j + 2], k), load(out[j + 3], k)
            g4, g5, g6, g7 = (
                load(out[j + 4], k),
                load(out[j + 5], k),
                load(out[j + 6], k),
                load(out[j + 7], k),
            )
            for i in range(uint64(len(right))):
                x, a = load(right[i], k), left[i]
                g0 += repeat(a[uint64(j)]) * x
                g1 += repeat(a[uint64(j + 1)]) * x
                g2 += repeat(a[uint64(j + 2)]) * x
                g3 += repeat(a[uint64(j + 3)]) * x
                g4 += repeat(a[uint64(j + 4)]) * x
                g5 += repeat(a[uint64(j + 5)]) * x
                g6 += repeat(a[uint64(j + 6)]) * x
                g7 += repeat(a[uint64(j + 7)]) * x
            store(out[j], k, g0), store(out[j + 1], k, g1), store(out[j + 2], k, g2), store(out[j + 3], k, g3)
            (
                store(out[j + 4], k, g4),
                store(out[j + 5], k, g5),
                store(out[j + 6], k, g6),
                store(out[j + 7], k, g7),
            )


@inline
def padded(width: int) -> int:
    return -(-width // LANES) * LANES


@kernel
def sparse_gram(storage: Any, start: int, weights: np.ndarray, gram: np.ndarray) -> None:
    """Fill zeros with Σ weight·aaᵀ for a = [row, 1]. Each pair is added on one side of the diagonal only."""
    n_columns = len(gram) - 1
    for i in range(len(weights)):
        if weights[i] == 0.0:
            continue
        first, stop = line(storage, start + i)
        gram[n_columns, n_columns] += weights[i]
        for position in range(first, stop):
            j, value = entry(storage, start + i, position)
            target, weighted = gram[j], weights[i] * value
            target[n_columns] += weighted
            for other in range(position, stop):
                k, other_value = entry(storage, start + i, other)
                target[k] += weighted * other_value
    for band in range(0, len(gram), LANES):  # So that each line of the cache is read once.
        for k in range(band + LANES):
            for j in range(max(band, k + 1), min(band + LANES, len(gram))):
                gram[j, k] = gram[k, j] = gram[j, k] + gram[k, j]
