"""Pivoting on the multipliers: it is taken, it reaches the optimum, and it gives way."""

import numpy as np
import pytest
from reference import REGRESSION, objective, optimum
from scipy import sparse
from sklearn.base import clone

import taut
from taut.solvers import choose, pivoting

LOSSES = ("huber", "absolute", "quantile", "hinge", "squared_hinge")


@pytest.fixture
def answers(monkeypatch):
    """What pivoting returned, on problems too small to take it otherwise."""
    found, solve = [], choose.solve_by_pivoting
    monkeypatch.setattr(choose, "solve_by_pivoting", lambda *given: found.append(solve(*given)) or found[-1])
    monkeypatch.setattr(choose, "POLISHED_SIZE", 0)
    return found


def case(loss, shape=(60, 160), **options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) + rng.normal(size=shape[1])
    y = X[:, :5] @ rng.normal(size=5) + 3 * rng.standard_t(2, len(X))
    if loss in REGRESSION:
        return taut.LinearRegressor(loss, quantile=0.3, **options), X, y
    return taut.LinearClassifier(loss, **options), X, y > np.median(y)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [1e-4, 0.3])
@pytest.mark.parametrize("loss", LOSSES)
def test_it_reaches_the_optimum(loss, alpha, intercept, answers):
    rng = np.random.default_rng(1)
    factors = rng.uniform(0.5, 2.0, 160)
    estimator, X, y = case(loss, alpha=alpha, fit_intercept=intercept, penalty_factor=factors)
    weights = rng.uniform(0.2, 3.0, len(y)) * (np.arange(len(y)) % 7 > 0)
    certificate = estimator.fit(X, y, weights).certificate_
    best = optimum(estimator, X, y, weights)
    assert answers[0] and certificate.converged
    assert objective(estimator, X, y, weights) == pytest.approx(certificate.objective, rel=1e-9)
    assert certificate.objective == pytest.approx(best, rel=2e-6)
    assert certificate.objective * (1 - certificate.gap) <= best * (1 + 1e-7)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [(200, 200), (260, 2100)], ids=["square", "float32 products"])
def test_it_agrees_with_the_other_routes_and_gives_way_to_them(loss, shape, answers, monkeypatch):
    estimator, X, y = case(loss, shape, alpha=0.02)
    own = estimator.fit(X, y).certificate_
    assert answers[0] and own.converged
    monkeypatch.setattr(pivoting, "_MOST_TURNS", 0)
    other = clone(estimator).fit(X, y).certificate_
    assert answers[-1] is None and other.converged
    assert own.objective == pytest.approx(other.objective, rel=2e-6)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_row_with_both_labels(storage, answers):
    estimator, X, y = case("hinge", alpha=1e-3)
    X, y = np.vstack([X, X[:10]]), np.concatenate([y, y[:5], ~y[5:10]])
    estimator.fit(storage(X), y)
    assert answers and estimator.certificate_.converged
    assert estimator.certificate_.objective == pytest.approx(optimum(estimator, X, y), rel=2e-6)


@pytest.mark.parametrize("loss", ["huber", "hinge"])
def test_a_path_chooses_as_the_other_routes_do(loss, answers, monkeypatch):
    estimator, X, y = case(loss, (90, 300), alpha=[30.0, 3.0, 0.3, 0.03, 0.003], scoring="loss")
    chosen = estimator.fit(X, y).alpha_
    assert sum(map(bool, answers)) >= 20
    monkeypatch.setattr(pivoting, "_MOST_TURNS", 0)
    assert clone(estimator).fit(X, y).alpha_ == chosen


@pytest.mark.parametrize("alpha", [1e-2, 1e-5])
@pytest.mark.parametrize("loss", ["absolute", "hinge"])
def test_repeated_rows_do_not_defeat_float32_products(loss, alpha, answers):
    estimator, X, y = case(loss, (260, 2100), alpha=alpha)
    X[200:], y[200:] = X[:60], y[:60]
    own = estimator.fit(X, y).certificate_
    assert answers[0] and own.converged
    weighted = clone(estimator).fit(X[:200], y[:200], 1 + (np.arange(200) < 60)).certificate_
    assert own.objective == pytest.approx(weighted.objective, rel=2e-6)
