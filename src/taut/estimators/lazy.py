"""The estimators on Dask arrays and dataframes. Rows stay in their partitions; only sums come back."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from taut.encoding import Encoding, PartTally
from taut.errors import DataError, UsageError
from taut.matrix.parallel import using_threads
from taut.partitions import Partitions
from taut.partitions.blocks import as_numbers
from taut.partitions.collections import is_collection, layout_of, mapped, partitioned
from taut.tables import Reading, Table, is_frame, read
from taut.training.inputs import checked_values, checked_weights
from taut.training.rows import Rows

if TYPE_CHECKING:
    from taut.estimators.base import Estimator

Method = TypeVar("Method", bound=Callable[..., Any])


def refuse_collection(X: Any, what: str, remedy: str) -> None:
    if is_collection(X):
        raise UsageError(f"{what} cannot run in passes over a Dask array or dataframe. {remedy}")


def training_rows(estimator: "Estimator", X: Any, y: Any, sample_weight: Any) -> Partitions:
    """The partitions of a fit. The estimator learns its features' names, and a dataframe's categories."""
    others = _others(estimator, y, sample_weight)
    validate_data(estimator, _outline(X), skip_check_array=True)
    estimator.__dict__.pop("_encoding", None)
    if not is_frame(X) or all(kind.kind in "biuf" for kind in X.dtypes):
        return _numeric_rows(X, others)
    from taut.tables.scattered import learn_scattered_encoding

    table, frames = _table(X._meta), partitioned(X, others)
    numbers = {name: "number" for name in table.names if not table.holds_text(name)}
    with using_threads(None):
        encoding = learn_scattered_encoding(frames.viewed(_first), Reading(), numbers).encoding
        encoded = frames.kept(partial(_encoded, encoding))
        estimator._scaled = encoded.fold(lambda index, value: value[1], np.logical_or)
    estimator._encoding, estimator.feature_names_in_ = encoding, np.array(table.names, dtype=object)
    return encoded.viewed(_first)


def further_rows(estimator: "Estimator", X: Any, y: Any, sample_weight: Any, groups: Any) -> Partitions:
    """Partitions like those of training."""
    _check_columns(estimator, X)
    others = _others(estimator, y, sample_weight) | {"groups": groups}
    if estimator._encoding is None:
        return _numeric_rows(X, others)
    return partitioned(X, others, _portable(estimator)._features).viewed(_as_rows)


def _others(estimator: "Estimator", y: Any, sample_weight: Any) -> dict[str, Any]:
    estimator._require_target(y)
    y = y if is_collection(y) else np.asarray(y)
    if estimator._classifies and y.ndim == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        y = y.iloc[:, 0] if is_frame(y) else y[:, 0]
    return {"y": y, "sample_weight": sample_weight}


def _numeric_rows(X: Any, others: dict[str, Any]) -> Partitions:
    return partitioned(X, others, as_numbers if is_frame(X) else None).viewed(_as_rows)


def _as_rows(index: int, value: tuple) -> Rows:
    X, y, weights, *groups = value
    if weights is not None and not np.ndim(weights):
        weights = np.full(X.shape[0], weights)
    return Rows(X, y, weights, None, *groups)


def _first(index: int, value: tuple) -> Any:
    return value[0]


def _table(frame: Any) -> Table:
    if not isinstance(table := read(frame, Reading()), Table):
        raise DataError("The model was fitted on a dataframe with categories, and needs one like it.")
    return table


def _encoded(encoding: Encoding, index: int, value: tuple) -> tuple[Rows, np.ndarray]:
    table = _table(value[0])
    X, scaled = encoding.matrix(table.column, len(table), PartTally())
    return _as_rows(index, (X, *value[1:])), scaled


def _outline(X: Any) -> Any:
    """X's columns, with no rows."""
    layout = layout_of(X)
    return np.empty((0, layout)) if isinstance(layout, int) else X._meta


def _check_columns(estimator: "Estimator", X: Any) -> None:
    check_is_fitted(estimator)
    if estimator._encoding is None:
        validate_data(estimator, _outline(X), reset=False, skip_check_array=True)
        return
    table = _table(_outline(X))
    for column in estimator._encoding.columns:
        table.find(column)


def _portable(estimator: "Estimator") -> "Estimator":
    """What predictions need of the estimator as it is now: none of its training rows, nor a later fit."""
    twin = copy.copy(estimator)
    for name in ("cv", "support_", "support_vectors_", "dual_coef_", "slack_", "history_", "_stream"):
        twin.__dict__.pop(name, None)
    twin.__dict__.pop("feature_names_in_", None)  # The columns are checked once, for all partitions.
    return twin


def by_partitions(method: Method) -> Method:
    """Let a method that gives a result for each row take a Dask collection, and return a lazy Dask array."""

    @wraps(method)
    def either(estimator: "Estimator", X: Any, *arguments: Any, **options: Any) -> Any:
        if type(X) is np.ndarray or not is_collection(X):
            return method(estimator, X, *arguments, **options)
        _check_columns(estimator, X)
        # A row of zeros shows the result's type and width, and raises any error in the arguments now.
        plain, width = _portable(estimator), estimator.model_.coef.shape[1]
        plain._encoding, plain.n_features_in_ = None, width
        plain.model_ = replace(estimator.model_, encoding=None)
        empty = method(plain, np.zeros((1, width)), *arguments, **options)[:0]
        call = partial(_call, _portable(estimator), method.__name__, arguments, options)
        return mapped(X, call, empty)

    return either  # type: ignore[return-value]


def _call(estimator: "Estimator", name: str, arguments: tuple, options: dict[str, Any], block: Any) -> Any:
    numbers = is_frame(block) and estimator._encoding is None
    return getattr(estimator, name)(as_numbers(block) if numbers else block, *arguments, **options)


def r2(estimator: "Estimator", X: Any, y: Any, sample_weight: Any) -> float:
    """scikit-learn's R², the mean of those of the outputs."""

    def sums(y: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> tuple:
        values, predictions = checked_values(y, len(weights)), predictions.reshape(len(weights), -1).T
        if len(values) != len(predictions):
            raise DataError(f"y has {len(values)} outputs, but the model has {len(predictions)}.")
        # From one of the values, so that a constant y has exactly no spread.
        means = values[:, 0] + (values - values[:, :1]) @ weights / weights.sum()
        return (
            weights.sum(),
            means,
            (values - means[:, None]) ** 2 @ weights,
            (values - predictions) ** 2 @ weights,
        )

    masses, means, spreads, errors = _scored(estimator, X, y, sample_weight, sums)
    means -= means[0]
    spread, error = (
        spreads.sum(axis=0) + masses @ (means - masses @ means / masses.sum()) ** 2,
        errors.sum(axis=0),
    )
    return float(np.mean(1 - np.divide(error, spread, out=np.sign(error), where=spread > 0)))


def accuracy(estimator: "Estimator", X: Any, y: Any, sample_weight: Any) -> float:
    def sums(y: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> tuple:
        from sklearn.metrics import accuracy_score

        return weights.sum(), accuracy_score(y, predictions, sample_weight=weights, normalize=False)

    masses, hits = _scored(estimator, X, y, sample_weight, sums)
    return float(hits.sum() / masses.sum())


def _scored(
    estimator: "Estimator", X: Any, y: Any, sample_weight: Any, sums: Callable[..., tuple]
) -> list[Any]:
    """Each of the `sums`, as an array over the partitions that have some weight."""
    _check_columns(estimator, X)

    def job(index: int, rows: Rows) -> tuple | None:
        if rows.weights is not None and not np.any(rows.weights):
            return None
        weights = checked_weights(1.0 if rows.weights is None else rows.weights, len(rows.X))
        return sums(rows.y, rows.X, weights)

    predict = partial(_call, _portable(estimator), "predict", (), {})
    partitions = partitioned(X, _others(estimator, y, sample_weight), predict).viewed(_as_rows)
    with using_threads(None):
        found = [result for result in partitions.collect(job) if result]
    if not found:
        raise DataError("All sample weights are zero. At least one row needs a positive weight.")
    return [np.array(column) for column in zip(*found, strict=True)]
