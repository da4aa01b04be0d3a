"""Problems far from the usual, which must be certified in a modest number of passes."""

import numpy as np
import pytest
from reference import objective, optimum
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Ridge

import taut

REGRESSION = ("squared", "huber", "absolute")


def targets(loss, X, noise=1.0):
    rng = np.random.default_rng(1)
    scores = X @ rng.normal(size=X.shape[1])
    y = 3.0 + scores / scores.std() + noise * rng.standard_t(3, X.shape[0])
    return y if loss in REGRESSION else y > 3.3


def estimator_for(loss, **options):
    return (taut.LinearRegressor if loss in REGRESSION else taut.LinearClassifier)(loss, **options)


def fitted(loss, X, noise=1.0, **options):
    return estimator_for(loss, **options).fit(X, targets(loss, X, noise))


def words(n_rows, n_columns, each):
    rng = np.random.default_rng(0)
    X = sparse.random_array((n_rows, n_columns), density=each / n_columns, format="csr", rng=rng)
    return X / np.sqrt(each)


@pytest.mark.parametrize("loss", [*REGRESSION, "logistic", "hinge", "squared_hinge"])
@pytest.mark.parametrize(("alpha", "most_passes"), [(1e-10, 300), (10.0, 15)])
def test_wide_sparse_rows_under_an_extreme_penalty(loss, alpha, most_passes):
    estimator = fitted(loss, words(7000, 30_000, 80), alpha=alpha)
    assert estimator.certificate_.converged
    # A strong penalty leaves the whole larger class at the hinge's kink.
    assert estimator.n_passes_ <= (300 if loss == "hinge" else most_passes)


def test_a_lasso_with_as_many_coefficients_as_rows():
    X = np.random.default_rng(0).normal(size=(200, 1000))
    estimator = fitted("squared", X, noise=10.0, alpha=0.01, l1_ratio=1.0)
    assert estimator.certificate_.converged
    assert 190 <= np.count_nonzero(estimator.coef_) < 200
    assert estimator.n_passes_ <= 25


@pytest.mark.parametrize(
    ("loss", "alpha", "l1_ratio"), [("logistic", "auto", 0), ("hinge", None, 0), ("squared", 1e-3, 1)]
)
def test_empty_columns_change_nothing(loss, alpha, l1_ratio):
    X = words(600, 2000, 30)
    used = np.sort(np.random.default_rng(0).choice(1 << 20, 2000, replace=False))
    hashed = sparse.csr_array((X.data, used[X.indices], X.indptr), shape=(600, 1 << 20))
    narrow = fitted(loss, X, alpha=alpha, l1_ratio=l1_ratio)
    y = targets(loss, X)
    wide = clone(narrow).fit(hashed, y)
    assert wide.certificate_.converged
    assert wide.certificate_.objective == pytest.approx(narrow.certificate_.objective, rel=2e-6)
    assert not np.delete(wide.coef_, used, axis=-1).any()


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("loss", [*REGRESSION, "logistic", "hinge"])
@pytest.mark.parametrize("shape", [(7000, 30_000), (7000, 200)])
def test_a_bad_entry_of_a_large_sparse_matrix_is_named(shape, loss, l1_ratio, value):
    X = words(*shape, 80)
    y = targets(loss, X)
    X.data[X.indptr[4321]] = value
    with pytest.raises(taut.DataError, match="at row 4321"):
        estimator_for(loss, alpha=1e-3, l1_ratio=l1_ratio).fit(X, y)


def test_a_sparse_model_of_many_classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 20)) + rng.normal(size=(3000, 1))
    y = np.argmax(X @ rng.normal(size=(20, 160)) / 4 + rng.gumbel(size=(3000, 160)), axis=1)
    estimator = taut.LinearClassifier(alpha=1e-3, l1_ratio=1.0).fit(X, y)
    assert estimator.certificate_.converged
    pulls = (estimator.predict_proba(X) - (y[:, None] == estimator.classes_)).T @ X / len(X)
    assert np.abs(pulls).max() <= 1.001e-3
    assert not estimator.coef_[np.abs(pulls) < 0.999e-3].any()


@pytest.mark.parametrize("largest", [1.0, 1e9])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_wide_path_scores_as_separate_fits_do(loss, largest):
    X = np.random.default_rng(0).normal(size=(120, 900)) * np.r_[largest, np.ones(899)]
    y, alphas, (kept, held_out) = targets(loss, X[:, 1:10]), [10.0, 1.0, 0.1], np.split(np.arange(120), [90])
    tuned = estimator_for(loss, alpha=alphas, cv=[(kept, held_out)]).fit(X, y)
    for alpha, score in zip(alphas, tuned.cv_scores_[0], strict=True):
        z = estimator_for(loss, alpha=alpha).fit(X[kept], y[kept]).model_.decision_function(X[held_out])
        losses = (
            (z - y[held_out]) ** 2 / 2 if loss == "squared" else np.logaddexp(0, np.where(y[held_out], -z, z))
        )
        assert score == pytest.approx(losses.mean(), rel=5e-3)


def assert_proven_optimal(estimator, X, y, weights=None):
    certificate = estimator.fit(X, y, weights).certificate_
    assert certificate.converged
    assert certificate.objective == pytest.approx(objective(estimator, X, y, weights), rel=1e-9)
    assert certificate.objective * (1 - certificate.gap) <= optimum(estimator, X, y, weights) * (1 + 1e-9)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("loss", ["absolute", "hinge"])
def test_a_kink_with_fewer_rows_than_coefficients(loss, l1_ratio, storage):
    X = words(170, 330, 20).toarray()
    factors, weights = np.arange(330) > 2, np.arange(170) % 9
    estimator = estimator_for(loss, alpha=1e-4, l1_ratio=l1_ratio, penalty_factor=factors)
    assert_proven_optimal(estimator, storage(X), targets(loss, X), weights)


@pytest.mark.parametrize("scale", [1.0, 1e25, 1e-25])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_ridge_is_the_closed_form_even_beyond_the_range_of_float32(scale, fit_intercept):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(240, 2400)) + 0.3, rng.normal(size=(240, 2))
    weights = rng.uniform(0.5, 2, 240)
    estimator = taut.LinearRegressor(alpha=0.1 * scale**2, fit_intercept=fit_intercept, tol=1e-9)
    estimator.fit(X * scale, y, weights)
    reference = Ridge(0.1 * weights.sum(), fit_intercept=fit_intercept, solver="cholesky").fit(X, y, weights)
    assert estimator.certificate_.converged
    np.testing.assert_allclose(estimator.coef_ * scale, reference.coef_, atol=1e-6)


def test_a_hinge_on_many_classes_is_proven_to_a_loose_tolerance_by_descent():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 25))
    y = (0.4 * X @ rng.normal(size=(25, 60)) + rng.gumbel(size=(2500, 60))).argmax(axis=1)
    loose, tight = (taut.LinearClassifier("hinge", tol=tol).fit(X, y).certificate_ for tol in (1e-3, 1e-5))
    assert loose.converged
    assert tight.converged
    assert loose.objective * (1 - loose.gap) <= tight.objective < loose.objective


def test_huber_under_l1_on_columns_whose_rows_are_all_outliers():
    X = words(1500, 8000, 20)
    estimator = fitted("huber", X, noise=3.0, alpha=1e-4, l1_ratio=1.0)
    assert estimator.certificate_.converged
    assert estimator.n_passes_ <= 100


def test_a_kink_with_too_many_non_zeros_says_so(monkeypatch):
    monkeypatch.setattr("taut.solvers.systems.LARGEST_ORDER", 300)
    X = words(1500, 4000, 20)
    with pytest.warns(taut.ConvergenceWarning, match="non-zeros.*Raise alpha"):
        estimator = fitted("hinge", X, alpha=1e-4, l1_ratio=1.0)
    assert 0 < estimator.certificate_.gap < 0.1


def test_a_path_of_huber_fits_far_from_its_targets_scores_as_refits_do():
    X = words(400, 500, 20)
    y, alphas = 100 * targets("huber", X), [1e-1, 1e-2, 1e-3, 1e-4]
    train, held_out = np.arange(300), np.arange(300, 400)
    tuned = taut.LinearRegressor("huber", alphas, 1.0, cv=[(train, held_out)], scoring="mae").fit(X, y)
    refits = [taut.LinearRegressor("huber", alpha, 1.0).fit(X[train], y[train]) for alpha in alphas]
    errors = [np.abs(refit.predict(X[held_out]) - y[held_out]).mean() for refit in refits]
    np.testing.assert_allclose(tuned.cv_scores_[0], errors, rtol=0.02)


@pytest.mark.parametrize("seed", range(12))
def test_zeros_at_a_kink_are_exact_on_columns_far_from_zero(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(12, 90)) * 10.0 ** rng.integers(-3, 4, 90) + 100, rng.normal(size=12)
    estimator = taut.LinearRegressor("absolute", 0.01, 1.0, fit_intercept=False, standardize=True).fit(X, y)
    assert estimator.certificate_.converged
    assert np.count_nonzero(estimator.coef_) <= len(y)


@pytest.mark.parametrize("shape", [(3000, 200), (200, 3000)])
def test_a_lasso_path_may_begin_with_no_column_in_use(shape):
    X = np.random.default_rng(0).normal(size=shape)
    for options in ({}, {"fit_intercept": False}):
        estimator = fitted("squared", X, alpha=[100.0, 10.0, 0.05], l1_ratio=1.0, **options)
        assert estimator.certificate_.converged
        np.testing.assert_allclose(estimator.cv_scores_[:, 0], estimator.cv_scores_[:, 1])


def test_dual_ascent_that_crawls_leaves_passes_for_the_next_method():
    X = words(1200, 3000, 20) @ sparse.diags_array(10 ** np.random.default_rng(2).uniform(-2, 2, 3000))
    assert fitted("absolute", sparse.csr_array(X), alpha=3e-4, max_passes=300).certificate_.converged
