"""The solvers' linear algebra, against the textbook formulas."""

import numpy as np
import pytest
from scipy import sparse

from taut.matrix import as_matrix
from taut.matrix.parallel import using_threads
from taut.objective.bounds import levelled, tangent_plane
from taut.objective.losses import SQUARED
from taut.objective.problem import Problem
from taut.solvers.factor import Factor
from taut.solvers.row_system import RowSystem
from taut.solvers.secants import Secants
from taut.training import Settings
from taut.training.task import Task


@pytest.mark.parametrize(("single", "accuracy"), [(False, 1e-11), (True, 1e-3)])
@pytest.mark.parametrize("order", [5, 500, 1300])
def test_a_factor_solves_whatever_the_units(order, single, accuracy):
    rng = np.random.default_rng(order)
    rows, units = rng.normal(size=(50, order)), 10 ** rng.uniform(-60, 60, order)
    wanted = rng.normal(size=(3, order))
    with using_threads(2):
        factor = Factor.of(rows.T @ rows * units * units[:, None], 1e-13, 5.0 * units**2, single=single)
    sides = (wanted @ rows.T @ rows + 5.0 * wanted) * units
    for count in (1, 3):
        np.testing.assert_allclose(factor.solve(sides[:count]) * units, wanted[:count], atol=accuracy)


@pytest.mark.parametrize("order", [20, 1300])
def test_a_singular_matrix_is_damped_and_says_so(order):
    rows = np.random.default_rng(0).normal(size=(order // 2, order))
    gram = rows.T @ rows
    factor = Factor.of(gram, 1e-10)
    assert factor.rcond < 1e-10
    np.testing.assert_allclose(factor.solve(gram[:1]) @ gram, gram[:1], atol=1e-6 * order)


@pytest.mark.parametrize("count", [0, 2, 4, 11])
def test_secants_apply_the_latest_bfgs_updates(count):
    rng = np.random.default_rng(count)
    secants, pairs, inverse = Secants(8, capacity=4), [], np.diag(first := rng.uniform(1, 2, 8))
    for step in rng.normal(size=(count, 8)):
        pairs.append((step, step * rng.uniform(1, 9, 8)))
        secants.add(*pairs[-1])
        secants.add(step, -step)  # Negative curvature is ignored.
    for step, change in pairs[-4:]:
        across = np.eye(8) - np.outer(step, change) / (step @ change)
        inverse = across @ inverse @ across.T + np.outer(step, step) / (step @ change)
    gradient = rng.normal(size=8)
    np.testing.assert_allclose(secants.solve(gradient, lambda g: first * g, False), inverse @ gradient)


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("intercept", "n_free"), [(False, 0), (True, 0), (True, 3)])
@pytest.mark.parametrize("shape", [(20, 50), (60, 9000)])
def test_the_system_by_rows_is_the_system_by_columns(shape, intercept, n_free, storage):
    rng = np.random.default_rng(0)
    matrix = as_matrix(storage(rng.normal(size=shape)), intercept)
    l2 = np.r_[np.zeros(n_free), rng.uniform(1, 9, shape[1] - n_free), np.zeros(int(intercept))]
    give, wanted = 10 ** rng.uniform(-6, 2, shape[0]), rng.normal(size=(2, shape[0]))
    excess = rng.normal(size=(2, matrix.width))
    with using_threads(2):
        system = RowSystem(Problem(matrix, SQUARED, wanted, None, 1.0, 2, l2))
        system.set_leeway(1.0 / l2)
        system.set_give(give)
        forces, step = system.solve(wanted, excess)
    design = matrix.block(slice(0, shape[0])).design()
    np.testing.assert_allclose(give * forces - step @ design.T, wanted, atol=1e-9)
    np.testing.assert_allclose(l2 * step + forces @ design, -excess, atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_a_levelled_plane_lies_below_the_data_term(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 3))
    problem = Task.of(X, rng.random(40) < 0.5, Settings("logistic"), None, None).parts()[0](0.1)
    one, other = (problem.evaluate(np.append(0.3 * rng.normal(size=3), b)[None]) for b in (2.0, -3.0))
    plane = levelled(problem, tangent_plane(problem, one), other)
    assert abs(plane.slope[0, -1]) < 1e-15
    for theta in (one.theta, other.theta, *rng.normal(size=(20, 1, 4))):
        height = plane.height + np.vdot(plane.slope, theta - plane.theta)
        assert height <= problem.evaluate(theta).objective - problem.penalty(theta)
