"""Experiments that refit a model many times: its learning curve, and its bias and variance."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.errors import DataError, UsageError
from taut.evaluation.splits import FOLDS, Folds, Layout

SHARES = (0.05, 0.1, 0.2, 0.35, 0.6, 1.0)
# Given rows to fit and rows to hold out, the error on each; or None if those rows cannot be fitted.
Errors = Callable[[np.ndarray, np.ndarray], tuple[float, float] | None]


@dataclass(frozen=True)
class LearningCurve:
    """The mean error, by `metric`, on the training and on the validation rows, for each number of `rows`."""

    rows: np.ndarray
    training: np.ndarray
    validation: np.ndarray
    metric: str


@dataclass(frozen=True)
class BiasVariance:
    """`error` = `bias_squared` + `variance` + `noise`. Where `noise` is None, `bias_squared` includes it."""

    error: float
    bias_squared: float
    variance: float
    noise: float | None
    note: str


def trace_curve(
    errors: Errors,
    folds: Iterable[tuple[np.ndarray, np.ndarray]],
    sizes: Sequence[float],
    metric: str,
    seed: int | None,
) -> LearningCurve:
    """Fit growing random parts of each fold's training rows. A size up to 1 is a share of them."""
    rng = np.random.default_rng(seed)
    shuffled = [(rng.permutation(fitted), held_out) for fitted, held_out in folds if len(held_out)]
    most = min(len(fitted) for fitted, _ in shuffled)
    if not len(sizes) or not all(0 < size <= most for size in sizes):
        raise UsageError(f"sizes must be shares up to 1, or numbers of rows up to {most:,}, not {sizes!r}.")
    points = []
    for count in sorted(
        {max(min(5, most), round(size * most)) if size <= 1 else int(size) for size in sizes}
    ):
        if found := [e for fitted, held_out in shuffled if (e := errors(np.sort(fitted[:count]), held_out))]:
            points.append((count, *np.mean(found, axis=0)))
    rows, training, validation = np.reshape(points, (-1, 3)).T
    return LearningCurve(rows.astype(int), training, validation, metric)


def learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    sizes: Sequence[float] = SHARES,
    *,
    cv: int = FOLDS,
    groups: Any = None,
    random_state: int | None = 0,
) -> LearningCurve:
    """Training and validation error against the number of rows, for any scikit-learn estimator.

    The error is the RMSE, or for a classifier the share of mistakes. `sizes` are numbers of rows, or shares
    of a fold's training rows.
    """
    from sklearn.base import clone, is_classifier
    from sklearn.utils import _safe_indexing, indexable

    X, y, groups = indexable(X, np.asarray(y), None if groups is None else np.asarray(groups))
    classifies, layout = is_classifier(estimator), Layout(groups)
    layout.require_folds(cv, len(y))

    def errors(fitted: np.ndarray, held_out: np.ndarray) -> tuple[float, float] | None:
        if classifies and len(np.unique(y[fitted])) < 2:
            return None
        model = clone(estimator).fit(_safe_indexing(X, fitted), y[fitted])

        def error(rows: np.ndarray) -> float:
            predicted = np.reshape(model.predict(_safe_indexing(X, rows)), y[rows].shape)
            return np.mean(predicted != y[rows]) if classifies else np.mean((predicted - y[rows]) ** 2) ** 0.5

        return error(fitted), error(held_out)

    codes = np.unique(y, return_inverse=True)[1] if classifies else None
    folds = Folds(len(y), cv, codes, layout, random_state)
    return trace_curve(errors, folds, sizes, "error_rate" if classifies else "rmse", random_state)


def bias_variance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    noise: float | None = None,
    X_test: Any = None,
    repeats: int = 200,
    random_state: int | None = 0,
) -> BiasVariance:
    """Split a scikit-learn regressor's expected squared error into bias², variance and noise.

    Args:
        X, y: real data, which is resampled; or the inputs, and the true function of them.
        noise: with a true function, the standard deviation of the normal noise that is added to it.
        X_test: with a true function, where to measure the error. By default at X.
        repeats: the number of training sets.
    """
    from sklearn.base import clone, is_classifier
    from sklearn.utils import _safe_indexing, indexable

    if is_classifier(estimator) or repeats < 2:
        raise UsageError("bias_variance needs a regressor, and repeats of 2 or more.")
    rng = np.random.default_rng(random_state)
    if callable(y):
        if noise is None or not noise >= 0:
            raise UsageError("With a true function, give the standard deviation of the noise as noise.")
        X_test = X if X_test is None else X_test
        return _simulated(
            lambda values: clone(estimator).fit(X, values).predict(X_test),
            y(X),
            y(X_test),
            noise,
            repeats,
            rng,
        )
    if noise is not None or X_test is not None:
        raise UsageError("noise and X_test need the true function in place of the values y.")
    X, y = indexable(X, np.asarray(y, dtype=float).ravel())
    counts, sums, squares = np.zeros((3, len(y)))
    for _ in range(repeats):
        drawn = rng.integers(len(y), size=len(y))
        if len(rest := np.setdiff1d(np.arange(len(y)), drawn)):
            model = clone(estimator).fit(_safe_indexing(X, drawn), y[drawn])
            misses = np.ravel(model.predict(_safe_indexing(X, rest))) - y[rest]
            counts[rest], sums[rest], squares[rest] = (
                counts[rest] + 1,
                sums[rest] + misses,
                squares[rest] + misses**2,
            )
    counts, sums, squares = (values[counts > 1] for values in (counts, sums, squares))
    if not len(counts):
        raise DataError("No row was left out twice. More rows or more repeats are needed.")
    error, variance = np.mean(squares / counts), np.mean((squares - sums**2 / counts) / (counts - 1))
    note = "From bootstrap samples. Without the true function, bias and noise cannot be told apart."
    return BiasVariance(float(error), float(error - variance), float(variance), None, note)


def _simulated(
    predict: Callable[[np.ndarray], Any],
    clean: Any,
    truth: Any,
    noise: float,
    repeats: int,
    rng: np.random.Generator,
) -> BiasVariance:
    """Draws of noise come in opposite pairs, and in orthogonal sets where `repeats` allows a whole one.

    Their mean and covariance are then exactly those of the noise, and so is the answer for a linear method.
    """
    clean, n_rows = np.ravel(clean), np.size(clean)
    if sets := repeats // (2 * n_rows):
        draws = np.vstack([np.linalg.qr(rng.normal(size=(n_rows, n_rows)))[0] for _ in range(sets)])
        draws *= np.sqrt(n_rows)
    else:
        draws = rng.normal(size=(repeats // 2, n_rows))
    predictions = np.array(
        [np.ravel(predict(clean + sign * noise * draw)) for draw in draws for sign in (1, -1)]
    )
    bias_squared = float(np.mean((predictions.mean(axis=0) - np.ravel(truth)) ** 2))
    variance = float(predictions.var(axis=0).mean())
    note = f"From {len(predictions)} fits to the true function with fresh noise."
    return BiasVariance(bias_squared + variance + noise**2, bias_squared, variance, noise**2, note)
