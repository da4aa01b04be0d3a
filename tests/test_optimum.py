"""The objective and the gap against CVXPY, and the agreement of every route to the optimum."""

import warnings

import numpy as np
import pandas as pd
import pytest
from problems import STORAGES, draw
from reference import REGRESSION, objective, optimum
from scipy import sparse

import taut
from taut.errors import ConvergenceWarning

SMOOTH_AND_KINKED = ["squared", "huber", "absolute", "quantile", "logistic", "hinge", "squared_hinge"]


def estimator_for(loss, **options):
    return (taut.LinearRegressor if loss in REGRESSION else taut.LinearClassifier)(loss, **options)


def data_for(loss, n, d, classes=2, seed=0, density=1.0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, d)) + rng.normal(size=(n, 1))) * (rng.random((n, d)) < density)
    scores = X @ rng.normal(size=(d, classes)) / np.sqrt(d * density)
    if loss in REGRESSION:
        return X, 3 + scores[:, 0] + rng.standard_t(3, n)
    return X, np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)


def fit_quietly(estimator, X, y, weights=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return estimator.fit(X, y, weights)


def assert_true_certificate(estimator, X, y, weights, best):
    certificate, found = estimator.certificate_, objective(estimator, X, y, weights)
    assert certificate.objective == pytest.approx(found, rel=1e-7, abs=1e-9)
    assert found - best <= (certificate.gap + 1e-9) * found + 1e-9


@pytest.mark.parametrize("seed", range(160))
def test_a_random_problem_is_solved_and_truly_certified(seed):
    estimator, X, y, weights = draw(seed, decades=(0, 0, 2, 4))
    try:
        fit_quietly(estimator, X, y, weights)
    except taut.DataError as error:
        unpenalised = estimator.alpha == 0 or estimator.penalty_factor is not None
        assert "one class" in str(error) or ("separable" in str(error) and unpenalised)
        return
    assert estimator.certificate_.converged
    assert_true_certificate(estimator, X, y, weights, optimum(estimator, X, y, weights))


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("loss", SMOOTH_AND_KINKED)
def test_the_gap_bounds_the_excess_of_a_fit_stopped_early(loss, l1_ratio):
    X, y = data_for(loss, 150, 6, classes=3)
    best = optimum(estimator_for(loss, alpha=0.03, l1_ratio=l1_ratio), X, y)
    gaps = []
    for passes in (1, 2, 3, 5, 8, 100):
        estimator = fit_quietly(estimator_for(loss, alpha=0.03, l1_ratio=l1_ratio, max_passes=passes), X, y)
        assert_true_certificate(estimator, X, y, None, best)
        gaps.append(estimator.certificate_.gap)
    assert gaps[0] > 1e-6 > gaps[-1]


def test_stopping_early_is_said():
    with pytest.warns(ConvergenceWarning, match="max_passes=2"):
        fitted = taut.LinearClassifier(max_passes=2).fit(*data_for("logistic", 200, 5))
    assert not fitted.certificate_.converged


@pytest.mark.parametrize(
    ("loss", "classes", "l1_ratio"),
    [
        *((loss, 2, 0) for loss in SMOOTH_AND_KINKED),
        ("logistic", 4, 0),
        ("logistic", 2, 1),
        ("squared", 2, 0.5),
    ],
)
@pytest.mark.parametrize("tol", [1e-2, 1e-6])
def test_bounds_from_samples_and_working_sets_are_true(loss, classes, l1_ratio, tol):
    X, y = data_for(loss, 60_000, 12, classes)
    X[:, 0] = 1e9 + 1e3 * X[:, 0]
    X[:, 1] = np.arange(len(X)) % 4001 == 7  # Too rare for most samples.
    order = np.argsort(y)
    X, y = X[order], y[order]
    options = {"alpha": 1e-4, "l1_ratio": l1_ratio}
    best = objective(estimator_for(loss, tol=0, **options).fit(X, y), X, y)
    estimator = estimator_for(loss, tol=tol, **options).fit(X, y)
    assert_true_certificate(estimator, X, y, None, best)


@pytest.mark.parametrize(
    ("loss", "classes", "l1_ratio"),
    [
        *[("logistic", 2, 0), ("logistic", 3, 0), ("hinge", 2, 0), ("hinge", 3, 0), ("squared_hinge", 3, 0)],
        *[("squared", 2, 0), ("quantile", 2, 0), ("logistic", 2, 1), ("logistic", 3, 1)],
    ],
)
def test_wide_sparse_text_is_certified(loss, classes, l1_ratio):
    rng = np.random.default_rng(1)
    X = sparse.random_array((7000, 20_000), density=0.004, rng=rng, format="csr") / 5
    scores = X @ (rng.normal(size=(20_000, classes)) * (rng.random((20_000, 1)) < 0.3))
    y = (
        scores[:, 0]
        if loss in REGRESSION
        else np.argmax(scores + 0.1 * rng.gumbel(size=scores.shape), axis=1)
    )
    if classes > 2:
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    elif loss == "logistic":
        X = X.astype(np.float32).tocsc()
    options = {"alpha": 1e-4, "l1_ratio": l1_ratio}
    loose, tight = (estimator_for(loss, tol=tol, **options).fit(X, y).certificate_ for tol in (1e-2, 1e-6))
    assert tight.converged
    assert loose.objective * (1 - loose.gap) <= tight.objective
    assert tight.objective * (1 - tight.gap) <= loose.objective


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute", "logistic", "hinge", "hard_margin"])
def test_wide_dense_data_matches_cvxpy(loss):
    X, y = data_for(loss, 40, 1500)
    estimator = estimator_for(loss, alpha=None if loss == "hard_margin" else 3.0).fit(X, y)
    assert_true_certificate(estimator, X, y, None, optimum(estimator, X, y))


@pytest.mark.parametrize("n", [300, 50_000])
@pytest.mark.parametrize("loss", ["huber", "logistic"])
def test_storage_order_and_threads_do_not_matter(loss, n, tmp_path):
    X, y = data_for(loss, n, 11)
    X = np.round(4 * X)
    np.save(tmp_path / "X.npy", X)
    wide_indices = sparse.csr_array(X)
    wide_indices.indices, wide_indices.indptr = (
        wide_indices.indices.astype(np.int64),
        wide_indices.indptr.astype(np.int64),
    )
    forms = [store(X) for store in STORAGES.values()]
    forms += [
        X.astype(np.int16),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        wide_indices,
        X.repeat(2, axis=1)[:, ::2],
    ]
    first = estimator_for(loss).fit(X, y)
    others = [estimator_for(loss).fit(form, y) for form in forms]
    others += [estimator_for(loss).fit(X[::-1].copy(), y[::-1]), estimator_for(loss, n_jobs=1).fit(X, y)]
    for other in others:
        assert other.certificate_.objective == pytest.approx(first.certificate_.objective, rel=1e-6)
    np.testing.assert_array_equal(estimator_for(loss).fit(X, y).coef_, first.coef_)


def test_repeated_sparse_entries_are_their_sum():
    X, y = data_for("logistic", 100, 4)
    halves = sparse.csr_array(((X / 2).repeat(2), np.tile(np.arange(4).repeat(2), 100), np.arange(0, 801, 8)))
    np.testing.assert_allclose(
        taut.LinearClassifier().fit(halves, y).coef_, taut.LinearClassifier().fit(X, y).coef_
    )


@pytest.mark.parametrize("shape", [(30, 6), (8, 20), (20, 400)])
def test_least_squares_takes_the_least_norm(shape):
    X, y = data_for("squared", *shape)
    X[:, 0] = X[:, 1] - 2 * X[:, 2]
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    fitted = taut.LinearRegressor().fit(X, y)
    np.testing.assert_allclose(fitted.coef_, expected, atol=1e-12)
    assert fitted.certificate_.converged


@pytest.mark.parametrize("scale", [1e-200, 1e-30, 1e30, 1e120])
def test_no_column_is_dropped_for_its_size(scale):
    X, y = data_for("squared", 50, 3)
    plain = taut.LinearRegressor().fit(X, y)
    scaled = taut.LinearRegressor().fit(X * [1, scale, 1], y)
    np.testing.assert_allclose(scaled.coef_ * [1, scale, 1], plain.coef_, rtol=1e-12)


@pytest.mark.parametrize("loss", SMOOTH_AND_KINKED)
def test_l1_gives_exact_zeros_and_a_zero_factor_frees_a_feature(loss):
    X, y = data_for(loss, 60, 300)
    coef = estimator_for(loss, alpha=0.1, l1_ratio=1).fit(X, y).coef_
    assert 0 < np.count_nonzero(coef) < 60
    freed = estimator_for(loss, alpha=100.0, l1_ratio=1, penalty_factor=np.arange(300) > 1).fit(X, y).coef_
    assert not freed.ravel()[2:].any()
    assert freed.any() or loss == "hinge"


@pytest.mark.parametrize("name", ["riboflavin", "colon"])
def test_real_wide_data_is_certified_under_l1(shared, name):
    frame = pd.read_csv(shared / "data" / f"{name}.csv.gz")
    column = min(frame.columns, key=lambda c: frame[c].nunique()) if name == "colon" else "y"
    X, y = frame.drop(columns=column).select_dtypes("number").to_numpy(), frame[column].to_numpy()
    for loss in ("logistic", "hinge") if name == "colon" else ("squared", "absolute"):
        fitted = estimator_for(loss, alpha=0.03, l1_ratio=1, standardize=True).fit(X, y)
        assert fitted.certificate_.converged
        assert 0 < np.count_nonzero(fitted.coef_) <= len(y)


@pytest.mark.parametrize("rows", [100, 40_000])
@pytest.mark.parametrize("value", [1e6, 1e20])
@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge"])
def test_one_freak_entry_hides_no_column(loss, value, rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 15))
    y = X[:, 0] + X[:, 3] + rng.normal(size=rows) > 0
    X[77, 3], y[77] = 100.0, True
    best = taut.LinearClassifier(loss, 1e-3).fit(X, y).certificate_.objective
    X[77, 3] = value
    certificate = fit_quietly(taut.LinearClassifier(loss, 1e-3), X, y).certificate_
    assert certificate.objective * (1 - certificate.gap) <= best
    assert certificate.converged or value > 1e6


@pytest.mark.parametrize("loss", ["huber", "absolute"])
def test_one_wild_target_does_not_loosen_a_robust_fit(loss):
    X, y = data_for(loss, 60_000, 10)
    y[5] = 1e3
    expected = taut.LinearRegressor(loss, tol=1e-10).fit(X, y).coef_
    y[5] = 1e11
    np.testing.assert_allclose(taut.LinearRegressor(loss).fit(X, y).coef_, expected, atol=2e-3)


@pytest.mark.parametrize("loss", ["logistic", "hinge", "hard_margin"])
def test_wide_sparse_data_with_a_few_special_columns_is_certified(loss):
    rng = np.random.default_rng(0)
    words = sparse.random_array((7000, 20_000), density=0.004, rng=rng, format="csr")
    X = sparse.hstack(
        [np.column_stack([rng.normal(2000, 10, 7000), rng.lognormal(3, 1, 7000)]), words], "csr"
    )
    y = words @ rng.normal(size=20_000) > 0
    options = {} if loss == "hard_margin" else {"alpha": 1e-3, "penalty_factor": np.arange(20_002) != 1}
    fitted = taut.LinearClassifier(loss, **options).fit(X, y)
    assert fitted.certificate_.converged
    assert fitted.n_passes_ < 2000


def test_separable_classes_have_no_unpenalised_logistic_fit():
    X = np.arange(20.0)[:, None]
    with pytest.raises(ValueError, match="separable"):
        taut.LinearClassifier(alpha=0).fit(X, X[:, 0] > 9)


def test_a_level_with_one_outcome_is_named():
    X, y = data_for("logistic", 200, 3)
    X[:, 2] = (np.arange(200) < 20) & (y == 1)
    with pytest.warns(ConvergenceWarning, match="of column 2 diverge"):
        taut.LinearClassifier(alpha=0).fit(X, y)
