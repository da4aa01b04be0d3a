"""The verdict, learning curves, bias and variance, and temperature."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

import taut

rng = np.random.default_rng(3)
X, NOISE = rng.normal(size=(1500, 60)), rng.normal(size=1500)


@pytest.mark.parametrize(
    ("X", "y", "options", "fit", "more_rows_help"),
    [
        (X[:, :3], X[:, 0] + NOISE, {}, "neither", False),
        (X[:, :3], X[:, 0] + NOISE > 0, {}, "neither", False),
        (X[:, :3], X[:, 0], {}, "neither", False),
        (
            X[:, :3],
            X[:, 0] + NOISE * np.exp(X[:, 1] / 9),
            {"loss": "quantile", "quantile": 0.9, "alpha": 0},
            "neither",
            False,
        ),
        (X[:, :3], X[:, 0] + X[:, 1] ** 2 + NOISE, {}, "underfitting", False),
        (X[:, :3], X[:, 0] + X[:, 1] ** 2 + NOISE, {"degree": 2}, "neither", False),
        (X[:, :3], X[:, 0] * X[:, 1] > 0, {}, "underfitting", False),
        (X[:, :3], X[:, 0] + NOISE, {"alpha": 5}, "underfitting", False),
        (X[:100], X[:100, 0] + NOISE[:100], {"alpha": 1e-6}, "overfitting", True),
    ],
)
def test_verdicts(X, y, options, fit, more_rows_help):
    verdict = taut.fit(X, y, **options).verdict
    assert (verdict.fit, verdict.more_rows_help) == (fit, more_rows_help)


def test_a_linear_model_underfits_letters(shared):
    assert taut.fit(shared / "data/letter.csv.gz", "lettr", alpha=1e-3).verdict.fit == "underfitting"


def test_drift_is_not_called_overfitting():
    verdict = taut.fit(X[:, :3], X[:, 0] + NOISE + 3 * (np.arange(1500) > 1200), time=np.arange(1500)).verdict
    assert (verdict.fit, verdict.more_rows_help) == ("neither", False)
    assert "may differ" in verdict.text


def test_noise_does_not_beat_the_baseline():
    assert not taut.fit(X[:200], NOISE[:200]).verdict.beats_baseline


def test_the_learning_curve_of_least_squares_follows_theory():
    rows = np.array([120, 300, 1200])
    curve = taut.learning_curve(LinearRegression(), X, NOISE / NOISE.std(), rows)
    np.testing.assert_array_equal(curve.rows, rows)
    np.testing.assert_allclose(curve.training**2, 1 - 61 / rows, rtol=0.15)
    np.testing.assert_allclose(curve.validation**2, 1 + 61 / (rows - 62), rtol=0.15)


def test_a_tree_learns_noise_by_heart():
    curve = taut.learning_curve(DecisionTreeClassifier(), X[:400, :2], NOISE[:400] > 0)
    assert (curve.training == 0).all()
    assert curve.validation == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(("n", "tolerance"), [(20, 1e-9), (150, 0.15)])
def test_bias_and_variance_match_ridges_closed_form(n, tolerance):
    x, new, w = X[:n, :5], X[-50:, :5], np.arange(5.0)
    smoother = new @ np.linalg.solve(x.T @ x + 7 * np.eye(5), x.T)
    found = taut.bias_variance(Ridge(7, fit_intercept=False), x, lambda x: x @ w, noise=2, X_test=new)
    assert found.bias_squared == pytest.approx(np.mean((smoother @ x @ w - new @ w) ** 2))
    assert found.variance == pytest.approx(4 * np.square(smoother).sum() / 50, rel=tolerance)
    assert found.error == pytest.approx(found.bias_squared + found.variance + 4)


def test_resampling_cannot_tell_bias_from_noise():
    found = taut.bias_variance(LinearRegression(), X[:300, :9], NOISE[:300], repeats=100)
    assert found.variance == pytest.approx(10 / 300, rel=0.35)
    assert found.bias_squared == pytest.approx(1, rel=0.2)
    assert found.noise is None
    assert "cannot be told apart" in found.note


def test_softmax_and_temperature():
    np.testing.assert_allclose(taut.softmax(X[:9, :4], 2.5), softmax(X[:9, :4] / 2.5, axis=1))
    assert taut.softmax([1e308, -1e308, 1e308], 1e-9).tolist() == [0.5, 0, 0.5]
    assert taut.softmax([1e15 + 1, 1e15]) == pytest.approx(softmax([1, 0]))
    assert taut.softmax([np.inf, 0]).tolist() == [1, 0]
    with pytest.raises(taut.UsageError, match="temperature"):
        taut.softmax([1, 2], 0)
    fitted = taut.LinearClassifier().fit(X[:99, :3], np.arange(99) % 3)
    expected = softmax(fitted.decision_function(X[:9, :3]) / 0.1, axis=1)
    np.testing.assert_allclose(fitted.predict_proba(X[:9, :3], temperature=0.1), expected)
