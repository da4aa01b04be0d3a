"""The losses compiled, and the pass that fuses scores, loss and gradient while rows are in cache."""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from taut.matrix.accessors import pull, scores
from taut.matrix.jit import kernel, method
from taut.objective.losses import exp_negative, log1p_fraction

evaluate = method("evaluate")

# The library's exp and log are scalar calls, four times slower than these series in vector lanes.
# Their terms must be added in the order written.
_SERIES_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}
_EXP_TERMS = tuple(1.0 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_TERMS = tuple(2.0 / k for k in range(33, 0, -2))
# log 2 in two parts, the first so short that its multiples are exact.
_LOG2_HEAD = 0.693145751953125
_LOG2_TAIL = 1.4286068203094173e-06


@overload(exp_negative, jit_options=_SERIES_OPTIONS, strict=False)
def _exp_negative(x: Any) -> Any:
    def series(x: float) -> float:
        clamped = x if x > -708.0 else -708.0
        twos = np.floor(clamped * (1.0 / math.log(2.0)) + 0.5)
        rest = clamped - twos * _LOG2_HEAD - twos * _LOG2_TAIL
        total = 0.0
        for term in _EXP_TERMS:
            total = total * rest + term
        power = np.int64((np.int32(twos) + 1023) << 52).view(np.float64)
        return total * power if x > -708.0 else 0.0

    return series


@overload(log1p_fraction, jit_options=_SERIES_OPTIONS, strict=False)
def _log1p_fraction(x: Any) -> Any:
    def series(x: float) -> float:
        ratio = x / (2.0 + x)
        square = ratio * ratio if ratio > 1e-30 else 0.0  # Subnormal products are slow.
        total = 0.0
        for term in _ATANH_TERMS:
            total = total * square + term
        return total * ratio

    return series


@kernel
def sweep(
    storage: Any,
    start: int,
    loss: Any,
    y: np.ndarray,
    weights: np.ndarray,
    w: np.ndarray,
    b: float,
    tile: int,
) -> tuple[float, np.ndarray, float, float]:
    """Over the rows from `start`: Σ s·loss, its gradient in (w, b), Σ s·curvature and Σ s·derivative².

    Empty `weights` mean ones.
    """
    gradient = np.zeros(len(w) + 1)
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
        pull(storage, start + first, z, gradient)
        value += tile_value
        gradient[len(w)] += tile_slope
    return value, gradient, bend, force
