"""Columns so small that their squares underflow, enlarged by exact powers of two.

This is done only where a column's unit does not change the problem: if it is standardised or has no penalty.
Under a plain penalty such a column is of no use to the model in any case.
"""

from typing import Any

import numpy as np

from taut.errors import DataError
from taut.training import inputs
from taut.training.settings import Settings

TINY = 1e-60
_CHUNK = 1 << 16


def _is_unpenalised(settings: Settings) -> bool:
    return not settings.tunes and settings.alpha == 0.0 and settings.loss != "hard_margin"


def may_enlarge(settings: Settings) -> bool:
    unpenalised = _is_unpenalised(settings)
    if settings.max_norm is not None or (unpenalised and settings.loss == "squared"):
        return False  # Both go by the norm in the user's units, and least squares copes by QR.
    return unpenalised or settings.standardize is not False or settings.penalty_factor is not None


def exponents_for(X: Any, settings: Settings, sample_weight: Any) -> np.ndarray | None:
    """The power of two for each column of X, unless none needs one."""
    if not may_enlarge(settings):
        return None
    X = inputs.checked_features(X)
    free = _is_unpenalised(settings) | (inputs.checked_factors(settings.penalty_factor, X.shape[1]) == 0.0)
    weights = inputs.checked_weights(sample_weight, X.shape[0])
    columns, low, high = tiny_columns(X, np.flatnonzero(free | settings.standardize), weights)
    # A constant column is not standardised.
    exponents = np.zeros(X.shape[1], dtype=np.intc)
    exponents[columns] = -np.frexp(np.maximum(high, -low))[1] * (free[columns] | (low < high))
    return exponents if exponents.any() else None


def tiny_columns(X: Any, columns: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, Any, Any]:
    """Those of `columns` that are tiny in all rows that count, and their least and greatest values."""
    dense = isinstance(X, np.ndarray)
    if X.dtype.itemsize < 8 or X.dtype.kind != "f" or not (dense or _holds_tiny(X.data)):
        columns = columns[:0]
    rows = range(X.shape[0]) if weights is None or not len(columns) else np.flatnonzero(weights)
    low = high = np.zeros(len(columns))
    start = 0
    while len(columns) and start < len(rows):  # Most columns are ruled out by the first few rows.
        stop = start + min(16 + 4 * start, _CHUNK * 16 // len(columns) + 1) if dense else len(rows)
        some = np.asarray(rows[start:stop])
        block = X[some[:, None], columns] if dense else X[some][:, columns]
        least, most = (v if dense else v.toarray().ravel() for v in (block.min(axis=0), block.max(axis=0)))
        low, high = (np.minimum(low, least), np.maximum(high, most)) if start else (least, most)
        tiny = np.maximum(high, -low) < TINY
        columns, low, high, start = columns[tiny], low[tiny], high[tiny], stop
    used = (low != 0.0) | (high != 0.0)
    return columns[used], low[used], high[used]


def _holds_tiny(values: np.ndarray) -> bool:
    chunks = (values[start : start + _CHUNK] for start in range(0, len(values), _CHUNK))
    return any(np.abs(chunk).min() < TINY for chunk in chunks)


def scaled(X: Any, exponents: np.ndarray) -> Any:
    """A copy of X with each column times its power of two."""
    X = inputs.checked_features(X)
    inputs.refuse_any_value(X, None)
    copy: Any = X.copy() if isinstance(X, np.ndarray) else X.tocsr(copy=True)
    dense = isinstance(X, np.ndarray)
    values, powers = (copy, exponents) if dense else (copy.data, exponents[copy.indices])
    # Only rows of weight zero can reach the limit.
    np.clip(np.ldexp(values, powers), -inputs.LARGEST_VALUE, inputs.LARGEST_VALUE, out=values)
    return copy


def coefficients_for_user(coef: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    coef = np.ldexp(coef, exponents)
    if np.isinf(coef).any():
        column = int(np.isinf(coef).any(axis=0).argmax())
        raise DataError(
            f"Column {column} of X is so small that its coefficient overflows. Rescale or drop it."
        )
    return coef
