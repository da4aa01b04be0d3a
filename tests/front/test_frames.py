"""The estimators on dataframes with categorical columns."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score

import taut

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": rng.normal(size=200), "kind": pd.Categorical(rng.choice(list("abc"), 200))})
ONE_HOT = pd.get_dummies(FRAME, dtype=float)
Y = ONE_HOT.to_numpy() @ [1, 2, 0, -1] + rng.normal(size=200)


@pytest.mark.parametrize(
    "convert", [lambda f: f, lambda f: f.astype({"kind": str}), pl.from_pandas, pa.table]
)
def test_categories_are_indicators(convert):
    frame = convert(FRAME)
    ours, theirs = taut.LinearRegressor(alpha=0.1).fit(frame, Y), Ridge(20).fit(ONE_HOT, Y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_)
    np.testing.assert_allclose(ours.predict(frame), theirs.predict(ONE_HOT))


def test_a_classifier_ships_with_its_encoding(tmp_path):
    ours = taut.LinearClassifier().fit(FRAME, Y > 0)
    theirs = LogisticRegression(tol=1e-10).fit(ONE_HOT, Y > 0)
    np.testing.assert_allclose(
        ours.predict_proba(FRAME[["kind", "x"]]), theirs.predict_proba(ONE_HOT), atol=1e-5
    )
    ours.model_.save(tmp_path / "model")
    assert taut.load(tmp_path / "model").predict({"x": 3, "kind": "a"}).tolist() == [True]
    assert cross_val_score(ours, FRAME, Y > 0).mean() > 0.7


def test_an_unseen_level_gets_the_average_effect():
    fitted = taut.LinearRegressor(alpha=0.1).fit(FRAME, Y)
    with pytest.warns(UserWarning, match="not seen"):
        predicted = fitted.predict(FRAME.assign(kind="new"))
    assert predicted.mean() == pytest.approx(Y.mean())


def test_only_numbers_are_standardised():
    scale = np.array([FRAME["x"].std(ddof=0), 1, 1, 1])
    ours = taut.LinearRegressor(alpha=0.1, standardize=True).fit(FRAME, Y)
    np.testing.assert_allclose(ours.coef_, Ridge(20).fit(ONE_HOT / scale, Y).coef_ / scale)
