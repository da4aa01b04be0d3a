"""The parts of the L1 solver that only large problems reach."""

import numpy as np
import pytest
from sklearn.linear_model import Lasso

import taut
from taut.matrix import as_matrix
from taut.objective.losses import SQUARED
from taut.objective.problem import Problem
from taut.solvers.lasso_steps import sweep_gram
from taut.solvers.proximal import WorkingHessian


def with_common_mean(n_rows, n_columns, every):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)) + 1.0
    return X, X[:, ::every] @ rng.normal(size=len(X.T[::every])) + rng.normal(size=n_rows)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_wide_lasso_matches_scikit_learn(order):
    X, y = with_common_mean(200, 3000, 150)
    X[:, 150] += 1e4
    model = taut.LinearRegressor(alpha=0.1, l1_ratio=1.0, tol=1e-10).fit(np.asarray(X, order=order), y)
    assert model.certificate_.converged
    np.testing.assert_allclose(model.coef_, Lasso(0.1, tol=1e-12).fit(X, y).coef_, atol=1e-6)


def test_sweeps_are_not_slowed_by_a_common_mean():
    X, y = with_common_mean(400, 60, 3)
    design, l1 = np.insert(X, 20, 1.0, axis=1), np.insert(np.full(60, 0.05), 20, 0.0)
    x = np.zeros(61)
    sweep_gram(design.T @ design / 400, -(y @ design) / 400, x, l1, 20, 30, 0.0)
    expected = Lasso(0.05, tol=1e-14).fit(X, y)
    np.testing.assert_allclose(x, np.insert(expected.coef_, 20, expected.intercept_), atol=1e-8)


@pytest.mark.parametrize("n_rows", [50, 20_000])
def test_an_extended_hessian_is_that_of_all_its_columns(n_rows):
    X, y = with_common_mean(n_rows, 30, 3)
    X[:, 7] += 100.0
    matrix, weights = as_matrix(X, intercept=True), np.arange(n_rows) % 3.0
    problem = Problem(matrix, SQUARED, y[None], weights, 0.5, 1, np.zeros(31))
    design = np.column_stack([X - matrix.shift, np.ones(n_rows)])
    whole, first = 0.5 * (design.T * weights) @ design, np.array([2, 11, 30])
    hessian = WorkingHessian(whole[np.ix_(first, first)], first).extended(problem, np.array([0, 7]))
    assert hessian.places.tolist() == [2, 11, 30, 0, 7]
    np.testing.assert_allclose(hessian.gram, whole[np.ix_(hessian.places, hessian.places)], rtol=1e-10)


def test_a_softmax_may_have_no_coefficient_and_no_intercept():
    X, _ = with_common_mean(30, 250, 3)
    model = taut.LinearClassifier(alpha=100.0, l1_ratio=1.0, fit_intercept=False).fit(X, np.arange(30) % 3)
    assert not model.coef_.any()
    assert model.certificate_.objective == pytest.approx(np.log(3))


@pytest.mark.parametrize("n_features", [55, 130])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_a_signal_in_the_difference_of_two_like_columns_is_not_lost_to_float32(loss, n_features):
    rng = np.random.default_rng(0)
    X, hidden = rng.normal(size=(20_000, n_features)), rng.normal(size=20_000)
    X[:, 3] = X[:, 4] + 1e-4 * hidden
    y = X[:, :10].sum(axis=1) / 3 + hidden + rng.logistic(size=len(X)) > 0
    estimator = taut.LinearClassifier(loss, l1_ratio=1.0, max_passes=200).fit(100 * X, y)
    assert estimator.certificate_.converged
    assert estimator.coef_[0, 3] > 10 and estimator.coef_[0, 4] < -10
