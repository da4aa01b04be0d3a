"""X·Wᵀ + b for a matrix that a user hands over, checked without a pass of its own."""

from typing import Any

import numpy as np

from taut.errors import DataError

_BLOCK_CELLS = 1 << 16


def matrix_scores(rows: Any, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    """The n × K scores of a dense or sparse matrix. Other types than float64 are converted by blocks."""
    sparse = hasattr(rows, "tocsr")
    try:
        X = rows.tocsr() if sparse and rows.format != "csc" else rows if sparse else np.asarray(rows)
    except ValueError as error:
        raise DataError(f"The rows do not form a matrix: {error}") from None
    width = coef.shape[1]
    if X.ndim != 2 or X.shape[1] != width:
        raise DataError(
            f"The model needs a matrix of shape (rows, {width}), but got shape {X.shape}."
            + (" For a single row, pass [row]." if X.shape == (width,) else "")
        )
    if X.dtype.kind not in "biufO":
        raise DataError(f"The model needs real numbers, but got values of type {X.dtype}.")
    with np.errstate(invalid="ignore", over="ignore"):
        scores = X @ coef.T if sparse or X.dtype == np.float64 else _product_by_blocks(X, coef)
        scores += intercept
    return require_finite(scores)


def require_finite(scores: np.ndarray) -> np.ndarray:
    """NaN and infinity survive every product, even with zero, so checking the scores checks the rows."""
    finite = np.isfinite(scores)
    if not finite.all():
        row = np.argmin(finite.all(axis=1))
        raise DataError(
            f"Row {row} (counting from 0) holds NaN, infinity or a number too large to score. "
            "Correct or remove it."
        )
    return scores


def _product_by_blocks(X: np.ndarray, coef: np.ndarray) -> np.ndarray:
    scores = np.empty((len(X), len(coef)))
    step = max(16, _BLOCK_CELLS // max(1, X.shape[1]))
    for start in range(0, len(X), step):
        try:
            block = X[start : start + step].astype(np.float64)
        except (TypeError, ValueError) as error:
            raise DataError(f"The model needs real numbers: {error}.") from None
        np.matmul(block, coef.T, out=scores[start : start + step])
    return scores
