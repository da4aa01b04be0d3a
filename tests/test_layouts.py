"""Fortran order and numeric dataframes, which have quick paths of their own."""

import numpy as np
import pandas as pd
import pytest

import taut
from taut.matrix import as_matrix
from taut.matrix.dense import Dense
from taut.training import Settings
from taut.training.task import Task


@pytest.mark.parametrize(
    ("n", "d", "dtype"), [(1301, 5, "f8"), (521, 14, "f4"), (12, 2, "i2"), (1027, 3, "f8")]
)
def test_the_gram_matrix_of_columns(n, d, dtype):
    rng = np.random.default_rng(n)
    X, shift = np.asfortranarray(9 * rng.normal(size=(n, d)), dtype), rng.normal(size=d)
    weights, extra = rng.random(n - 5) * (np.arange(n - 5) % 4 > 0), rng.normal(size=(2, n - 5))
    if dtype != "i2":
        X[:3] = X[-2:] = np.nan  # Rows outside the block are never read.
    found = Dense(X, shift, intercept=True).block(slice(3, n - 2)).gram_with(weights, extra)
    design = np.column_stack([X[3:-2] - shift, np.ones(n - 5), extra.T])
    np.testing.assert_allclose(found, design.T * weights @ design, rtol=1e-12, atol=1e-10)


def test_a_numeric_dataframe_is_its_array_with_names():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=30), "b": rng.integers(9, size=30), "c": rng.random(30, "f4")})
    X, y = frame.to_numpy(float), rng.normal(size=30)
    named, plain = taut.LinearRegressor().fit(frame, y), taut.LinearRegressor().fit(X, y)
    assert named.feature_names_in_.tolist() == named.model_.columns == ["a", "b", "c"]
    np.testing.assert_allclose(named.predict(frame), plain.predict(X), rtol=1e-12)
    with pytest.raises(ValueError, match="same order"):
        named.predict(frame[["b", "a", "c"]])
    with pytest.warns(UserWarning, match="feature names"):
        named.predict(X)
    with pytest.warns(UserWarning, match="feature names"):
        plain.predict(frame)
    with pytest.raises(taut.DataError, match="NaN at row 0, column 'b'"):
        named.fit(frame.assign(b=np.nan), y)
    assert not hasattr(named.fit(pd.DataFrame(X), y), "feature_names_in_")


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("n", "d"), [(300, 30), (9000, 61), (4400, 120), (700, 801)])
@pytest.mark.parametrize("unit", [1.0, 1e-25, 1e25])
def test_a_gram_matrix_in_float32_is_right_to_its_precision(n, d, order, unit):
    rng = np.random.default_rng(d)
    X = np.asarray(rng.normal(size=(n, d)) * np.where(np.arange(d) == 3, unit, 1.0), order=order)
    weights = 1e-60 * rng.random(n) ** 4 * (rng.random(n) < 0.7)
    matrix = as_matrix(X, intercept=True)
    design = np.column_stack([X - matrix.shift, np.ones(n)])
    exact = design.T * weights @ design
    sizes = np.sqrt(exact.diagonal())
    error = (matrix.block(slice(0, n)).gram(weights, matrix.scales) - exact) / np.outer(sizes, sizes)
    assert np.abs(error).max() < 2e-6


def test_columns_of_long_rows_are_the_same_whatever_was_asked_before():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70, 8000)) + 100.0 * (np.arange(8000) % 2)
    matrix = as_matrix(X, intercept=True)
    for count in (300, 900, 0, 900, 900, 2000, 5):
        columns = np.sort(rng.choice(8000, count, replace=False))
        storage, lines = matrix.by_columns(columns)
        np.testing.assert_array_equal(storage.values[lines], (X - matrix.shift).T[columns].astype(np.float32))


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_columns_beyond_the_range_of_float32_are_copied_whole(scale):
    X = np.random.default_rng(0).normal(size=(70, 8000))
    X[:, 5] *= scale
    with np.errstate(over="ignore"):
        storage, lines = as_matrix(X, intercept=False).by_columns(np.arange(10))
    np.testing.assert_array_equal(storage.values[lines], X.T[:10])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_first_pass_measures_the_columns(order, weighted):
    rng = np.random.default_rng(0)
    X, weights = (
        np.asarray(rng.normal(size=(10_001, 53)), order=order),
        rng.random(10_001) if weighted else None,
    )
    problem = Task.of(X, X[:, 0], Settings("huber"), weights, None).parts()[0](1.0)
    problem.evaluate(problem.zeros())
    expected = np.sqrt(np.average((X - problem.matrix.shift) ** 2, axis=0, weights=weights))
    np.testing.assert_allclose(vars(problem)["scales"], np.append(expected, 1.0), rtol=1e-12)
