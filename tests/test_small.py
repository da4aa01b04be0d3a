"""The shortcuts for small problems: they are taken, they agree with the general route, and they give way."""

import numpy as np
import pytest
from reference import REGRESSION, objective, optimum
from sklearn.base import clone
from sklearn.linear_model import Lasso

import taut
from taut.solvers import choose, kinked
from taut.solvers.small.signs import lasso_step

LOSSES = (*REGRESSION, "logistic", "hinge", "squared_hinge")


@pytest.fixture
def answers(monkeypatch):
    """What the shortcuts returned."""
    found, solve_small = [], choose.solve_small
    monkeypatch.setattr(choose, "solve_small", lambda *given: found.append(solve_small(*given)) or found[-1])
    return found


def case(loss, seed, shape=(61, 7), n_classes=2, **options):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape)
    scores = X[:, :3] @ rng.normal(size=(3, n_classes)) + rng.standard_t(3, (len(X), n_classes))
    if loss in REGRESSION:
        return taut.LinearRegressor(loss, quantile=0.3, **options), X, scores[:, 0]
    return taut.LinearClassifier(loss, **options), X, (scores - scores.mean(axis=0)).argmax(axis=1)


def by_general_route(monkeypatch, estimator, *data):
    monkeypatch.setattr(choose, "solve_small", lambda *_: None)
    return clone(estimator).fit(*data)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize(
    ("loss", "n_classes"), [(loss, 2) for loss in LOSSES] + [(loss, 3) for loss in LOSSES[-3:]]
)
def test_shortcuts_reach_the_optimum_with_its_zeros(loss, n_classes, l1_ratio, answers, monkeypatch):
    estimator, X, y = case(loss, 0, n_classes=n_classes, alpha=0.04, l1_ratio=l1_ratio)
    weights = np.random.default_rng(1).random(len(y)) * (np.arange(len(y)) % 9 > 0)
    estimator.fit(X, y, weights)
    assert answers[0] and estimator.certificate_.gap < 1e-12
    assert objective(estimator, X, y, weights) == pytest.approx(estimator.certificate_.objective, rel=1e-13)
    assert estimator.certificate_.objective == pytest.approx(optimum(estimator, X, y, weights), rel=1e-6)
    general = by_general_route(monkeypatch, estimator, X, y, weights)
    np.testing.assert_allclose(estimator.coef_, general.coef_, atol=1e-8)
    np.testing.assert_array_equal(estimator.coef_ == 0, general.coef_ == 0)


@pytest.mark.parametrize("loss", LOSSES)
def test_unpenalised_fits_take_the_shortcut_unless_columns_are_dependent(loss, answers):
    estimator, X, y = case(loss, 2, alpha=0.0)
    alone = clone(estimator).fit(X, y).certificate_.objective
    assert answers[0]
    estimator.fit(np.column_stack([X, X[:, 0] + X[:, 1]]), y)
    assert answers[1] is None
    assert estimator.certificate_.objective == pytest.approx(alone, rel=1e-11)


def test_a_sharp_huber_loss_is_treated_as_kinked(answers):
    estimator, X, y = case("huber", 3, alpha=0.01, beta=1e-3)
    estimator.fit(X, y)
    assert answers[0].multipliers is not None
    assert estimator.certificate_.objective == pytest.approx(optimum(estimator, X, y), rel=1e-6)


def test_repeated_rows_on_the_margin_share_their_multiplier(answers):
    estimator, X, y = case("hinge", 4, alpha=0.02)
    once, twice = estimator.fit(X, y), clone(estimator).fit(np.tile(X, (2, 1)), np.tile(y, 2))
    assert all(answers)
    np.testing.assert_allclose(twice.coef_, once.coef_, atol=1e-13)
    np.testing.assert_allclose(twice.dual_coef_, np.tile(once.dual_coef_, 2) / 2, atol=1e-6)


@pytest.mark.parametrize(("loss", "n_classes"), [("squared", 2), ("logistic", 2), ("logistic", 3)])
def test_a_wide_l1_path_scores_as_the_general_route_does(loss, n_classes, answers, monkeypatch):
    alphas = np.geomspace(0.5, 0.03, 6)
    estimator, X, y = case(loss, 5, (30, 400), n_classes, alpha=alphas, l1_ratio=1.0, cv=3)
    estimator.fit(X, y)
    assert all(answers)
    general = by_general_route(monkeypatch, estimator, X, y)
    np.testing.assert_allclose(estimator.cv_scores_, general.cv_scores_, rtol=1e-2)
    np.testing.assert_allclose(estimator.coef_, general.coef_, atol=1e-8)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("rank", [0, 25], ids=["cautious", "bold"])
def test_the_search_for_signs_agrees_with_coordinate_descent(seed, rank):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(25, 12)) + 2 * rng.normal(size=(25, 1)), rng.normal(size=25)
    start = rng.normal(size=12) * (rng.random(12) < 0.5)
    found = start - lasso_step(X.T @ X / 25, (X @ start - y) @ X / 25, start, np.full(12, 0.08), rank)
    expected = Lasso(0.08, fit_intercept=False, tol=1e-14, max_iter=100_000).fit(X, y).coef_
    np.testing.assert_allclose(found, expected, atol=1e-10)
    np.testing.assert_array_equal(found == 0, expected == 0)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize(("scale", "wild"), [(1e8, 0.0), (1.0, 1e9)])
def test_huber_folds_are_solved_whatever_the_size_of_the_targets(scale, wild, l1_ratio):
    alpha = 0.02 if l1_ratio else 0.02 / scale
    estimator, X, y = case("huber", 6, alpha=alpha, l1_ratio=l1_ratio)
    y = scale * y + wild * (np.arange(len(y)) == 0)
    training, held_out = np.arange(45), np.arange(45, len(y))
    fitted = clone(estimator).fit(X[training], y[training])
    estimator.set_params(alpha=[9 * alpha, alpha], cv=[(training, held_out)], scoring="mae").fit(X, y)
    assert estimator.cv_scores_[0, 1] == pytest.approx(
        np.abs(fitted.predict(X) - y)[held_out].mean(), rel=1e-4
    )


def test_a_hinge_is_centred_from_either_end_of_its_level_stretch():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=30)
        y = np.sign(x + rng.normal(size=30))
        fitted = taut.LinearClassifier("hinge", alpha=0.1).fit(x[:, None], y)
        # The slope in the intercept is zero once it has passed as many kinks as there are positive rows.
        kinks, positives = np.sort(y - x * fitted.coef_[0, 0]), np.count_nonzero(y > 0)
        assert fitted.intercept_[0] == pytest.approx(kinks[positives - 1 : positives + 1].mean(), abs=1e-7)
        assert fitted.dual_coef_ @ fitted.support_vectors_ == pytest.approx(fitted.coef_, abs=1e-7)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("loss", ["huber", "logistic", "squared_hinge"])
@pytest.mark.parametrize("columns", ["plain", "nearly dependent", "tiny"])
def test_middling_fits_lose_nothing_to_float32(loss, l1_ratio, columns, answers, monkeypatch):
    estimator, X, y = case(loss, 3, (1000, 60), alpha=1e-7 if columns != "plain" else 0.01, l1_ratio=l1_ratio)
    if columns == "nearly dependent":
        X[:, 5] = X[:, 4] + 1e-3 * X[:, 5]
    elif columns == "tiny":
        X[:, 0] *= 1e-30
        estimator.set_params(standardize=True)
    estimator.fit(X, y)
    assert answers[0] and estimator.certificate_.converged
    general = by_general_route(monkeypatch, clone(estimator).set_params(tol=0.0), X, y)
    np.testing.assert_allclose(estimator.coef_, general.coef_, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize(("loss", "n_classes"), [("quantile", 2), ("hinge", 2), ("hinge", 3)])
def test_a_working_set_ends_at_the_vertex_of_all_rows(loss, n_classes, l1_ratio, monkeypatch):
    found, solve = [], kinked.solve_working_set
    monkeypatch.setattr(kinked, "solve_working_set", lambda *given: found.append(solve(*given)) or found[-1])
    estimator, X, y = case(loss, 4, (16_000, 12), n_classes, alpha=0.003, l1_ratio=l1_ratio)
    own = estimator.fit(X, y).certificate_
    assert found[-1] and own.gap < 1e-11
    assert objective(estimator, X, y) == pytest.approx(own.objective, rel=1e-12)
    monkeypatch.setattr(kinked, "solve_working_set", lambda *_: None)
    other = clone(estimator).set_params(tol=0.0).fit(X, y).certificate_
    assert own.objective == pytest.approx(other.objective, rel=1e-11)


@pytest.mark.parametrize(("useful", "alpha"), [(8, 0.03), (260, 1e-3)])
def test_l1_logistic_on_many_columns_uses_few_or_hands_over(useful, alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 260))
    y = X[:, :useful].sum(axis=1) + useful**0.5 * rng.normal(size=700) > 0
    estimator = taut.LinearClassifier(alpha=alpha, l1_ratio=1.0).fit(X, y)
    assert estimator.certificate_.converged
    assert (np.count_nonzero(estimator.coef_) > 200) == (useful > 200)
    assert estimator.certificate_.objective == pytest.approx(optimum(estimator, X, y), rel=2e-6)
