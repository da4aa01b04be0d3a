"""The routes that only large sparse inputs take, on inputs small enough for CVXPY."""

import numpy as np
import pytest
from reference import REGRESSION, objective, optimum
from scipy import sparse

import taut


@pytest.fixture(autouse=True)
def always_compiled(monkeypatch):
    monkeypatch.setattr("taut.matrix.COMPILED_ENTRIES", 0)


def documents(loss, shape=(330, 450), classes=2, **options):
    """An estimator, rows of about unit length, targets with unequal classes, and weights with some zeros."""
    rng = np.random.default_rng(0)
    X = 0.4 * sparse.random_array(shape, density=15 / shape[1], format="csr", rng=rng)
    y = X @ rng.normal(size=shape[1]) + 0.3 * rng.normal(size=shape[0]) + 0.5
    weights = rng.integers(4, size=shape[0]).astype(float)
    if loss in REGRESSION:
        return taut.LinearRegressor(loss, **options), X, y, weights
    edges = np.quantile(y, np.linspace(0, 1, classes + 1)[1:-1] ** 1.5)
    return taut.LinearClassifier(loss, **options), X, np.digitize(y, edges), weights


def assert_truly_certified(estimator, X, y, weights):
    certificate, least = estimator.fit(X, y, weights).certificate_, optimum(estimator, X, y, weights)
    assert certificate.converged
    assert certificate.objective == pytest.approx(objective(estimator, X, y, weights), rel=1e-12)
    assert certificate.objective * (1 - certificate.gap) <= least * (1 + 1e-12)
    assert certificate.objective == pytest.approx(least, rel=2 * estimator.tol + 1e-8)


@pytest.mark.parametrize(("alpha", "intercept"), [(10.0, True), (1.0, True), (2.0, False)])
@pytest.mark.parametrize("loss", ["squared", "huber", "logistic", "squared_hinge"])
def test_a_strong_penalty_takes_few_passes(loss, alpha, intercept):
    estimator, *data = documents(loss, alpha=alpha, fit_intercept=intercept)
    assert_truly_certified(estimator, *data)
    assert estimator.n_passes_ <= 3


@pytest.mark.parametrize(("alpha", "intercept"), [(1.0, False), (3e-3, False), (3e-4, False), (3e-4, True)])
def test_a_hinge_reports_the_slack_and_the_support_of_its_coefficients(alpha, intercept):
    estimator, X, y, weights = documents("hinge", alpha=alpha, fit_intercept=intercept)
    assert_truly_certified(estimator, X, y, weights)
    slack = np.maximum(1 - (2 * y - 1) * estimator.decision_function(X), 0)
    np.testing.assert_allclose(estimator.slack_, slack, atol=1e-12)
    np.testing.assert_allclose(estimator.dual_coef_ @ estimator.support_vectors_, estimator.coef_, atol=5e-3)


@pytest.mark.parametrize(
    ("loss", "classes", "l1_ratio"),
    [
        ("squared", 2, 1.0),
        ("logistic", 2, 1.0),
        ("huber", 2, 0.9),
        ("logistic", 3, 1.0),
        ("squared_hinge", 3, 1.0),
    ],
)
def test_sweeps_of_columns_reach_the_optimum_under_a_weak_l1_penalty(loss, classes, l1_ratio):
    estimator, *data = documents(loss, classes=classes, alpha=1e-4, l1_ratio=l1_ratio)
    assert_truly_certified(estimator, *data)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_common_words_under_a_joint_l1_penalty(loss, intercept):
    """They are non-zero in most classes, which then move together."""
    options = {"alpha": 2e-3, "l1_ratio": 0.9, "fit_intercept": intercept}
    estimator, X, y, weights = documents(loss, (120, 900), classes=5, **options)
    common = np.random.default_rng(1).random((120, 3)) + 0.2 * y[:, None] ** [0.5, 1, 1.2]
    assert_truly_certified(estimator, sparse.hstack([common, X], format="csr"), y, weights)


def test_a_lasso_that_nearly_interpolates():
    assert_truly_certified(*documents("squared", (200, 900), alpha=1e-4, l1_ratio=1.0))


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_huge_entry_that_leaves_a_fit_unproven_is_named(l1_ratio):
    estimator, X, y, _ = documents("logistic", alpha=1e-3, l1_ratio=l1_ratio)
    X.data[X.indptr[5]] = 1e200
    with pytest.raises(taut.DataError, match=r"1e\+200.*row 5"):
        estimator.fit(X, y)


@pytest.mark.parametrize(
    ("loss", "classes", "stored"),
    [
        ("absolute", 2, sparse.csr_array),
        ("hinge", 5, sparse.csr_array),
        ("hinge", 5, sparse.csr_array.toarray),
    ],
)
def test_momentum_ends_an_ascent_that_crawls(loss, classes, stored, monkeypatch):
    """Without it, the absolute loss is unproven after 10,000 passes."""
    monkeypatch.setattr("taut.solvers.choose._dual_epochs", lambda *_: np.inf)
    estimator, X, y, weights = documents(loss, (330, 200), classes, alpha=2e-5)
    X.data[X.indices == 3] *= 100 if classes > 2 else 1  # A column that is given less leeway.
    assert_truly_certified(estimator, stored(X), y, weights)
