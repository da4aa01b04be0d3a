"""The losses compiled, and the pass that fuses scores, loss and gradient while rows are in cache."""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from taut.matrix.accessors import add_squares, copy_rows, pull, scores
from taut.matrix.grams import add_products, aligned_zeros, padded
from taut.matrix.jit import kernel, method
from taut.matrix.lanes import LANES, larger, largest, load, polynomial, repeat, store, total
from taut.objective.losses import exp_negative, log1p_fraction

evaluate = method("evaluate")
_TILE = 32

# The library's exp and log are scalar calls, four times slower than these series in vector lanes.
# They must be computed in the order written.
_SERIES_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}
_EXP_TERMS = tuple(1.0 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_TERMS = tuple(2.0 / k for k in range(35, 0, -2))
# log 2 in two parts, the first so short that its multiples are exact.
_LOG2_HEAD = 0.693145751953125
_LOG2_TAIL = 1.4286068203094173e-06


@overload(exp_negative, jit_options=_SERIES_OPTIONS, strict=False)
def _exp_negative(x: Any) -> Any:
    def series(x: float) -> float:
        clamped = x if x > -708.0 else -708.0
        twos = np.floor(clamped * (1.0 / math.log(2.0)) + 0.5)
        rest = clamped - twos * _LOG2_HEAD - twos * _LOG2_TAIL
        power = np.int64((np.int32(twos) + 1023) << 52).view(np.float64)
        return polynomial(_EXP_TERMS, rest) * power if x > -708.0 else 0.0

    return series


@overload(log1p_fraction, jit_options=_SERIES_OPTIONS, strict=False)
def _log1p_fraction(x: Any) -> Any:
    def series(x: float) -> float:
        ratio = x / (2.0 + x)
        square = ratio * ratio if ratio > 1e-10 else 0.0  # Subnormal products are slow.
        return polynomial(_ATANH_TERMS, square) * ratio

    return series


@kernel
def sweep(
    storage: Any,
    start: int,
    loss: Any,
    y: np.ndarray,
    weights: np.ndarray,
    theta: np.ndarray,
    tile: int,
    squares: np.ndarray,
    gradient: np.ndarray,
) -> tuple[float, float, float]:
    """Over the rows from `start`: Σ s·loss, Σ s·curvature and Σ s·derivative². It adds to `gradient`.

    The last of θ is the intercept. Empty `weights` mean ones. Σ s·row² is added to `squares`, unless empty.
    """
    w, b, features = theta[:-1], theta[-1], gradient[:-1]
    buffer, ones = np.empty(tile), np.ones(tile)
    value = bend = force = 0.0
    for first in range(0, len(y), tile):
        targets = y[first : first + tile]
        z = buffer[: len(targets)]
        s = weights[first : first + tile] if len(weights) else ones
        scores(storage, start + first, w, z)
        tile_value = tile_slope = 0.0
        for i in range(len(z)):
            row_value, slope, curvature = evaluate(loss, np.float64(targets[i]), z[i] + b)
            counts = s[i] > 0.0  # A removed row may hold anything, even values that overflow.
            weighted = s[i] * slope if counts else 0.0
            tile_value += s[i] * row_value if counts else 0.0
            tile_slope += weighted
            bend += s[i] * curvature if counts else 0.0
            force += weighted * slope if counts else 0.0
            z[i] = weighted
        pull(storage, start + first, z, features)
        if len(squares):
            add_squares(storage, start + first, s[: len(z)], squares)
        value += tile_value
        gradient[len(w)] += tile_slope
    return value, bend, force


@kernel
def differentiate(loss: Any, y: np.ndarray, z: np.ndarray, curvatures: np.ndarray) -> None:
    """Overwrite the scores with the loss's derivatives."""
    for i in range(len(z)):
        _, z[i], curvatures[i] = evaluate(loss, np.float64(y[i]), z[i])


@kernel
def sweep_softmax(
    storage: Any, start: int, codes: np.ndarray, weights: np.ndarray, theta: np.ndarray, out: np.ndarray
) -> tuple[float, float, float]:
    """`sweep` for dense rows and K classes."""
    n_classes, width = theta.shape
    by_column = aligned_zeros(width, n_classes, np.float64)
    gradient = aligned_zeros(padded(width), n_classes, np.float64)
    for k in range(n_classes):
        for j in range(width):
            by_column[j, k] = theta[k, j]
    tile, z = aligned_zeros(_TILE, padded(width), np.float64), aligned_zeros(_TILE, n_classes, np.float64)
    flat, own_chances, s = z.reshape(z.size), np.empty(_TILE), np.ones(_TILE)
    behind, others, counted = np.empty(_TILE), np.empty(_TILE), np.empty(_TILE)
    rows = np.arange(start, start + len(codes))
    value, bend, force = 0.0, repeat(0.0), repeat(0.0)
    for first in range(0, len(codes), _TILE):
        count = min(_TILE, len(codes) - first)
        for i in range(count):
            s[i] = weights[first + i] if len(weights) else 1.0
            counted[i] = s[i] > 0.0
        copy_rows(storage, rows[first : first + count], counted, tile)
        for i in range(count):
            tile[i, width - 1] = 1.0
        for at in range(len(flat)):
            flat[at] = 0.0
        add_products(tile.T, by_column, z, False, storage, start + first + _TILE, _TILE // 2)
        for i in range(count):
            row, top = z[i], repeat(-np.inf)
            for k in range(n_classes, len(row)):
                row[k] = -np.inf
            for k in range(0, len(row), LANES):
                top = larger(top, load(row, k))
            top = repeat(largest(top))
            for k in range(0, len(row), LANES):
                store(row, k, load(row, k) - top)
        for i in range(count):
            behind[i] = -z[i, codes[first + i]]
        for at in range(len(flat)):
            flat[at] = exp_negative(flat[at])
        # Summing the other classes apart keeps the digits of a loss near zero.
        for i in range(count):
            own_chances[i], z[i, codes[first + i]] = z[i, codes[first + i]], 0.0
        for i in range(count):
            rest = repeat(0.0)
            for k in range(0, z.shape[1], LANES):
                rest += load(z[i], k)
            others[i] = total(rest)
        for i in range(count):
            z[i, codes[first + i]] = -others[i]
        for i in range(count):
            scale, weight = repeat(1.0 / (others[i] + own_chances[i])), repeat(s[i])
            for k in range(0, z.shape[1], LANES):
                slope = load(z[i], k) * scale
                store(z[i], k, slope * weight)
                force += slope * slope * weight
                bend += larger(slope, repeat(0.0) - slope) * weight
            value += s[i] * (math.log1p(others[i] + (own_chances[i] - 1.0)) + behind[i])
        add_products(tile, z[:count], gradient, False, storage, start + first + 3 * _TILE // 2, _TILE // 2)
    for k in range(n_classes):
        for j in range(width):
            out[k, j] += gradient[j, k]
    return value, total(bend - force), total(force)
