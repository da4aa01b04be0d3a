"""Splits, leaks, and what a study chooses."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.metrics import confusion_matrix

import taut
from taut.evaluation import Folds, Layout, hold_out

rng = np.random.default_rng(2)
X = rng.normal(size=(600, 3))
Y = X @ [2, -1, 0.5] + rng.normal(size=600)
TABLE = pl.DataFrame(
    {"a": X[:, 0], "b": np.where(X[:, 1] > 1, np.nan, X[:, 1]), "k": list("pqr") * 200, "y": Y}
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 999), st.integers(2, 8), st.booleans(), st.booleans())
def test_folds_keep_groups_whole_and_the_past_first(seed, count, grouped, timed):
    rng = np.random.default_rng(seed)
    groups, times, codes = rng.integers(0, 30, 60), rng.integers(0, 9, 60), rng.integers(0, 3, 60)
    folds = list(Folds(60, count, codes, Layout(groups if grouped else None, times if timed else None), seed))
    for fitted, held_out in folds:
        assert not set(fitted) & set(held_out)
        assert not (grouped and set(groups[fitted]) & set(groups[held_out]))
        assert not timed or (times[fitted].max() < times[held_out]).all()
    assert timed or sorted(np.concatenate([held_out for _, held_out in folds])) == list(range(60))


@pytest.mark.parametrize(
    "options", [{"degree": "auto"}, {"loss": "auto"}, {"loss": "hinge"}, {"time": np.arange(600)}]
)
def test_changing_the_test_rows_changes_no_part_of_the_model(options, tmp_path):
    classifies = options.get("loss") == "hinge"
    data = TABLE.with_columns(y=Y > 0) if classifies else TABLE
    held_out = hold_out(600, 1 * (Y > 0) if classifies else None, Layout(None, options.get("time")), 0)[1]
    changes = {"a": 99.0, "b": -7.0, "k": "new"} | ({} if classifies else {"y": 0.0})
    changed = data.with_columns(data[name].clone().scatter(held_out, v) for name, v in changes.items())
    for name, rows in {"before": data, "after": changed}.items():
        taut.fit(rows, "y", **options).model.save(tmp_path / name)
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_groups_stop_a_model_from_recognising_rows():
    patients = np.repeat(np.arange(100), 6)
    rows = np.random.default_rng(0).normal(size=(100, 150))[patients]
    random, grouped = (taut.fit(rows, patients % 2, group=g, alpha=0.01) for g in (None, patients))
    assert random.test["auc"].low > 0.9
    assert grouped.test["auc"].low < 0.5 < grouped.test["auc"].high


def test_a_group_column_is_no_feature_and_evaluate_remembers_it():
    data = TABLE.with_columns(site=np.arange(600) // 20, y=Y + 3 * np.sin(np.arange(600) // 20))
    model = taut.fit(data, "y", group="site", alpha=0.01).model
    assert model.origin.roles["site"] == "ignored"
    grouped, plain = (taut.evaluate(model, rows).test["mae"] for rows in (data, data.drop("site")))
    assert grouped.high - grouped.low > 1.5 * (plain.high - plain.low)


def test_given_rows_that_break_the_rule_are_reported():
    groups = np.arange(600) // 20
    study = taut.fit(X[:410], Y[:410], group=groups[:410], test=(X[410:], Y[410:], groups[410:]), alpha=0.1)
    assert "10 test rows are in groups that training has too" in study.warnings[0]
    timed = TABLE.with_columns(day=groups)
    assert "10 test rows are no later" in str(
        taut.fit(timed[:410], "y", time="day", test=timed[410:], alpha=1)
    )


def test_time_tests_on_the_latest_rows_however_dates_are_spelt():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        order := np.random.default_rng(0).permutation(600), "D"
    )
    study = taut.fit(TABLE.with_columns(day=pl.Series(list(days.strftime("%d/%m/%Y")))), "y", time="day")
    np.testing.assert_array_equal(study.forecast.truth, Y[order >= 480])


def test_validation_rows_choose_alpha_but_are_not_fitted():
    alphas, few, rest = [3.0, 0.3, 0.03, 0.003], (X[:12], Y[:12]), (X[12:400], Y[12:400])
    options = {"validation": rest, "test": (X[400:], Y[400:]), "alpha": alphas, "standardize": False}
    study = taut.fit(*few, **options)
    best = max((Ridge(12 * alpha).fit(*few) for alpha in alphas), key=lambda ridge: ridge.score(*rest))
    np.testing.assert_allclose(study.model.coef[0], best.coef_, rtol=1e-6)
    refitted = taut.fit(*few, refit=True, **options)
    np.testing.assert_allclose(refitted.model.coef[0], Ridge(600 * study.alpha).fit(X, Y).coef_, rtol=1e-6)
    assert refitted.test == study.test
    assert "refitted to all rows" in str(refitted)


def test_leave_one_out_matches_scikit_learn():
    alphas = np.array([1.0, 0.1, 0.01])
    study = taut.fit(X[:30], Y[:30], test=(X[30:], Y[30:]), cv="loo", alpha=alphas, standardize=False)
    reference = RidgeCV(29 * alphas, store_cv_results=True).fit(X[:30], Y[:30])
    np.testing.assert_allclose(
        2 * study.tuning.scores.mean(axis=0), reference.cv_results_.mean(axis=0), rtol=1e-3
    )


def test_nested_scores_are_those_of_a_study_on_each_fold():
    data = TABLE[:100]
    study, parts = taut.fit(data, "y"), Folds(100, 5, None, Layout(), 0)
    errors = [taut.fit(data[fitted], "y", test=data[rest]).test["mae"].value for fitted, rest in parts]
    assert study.test["mae"].value == pytest.approx(np.mean(errors))
    assert (study.method.test, study.model.origin.n_rows) == ("nested", 100)


def test_each_fold_fills_gaps_with_its_own_mean():
    data = TABLE[:60].with_columns(pl.col("b") ** 3)
    study = taut.fit(data, "y", test=TABLE[60:], alpha=[0.3, 0.1], standardize=False)
    for (fitted, rest), scores in zip(Folds(60, 5, None, Layout(), 0), study.tuning.scores, strict=True):
        alone = taut.fit(data[fitted], "y", test=data[rest], alpha=0.3, standardize=False)
        assert 2 * scores[0] == pytest.approx(alone.test["rmse"].value ** 2, rel=1e-4)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize("labels", [["a", "b"] * 19 + ["a", "lone"], ["a"] * 38 + ["b"] * 2])
def test_a_rare_class_gives_finite_scores(loss, labels):
    study = taut.fit(X[:40], labels, loss=loss)
    assert np.isfinite([[s.value, s.low, s.high] for s in study.test.values()]).all()
    assert study.confusion.sum() == 40


@pytest.mark.parametrize(
    "kind", [np.asarray, csr_array, lambda X: pl.DataFrame(X).with_columns(k=TABLE["k"])]
)
def test_degree_finds_a_cubic_and_ships_it(kind, tmp_path):
    y = X[:, 0] ** 3 - 3 * X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * (Y - X @ [2, -1, 0.5])
    study = taut.fit(rows := kind(X), y, degree="auto")
    assert study.model.degree == 3
    study.model.save(tmp_path / "model")
    predicted = taut.load(tmp_path / "model").predict(rows)
    assert np.std(predicted - y) < 0.32
    if hasattr(rows, "row"):
        assert study.model.predict(rows.row(5, named=True)) == pytest.approx(predicted[5])
    assert taut.fit(rows, Y, degree="auto").model.degree == 1


def test_compare_prefers_a_robust_loss_where_there_are_outliers():
    study = taut.compare(X, Y + 100 * (np.arange(600) % 20 == 0), scoring="mae", alpha=0.001)
    assert study.model.loss == study.ranking[0].loss != "squared"
    assert study.ranking[-1].loss == "squared"
    assert study.ranking[-1].behind.low > 0


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_margin_classifiers_are_calibrated(loss, tmp_path):
    rng = np.random.default_rng(0)
    chances = expit((x := rng.normal(size=(3000, 3))) @ [2, -1, 0] - 2)
    taut.fit(x, rng.random(3000) < chances, loss=loss, alpha=0.01).model.save(tmp_path / "model")
    assert np.abs(taut.load(tmp_path / "model").predict_proba(x)[:, 1] - chances).mean() < 0.02


@pytest.mark.parametrize("multiclass", ["joint", "ovr", "ovo"])
def test_calibrated_classes_agree_with_their_probabilities(multiclass):
    y = np.digitize(Y, [-1, 1])
    study = taut.fit(
        X[:400], y[:400], test=(X[400:], y[400:]), loss="hinge", multiclass=multiclass, alpha=0.01
    )
    predicted = study.model.predict(X[400:])
    np.testing.assert_array_equal(predicted, study.model.predict_proba(X[400:]).argmax(axis=1))
    np.testing.assert_array_equal(study.confusion, confusion_matrix(y[400:], predicted))
    assert study.test["log_loss"].high < study.baseline["log_loss"].low


def test_class_weights_still_move_a_calibrated_model():
    y, options = np.digitize(Y, [-1, 1]), {"loss": "hinge", "alpha": 0.1}
    plain, weighted = (taut.fit(X, y, class_weight={0: 0, 1: w}, **options).model for w in (1, 9))
    assert np.mean(weighted.predict(X) == 1) > np.mean(plain.predict(X) == 1) + 0.1


def test_calibration_is_not_fooled_by_separable_noise():
    noise = np.random.default_rng(0).normal(size=(100, 300))
    model = taut.fit(noise, np.arange(100) % 2, loss="hard_margin", nested=False).model
    assert model.predict_proba(noise).max() < 0.85


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"cv": 481}, taut.DataError, "481 folds need as many rows"),
        ({"cv": 4, "group": "k"}, taut.DataError, "4 folds need as many groups"),
        ({"group": np.zeros(600)}, taut.DataError, "too few groups"),
        ({"group": "k", "time": "a"}, taut.DataError, "--time alone"),
        ({"time": "k"}, taut.DataError, "'k'"),
        ({"time": "a", "cv": "loo"}, taut.UsageError, "past from the future"),
        ({"scoring": "f7"}, taut.UsageError, "no metric 'f7'"),
        ({"scoring": "auc"}, taut.UsageError, "scoring must be"),
        ({"degree": 0}, taut.UsageError, "degree must be"),
        ({"degree": 2, "drop": ["a", "b"]}, taut.DataError, "needs a number column"),
        ({"validation": TABLE, "cv": 3}, taut.UsageError, "place of folds"),
        ({"test": TABLE, "nested": True}, taut.UsageError, "--nested"),
    ],
)
def test_impossible_requests_are_named(options, error, message):
    with pytest.raises(error, match=message):
        taut.fit(TABLE, "y", **options)


def test_too_many_products_are_refused():
    with pytest.raises(taut.DataError, match="limits are 5,000 terms"):
        taut.fit(np.tile(X, 40), Y, degree=5)
