"""Compiled Gram matrices, for where BLAS is at a loss: narrow rows and sparse ones."""

from typing import Any

import numpy as np
from numba import uint64
from numba.extending import register_jitable

from taut.matrix.accessors import copy_rows, entry, fetch_entry, line
from taut.matrix.jit import inline, kernel
from taut.matrix.lanes import LANES, LINE, add_to, load_own, repeat_own

_TILE = 128
_FRACTION = 8  # Bits of a place that lie between entries.
_REGISTER = 8 * LANES  # Bytes.
_BAND = 8  # Rows of a product that are summed at once.


@register_jitable
def whole_registers(width: int, itemsize: int = 8) -> int:
    return width + -width % (_REGISTER // itemsize)


@register_jitable
def aligned_zeros(n_rows: int, width: int, dtype: Any) -> np.ndarray:
    """Rows of whole registers, and so at least `width` long. Loads that straddle cache lines are slower."""
    size = np.empty(0, dtype).itemsize
    count, length = LINE * 8 // size, whole_registers(width, size)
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
    tile = aligned_zeros(_TILE, padded(width), dtype)
    gram = aligned_zeros(padded(width), whole_registers(width, tile.itemsize), np.float64)
    _add_rows(storage, start, weights, n_columns, extra, tile, gram)
    return gram[:width, :width]


@kernel
def _add_rows(
    storage: Any,
    start: int,
    weights: np.ndarray,
    n_columns: int,
    extra: np.ndarray,
    tile: np.ndarray,
    gram: np.ndarray,
) -> None:
    listed, roots, count = np.empty(len(weights), np.int64), np.empty(len(weights)), uint64(0)
    for i in range(len(weights)):
        listed[count], roots[count] = start + i, weights[i]
        count += uint64(weights[i] != 0.0)
    listed = listed[:count]
    for t in range(count):
        roots[t] = np.sqrt(roots[t])
    coming = len(tile) * (2 * len(listed) > len(weights))
    for first in range(0, len(listed), len(tile)):
        rows = listed[first : first + len(tile)]
        _fill(storage, start, rows, roots[first:], n_columns, extra, tile)
        add_products(tile, tile[: len(rows)], gram, True, storage, rows[-1] + 1, coming)
    mirror(gram)


@inline
def _fill(
    storage: Any, start: int, rows: np.ndarray, roots: np.ndarray, n_columns: int, extra: Any, tile: Any
) -> None:
    copy_rows(storage, rows, roots, tile)
    for t in range(uint64(len(rows))):
        tile[t, uint64(n_columns)] = roots[t]
    for k in range(len(extra)):
        for t in range(uint64(len(rows))):
            tile[t, uint64(n_columns + 1 + k)] = roots[t] * extra[k, uint64(rows[t] - start)]


@inline
def mirror(gram: np.ndarray) -> None:
    """Copy the upper triangle to the lower."""
    for j in range(min(gram.shape)):
        for k in range(j):
            gram[j, k] = gram[k, j]


@inline
def add_products(
    left: np.ndarray, right: np.ndarray, out: np.ndarray, upper: bool, storage: Any, first: int, count: int
) -> None:
    """out += leftᵀ·right, for an `out` of whole bands and whole registers.

    Memory would be idle meanwhile, so it is asked, bit by bit, for `count` rows of `storage` from `first`.
    """
    step, n_columns = _REGISTER // right.itemsize, len(storage.shift)
    turns = len(right) * (len(out) // _BAND) * (out.shape[1] // step + upper) // (1 + upper)
    place, stride = (first * n_columns) << _FRACTION, ((count * n_columns) << _FRACTION) // max(turns, 1)
    for j in range(0, len(out), _BAND):
        k = j - j % step if upper else 0
        # Without AVX-512 a broadcast is a load of its own, so each had better serve two registers.
        while LANES < 8 and k + step < out.shape[1]:
            for half in range(j, j + _BAND, 4):
                place = _add_patch(left, right, out, (half, k), (half, k + step), storage, place, stride)
            k += 2 * step
        for rest in range(k, out.shape[1], step):
            place = _add_patch(left, right, out, (j, rest), (j + 4, rest), storage, place, stride)


@inline
def _add_patch(
    left: Any, right: Any, out: Any, one: tuple, other: tuple, storage: Any, place: int, stride: int
) -> int:
    """Four rows by one register, from each of two corners of `out`. Returns the next place to ask for."""
    (j, k), (m, n) = one, other
    g0 = g1 = g2 = g3 = h0 = h1 = h2 = h3 = repeat_own(right.dtype.type(0))
    for i in range(uint64(len(right))):
        fetch_entry(storage, place >> _FRACTION)
        place += stride
        x, y, a = load_own(right[i], k), load_own(right[i], n), left[i]
        g0 += repeat_own(a[uint64(j)]) * x
        g1 += repeat_own(a[uint64(j + 1)]) * x
        g2 += repeat_own(a[uint64(j + 2)]) * x
        g3 += repeat_own(a[uint64(j + 3)]) * x
        h0 += repeat_own(a[uint64(m)]) * y
        h1 += repeat_own(a[uint64(m + 1)]) * y
        h2 += repeat_own(a[uint64(m + 2)]) * y
        h3 += repeat_own(a[uint64(m + 3)]) * y
    add_to(out[j], k, g0), add_to(out[j + 1], k, g1), add_to(out[j + 2], k, g2), add_to(out[j + 3], k, g3)
    add_to(out[m], n, h0), add_to(out[m + 1], n, h1), add_to(out[m + 2], n, h2), add_to(out[m + 3], n, h3)
    return place


@inline
def padded(width: int) -> int:
    return -(-width // _BAND) * _BAND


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
    for band in range(0, len(gram), LINE):  # So that each line of the cache is read once.
        for k in range(band + LINE):
            for j in range(max(band, k + 1), min(band + LINE, len(gram))):
                gram[j, k] = gram[k, j] = gram[j, k] + gram[k, j]
