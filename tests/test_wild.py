"""Wild scales, tiny entries and slight penalties: a share of `benchmarks.fuzz`, and each kind alone."""

import numpy as np
import pytest
from problems import STORAGES, draw_wild
from reference import objective
from scipy import sparse
from test_optimum import SMOOTH_AND_KINKED, data_for, estimator_for
from verdicts import judge, reference_for

import taut

HARD_SEEDS = {
    "stray tiny entries": (93, 199, 203, 378, 521),
    "a variance far from zero without an intercept": (59, 898),
    "huge coefficients that cancel": (882,),
    "separable classes under a slight penalty": (88, 442, 620, 880, 1025, 2346),
    "an exact fit under a slight penalty": (654, 715, 813, 1147, 3151, 21573),
    "a hard margin on wild scales": (72, 1304, 1409, 2062, 2412, 402920),
    "an unpenalised joint hinge": (835,),
    "nearly dependent free columns beside an L1 penalty": (3241,),
    "a tiny column in a ball, or as a copy of another": (2, 10567),
    "least squares that nearly fits every row": (4047, 10675, 11753, 11760),
    "a last step that leaves a straight part of the loss": (2221, 20376),
    "duplicate free columns in wide data": (1050,),
    "a ball around dependent columns": (31991,),
    "an L1 penalty on far more coefficients than rows": (11078,),
    "rounding that rivals an L1 weight": (81748,),
    "a rare column beside a tiny one": (80963,),
    "free columns far from zero that separate the classes": (90611,),
    "columns that are dependent but for their own rounding": (61918,),
    "a coefficient that overflows": (303835,),
    "a free column that separates three rows": (304291,),
    "margins within the rounding of large scores": (403511,),
}


@pytest.mark.parametrize("seed", sorted({*range(100), *sum(HARD_SEEDS.values(), ())}))
def test_a_wild_problem_is_truly_certified_or_rightly_refused(seed):
    drawn = draw_wild(seed)
    verdict = judge(drawn, reference_for(drawn))
    assert verdict.outcome in ("certified", "refused"), verdict


@pytest.mark.parametrize(
    ("seed", "excuse"),
    [
        (303835, "Column 1 of X is so small that its coefficient overflows."),
        (303835, "The classes are linearly separable."),
        (1, "Column 0 of X is so small that its coefficient overflows."),
    ],
)
def test_a_refusal_without_grounds_is_judged_false(seed, excuse, monkeypatch):
    def refuse(*_):
        raise taut.DataError(excuse)

    drawn = draw_wild(seed)
    monkeypatch.setattr(drawn.estimator, "fit", refuse)
    assert judge(drawn, reference_for(drawn)).outcome == "false"


@pytest.mark.parametrize("storage", ["C", "CSC"])
@pytest.mark.parametrize(
    "options",
    [{"alpha": 0.0}, {"alpha": 0.1, "standardize": True}, {"alpha": 0.1, "penalty_factor": [1, 0, 1]}],
)
@pytest.mark.parametrize("loss", SMOOTH_AND_KINKED)
def test_the_unit_of_a_free_or_standardised_column_does_not_matter(loss, options, storage):
    X, y = data_for(loss, 81, 3)
    weights = np.arange(81) > 0
    plain = estimator_for(loss, **options).fit(X, y, weights)
    for scale in (1e-160, 1e-200):
        tiny = X * [1, scale, 1]
        if "standardize" in options:
            tiny[0] = X[0]  # A row that does not count has no say in the unit.
        fitted = estimator_for(loss, **options).fit(STORAGES[storage](tiny), y, weights)
        assert fitted.certificate_.converged
        np.testing.assert_allclose(fitted.coef_ * [1, scale, 1], plain.coef_, atol=1e-6)


def test_a_tiny_column_keeps_its_support_vectors_and_its_start():
    X, y = data_for("hinge", 60, 2)
    X *= [1, 1e-200]
    fitted = taut.LinearClassifier("hinge", standardize=True, warm_start=True).fit(X, y)
    first = fitted.coef_
    np.testing.assert_array_equal(fitted.support_vectors_, X[fitted.support_])
    np.testing.assert_allclose(fitted.fit(X, y).coef_, first, rtol=1e-6)


def test_a_column_too_small_for_its_coefficient_or_its_margin_is_named():
    X, y = data_for("absolute", 50, 2)
    with pytest.raises(taut.DataError, match="Column 1 of X is so small"):
        taut.LinearRegressor("absolute").fit(X * [1, 1e-315], y)
    with pytest.raises(taut.DataError, match="column 1 is so small"):
        taut.LinearClassifier("hard_margin").fit(X * [1, 1e-200], X[:, 1] > 0)


@pytest.mark.parametrize("storage", ["C", "CSR"])
def test_standardising_far_from_zero_needs_no_intercept(storage):
    X, y = data_for("squared", 50, 3)
    X += [1e8, 1e8, 0]
    fitted = taut.LinearRegressor(alpha=1.0, standardize=True, fit_intercept=False)
    fitted.fit(STORAGES[storage](X), y)
    assert fitted.certificate_.objective == pytest.approx(objective(fitted, X, y), rel=1e-7)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("scale", [1, 1e3, 1e6])
def test_max_norm_gives_separable_classes_a_logistic_optimum(scale, classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 5))
    y = np.argmax(X @ rng.normal(size=(5, classes)), axis=1)
    fitted = taut.LinearClassifier(alpha=0, max_norm=100.0).fit(X * scale, y)
    assert fitted.certificate_.converged
    assert np.linalg.norm(fitted.coef_) == pytest.approx(100.0)


def test_nan_in_a_row_of_weight_zero_is_refused_on_the_route_that_skips_it():
    X, y = data_for("squared", 60_000, 10)
    X[77, 3] = np.nan
    with pytest.raises(taut.DataError, match="NaN at row 77, column 3"):
        taut.LinearRegressor().fit(X, y, np.arange(60_000) != 77)


@pytest.mark.parametrize("classes", [2, 3])
def test_large_sparse_classes_that_overlap_are_refused_early(classes):
    rng = np.random.default_rng(0)
    X = sparse.random_array((25_000, 6100), density=0.003, rng=rng, format="csr")
    with pytest.raises(taut.DataError, match="not linearly separable"):
        taut.LinearClassifier("hard_margin", max_passes=1000).fit(X, rng.integers(classes, size=25_000))


@pytest.mark.parametrize("levels", [2, 3, 7, 40])
@pytest.mark.parametrize("rows", [1000, 4000, 12_000])
def test_indicators_of_every_level_beside_an_intercept_take_the_least_norm(rows, levels):
    rng = np.random.default_rng(0)
    for order in (np.asarray, np.sort):
        X = np.eye(levels)[order(rng.choice(levels, rows, p=rng.dirichlet(np.full(levels, 2.0))))]
        y = rng.normal(size=rows)
        expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
        np.testing.assert_allclose(taut.LinearRegressor().fit(X, y).coef_, expected, atol=1e-8)


def test_a_hard_margin_is_held_by_one_copy_of_each_row():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 6))
    y = X[:, 0] > X[:, 1]
    once = taut.LinearClassifier("hard_margin").fit(X, y)
    repeated = taut.LinearClassifier("hard_margin").fit(np.tile(X, (100, 1)), np.tile(y, 100))
    assert repeated.certificate_.objective == pytest.approx(once.certificate_.objective, rel=1e-6)
    assert len(repeated.support_) == len(once.support_)
