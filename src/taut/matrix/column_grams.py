"""The narrow Gram matrix of X in Fortran order, whose rows would cost more to gather than to multiply."""

from typing import Any

import numpy as np
from numba import uint64

from taut.matrix.grams import aligned_zeros, mirror
from taut.matrix.jit import inline, kernel
from taut.matrix.lanes import LANES, load, load_own, prefetch, repeat, store, total

_TILE = 512


@kernel
def column_gram(
    storage: Any, start: int, weights: np.ndarray, n_columns: int, extra: np.ndarray
) -> np.ndarray:
    """`narrow_gram` for `DenseColumns`. It does not skip rows of weight zero."""
    width = n_columns + 1 + len(extra)
    size = -(-width // 4) * 4
    # No column begins a power of two from the last.
    tile, gram = aligned_zeros(size, _TILE + LANES, np.float64), np.zeros((size, size))
    for first in range(0, len(weights), _TILE):
        roots = np.sqrt(weights[first : first + _TILE])
        for j in range(n_columns):
            column, centre = storage.values[j, start + first :], repeat(storage.shift[j])
            for i in range(0, len(roots), LANES):
                prefetch(column, i + _TILE)
                store(tile[j], i, (load(column[: len(roots)], i) - centre) * load(roots, i))
        for i in range(0, len(roots), LANES):
            store(tile[n_columns], i, load(roots, i))
            for k in range(len(extra)):
                store(tile[n_columns + 1 + k], i, load(roots, i) * load(extra[k], first + i))
        _add_products(tile, len(roots), gram)
    mirror(gram)
    return gram[:width, :width]


@inline
def _add_products(tile: np.ndarray, count: int, gram: np.ndarray) -> None:
    """The upper triangle, in patches that stay in registers: of 4 × 4 if there are 32, or else of 2 × 4."""
    tall = LANES == 8
    for j in range(0, len(tile), 4 if tall else 2):
        for k in range(j - j % 4, len(tile), 4):
            zero = repeat(0.0)
            a = b = c = d = (zero, zero, zero, zero)
            for i in range(0, count, LANES):
                x = _row(tile, k, i), _row(tile, k + 1, i), _row(tile, k + 2, i), _row(tile, k + 3, i)
                a, b = _plus(a, _row(tile, j, i), x), _plus(b, _row(tile, j + 1, i), x)
                if tall:
                    c, d = _plus(c, _row(tile, j + 2, i), x), _plus(d, _row(tile, j + 3, i), x)
            for m in range(4):
                gram[j, k + m] += total(a[m])
                gram[j + 1, k + m] += total(b[m])
                if tall:
                    gram[j + 2, k + m] += total(c[m])
                    gram[j + 3, k + m] += total(d[m])


@inline
def _row(tile: np.ndarray, j: int, i: int) -> Any:
    return load_own(tile[uint64(j)], i)


@inline
def _plus(sums: tuple, x: Any, y: tuple) -> tuple:
    return sums[0] + x * y[0], sums[1] + x * y[1], sums[2] + x * y[2], sums[3] + x * y[3]
