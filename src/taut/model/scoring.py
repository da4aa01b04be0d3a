"""X·Wᵀ + b for whatever rows a user hands over, checked without a pass of its own."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.encoding import Cells, Number, PartTally, Tally, require_readable
from taut.encoding.cells import listed
from taut.encoding.polynomial import dense_columns
from taut.encoding.table import Fetch, cell_of
from taut.errors import DataError

if TYPE_CHECKING:
    from taut.model.linear import Model
    from taut.tables import Arrays, Table

_BLOCK_CELLS = 1 << 16


def any_scores(model: "Model", rows: Any, tally: Tally) -> np.ndarray:
    """The n × K scores of one row, a table, a matrix or a file."""
    if hasattr(rows, "iloc") and rows.ndim == 1 and model.columns:  # One row of a pandas frame.
        rows = rows.to_dict()
    if isinstance(rows, Mapping) and not _holds_columns(rows):
        if not model.columns:
            raise DataError("This model was fitted on a matrix, and knows no column names. Pass a matrix.")
        if model.encoding is None or model.loss == "bernoulli_bayes":
            return any_scores(model, [rows], tally)
        scores = model.encoding.score_row(rows, model.coef, tally)[None]
        return _completed(model, scores, lambda name, _: Cells([cell_of(rows, name)], np.zeros(1, np.intp)))
    from taut.tables import Reading, read_batches

    own, parts = PartTally(), []
    for batch in read_batches(rows, Reading(), model.columns):
        parts.append(_batch_scores(model, batch, own))
        for note in batch.notes if batch is not rows else ():  # Such as that a row of totals is left out.
            warnings.warn(note, stacklevel=4)
    if not isinstance(tally, PartTally):
        require_readable(own, sum(map(len, parts)))
    tally.update(own)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _holds_columns(rows: Mapping[str, Any]) -> bool:
    return bool(rows) and all(isinstance(v, list | tuple) or getattr(v, "shape", ()) for v in rows.values())


def _batch_scores(model: "Model", batch: "Table | Arrays", tally: Tally) -> np.ndarray:
    from taut.tables import Arrays

    if model.encoding is None:
        X = as_matrix(batch, model.origin.first_index, model.width, tally, model.columns)
        return feature_scores(model, X)
    table = _as_table(model, batch.X) if isinstance(batch, Arrays) else batch
    if model.loss == "bernoulli_bayes":  # It asks only whether a feature is there, so the matrix is needed.
        return feature_scores(model, model.encoding.matrix(table.column, len(table), tally)[0])
    with np.errstate(invalid="ignore", over="ignore"):
        return _completed(
            model, model.encoding.score(table.column, len(table), model.coef, tally), table.column
        )


def _completed(model: "Model", scores: np.ndarray, fetch: Fetch) -> np.ndarray:
    """Add the polynomial's part and the intercept to the scores of a table's encoders."""
    if model.polynomial and model.encoding:
        scores += model.polynomial.score(model.encoding.numbers(fetch, model.polynomial.features), model.coef)
    return require_finite(scores + model.intercept)


def as_matrix(
    batch: "Table | Arrays", first: int, width: int, tally: Tally, names: Sequence[str] = ()
) -> Any:
    """Rows for a model without an encoding. Of a LIBSVM file, it has `width` indices from `first`."""
    from taut.tables import Arrays

    if not isinstance(batch, Arrays):
        return np.column_stack(
            [Number(column=n).read(batch.column(n, "."), tally) for n in names or batch.names]
        )
    if not batch.indexed:
        return batch.X
    if (batch.X.indices < first).any():
        raise DataError("The file has an index 0, but the model's indices start at 1. Renumber them.")
    if batch.X.shape[1] > first + width:
        rows = int(np.count_nonzero(np.diff(batch.X[:, first + width :].indptr)))
        tally[f"{first + width} and up", "an index not seen in training, ignored"] += rows
    X = batch.X[:, first : first + width]
    X.resize(len(batch), width)
    return X


def _as_table(model: "Model", X: Any) -> Any:
    """Name a matrix's columns after those of the training table: all its inputs, or just those in use."""
    from taut.tables import Reading, read

    assert model.encoding is not None
    X = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
    for names in (list(model.origin.roles), model.encoding.columns):
        if X.ndim == 2 and X.shape[1] == len(names):
            columns = X.T.tolist() if X.dtype == object else X.T
            return read(dict(zip(names, columns, strict=True)), Reading())
    raise DataError(
        f"The model needs named columns, or a dense matrix with the {len(names)} columns "
        f"{listed(names)} in that order."
    )


def feature_scores(model: "Model", X: Any) -> np.ndarray:
    """The n × K scores of a matrix of the model's features, less those of its polynomial."""
    polynomial = model.polynomial
    scores = matrix_scores(X, model.coef[:, : model.width] if polynomial else model.coef, model.intercept)
    if polynomial:
        return require_finite(scores + polynomial.score(dense_columns(X, polynomial.features), model.coef))
    if model.loss == "bernoulli_bayes":  # The scores above served to check the values.
        present = (X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)) > 0
        return matrix_scores(present, model.coef, model.intercept)
    return scores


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
