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


def test_the_model_of_a_numeric_frame_goes_by_name(tmp_path):
    fitted = taut.LinearRegressor(alpha=0.1).fit(ONE_HOT, Y)
    fitted.model_.save(tmp_path / "model")
    model, expected = taut.load(tmp_path / "model"), fitted.predict(ONE_HOT)
    ONE_HOT.iloc[:, ::-1].assign(extra="a").to_csv(path := tmp_path / "rows.csv", index=False)
    for rows in (ONE_HOT.iloc[:, ::-1], ONE_HOT.to_numpy(), path):
        np.testing.assert_allclose(model.predict(rows), expected)
    assert model.predict(ONE_HOT.iloc[0].to_dict()) == pytest.approx(expected[0])
    assert model.names == list(ONE_HOT)
    with pytest.raises(ValueError, match="no column 'x'"):
        model.predict(ONE_HOT.rename(columns={"x": "other"}))


def test_a_stream_warns_of_levels_that_its_first_batch_lacked():
    first = (FRAME["kind"] != "c").to_numpy()
    streaming = taut.LinearRegressor(solver="sgd").partial_fit(FRAME[first], Y[first])
    with pytest.warns(UserWarning, match="'kind' holds values"):
        streaming.partial_fit(FRAME, Y)
