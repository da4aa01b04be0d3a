"""The textbook methods against their definitions, and against independent optima."""

import re
import tracemalloc

import numpy as np
import pytest
import reference
from problems import draw
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone

import taut
from taut.solvers import SGD, Annealing, Genetic, GradientDescent, Newton

pytestmark = pytest.mark.filterwarnings("ignore::taut.errors.ConvergenceWarning")
NAMES = ["gd", "sgd", "newton", "annealing", "genetic"]


def data(rows=200, columns=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    scores = X @ rng.normal(size=(columns, 3))
    return (
        X,
        scores[:, 0] + 2.0 + rng.normal(size=rows),
        np.argmax(scores + rng.gumbel(size=scores.shape), axis=1),
    )


def words(rows=300, columns=3000):
    rng = np.random.default_rng(0)
    X = sparse.random_array((rows, columns), density=0.003, rng=rng, format="csr")
    return X, X @ rng.normal(size=columns) + 1.0


def model_for(loss, **options):
    return (taut.LinearRegressor if loss in reference.REGRESSION else taut.LinearClassifier)(loss, **options)


def excess(model, X, y):
    return 1.0 - clone(model).set_params(solver="auto").fit(
        X, y
    ).certificate_.objective / reference.objective(model, X, y)


SLOPES = {
    "squared": lambda y, z: z - y,
    "absolute": lambda y, z: np.sign(z - y),
    "logistic": lambda y, z: -y * expit(-y * z),
    "hinge": lambda y, z: -y * (y * z < 1),
}


@pytest.mark.parametrize("loss", SLOPES)
@pytest.mark.parametrize("start", [None, 0.1])
@pytest.mark.parametrize(("momentum", "average", "l1_ratio"), [(0.0, False, 0.0), (0.5, True, 0.5)])
@pytest.mark.parametrize("batch", [None, 30])
def test_a_number_as_the_rate_gives_the_textbook_steps(loss, start, momentum, average, l1_ratio, batch):
    X, values, codes = data()
    X[:, 0] = 0.2 * X[:, 0] + 3.0  # Far enough from zero for the matrix to shift it.
    y = values + 10.0 if loss in reference.REGRESSION else np.where(codes == 0, 1.0, -1.0)
    options = {"momentum": momentum, "average": average, "schedule": "sqrt" if average else None}
    solver = SGD(0.03, batch, 3, shuffle=False, **options) if batch else GradientDescent(0.03, 3, **options)
    model = model_for(loss, alpha=0.2, l1_ratio=l1_ratio, solver=solver)
    model.fit(X, y, coef_init=start and np.full(4, start), intercept_init=start)

    A, theta, velocity, path = np.column_stack([X, np.ones(200)]), np.full(5, start or 0.0), 0.0, []
    penalty = np.array([0.2, 0.2, 0.2, 0.2, 0.0])
    for step, first in enumerate(3 * list(range(0, 200, batch or 200))):
        rows, rate = slice(first, first + (batch or 200)), 0.03 / np.sqrt(1 + step * average)
        gradient = SLOPES[loss](y[rows], A[rows] @ theta) @ A[rows] / len(y[rows])
        velocity = momentum * velocity + gradient + (1 - l1_ratio) * penalty * theta
        theta = theta - rate * velocity
        path.append(theta := np.sign(theta) * np.maximum(np.abs(theta) - rate * l1_ratio * penalty, 0))
    wanted = np.mean(path, axis=0) if average else theta
    np.testing.assert_allclose(np.append(model.coef_, model.intercept_), wanted, rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_a_batch_of_all_rows_is_gradient_descent_on_a_joint_loss(loss):
    X, _, y = data()
    one, other = (model_for(loss, solver=s).fit(X, y) for s in (SGD(0.1, 200, 5), GradientDescent(0.1, 5)))
    np.testing.assert_allclose(one.coef_, other.coef_, rtol=1e-10)


@pytest.mark.parametrize(
    ("loss", "classes"), [("squared", 0), ("quantile", 0), ("logistic", 3), ("hinge", 2)]
)
@pytest.mark.parametrize("solver", NAMES)
def test_each_method_nears_the_optimum_on_raw_columns(solver, loss, classes):
    X, values, codes = data(columns=3)
    X, y = X * [1e-2, 1.0, 1e3] + [0.0, 1e4, 0.0], codes % classes if classes else 1e4 + 30.0 * values
    method = {"annealing": Annealing(4000), "genetic": Genetic(80)}.get(solver, solver)
    model = model_for(loss, alpha=1e-3, l1_ratio=0.5, solver=method).fit(X, y)
    assert excess(model, X, y) - 1e-9 <= model.certificate_.gap < 3e-3
    assert model.history_[-1].objective == pytest.approx(reference.objective(model, X, y))
    if solver != "sgd":
        assert np.diff([record.objective for record in model.history_]).max() < 1e-9


@pytest.mark.parametrize("seed", range(40))
def test_the_gap_bounds_the_truth_after_a_short_run(seed):
    estimator, X, y, weights = draw(seed, losses=(*reference.REGRESSION, "logistic", "hinge"), decades=(0, 2))
    solver = [GradientDescent(steps=5), Newton(2), Annealing(100), Genetic(2), Newton()][seed % 5]
    if y.ndim == 1 and len(np.unique(y if weights is None else y[weights > 0])) < 2:
        pytest.skip("one class")
    model = estimator.set_params(solver=solver, max_norm=None).fit(X, y, weights)
    objective = reference.objective(model, X, y, weights)
    assert model.certificate_.objective == pytest.approx(objective, rel=1e-6, abs=1e-9)
    assert (
        objective * (1 - model.certificate_.gap)
        <= reference.optimum(model, X, y, weights) * (1 + 1e-7) + 1e-9
    )


@pytest.mark.parametrize(
    "solver", [GradientDescent(5.0, 50), SGD(5.0), GradientDescent(50.0, 3, momentum=0.5)]
)
def test_divergence_is_an_error_whose_rate_works(solver):
    X, y, _ = data()
    model = taut.LinearRegressor(solver=solver)
    with pytest.raises(taut.UsageError, match="diverged") as error:
        model.fit(X * 7 + 20, y)
    assert not hasattr(model, "coef_")
    rate = float(re.search(r"Try learning_rate=([^,]+),", str(error.value))[1])
    history = (
        model.set_params(solver=type(solver)(rate, momentum=solver.momentum)).fit(X * 7 + 20, y).history_
    )
    assert history[-1].objective < history[0].objective


def test_slow_divergence_is_caught_below_the_starting_objective():
    X = np.array([[1.0, 0.0], [0.0, 0.5]])
    with pytest.raises(taut.UsageError, match="diverged"):
        taut.LinearRegressor(fit_intercept=False, solver=GradientDescent(4.05, 20)).fit(X, [0.1, 10.0])


@pytest.mark.parametrize("solver", [SGD(), Annealing(300), Genetic(3)])
def test_a_seed_repeats(solver):
    X, y, _ = data()
    first, again, other = (
        taut.LinearRegressor(solver=solver, random_state=s).fit(X, y).coef_ for s in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("solver", [Annealing(3000), Genetic(40)])
def test_searches_minimise_mistakes_where_outliers_mislead_a_convex_loss(solver):
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = X[:, 0] > 0
    X[:5], y[:5] = [-30.0, 3.0], True
    model = taut.LinearClassifier("zero_one", alpha=0.0, solver=solver).fit(X, y)
    assert model.certificate_.objective == pytest.approx(1 - model.score(X, y))
    assert model.score(X, y) >= 0.94 > taut.LinearClassifier().fit(X, y).score(X, y)
    assert model.certificate_.gap == 1.0


@pytest.mark.parametrize("solver", NAMES)
def test_a_callback_sees_each_check_and_can_stop(solver, capsys):
    X, _, y = data()
    seen = []

    def callback(record, model):
        seen.append((record, model))
        return record.step >= 4

    method = type(taut.training.Settings("logistic", solver=solver).method())(
        callback=callback, check_every=2
    )
    model = taut.LinearClassifier(multiclass="ovo", solver=method, verbose=True).fit(X, y)
    assert [record for record, _ in seen] == model.history_
    assert [record.step for record in model.history_] == [0, 2, 4]
    np.testing.assert_array_equal(seen[-1][1].coef, model.coef_)
    assert "step 4" in capsys.readouterr().err


@pytest.mark.parametrize("scoring", [None, "rmse"])
@pytest.mark.parametrize("kind", [GradientDescent, SGD])
def test_the_best_checkpoint_is_returned(kind, scoring):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(340, 35))
    y = X[:, 0] + rng.normal(size=340) + 50.0
    model = taut.LinearRegressor(solver=kind(check_every=1, patience=5), scoring=scoring)
    model.fit(X[:40], y[:40], validation=(X[40:], y[40:]))
    best = min(model.history_, key=lambda record: record.validation)
    assert model.best_step_ == best.step == model.history_[-1].step - 5
    squares = np.mean((model.predict(X[40:]) - y[40:]) ** 2)
    assert best.validation == pytest.approx(squares**0.5 if scoring else squares / 2)
    assert model.certificate_.objective == pytest.approx(reference.objective(model, X[:40], y[:40]))


def test_validation_rows_may_lack_a_class():
    X, _, codes = data()
    y, held = np.array(["a", "b", "c"])[codes], codes == 1
    model = taut.LinearClassifier(solver="newton").fit(X, y, validation=(X[held], y[held]))
    wanted = -model.predict_log_proba(X[held])[:, 1].mean()
    assert min(record.validation for record in model.history_) == pytest.approx(wanted)


@pytest.mark.parametrize("options", [{}, {"momentum": 0.5, "average": True}])
def test_a_stream_is_one_epoch_in_pieces(options):
    X, y, _ = data()
    X[:, 0] = 0.2 * X[:, 0] + 3.0
    whole = taut.LinearRegressor(alpha=0.1, solver=SGD(0.02, 10, 1, shuffle=False, **options)).fit(X, y)
    stream = clone(whole)
    for rows in np.split(np.arange(200), 5):
        stream.partial_fit(X[rows], y[rows])
    np.testing.assert_allclose(stream.predict(X), whole.predict(X), rtol=1e-10)
    assert [record.step for record in stream.history_] == [4, 8, 12, 16, 20]


@pytest.mark.parametrize("batch", [1, 100])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_stream_of_raw_columns_is_learned(loss, batch):
    X, values, codes = data(rows=1000 if batch == 1 else 4000)
    X, y = X * [1e-2, 1.0, 1e3, 5.0] + [1.0, 1e4, 0.0, 0.0], values + 500.0 if loss == "squared" else codes
    model = model_for(loss, solver="sgd")
    options = {} if loss == "squared" else {"classes": [0, 1, 2]}
    for first in range(0, len(y), batch):
        model.partial_fit(X[first : first + batch], y[first : first + batch], **options)
    assert excess(model, X, y) < 0.1


def test_a_refused_batch_changes_nothing():
    X, _, y = data()
    model = taut.LinearClassifier(solver="sgd").partial_fit(X, y, classes=[0, 1, 2])
    twin = taut.LinearClassifier(solver="sgd").partial_fit(X, y, classes=[0, 1, 2])
    for bad, message in (((X, y + 1), "not among the classes"), ((X * np.nan, y), "NaN")):
        with pytest.raises(taut.DataError, match=message):
            model.partial_fit(*bad)
    np.testing.assert_array_equal(model.partial_fit(X, y).coef_, twin.partial_fit(X, y).coef_)
    assert not hasattr(taut.LinearClassifier(), "partial_fit")


def test_a_sparse_step_is_the_dense_step():
    X, y = words()
    model = taut.LinearRegressor(alpha=0.1, solver=SGD(0.05, 4, 3))
    np.testing.assert_allclose(clone(model).fit(X, y).coef_, model.fit(X.toarray(), y).coef_, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({}, {}),
        ({"standardize": True, "alpha": 1.0}, {}),
        ({"l1_ratio": 0.3}, {}),
        ({}, {"momentum": 0.5}),
        ({}, {"average": True}),
    ],
)
def test_sparse_steps_reach_the_optimum(options, steps):
    X, y = words()
    model = taut.LinearRegressor(**{"alpha": 0.01} | options, solver=SGD(batch_size=4, epochs=300, **steps))
    model.fit(X, y, coef_init=np.full(X.shape[1], 0.1))
    assert excess(model, X, y) - 1e-9 <= model.certificate_.gap < 0.01


def test_an_epoch_does_not_copy_x():
    X, y, _ = data(rows=40_000, columns=100)
    model = taut.LinearRegressor(
        solver=SGD(0.01, epochs=2, callback=lambda *_: peaks.append(tracemalloc.get_traced_memory()[1]))
    )
    peaks = []
    model.fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    tracemalloc.stop()
    assert 0 < peaks[-1] < X.nbytes / 8


def test_a_short_run_warns():
    with pytest.warns(taut.ConvergenceWarning, match="Raise its steps"):
        taut.LinearRegressor(solver=GradientDescent(steps=1)).fit(*data()[:2])


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"solver": "adam"}, {}, "solver must be"),
        ({"loss": "zero_one"}, {}, "'annealing' or 'genetic'"),
        ({"loss": "hard_margin", "solver": "gd"}, {}, "constraint"),
        ({"solver": SGD(patience=3)}, {}, "patience needs"),
        ({}, {"validation": data()[::2]}, "textbook"),
        ({"solver": "gd"}, {"coef_init": [1.0]}, r"shape \(3, 4\)"),
    ],
)
def test_misuse_is_named(options, arguments, message):
    with pytest.raises(taut.UsageError, match=message):
        taut.LinearClassifier(**options).fit(*data()[::2], **arguments)


@pytest.mark.parametrize(
    "options", [{"learning_rate": -1}, {"epochs": 0}, {"momentum": 1}, {"schedule": "x"}]
)
def test_bad_options_are_named(options):
    with pytest.raises(taut.UsageError, match=next(iter(options))):
        SGD(**options)
