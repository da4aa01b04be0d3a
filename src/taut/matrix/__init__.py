"""X as solvers see it. No other package knows how X is stored."""

from typing import Any

import numpy as np

from taut.matrix.base import Block, Matrix, far_centres
from taut.matrix.dense import Dense, SmallDense

__all__ = ["COMPILED_ENTRIES", "Block", "Matrix", "as_matrix", "as_part"]

# From this number of stored entries × outputs on, a fit uses compiled kernels.
COMPILED_ENTRIES = 1 << 19
_PROBE_ROWS = 15


def as_matrix(
    X: Any, intercept: bool, weights: np.ndarray | None = None, outputs: int = 1, l1: bool = False
) -> Matrix:
    """Wrap a NumPy array or a SciPy sparse matrix. Rows of weight zero have no say in the shift."""
    probe_rows = None
    if intercept:
        count = X.shape[0] if weights is None else np.count_nonzero(weights)
        probe_rows = np.arange(count // (2 * _PROBE_ROWS), count, count // _PROBE_ROWS + 1)
        if count < X.shape[0]:
            probe_rows = np.flatnonzero(weights)[probe_rows]  # type: ignore[arg-type]
    if not isinstance(X, np.ndarray):
        from taut.matrix.sparse import Sparse

        # An L1 penalty loads Numba in any case, and on wide X compiled dual ascent repays it sooner.
        least = COMPILED_ENTRIES // (8 if l1 else 2 if X.shape[1] > X.shape[0] else 1)
        return Sparse.of(X, probe_rows, compiled=X.nnz * outputs >= least)
    X = _readable(X)
    shift = np.zeros(X.shape[1]) if probe_rows is None else far_centres(X[probe_rows], spreads=2.0)
    return (Dense if X.size * outputs >= COMPILED_ENTRIES else SmallDense.of)(X, shift, intercept)


def as_part(X: Any, shift: np.ndarray, intercept: bool) -> Matrix:
    """Wrap some rows of a larger X, under its shift. Sparse ones must be in their `stored_form`."""
    if isinstance(X, np.ndarray):
        return Dense(_readable(X), shift, intercept)
    from taut.matrix.sparse import Sparse

    return Sparse(X, shift, intercept, compiled=True)


def _readable(X: np.ndarray) -> np.ndarray:
    if X.dtype.char in "dfbBhHiIlLqQ?" and X.dtype.isnative:
        return X
    return X.astype(np.float32 if X.dtype == np.float16 else np.float64)
