"""`max_norm` along a path of penalties."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import KFold
from test_optimum import data_for, estimator_for
from test_tuning import ALPHAS, refitted_scores

import taut
from taut.solvers import ball


@pytest.mark.parametrize("radius", [0.05, 0.7, 100.0])  # It binds always, for the lower alphas, and never.
@pytest.mark.parametrize("factors", [None, [0, 1, 1, 1, 1, 3]])
@pytest.mark.parametrize("loss", ["squared", "absolute", "logistic"])
def test_fold_scores_are_those_of_separate_fits(loss, factors, radius):
    X, y = data_for(loss, 600, 6, 2)
    X, options = X * [1, 2, 5, 1, 1, 0.5], {"max_norm": radius, "penalty_factor": factors, "cv": KFold(3)}
    estimator = estimator_for(loss, alpha=ALPHAS, standardize=True, **options).fit(X, y)
    expected = refitted_scores(estimator, X, y, np.ones(len(y)), KFold(3))
    np.testing.assert_allclose(estimator.cv_scores_, expected, rtol=5e-3 if loss == "absolute" else 1e-3)
    assert estimator.certificate_.converged and np.linalg.norm(estimator.coef_) <= radius * (1 + 1e-12)


@pytest.mark.parametrize("radius", [5.0, 1e4])
def test_tuning_wide_standardised_data_takes_few_and_short_solves(monkeypatch, radius):
    rng, solves, solve = np.random.default_rng(0), [], ball.solve
    X = sparse.random_array((1000, 2500), density=0.008, format="csr", rng=rng)
    y = X @ rng.normal(size=2500) + rng.normal(size=1000)

    def counted(problem, start, tol, effort):
        before, found = effort.passes, solve(problem, start, tol, effort)
        solves.append(effort.passes - before)
        return found

    monkeypatch.setattr(ball, "solve", counted)
    fitted = taut.LinearRegressor(alpha="auto", standardize=True, max_norm=radius).fit(X, y)
    assert fitted.certificate_.converged
    assert len(solves) < 4 * fitted.cv_scores_.size and max(solves) < 200
