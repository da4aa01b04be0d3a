"""Parts of a CSR matrix, without the checks and copies that SciPy's own ways would make."""

from copy import copy
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from taut.matrix.base import read_only


def storage_of(*arrays: np.ndarray) -> Any:
    from taut.matrix.accessors import SparseRows

    data, indices, indptr = map(np.ascontiguousarray, arrays)
    unsigned = (read_only(index.view(f"u{index.itemsize}")) for index in (indices, indptr))
    return SparseRows(read_only(data), *unsigned)


def entries_of(values: csr_array, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values and columns of some rows, and the place in `rows` of each one's row."""
    starts = values.indptr[rows]
    lengths = values.indptr[rows + 1] - starts
    positions = np.arange(lengths.sum()) + (starts - (lengths.cumsum() - lengths)).repeat(lengths)
    return values.data[positions], values.indices[positions], np.arange(len(rows)).repeat(lengths)


def views_of(values: csr_array, rows: slice) -> tuple[Any, Any]:
    """Some rows and their transpose."""
    if rows.stop - rows.start == values.shape[0]:
        return values, values.T
    indptr = values.indptr[rows.start : rows.stop + 1]
    stored = slice(indptr[0], indptr[-1])
    features = csr_array((len(indptr) - 1, values.shape[1]))
    views = features, features.T
    for view in views:
        view.data, view.indices, view.indptr = values.data[stored], values.indices[stored], indptr - indptr[0]
    return views


def with_data(pattern: Any, data: np.ndarray) -> Any:
    """A matrix that shares this one's indices."""
    twin = copy(pattern)
    twin.data = data
    return twin
