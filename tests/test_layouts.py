"""Fortran order and numeric dataframes, which have quick paths of their own."""

import numpy as np
import pandas as pd
import pytest

import taut
from taut.matrix.dense import Dense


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
