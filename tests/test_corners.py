"""Problems far from the usual, which must be certified in a modest number of passes."""

import numpy as np
import pytest
from scipy import sparse

import taut

REGRESSION = ("squared", "huber", "absolute")


def fitted(loss, X, noise=1.0, **options):
    rng = np.random.default_rng(1)
    scores = X @ rng.normal(size=X.shape[1])
    y = 3.0 + scores / scores.std() + noise * rng.standard_t(3, X.shape[0])
    if loss in REGRESSION:
        return taut.LinearRegressor(loss, **options).fit(X, y)
    return taut.LinearClassifier(loss, **options).fit(X, y > 3.3)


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
