"""Cross-validation against refitting each fold from scratch."""

import numpy as np
import pytest
from reference import REGRESSION, objective
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, LeaveOneOut, TimeSeriesSplit
from test_optimum import data_for, estimator_for

import taut

ALPHAS = [1.0, 0.1, 0.01, 0.001]


def refitted_scores(estimator, X, y, weights, splitter):
    scores = []
    for training, held_out in splitter.split(X):
        for alpha in ALPHAS:
            fitted = (
                clone(estimator)
                .set_params(alpha=alpha, tol=1e-9)
                .fit(X[training], y[training], weights[training])
            )
            if estimator.loss == "hinge":
                ranks = fitted.decision_function(X[held_out])
                scores.append(-roc_auc_score(y[held_out], ranks, sample_weight=weights[held_out]))
            else:
                scores.append(
                    objective(fitted.set_params(alpha=0.0), X[held_out], y[held_out], weights[held_out])
                )
    return np.reshape(scores, (-1, len(ALPHAS)))


@pytest.mark.parametrize("splitter", [KFold(4), TimeSeriesSplit(3)])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
@pytest.mark.parametrize(
    ("loss", "classes"),
    [("squared", 2), ("huber", 2), ("absolute", 2), ("logistic", 2), ("logistic", 3), ("hinge", 2)],
)
def test_fold_scores_are_those_of_separate_fits(loss, classes, l1_ratio, splitter):
    X, y = data_for(loss, 600, 6, classes)
    X, weights = X * [1, 10, 100, 1, 1, 1] + 500, np.random.default_rng(0).integers(1, 4, 600).astype(float)
    estimator = estimator_for(loss, alpha=ALPHAS, l1_ratio=l1_ratio, standardize=True, cv=splitter).fit(
        X, y, weights
    )
    expected = refitted_scores(estimator, X, y, weights, splitter)
    informative = slice(bool(l1_ratio) and loss == "hinge", None)  # An empty model ranks by rounding.
    np.testing.assert_allclose(estimator.cv_scores_[:, informative], expected[:, informative], rtol=2e-3)
    assert estimator.certificate_.converged


@pytest.mark.parametrize("shape", [(40, 5), (15, 30)])
def test_the_leave_one_out_shortcut_is_exact(shape):
    X, y = data_for("squared", *shape)
    estimator = taut.LinearRegressor(alpha=ALPHAS, cv="loo").fit(X, y)
    expected = refitted_scores(estimator, X, y, np.ones(len(y)), LeaveOneOut())
    np.testing.assert_allclose(estimator.cv_scores_, expected, rtol=1e-7)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e5])
@pytest.mark.parametrize("loss", ["squared", "quantile", "logistic", "squared_hinge"])
def test_the_automatic_grid_holds_the_best_alpha_inside_it(loss, scale, l1_ratio):
    X, y = data_for(loss, 200, 40)
    estimator = estimator_for(loss, alpha="auto", l1_ratio=l1_ratio).fit(X * scale, y)
    assert estimator.alphas_[-1] < estimator.alpha_ < estimator.alphas_[0]
    assert estimator.cv_scores_.shape == (5, len(estimator.alphas_))
    assert estimator.score(X * scale, y) > (0.1 if loss in REGRESSION else 0.7)


def test_the_grid_widens_upwards_for_pure_noise():
    rng = np.random.default_rng(0)
    estimator = taut.LinearRegressor(alpha="auto").fit(rng.normal(size=(300, 5)), rng.normal(size=300))
    assert estimator.alpha_ > 1000
    assert np.abs(estimator.coef_).max() < 1e-4


def test_one_standard_error_takes_the_largest_alpha_within_it():
    X, y = data_for("squared", 100, 20)
    best, cautious = (
        taut.LinearRegressor(alpha="auto", alpha_rule=rule).fit(X, y) for rule in ("best", "1se")
    )
    means, at = best.cv_scores_.mean(axis=0), np.flatnonzero(best.alphas_ == best.alpha_)[0]
    limit = means[at] + best.cv_scores_[:, at].std(ddof=1) / np.sqrt(5)
    assert cautious.alpha_ == best.alphas_[means <= limit].max() > best.alpha_


@pytest.mark.parametrize("multiclass", ["joint", "ovr", "ovo"])
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_a_class_missing_from_a_fold_is_left_out_of_it(loss, multiclass):
    X, y = data_for(loss, 60, 3, classes=3)
    y[0] = 3
    fitted = taut.LinearClassifier(loss, alpha="auto", multiclass=multiclass).fit(X, y)
    assert np.isfinite(fitted.cv_scores_).all()
    assert len(fitted.classes_) == 4


def test_a_margin_loss_is_not_tuned_to_a_model_that_only_ranks():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 1))
    y = np.digitize(2 * x[:, 0] + 0.5 * rng.normal(size=150), [-1, 1])
    assert taut.LinearClassifier("hinge", alpha="auto").fit(x, y).score(x, y) > 0.75


@pytest.mark.parametrize("loss", ["huber", "absolute", "quantile"])
def test_an_l1_grid_starts_where_the_model_vanishes_wherever_the_targets_lie(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(201, 6))
    y = np.exp(X[:, 0] + 0.5 * rng.normal(size=201))
    estimator = taut.LinearRegressor(loss, alpha="auto", l1_ratio=1.0, beta=0.01, quantile=0.7)
    positive, centred = (estimator.fit(X, targets).alphas_[0] for targets in (y + 0.02, y - np.median(y)))
    assert positive == pytest.approx(centred)
    assert not estimator.set_params(alpha=1.1 * positive).fit(X, y).coef_.any()
    assert estimator.set_params(alpha=0.9 * positive).fit(X, y).coef_.any()


def test_fold_models_are_finished_where_a_few_directions_outweigh_the_rest():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(450, 10))
    X = factors @ rng.normal(size=(10, 4000)) + 1e-3 * rng.normal(size=(450, 4000))
    y = factors.sum(axis=1) + 0.3 * rng.normal(size=450)
    estimator, splitter = taut.LinearRegressor("absolute"), KFold(3)
    tuned = clone(estimator).set_params(alpha=ALPHAS, cv=splitter).fit(X, y)
    assert tuned.cv_scores_ == pytest.approx(
        refitted_scores(estimator, X, y, np.ones(450), splitter), rel=0.02
    )


def assert_chooses_as_a_long_grid_does(estimator, X, y):
    alphas, chosen = estimator.fit(X, y).alphas_, estimator.alpha_
    long = alphas[0] * (alphas[1] / alphas[0]) ** np.arange(50)
    means = estimator.set_params(alpha=long).fit(X, y).cv_scores_.mean(axis=0)
    assert means[np.abs(np.log(long / chosen)).argmin()] == pytest.approx(means.min(), rel=0.02)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("loss", REGRESSION)
def test_the_automatic_grid_goes_on_while_a_small_error_still_falls(loss, l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 6)) + 1.5 * rng.normal(size=(150, 1))
    y = X @ [1, -0.5, 0.02, 0, 0.01, 0] + 1e-4 * rng.normal(size=150)
    assert_chooses_as_a_long_grid_does(estimator_for(loss, alpha="auto", l1_ratio=l1_ratio), X, y)


@pytest.mark.parametrize("loss", [*REGRESSION, "logistic", "hinge", "squared_hinge"])
def test_an_l1_grid_waits_for_a_small_column_that_matters(loss):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(80, 12))
    y = X[:, 0] + 2 * X[:, -1] + 0.1 * rng.normal(size=80)
    X[:, -1] /= 1000
    estimator = estimator_for(loss, alpha="auto", l1_ratio=1.0)
    assert_chooses_as_a_long_grid_does(estimator, X, y if loss in REGRESSION else y > 0)


@pytest.mark.parametrize("seed", [115, 116, 117])  # The last has a bump while its correlated columns enter.
def test_an_l1_grid_chooses_as_a_long_one_on_random_problems(seed):
    rng = np.random.default_rng(seed)
    n, width = rng.choice([60, 200, 800]), rng.choice([4, 12, 40])
    X = rng.normal(size=(n, width)) + rng.choice([0, 1.5]) * rng.normal(size=(n, 1))
    coef = rng.normal(size=width) * (rng.random(width) < rng.choice([0.3, 1]))
    y = X @ coef + rng.choice([1e-4, 0.1, 1, 4]) * rng.normal(size=n)
    assert_chooses_as_a_long_grid_does(estimator_for("huber", alpha="auto", l1_ratio=1.0), X, y)
