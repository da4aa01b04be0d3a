"""taut.fit and taut.evaluate."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import taut
from taut.evaluation import Layout, hold_out

rng = np.random.default_rng(1)
X = rng.normal(size=(200, 3)) * [1, 10, 100]
Y = X @ [1, 0.2, 0.03] + rng.normal(size=200)


def table(y, **columns):
    return pl.DataFrame({"a": X[:, 0], "b": X[:, 1], **columns, "y": y})


def test_a_table_study_finds_the_truth(priced):
    coef = dict(zip(priced.model.encoding.names, priced.model.coef[0], strict=True))
    assert coef["size"] == pytest.approx(10, abs=0.3)
    assert coef["region = North"] - coef["region = South"] == pytest.approx(400, abs=25)
    assert priced.test["rmse"].low < 55 < priced.baseline["rmse"].low
    assert priced.certificate.converged
    assert priced.rows == {"train": 300, "test": 0, "dropped": 0, "nested": 300}
    assert list(priced.columns.values()) == ["ignored", "date", "category", "number", "number", "text"]


def test_arrays_match_a_scikit_learn_pipeline():
    study = taut.fit(X[:150], Y[:150], test=(X[150:], Y[150:]), alpha=0.1)
    reference = make_pipeline(StandardScaler(), Ridge(alpha=15)).fit(X[:150], Y[:150])
    np.testing.assert_allclose(study.model.predict(X), reference.predict(X))
    assert study.test["r2"].value == pytest.approx(reference.score(X[150:], Y[150:]))
    assert study.baseline["mae"].value == pytest.approx(np.abs(Y[150:] - Y[:150].mean()).mean())


def test_nothing_is_learned_from_test_rows(orders):
    held_out = hold_out(len(orders), None, Layout(), 0)[1]
    changes = {"size": 1e6, "region": "Mars", "note": "wholly new words", "income": None, "price": -5.0}
    changed = orders.with_columns(orders[name].clone().scatter(held_out, v) for name, v in changes.items())
    before, after = (taut.fit(data, "price", nested=False).model for data in (orders, changed))
    assert before.encoding == after.encoding
    assert before.alpha == after.alpha
    np.testing.assert_array_equal(before.coef, after.coef)


def test_noise_scores_at_chance():
    noise = np.random.default_rng(0)
    auc = taut.fit(noise.normal(size=(300, 60)), noise.integers(0, 2, 300)).test["auc"]
    assert auc.low < 0.5 < auc.high


def test_evaluate_repeats_the_test(orders):
    priced = taut.fit(orders, "price", nested=False)
    again = taut.evaluate(priced.model, orders[hold_out(len(orders), None, Layout(), 0)[1]])
    assert (again.test, again.baseline) == (priced.test, priced.baseline)


@pytest.mark.parametrize(
    ("y", "options", "classes"),
    [
        (Y, {}, None),
        (np.sign(Y), {}, [-1, 1]),
        (Y > 0, {}, [False, True]),
        (np.arange(200) % 4, {}, [0, 1, 2, 3]),
        (np.arange(200) % 4, {"loss": "squared"}, None),
        (np.arange(200) % 6 + 3, {}, None),
        (np.arange(200) % 3 + 5, {"task": "classification"}, [5, 6, 7]),
        (["EU", "NA", "APAC", "EU"] * 50, {}, ["APAC", "EU", "NA"]),
        (["yes", "no"] * 98 + ["NA", "NA", "YES", "No"], {}, ["no", "yes"]),
        (["m²", " ½  cup"] * 100, {}, ["m²", "½  cup"]),
        (["1", "2"] * 95 + ["3+"] * 10, {}, ["1", "2", "3+"]),
        (["a", "b"] * 99 + ["a", "lone"], {}, ["a", "b", "lone"]),
    ],
)
def test_tasks_and_classes(y, options, classes):
    found = taut.fit(table(y), "y", alpha=0.1, **options).model.classes
    assert repr(None if found is None else found.tolist()) == repr(classes)


def test_a_code_in_the_target_stops_the_run():
    data = table(np.where(np.arange(200) < 6, -999, Y))
    with pytest.raises(taut.DataError, match=r"--missing=-999.*--not-missing=-999"):
        taut.fit(data, "y")
    assert taut.fit(data, "y", missing=-999, alpha=1).rows["dropped"] == 6
    assert taut.fit(data, "y", not_missing=-999, alpha=1).rows["dropped"] == 0


def test_a_weight_of_two_is_a_repeated_row_and_zero_a_removed_one():
    data, weights = table(Y), np.arange(200) % 3
    weighted = taut.fit(data.with_columns(w=weights), "y", weight="w", test=data.with_columns(w=1), alpha=0.1)
    repeated = taut.fit(data[np.repeat(np.arange(200), weights)], "y", test=data, alpha=0.1)
    np.testing.assert_allclose(weighted.model.coef, repeated.model.coef)
    assert weighted.rows["dropped"] == 67


def test_huber_takes_beta_from_the_residuals_despite_outliers():
    y = 1000 * (Y + 200 * (np.arange(200) % 25 == 0))
    study = taut.fit(X, y, loss="huber")
    assert 900 < study.to_dict()["beta"] < 2200
    np.testing.assert_allclose(study.model.coef[0], [1000, 200, 30], rtol=0.25)


@pytest.mark.parametrize(
    ("y", "leak"),
    [(Y, 3 * Y + 1), (Y > 0, Y), (Y > 0, np.where(Y > 0, "paid", "open")), (np.sort(Y > 0), np.sort(Y))],
)
def test_a_giveaway_is_reported(y, leak):
    study = taut.fit(table(y, leak=leak, coarse=np.arange(200) % 2), "y", alpha=0.1)
    assert [text.split("'")[1] for text in study.warnings if "gives the target away" in text] == ["leak"]


def test_rows_on_both_sides_are_reported():
    data = table(Y, kind=["p", "q"] * 100)
    assert "20 of 70 test rows also occur" in str(taut.fit(data[:150], "y", test=data[130:], alpha=1))
    assert not taut.fit(data[:150], "y", test=data[150:], alpha=1).warnings


def test_a_class_that_only_the_test_rows_have_counts_as_an_error():
    data = table(np.where(X[:, 0] > 0, "up", "down"))
    study = taut.fit(
        data[:190], "y", test=data[190:].with_columns(data["y"][190:].scatter(0, "new")), alpha=1e-4
    )
    assert study.test["accuracy"].value == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((table(Y, price=Y), "prise"), {}, taut.DataError, "Did you mean 'price'"),
        ((table(Y),), {}, taut.UsageError, "--target"),
        ((table(Y), "y"), {"alhpa": 1}, taut.UsageError, "alhpa"),
        ((table(Y), "y"), {"quantile": 0.9}, taut.UsageError, "loss 'quantile'"),
        ((table(Y), "y"), {"roles": {"a": "numeric"}}, taut.UsageError, "no role"),
        ((table(Y), "y"), {"drop": ["a", "b"]}, taut.DataError, "No column is left"),
        ((table(Y), "y"), {"weight": "a"}, taut.DataError, "Weights must be"),
        ((table(Y), "y"), {"loss": "logistic"}, taut.DataError, "200 different values"),
        ((table(["a", "b"] * 100), "y"), {"task": "regression"}, taut.DataError, "should hold numbers"),
        ((table(["a"] * 200), "y"), {}, taut.DataError, "one class"),
        ((table(["Europe", "NA"] * 100), "y"), {}, taut.DataError, "--not-missing NA"),
        ((table(Y)[:5], "y"), {}, taut.DataError, "Only 5 rows"),
        ((X, Y[1:]), {}, taut.DataError, "one value for each"),
        ((np.where(np.arange(200)[:, None] == 7, np.nan, X), Y), {}, taut.DataError, "Row 7"),
    ],
)
def test_mistakes_are_named(arguments, options, error, message):
    with pytest.raises(error, match=message):
        taut.fit(*arguments, **options)


def test_adult(shared):
    study = taut.fit(shared / "data/adult.csv.gz", "income", alpha=1e-4)
    assert study.certificate.converged
    assert study.test["auc"].value > 0.9
