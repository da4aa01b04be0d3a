"""Rows that fill much of a table: a usual case is split freely, and an oversampled row never is."""

import numpy as np
import polars as pl
import pytest

import taut

MEMORY = pytest.mark.parametrize("memory", [None, "200KB"])


def fit(tmp_path, memory, X, y, sizes, **options):
    """The study, and how many copies of each row were tested."""
    rows = np.repeat(np.arange(len(y)), sizes)
    pl.DataFrame(X).with_columns(y=y)[rows].write_parquet(path := tmp_path / "rows.parquet")
    study = taut.fit(path, "y", memory=memory, **{"alpha": 1e-3} | options)
    features = study.fitted.features
    first = features.parts.collect(lambda _, p: p.X[p.weights > 0, 0]) if memory else [features.X[:, 0]]
    trained = np.bincount(np.searchsorted(X[:, 0], np.concatenate(first)), minlength=len(y))
    return study, sizes - trained


def inputs(n, width=4):
    """Sorted by the first column, which so tells the rows apart."""
    X = np.random.default_rng(0).normal(size=(n, width))
    return X[X[:, 0].argsort()]


def warned(study, words):
    return any(words in text for text in study.warnings)


@MEMORY
@pytest.mark.parametrize(("count", "held_out"), [(1, 0), (2, 1), (3, 1), (4, 1), (10, 2)])
def test_a_class_oversampled_from_a_few_rows_is_tested_on_unseen_ones(tmp_path, memory, count, held_out):
    y = np.arange(3000) % 300 < 1
    y &= y.cumsum() <= count
    sizes = np.where(y, 3000 // count, 1)
    for seed in range(2):
        study, tested = fit(tmp_path, memory, inputs(3000), y, sizes, random_state=seed)
        assert sorted(tested[y]) == [0] * (count - held_out) + [3000 // count] * held_out
        assert tested[~y].sum() == pytest.approx(600, rel=0.1)
        assert warned(study, "fill 50% of the table") == warned(study, "no test row has") == (count == 1)
        assert not warned(study, "also occur") and not warned(study, "gives the target away")
        assert (study.verdict is None) == (count == 1)
        if held_out == 1:
            assert study.test["auc"].high - study.test["auc"].low > 0.75


@MEMORY
@pytest.mark.parametrize("case", ["a few ordinary rows too", "many classes", "a few rows disagree"])
def test_no_oversampled_row_is_on_both_sides(tmp_path, memory, case):
    X, y, sizes = inputs(1000), np.zeros(1000, int), np.ones(1000, int)
    if case == "many classes":
        y[:80], sizes[:80] = 1 + np.arange(80) // 4, 200
    else:
        y[: 20 if "ordinary" in case else 3], sizes[:3] = 1, 330
    if "disagree" in case:
        X[101:110:2], y[101:110:2] = X[100:110:2], 1
    _, tested = fit(tmp_path, memory, X, y.astype(str), sizes, alpha=0.1)
    assert ((tested == 0) | (tested == sizes))[sizes > 1].all() and tested[sizes > 1].any()


@MEMORY
@pytest.mark.parametrize("share", [0.05, 0.4, 0.9])
@pytest.mark.parametrize("target", ["class", "amount"])
def test_a_usual_row_is_split_like_the_rest_in_silence(tmp_path, memory, share, target):
    X, sizes = inputs(3000), np.r_[int(3000 * share / (1 - share)), [1] * 2999]
    y = np.maximum(X[:, 0] + X[:, 1] + np.random.default_rng(1).normal(size=3000), 0)
    y[0] = 0
    study, tested = fit(tmp_path, memory, X, y > 0 if target == "class" else y, sizes)
    assert tested[0] == pytest.approx(sizes[0] / 5, abs=3 * (0.16 * sizes[0]) ** 0.5)
    assert not warned(study, "opies")


@MEMORY
@pytest.mark.parametrize("copies", [[2000], [9000, 9000]])
def test_a_frequent_row_with_a_target_of_its_own_trains_and_is_said_to_be_untested(tmp_path, memory, copies):
    X, sizes = inputs(3000), np.r_[copies, [1] * (3000 - len(copies))]
    for seed in range(3):
        study, tested = fit(
            tmp_path, memory, X, np.where(sizes > 1, 0, X.sum(axis=1)), sizes, random_state=seed
        )
        assert not tested[sizes > 1].any() and tested.sum() == pytest.approx(600, rel=0.1)
        assert warned(study, f"fill {sum(copies) / sizes.sum():.0%} of the table")
        assert not warned(study, "also occur")


def test_nested_testing_never_shows_a_model_the_oversampled_row():
    y = np.arange(200) == 0
    study = taut.fit(pl.DataFrame(inputs(200, 30)).with_columns(y=y)[np.r_[[0] * 199, :200]], "y", alpha=1e-3)
    assert study.confusion[1, 1] == 0


def test_an_oversampled_row_in_a_given_test_file_is_reported():
    frame = pl.DataFrame(inputs(1000)).with_columns(y=np.arange(1000) == 0)
    study = taut.fit(frame[np.r_[[0] * 800, 1:800]], "y", test=frame[np.r_[[0] * 200, 800:1000]], alpha=1)
    assert warned(study, "200 of 400 test rows also occur")
