"""Checks of X, y and the weights. Rows and columns in messages count from 0."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from taut.errors import DataError, UsageError

MOST_CLASSES = 10_000
# Squares of larger values, summed over the rows, would overflow.
LARGEST_VALUE = 1e140


def checked_features(X: Any) -> Any:
    if not isinstance(X, np.ndarray) and hasattr(X, "tocsr"):
        X = X.tocsr() if X.ndim == 2 and X.format != "csc" else X
    else:
        X = np.asarray(X)
    if X.ndim != 2:
        raise DataError(f"X must have two dimensions, rows and features, but its shape is {X.shape}.")
    if 0 in X.shape:
        raise DataError(f"X is empty: its shape is {X.shape}. A fit needs at least one row and one feature.")
    return X if X.dtype.kind in "biuf" else _as_numbers(X, "X")


def _as_numbers(values: Any, name: str) -> np.ndarray:
    if values.dtype.kind in "cmM":
        raise DataError(
            f"{name} must hold real numbers, not values of type {values.dtype}. Convert them first."
        )
    try:
        return values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold numbers: {error}.") from None


def refuse_any_value(X: Any, names: Sequence[str] | None) -> None:
    step = max((1 << 20) * X.shape[0] // (X.size + 1), 1)
    for start in range(0, X.shape[0], step):
        block = X[start : start + step]
        block = block if isinstance(block, np.ndarray) else block.tocoo()
        values = block.ravel() if isinstance(block, np.ndarray) else block.data
        if (bad := ~(np.abs(values, dtype=np.float64) <= LARGEST_VALUE)).any():
            at = int(bad.argmax())
            row, column = (
                divmod(at, X.shape[1]) if isinstance(block, np.ndarray) else (block.row[at], block.col[at])
            )
            place = f"row {start + row}, column {column if names is None else repr(names[column])}"
            raise DataError(f"X holds {_describe(values[at])} at {place}. {_remedy(values[at])}")


def check_skipped_rows(X: np.ndarray, weights: np.ndarray, names: Sequence[str] | None) -> None:
    """Some passes skip the rows of weight zero, and so would miss a bad value there."""
    rows, step = np.flatnonzero(weights == 0.0), (1 << 17) // X.shape[1] + 1
    for start in range(0, len(rows), step):
        if not abs(X[rows[start : start + step]].sum(dtype=np.float64)) < LARGEST_VALUE:
            return refuse_any_value(X, names)


def _describe(value: float) -> str:
    return (
        "NaN"
        if np.isnan(value)
        else "infinity"
        if np.isinf(value)
        else f"{value:g}, beyond ±{LARGEST_VALUE:g},"
    )


def _remedy(value: float) -> str:
    return "Rescale it." if np.isfinite(value) else "Replace the value or remove the row."


def _require_finite(values: np.ndarray, name: str) -> None:
    if not -LARGEST_VALUE <= values.min() <= values.max() <= LARGEST_VALUE:
        at = tuple(np.argwhere(~(np.abs(values) <= LARGEST_VALUE))[0])
        raise DataError(f"{name} holds {_describe(values[at])} at row {at[0]}. {_remedy(values[at])}")


def _require_rows(values: np.ndarray, n_rows: int, name: str, most_dimensions: int) -> None:
    if not 1 <= values.ndim <= most_dimensions or len(values) != n_rows or not values.size:
        raise DataError(
            f"{name} must have one entry for each of X's {n_rows} rows, but its shape is {values.shape}."
        )


def checked_weights(sample_weight: Any, n_rows: int, all_rows: bool = True) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = _as_numbers(np.asarray(sample_weight), "sample_weight")
    weights = np.full(n_rows, weights) if weights.ndim == 0 else np.ascontiguousarray(weights)
    _require_rows(weights, n_rows, "sample_weight", 1)
    _require_finite(weights, "sample_weight")
    if weights.min() < 0.0:
        row = int(np.argmax(weights < 0.0))
        raise DataError(
            f"sample_weight is negative at row {row} ({weights[row]:g}). Weights must be 0 or more."
        )
    if all_rows:
        require_some_weight(bool(weights.any()))
    return weights


def require_some_weight(holds: bool) -> None:
    if not holds:
        raise DataError("All sample weights are zero. At least one row needs a positive weight.")


def require_few_classes(classes: np.ndarray) -> None:
    if len(classes) > MOST_CLASSES:
        raise DataError(
            f"y has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}. "
            "If it is a quantity, use regression."
        )


def require_two_classes(classes: np.ndarray) -> None:
    if len(classes) < 2:
        held = f"only one class, {classes.tolist()[0]!r}," if len(classes) else "no class"
        raise DataError(f"y has {held} in the rows that count. A classifier needs at least two classes.")


def checked_factors(penalty_factor: Any, n_features: int) -> np.ndarray:
    if penalty_factor is None:
        return np.ones(n_features)
    try:
        factors = np.asarray(penalty_factor, dtype=np.float64)
    except (TypeError, ValueError):
        factors = np.empty(0)
    if factors.shape != (n_features,) or not (np.isfinite(factors) & (factors >= 0.0)).all():
        raise UsageError(
            f"penalty_factor must be a list of {n_features} numbers from 0 up, one for each feature."
        )
    return factors


def checked_values(y: Any, n_rows: int) -> np.ndarray:
    """Regression targets, outputs × rows."""
    values = _as_numbers(np.asarray(y), "y")
    _require_rows(values, n_rows, "y", 2)
    _require_finite(values, "y")
    return np.ascontiguousarray(values.reshape(n_rows, -1).T)


def checked_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's place among them."""
    labels = np.asarray(y)
    _require_rows(labels, n_rows, "y", 1)
    classes, codes = _count_out(labels) if labels.dtype.kind in "biuf" else _sort_out(labels)
    require_few_classes(classes)
    return classes, codes.astype(np.int8 if len(classes) < 128 else np.int16, copy=False)


def _count_out(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numeric labels, without the sort that would cost more than a fit."""
    low, high = labels.min(), labels.max()
    if labels.dtype.kind == "f":
        if not np.isfinite(low) or not np.isfinite(high):
            _require_finite(labels, "y")
        if (fractional := labels != np.floor(labels)).any():
            raise DataError(
                f"Unknown label type: continuous. y holds {labels[fractional.argmax()]:g}, which is not "
                "a whole number. Use regression, or give the classes as whole numbers or text."
            )
    is_high = labels == high
    if low < high and np.count_nonzero(is_high) + np.count_nonzero(labels == low) == len(labels):
        return np.array([low, high]), is_high.view(np.int8)
    if labels.dtype.kind == "b" or not -(1 << 20) < int(low) <= int(high) < 1 << 20:
        return np.unique(labels, return_inverse=True)
    places = labels.astype(np.intp) - int(low)
    present = np.bincount(places) > 0
    return (np.flatnonzero(present) + int(low)).astype(labels.dtype), (np.cumsum(present) - 1)[places]


def _sort_out(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if labels.dtype.kind != "O":  # By blocks, since a sorted copy of text can outweigh X.
        blocks = np.array_split(labels, len(labels) // 50_000 + 1)
        classes = np.unique(np.concatenate([np.unique(block) for block in blocks]))
        return classes, np.concatenate([classes.searchsorted(block).astype(np.int32) for block in blocks])
    values = labels.tolist()
    distinct = set(values)
    if all(isinstance(label, str) for label in distinct):
        places = {label: place for place, label in enumerate(sorted(distinct))}
        return np.array(list(places), dtype=object), np.fromiter(map(places.__getitem__, values), np.intp)
    if (plain := np.array(values)).dtype.kind in "biuf":
        return _count_out(plain)
    row = next(row for row, label in enumerate(values) if not isinstance(label, str))
    raise DataError(
        f"Unknown label type: y holds {values[row]!r} at row {row}. Classes must be all text or all whole "
        "numbers, with none missing."
    )


def with_class_weights(
    weights: np.ndarray | None,
    class_weight: Mapping[Any, float] | str | None,
    classes: np.ndarray,
    codes: np.ndarray,
) -> np.ndarray | None:
    if class_weight is None:
        return weights
    totals = np.bincount(codes, weights, len(classes)) if isinstance(class_weight, str) else np.empty(0)
    by_class = class_weights(class_weight, classes, totals)
    return by_class[codes] if weights is None else by_class[codes] * weights


def class_weights(
    class_weight: Mapping[Any, float] | str, classes: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """A weight for each class. "balanced" needs the `totals` of their sample weights."""
    if isinstance(class_weight, str):
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    if unknown and any(label not in class_weight for label in labels):  # Otherwise merely absent here.
        raise DataError(f"class_weight names {unknown[0]!r}, which is not among the classes {labels[:20]}.")
    return np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
