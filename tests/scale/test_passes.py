"""Fits on partitions against the same fits in memory."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse

from taut.errors import DataError, UsageError
from taut.partitions import Local, together
from taut.training import Settings, scattered, train
from taut.training.rows import Rows

REGRESSION = ("squared", "huber", "absolute", "quantile")
LOSSES = (*REGRESSION, "logistic", "hinge", "squared_hinge")
UNEVEN = (0.0, 0.0, 0.001, 0.3, 0.3, 0.35, 0.9, 1.0, 1.0)
# So small that no working set can hold more than a tenth of the rows.
ROOM = 1 << 18


@pytest.fixture(autouse=True)
def never_gathered(monkeypatch):
    monkeypatch.setattr(scattered, "GATHERED_BYTES", 0)


def sorted_data(loss, n=20_000, d=8, classes=2, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, d)) + rng.normal(size=(n, 1))) * (rng.random((n, d)) < density)
    scores = X @ rng.normal(size=(d, classes)) / np.sqrt(d * density)
    if loss in REGRESSION:
        y = 300 + scores[:, 0] + rng.standard_t(3, n)
    elif loss == "hard_margin":
        clear = np.diff(np.sort(scores)[:, -2:])[:, 0] > 0.02
        X, y = X[clear], scores[clear].argmax(axis=1)
    else:
        y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    order = np.argsort(y, kind="stable")
    return X[order] if density == 1.0 else sparse.csr_array(X[order]), y[order]


def split(X, y, weights=None, cuts=UNEVEN, room=ROOM, **others):
    def load(rows):
        sides = {name: side[rows] for name, side in others.items()}
        return Rows(X[rows], y[rows], None if weights is None else weights[rows], **sides)

    edges = (np.array(cuts) * len(y)).astype(int)
    loaders = [partial(load, slice(*ends)) for ends in pairwise(edges)]
    return Local(loaders, [f"partition {k}" for k in range(len(loaders))], room)


def assert_same_optimum(X, y, settings, weights=None, **options):
    whole = train(X, y, settings, weights).model.certificate
    trained = train(split(X, y, weights, **options), None, settings)
    found = trained.model.certificate
    assert whole.converged
    assert found.converged
    assert found.objective == pytest.approx(whole.objective, rel=settings.tol)
    assert found.objective * (1 - found.gap) <= whole.objective * (1 + 1e-12)
    return trained


@pytest.mark.parametrize("density", [1.0, 0.3])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0.0, 0), (None, 0), (0.01, 0.5), (0.01, 1)])
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_and_penalty_reaches_the_optimum(loss, alpha, l1_ratio, density):
    X, y = sorted_data(loss, density=density)
    assert_same_optimum(X, y, Settings(loss, alpha, l1_ratio, quantile=0.2))


@pytest.mark.parametrize("multiclass", ["joint", "ovr", "ovo"])
@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge"])
def test_classes_that_most_partitions_lack(loss, multiclass):
    X, y = sorted_data(loss, classes=3, d=4)
    labels = np.array(["low", "middle", "top"], dtype=object)[y]
    trained = assert_same_optimum(X, labels, Settings(loss, 1e-3, multiclass=multiclass))
    assert trained.model.classes.tolist() == ["low", "middle", "top"]


@pytest.mark.parametrize("classes", [2, 3])
def test_hard_margin(classes):
    assert_same_optimum(*sorted_data("hard_margin", classes=classes), Settings("hard_margin"))
    with pytest.raises(DataError, match="not linearly separable"):
        train(split(*sorted_data("hinge", classes=classes)), None, Settings("hard_margin"))


@pytest.mark.parametrize(
    "options",
    [
        {"standardize": True},
        {"fit_intercept": False},
        {"max_norm": 0.3},
        {"penalty_factor": [0, 1, 2, 3, 0, 1, 1, 1]},
        {"class_weight": "balanced"},
    ],
    ids=lambda options: next(iter(options)),
)
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_options_and_weights(loss, options):
    X, y = sorted_data(loss)
    weights = np.random.default_rng(1).integers(0, 4, len(y)) * (np.arange(len(y)) > 0.31 * len(y))
    X = (X + 100.0 * (np.arange(8) == 7)) * 10.0 ** np.arange(-4, 4)
    assert_same_optimum(X, y, Settings(loss, 1e-2, **options), weights)


@pytest.mark.parametrize("loss", ["squared", "absolute", "logistic", "hinge"])
def test_timestamps_copies_and_a_column_that_one_partition_has(loss):
    X, y = sorted_data(loss)
    X[:, 0], X[:, 1], X[:, 2] = 1.7e9 + 1e3 * X[:, 0], X[:, 3], 0.0
    X[7000:7003, 2] = X[-5:-2, 2] = 1.0
    assert_same_optimum(X, y, Settings(loss, 0.0))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{"alpha": 0.0}, {"alpha": 0.01, "standardize": True}])
def test_columns_whose_squares_underflow(form, options):
    X, y = sorted_data("logistic", n=4000, d=4)
    X[:1200, 1] = 0.0
    X[:1200, 2] *= 1e-200  # Tiny in some partitions only.
    units, settings = np.array([1e-200, 1e-250, 1, 1]), Settings("logistic", **options)
    plain, found = train(X, y, settings).model, train(split(form(X * units), y), None, settings).model
    assert found.certificate.converged
    assert found.certificate.objective == pytest.approx(plain.certificate.objective, rel=1e-6)
    np.testing.assert_allclose(found.coef * units, plain.coef, atol=0.01)


@pytest.mark.parametrize("seed", [0, 2])
def test_most_rows_tied_at_the_kink(seed):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 5))
    assert_same_optimum(X, (rng.random(len(X)) < 0.05).astype(int), Settings("hinge", 1e-3))
    X = rng.integers(0, 2, X.shape).astype(float)
    assert_same_optimum(X, X[:, 0] + rng.integers(-1, 2, len(X)), Settings("absolute", 0.0))


def test_several_outputs_and_a_narrow_huber_loss():
    X, y = sorted_data("huber")
    assert_same_optimum(X.astype(np.float32), np.c_[y, -X[:, 0] * y], Settings("squared", 1e-3))
    assert_same_optimum(X, np.c_[y, -2 * y], Settings("huber", 1e-3, beta=1e-4))


@pytest.mark.parametrize(
    ("loss", "alpha", "l1_ratio"),
    [("logistic", 1e-4, 0), ("logistic", 2e-5, 1), ("squared", 1e-4, 0.9), ("hinge", 1e-3, 0)],
)
def test_wide_sparse_rows(loss, alpha, l1_ratio):
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 8000), density=0.002, format="csr", rng=rng)
    y = X @ rng.normal(size=8000) + rng.normal(size=20_000)
    y = y if loss in REGRESSION else (y > 0).astype(int)
    assert_same_optimum(X, y, Settings(loss, alpha, l1_ratio), room=2 << 20)


def test_logistic_regression_takes_few_passes():
    X, y = sorted_data("logistic", n=400_000)
    assert assert_same_optimum(X, y, Settings("logistic"), room=1 << 27).passes <= 8


@pytest.mark.parametrize(("loss", "l1_ratio"), [("squared", 0), ("huber", 1), ("logistic", 0), ("hinge", 0)])
def test_cross_validation_scores_as_in_memory_on_shared_passes(loss, l1_ratio):
    X, y = sorted_data(loss)
    folds, alphas = np.random.default_rng(0).integers(4, size=len(y)), [1.0, 0.1, 0.01, 1e-3]
    codes = [([j for j in range(4) if j != k], [k]) for k in range(4)]
    rows = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(4)]
    options = {"scoring": "loss", "standardize": True}
    whole = train(X, y, Settings(loss, alphas, l1_ratio, cv=rows, **options)).tuning
    trained = train(split(X, y, folds=folds), None, Settings(loss, alphas, l1_ratio, cv=codes, **options))
    assert trained.tuning.scores == pytest.approx(whole.scores, rel=5e-3)
    alone = train(split(X, y), None, Settings(loss, 0.01, l1_ratio, **options))
    assert trained.passes < 10 + 4 * alone.passes  # Against 17 times as many, one fit at a time.


@pytest.mark.parametrize("loss", ["squared", "logistic", "squared_hinge"])
def test_the_chosen_alpha_does_not_depend_on_the_partitioning(loss):
    X, y = sorted_data(loss, n=4000, d=30, classes=3)
    first, second = (
        train(split(X, y, cuts=cuts), None, Settings(loss, "auto")).tuning for cuts in (UNEVEN, (0, 0.5, 1))
    )
    assert first.best == pytest.approx(second.best)
    assert first.scores == pytest.approx(second.scores, rel=1e-4)


def test_few_rows_are_fitted_in_memory(monkeypatch):
    monkeypatch.setattr(scattered, "GATHERED_BYTES", 1 << 20)
    X, y = sorted_data("hinge", n=300, classes=3)
    settings = Settings("hinge", "auto", class_weight={0: 2.0})
    assert np.array_equal(train(split(X, y), None, settings).model.coef, train(X, y, settings).model.coef)


@pytest.mark.parametrize("loss", ["squared", "logistic", "hinge", "hard_margin"])
def test_a_bad_value_is_named_with_its_partition(loss):
    X, y = sorted_data(loss)
    X[int(0.35 * len(y)) + 5, 2] = np.nan
    with pytest.raises(DataError, match=r"In partition 5: X holds NaN at row 5, column 2"):
        train(split(X, y), None, Settings(loss))


def test_a_partition_of_another_width_is_named():
    X, y = sorted_data("squared")
    partitions = Local([lambda: Rows(X, y), lambda: Rows(X[:, 1:], y)], ["first", "second"])
    with pytest.raises(DataError, match="second has 7 dense columns"):
        train(partitions, None, Settings("squared"))


@pytest.mark.parametrize("options", [{"solver": "sgd"}, {"alpha": "auto", "cv": "loo"}])
def test_what_cannot_run_in_passes_is_refused_before_any(options):
    partitions = split(*sorted_data("squared"))
    with pytest.raises(UsageError, match="needs all rows in memory"):
        train(partitions, None, Settings("squared", **options))
    assert partitions.traffic.rounds == 0


def test_an_error_in_one_of_the_fits_that_share_passes_ends_them_all():
    partitions = Local([lambda: 1, lambda: 2], ["a", "b"])

    def count(limit):
        return sum(partitions.fold(lambda index, value: value) // left for left in range(3, limit, -1))

    assert together(count, [2, 1, 0]) == [1, 2, 5]
    assert partitions.traffic.rounds == 3
    with pytest.raises(ZeroDivisionError):
        together(count, [-1, 0])


def test_a_hard_margin_whose_nearest_rows_are_all_of_one_class():
    X = np.r_[np.zeros(5000), np.linspace(1.0, 2.0, 5000)][:, None]
    assert_same_optimum(X, (X[:, 0] > 0.5).astype(int), Settings("hard_margin"))
