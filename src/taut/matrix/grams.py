"""Compiled Gram matrices, for where BLAS is at a loss: narrow rows and sparse ones."""

from typing import Any

import numpy as np
from numba import uint64
from numba.extending import register_jitable

from taut.matrix.accessors import copy_row, entry, fetch, line
from taut.matrix.jit import inline, kernel, lean_kernel
from taut.matrix.lanes import LANES, add_to, load_own, repeat_own

_TILE, _AHEAD = 128, 64
_LINE = 8 * LANES  # Bytes in a register, and in a line of the cache.


@register_jitable
def aligned_zeros(n_rows: int, width: int, dtype: Any) -> np.ndarray:
    """Rows of whole cache lines, and so at least `width` long. Loads that straddle two are a fifth slower."""
    size = np.empty(0, dtype).itemsize
    count = _LINE // size
    length = -(-width // count) * count
    space = np.zeros(n_rows * length + count, dtype)
    first = count - np.int64(space.ctypes.data) // size % count
    return space[first : first + n_rows * length].reshape(n_rows, length)


def narrow_gram(
    storage: Any, start: int, weights: np.ndarray, n_columns: int, extra: np.ndarray, dtype: Any
) -> np.ndarray:
    """Σ weight·aaᵀ for a = [row, 1, extra], where `extra` holds further columns as its rows.

    Products are taken in `dtype`, and their sums over each tile of rows are added in float64.
    """
    width = n_columns + 1 + len(extra)
    tile = aligned_zeros(_TILE, width, dtype)
    gram = aligned_zeros(padded(width), tile.shape[1], np.float64)
    _add_rows(storage, start, np.sqrt(weights), n_columns, extra, tile, gram)
    return gram[:width, :width]


@lean_kernel
def _add_rows(
    storage: Any,
    start: int,
    roots: np.ndarray,
    n_columns: int,
    extra: np.ndarray,
    tile: np.ndarray,
    gram: np.ndarray,
) -> None:
    filled = 0
    for i in range(len(roots)):
        ahead = min(i + _AHEAD, len(roots) - 1)
        if roots[ahead] != 0.0:
            fetch(storage, start + ahead)
        if roots[i] != 0.0:
            root, row = roots[i], tile[uint64(filled)]
            copy_row(storage, start + i, root, row)
            row[uint64(n_columns)] = root
            for k in range(uint64(len(extra))):
                row[uint64(n_columns + 1) + k] = root * extra[k, uint64(i)]
            filled += 1
        if filled == len(tile) or i == len(roots) - 1:
            add_products(tile, tile[:filled], gram, True)
            filled = 0
    mirror(gram)


@inline
def mirror(gram: np.ndarray) -> None:
    """Copy the upper triangle to the lower."""
    for j in range(len(gram)):
        for k in range(j):
            gram[j, k] = gram[k, j]


@inline
def add_products(left: np.ndarray, right: np.ndarray, out: np.ndarray, upper: bool) -> None:
    """out += leftᵀ·right, eight rows by one register at a time. The shape of `out` is a multiple of that."""
    step = _LINE // right.itemsize
    for j in range(0, len(out), LANES):
        for k in range(j - j % step if upper else 0, out.shape[1], step):
            g0 = g1 = g2 = g3 = g4 = g5 = g6 = g7 = repeat_own(right.dtype.type(0))
            for i in range(uint64(len(right))):
                x, a = load_own(right[i], k), left[i]
                g0 += repeat_own(a[uint64(j)]) * x
                g1 += repeat_own(a[uint64(j + 1)]) * x
                g2 += repeat_own(a[uint64(j + 2)]) * x
                g3 += repeat_own(a[uint64(j + 3)]) * x
                g4 += repeat_own(a[uint64(j + 4)]) * x
                g5 += repeat_own(a[uint64(j + 5)]) * x
                g6 += repeat_own(a[uint64(j + 6)]) * x
                g7 += repeat_own(a[uint64(j + 7)]) * x
            add_to(out[j], k, g0), add_to(out[j + 1], k, g1), add_to(out[j + 2], k, g2)
            add_to(out[j + 3], k, g3), add_to(out[j + 4], k, g4), add_to(out[j + 5], k, g5)
            add_to(out[j + 6], k, g6), add_to(out[j + 7], k, g7)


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
