"""A user's own loss, and the check of its derivatives."""

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der
from scipy.special import expit, xlogy
from sklearn.linear_model import PoissonRegressor

import taut
from taut.solvers import Annealing, Genetic
from taut.training import LOSSES

pytestmark = pytest.mark.filterwarnings("ignore::taut.errors.ConvergenceWarning")
rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
COUNTS = rng.poisson(np.exp(3.0 + X @ [0.5, -0.3, 0.0]))


class ValueOnly:
    def value(self, y, z):
        return np.exp(z) - y * z


class Poisson(ValueOnly):
    def derivative(self, y, z):
        return np.exp(z) - y


class WholePoisson(Poisson):
    """Raised by a constant, so that the objective is positive and a relative gap has a meaning."""

    def value(self, y, z):
        return super().value(y, z) + 100.0

    def curvature(self, y, z):
        return np.exp(z)

    def conjugate(self, y, u):
        return xlogy(y + u, y + u) - (y + u) - 100.0


class Logistic:
    classifies = True

    def value(self, y, z):
        return np.logaddexp(0.0, -y * z)

    def derivative(self, y, z):
        return -y * expit(-y * z)


class Pinball:
    def value(self, y, z):
        return np.maximum(0.8 * (y - z), 0.2 * (z - y))

    def derivative(self, y, z):
        return np.where(y > z, -0.8, 0.2)


@pytest.mark.parametrize(
    ("loss", "solver", "tolerance"),
    [
        (Poisson(), "auto", 1e-7),
        (Poisson(), "gd", 1e-5),
        (Poisson(), "sgd", 1e-2),
        (ValueOnly(), Annealing(3000), 1e-2),
        (ValueOnly(), Genetic(60), 1e-2),
    ],
)
def test_every_method_fits_it(loss, solver, tolerance):
    peer = PoissonRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-12).fit(X, COUNTS)
    model = taut.LinearRegressor(loss, alpha=0.1, solver=solver).fit(X, COUNTS)
    np.testing.assert_allclose(model.predict(X), np.log(peer.predict(X)), atol=10 * tolerance)
    assert model.certificate_.gap == 1.0


@pytest.mark.parametrize("options", [{"alpha": 0.0}, {"alpha": 0.1}, {"alpha": 0.5, "l1_ratio": 1.0}])
def test_a_conjugate_earns_a_certificate(options):
    best = taut.LinearRegressor(WholePoisson(), **options).fit(X, COUNTS).certificate_
    short = taut.LinearRegressor(WholePoisson(), solver=Annealing(50), **options).fit(X, COUNTS).certificate_
    assert best.converged
    assert short.gap == pytest.approx(1 - best.objective / short.objective, rel=1e-4)


def test_it_classifies_one_against_the_rest(tmp_path):
    y = np.digitize(COUNTS, [15, 25])
    model = taut.LinearClassifier(Logistic()).fit(X, y)
    np.testing.assert_allclose(
        model.coef_, taut.LinearClassifier(multiclass="ovr").fit(X, y).coef_, atol=1e-7
    )
    model.model_.save(tmp_path / "own.taut")
    np.testing.assert_array_equal(taut.load(tmp_path / "own.taut").predict(X), model.predict(X))


@pytest.mark.parametrize("alpha", [0.0, 0.01])
@pytest.mark.parametrize("solver", ["auto", "newton", "gd", "sgd"])
def test_it_may_have_a_kink(solver, alpha):
    best = taut.LinearRegressor("quantile", alpha, quantile=0.8).fit(X, COUNTS).certificate_.objective
    model = taut.LinearRegressor(Pinball(), alpha, solver=solver).fit(X, COUNTS)
    assert model.certificate_.objective == pytest.approx(best, rel=3e-3 if solver == "sgd" else 1e-4)


def test_a_faulty_loss_is_named():
    class Summed(Poisson):
        def value(self, y, z):
            return super().value(y, z).sum()

    for loss, message in ((Summed(), "one number for each"), (ValueOnly(), "needs a method derivative")):
        with pytest.raises(taut.UsageError, match=message):
            taut.LinearRegressor(loss).fit(X, COUNTS)


@pytest.mark.parametrize("loss", [*LOSSES, "zero_one", Poisson(), WholePoisson(), Logistic(), Pinball()])
def test_right_losses_pass_the_check(loss):
    assert taut.check_gradient(loss).passed


@pytest.mark.parametrize("part", ["derivative", "curvature", "conjugate"])
def test_the_wrong_part_is_named(part):
    loss = WholePoisson()
    right = getattr(loss, part)
    setattr(loss, part, lambda y, z: 1.0001 * right(y, z))
    check = taut.check_gradient(loss)
    assert not check and check.what == part and part in str(check)


@pytest.mark.parametrize("scale", [1e-8, 1.0, 1e8])
@pytest.mark.parametrize("wrong", [0.0, 1.001, np.nan])
def test_the_worst_coordinate_of_a_function_is_named(scale, wrong):
    x = np.array([0.3, -1.2, 2.0, 0.0, 1.0])
    assert taut.check_gradient(lambda x: scale * rosen(x), lambda x: scale * rosen_der(x), x)
    check = taut.check_gradient(
        lambda x: scale * rosen(x), lambda x: scale * rosen_der(x) * [1, 1, wrong, 1, 1], x
    )
    assert not check and check.worst == 2 and "coordinate 2" in str(check)


def test_a_gradient_of_zero_passes_at_a_minimum():
    assert taut.check_gradient(rosen, rosen_der, np.ones(4))
