"""The many kinds of chunk that a Dask collection may hold, as the few that taut works on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from taut.errors import DataError


def row_count(block: Any) -> int:
    return int(block.shape[0])


def joined(chunks: Sequence[Any]) -> Any:
    """Chunks of the same rows, side by side."""
    if len(chunks) == 1:
        return chunks[0]
    from scipy import sparse

    chunks = [_plain(chunk) for chunk in chunks]
    if any(map(sparse.issparse, chunks)):
        return sparse.hstack([sparse.csr_array(chunk) for chunk in chunks], format="csr")
    return np.hstack(chunks)


def _plain(chunk: Any) -> Any:
    if hasattr(chunk, "to_scipy_sparse"):  # From the package `sparse`.
        chunk = chunk.to_scipy_sparse() if chunk.ndim == 2 and chunk.fill_value == 0 else chunk.todense()
    return chunk.tocsr() if hasattr(chunk, "tocsr") else np.asarray(chunk)


def as_features(layout: list[Any] | int, convert: Callable[[Any], Any] | None, block: Any) -> Any:
    """A block of X, which must have the columns or the width of `layout`. An empty one is not looked at."""
    if not isinstance(layout, int):
        if len(block) and (columns := list(block.columns)) != layout:
            if odd := set(columns).symmetric_difference(layout):
                raise DataError(f"It and the dataframe do not both have column {min(odd, key=str)!r}.")
            block = block[layout]
    elif (block := _plain(block)).shape[:1] != (0,):
        if block.shape[1:] != (layout,):
            raise DataError(f"Its shape is {block.shape}, but X has {layout:,} columns.")
        block = as_numbers(block) if block.dtype == object else block
    return convert(block) if convert and row_count(block) else block


def as_numbers(block: Any) -> Any:
    """A dataframe, or an array of objects, as floats. What is missing becomes NaN."""
    try:
        if isinstance(block, np.ndarray):
            return block.astype(np.float64)
        single = all(getattr(kind, "numpy_dtype", kind) == np.float32 for kind in block.dtypes)
        return block.to_numpy(np.float32 if single else np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(f"X must hold numbers: {error}.") from None


def as_column(block: Any) -> np.ndarray:
    """A block of y, weights or groups. Text gets a fixed width: objects would be rebuilt on every pass."""
    values = _plain(block)
    values = np.atleast_1d(values) if isinstance(values, np.ndarray) else values.toarray()
    if values.dtype == object and set(map(type, values.flat)) == {str}:
        return values.astype(str)
    return values if values.base is None else values.copy()  # A view would keep a whole table alive.
