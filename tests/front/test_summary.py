"""Standard errors against statsmodels and NIST, and the cases that have none."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import taut

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 3)) * [1, 30, 0.01] + [0, 2000, 0]
A, Z = sm.add_constant(X), X @ [1, 0.02, 50] - 40
Y, YES = Z + rng.standard_t(5, 400), 1 * (Z + rng.logistic(size=400) > 0)
GROUPS, COUNTS = rng.integers(0, 40, 400), rng.integers(0, 4, 400)
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": GROUPS}, "use_t": True}


def summary(estimator, X, y, *weights, **options):
    return estimator.fit(X, y, *weights).summary(X, y, *weights, **options)


def assert_matches(ours, theirs):
    expected = np.column_stack([theirs.params, theirs.bse, theirs.conf_int(), theirs.pvalues])
    np.testing.assert_allclose(ours["coef", "std_error", "low", "high", "p_value"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [({}, {}), ({"robust": True}, {"cov_type": "HC1", "use_t": True}), ({"groups": GROUPS}, CLUSTERED)],
)
def test_least_squares(ours, theirs):
    found = summary(taut.LinearRegressor(), X, Y, **ours)
    assert found["term"].to_list() == ["intercept", "x0", "x1", "x2"]
    assert_matches(found, sm.OLS(Y, A).fit(**theirs))


@pytest.mark.parametrize(
    ("ours", "theirs"), [({}, {}), ({"robust": True}, {"cov_type": "HC0"}), ({"groups": GROUPS}, CLUSTERED)]
)
def test_logistic_is_a_labelled_unpenalised_refit(ours, theirs):
    found = summary(taut.LinearClassifier(alpha=0.1), X, YES, **ours)
    assert_matches(found, sm.Logit(YES, A).fit(disp=0, **theirs))
    np.testing.assert_allclose(found["odds_ratio"], np.exp(found["coef"]))
    assert all("unpenalised refit" in note for note in found["note"])


def test_softmax_is_against_the_first_class():
    y = np.digitize(Z + np.random.default_rng(1).logistic(size=400), [-1, 1])
    found, theirs = summary(taut.LinearClassifier(), X, y), sm.MNLogit(y, A).fit(disp=0)
    np.testing.assert_allclose(
        found["coef", "std_error"], np.c_[theirs.params.T.flat, theirs.bse.T.flat], rtol=1e-6
    )
    assert found["outcome"].unique().sort().to_list() == ["1 over 0", "2 over 0"]


def test_whole_weights_are_repeats_and_others_are_sampling_weights():
    rows = np.repeat(np.arange(400), COUNTS)
    assert_matches(summary(taut.LinearRegressor(), X, Y, COUNTS), sm.OLS(Y[rows], A[rows]).fit())
    repeated = sm.Logit(YES[rows], A[rows]).fit(disp=0, cov_type="HC0")
    assert_matches(summary(taut.LinearClassifier(), X, YES, COUNTS, robust=True), repeated)
    sampled = sm.WLS(Y, A, COUNTS + 0.1).fit(cov_type="HC1", use_t=True)
    assert_matches(summary(taut.LinearRegressor(), X, Y, COUNTS + 0.1), sampled)


@pytest.mark.parametrize(("loss", "robust"), [("huber", False), ("absolute", False), ("absolute", True)])
def test_intervals_of_other_losses_cover(loss, robust):
    rng, hits = np.random.default_rng(0), []
    for _ in range(60):
        x = rng.normal(size=(200, 3))
        found = summary(taut.LinearRegressor(loss), x, x.sum(axis=1) + rng.standard_t(3, 200), robust=robust)
        hits += list((found["low"][1:] < 1) & (found["high"][1:] > 1))
    assert np.mean(hits) == pytest.approx(0.95, abs=0.04)


@pytest.mark.parametrize(
    ("name", "degree"),
    {"norris": 1, "pontius": 2, "noint1": 1, "filip": 10, "longley": 1, "wampler3": 5, "wampler5": 5}.items(),
)
def test_nist(shared, name, degree):
    path = shared / f"data/nist_{name}.dat"
    certified = np.array(re.findall(r"(?m)^\s*B\d+\s+(\S+)\s+(\S+)\s*$", path.read_text()), dtype=float)
    data = np.loadtxt(path, skiprows=60)
    powers = np.hstack([data[:, 1:] ** k for k in range(1, degree + 1)])
    found = summary(taut.LinearRegressor(fit_intercept=name != "noint1"), powers, data[:, 0])
    np.testing.assert_allclose(found["std_error"], certified[:, 1], rtol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "X", "y", "why"),
    [
        (taut.LinearRegressor(alpha=0.1, l1_ratio=0.5), X, Y, "L1 chose"),
        (taut.LinearClassifier(class_weight="balanced"), X, YES, "class weights"),
        (taut.LinearClassifier("hinge"), X, YES, "this loss"),
        (taut.LinearClassifier(multiclass="ovo"), X, GROUPS % 3, "one-against-one"),
        (taut.LinearClassifier(), X, Z > 0, "separable"),
        (taut.LinearRegressor(alpha=1), rng.normal(size=(20, 50)), Y[:20], "wide"),
        (taut.LinearClassifier(), rng.normal(size=(400, 100)), YES, "wide"),
        (taut.LinearRegressor("absolute"), X, YES * (GROUPS < 9), "tied"),
    ],
)
def test_no_invalid_interval_is_given(estimator, X, y, why):
    found = summary(estimator, X, y)
    assert found["std_error"].count() == found["low"].count() == found["p_value"].count() == 0
    assert all(why in note for note in found["note"])
    assert found["coef"][1] == estimator.coef_.flat[0]


def test_only_the_collinear_terms_lose_their_intervals():
    found = summary(taut.LinearRegressor(), np.c_[X, 1e6 * X[:, 0], np.zeros(400)], Y)
    assert ["collinear" in note for note in found["note"]] == [False, True, False, False, True, True]
    np.testing.assert_allclose(found["std_error"].drop_nulls(), sm.OLS(Y, A).fit().bse[[0, 2, 3]], rtol=1e-6)


def test_only_the_diverging_term_loses_its_interval():
    certain = (YES == 1) & (GROUPS < 4)
    found = summary(taut.LinearClassifier(), np.c_[X, certain], YES)
    assert found["low"][4] is None
    assert "diverges" in found["note"][4]
    assert_matches(found[:4], sm.Logit(YES[~certain], A[~certain]).fit(disp=0))


def test_a_sandwich_gives_no_interval_for_one_groups_own_term():
    found = summary(taut.LinearRegressor(), np.c_[X, GROUPS == 0], Y, groups=GROUPS)
    assert found["low"].is_null().to_list() == [False] * 4 + [True]


def test_levels_are_shown_against_the_commonest():
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.array(list("abbc"))[COUNTS], "y": Y, "site": GROUPS})
    theirs = smf.ols("y ~ 1 + C(kind, Treatment('b')) + x", frame)
    inputs = frame[["kind", "x"]]
    study = taut.fit(frame[["kind", "x", "y", "site"]], "y", group="site", refit=True)
    for found, expected in [
        (study.summary(), theirs.fit(**CLUSTERED)),
        (summary(taut.LinearRegressor(), inputs, Y), theirs.fit()),
    ]:
        assert found.row(2) == ("kind = b", 0, None, None, None, None, "reference level")
        assert_matches(found.drop_nulls(), expected)


def test_without_intervals_levels_still_add_up_to_the_prediction():
    frame = pd.DataFrame({"kind": np.array(list("abbc"))[COUNTS], "y": Y + COUNTS})
    study = taut.fit(frame, "y", alpha=0.01, l1_ratio=0.5)
    intercept, *levels = study.summary()["coef"]
    np.testing.assert_allclose(np.add(intercept, levels), study.model.predict({"kind": list("abc")}))
