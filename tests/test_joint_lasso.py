"""Many classes under an L1 penalty: a Hessian on the entries in use, and sweeps of all a column's classes."""

import numpy as np
import pytest
from scipy import sparse
from test_sparse_routes import always_compiled, assert_truly_certified, documents  # noqa: F401

import taut
from taut.matrix import as_matrix
from taut.objective.losses import Piecewise, Softmax, WestonWatkins
from taut.objective.problem import Problem
from taut.solvers.coordinates import minimise_on_columns
from taut.solvers.hessian import coupled_gram_on, curvature_at

JOINT = [Softmax(), WestonWatkins(Piecewise(0.0, np.inf, 0.5, margin=True))]


def joint_problem(loss, n_classes, intercept=True, stored=np.asarray):
    """With a point, and the data term's Hessian there from differences of gradients."""
    rng = np.random.default_rng(n_classes)
    X = rng.random((300, 6)) * (rng.random((300, 6)) < 0.6)
    matrix, weights = as_matrix(stored(X), intercept), rng.integers(3, size=300).astype(float)
    l1, y = np.append(np.full(6, 3e-3), [0.0] * intercept), np.arange(300)[None] % n_classes
    problem = Problem(matrix, loss, y, weights, 1 / weights.sum(), n_classes, 0 * l1, l1)
    point = problem.evaluate(0.2 * rng.normal(size=(n_classes, matrix.width)))
    steps = 1e-7 * np.eye(point.theta.size).reshape(-1, *point.theta.shape)
    changes = [problem.evaluate(point.theta + step).gradient - point.gradient for step in steps]
    return problem, point, np.reshape(changes, (len(steps), -1)) / 1e-7


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("loss", JOINT)
def test_the_hessian_on_some_entries_is_that_part_of_the_whole(loss, single):
    problem, point, whole = joint_problem(loss, 5)
    chosen = np.random.default_rng(0).random(point.theta.shape) < 0.5
    chosen[2] = False
    part = coupled_gram_on(problem, curvature_at(problem, point), chosen, single)
    np.testing.assert_allclose(part, whole[np.ix_(chosen.ravel(), chosen.ravel())], atol=2e-6)


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n_classes", "intercept"), [(3, True), (8, False), (11, True)])
def test_sweeps_end_at_the_minimiser_of_the_parabola(n_classes, intercept, stored):
    problem, point, hessian = joint_problem(JOINT[1], n_classes, intercept, stored)
    target = minimise_on_columns(problem, point, np.arange(6), 1e-14, 2000, 0.0, 0.0)[0]
    slope = point.gradient + (hessian @ (target - point.theta).ravel()).reshape(target.shape)
    excess = np.where(target == 0.0, np.abs(slope) - problem.l1, np.abs(slope + problem.l1 * np.sign(target)))
    assert excess.max() < 2e-5
    assert (target == 0.0).any() or not intercept


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_classes_that_fill_more_than_one_register(loss):
    assert_truly_certified(*documents(loss, (150, 300), classes=9, alpha=1e-3, l1_ratio=1.0))


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_correlated_pixels_take_few_passes(loss):
    """Gradients alone take over a thousand."""
    rng = np.random.default_rng(0)
    y, blur = np.arange(1500) % 10, np.exp(-0.05 * np.subtract.outer(*[np.arange(400)] * 2) ** 2)
    X = np.maximum((0.2 * rng.normal(size=(10, 400))[y] + rng.normal(size=(1500, 400))) @ blur, 0.0)
    estimator = taut.LinearClassifier(loss, alpha=3e-3, l1_ratio=1.0).fit(X, y)
    assert estimator.certificate_.converged
    assert estimator.n_passes_ < 400
