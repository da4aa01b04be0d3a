"""The target is read by the same rules from a column, from values, and from later rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import taut
from taut.errors import DataError, UsageError

rng = np.random.default_rng(0)
X = rng.normal(size=(100, 2))
Y = 50 + X @ [3, 1] + rng.normal(size=100)
CODED = np.r_[[-999.0] * 4, Y[4:]]
QUICK = {"alpha": 0.01, "nested": False}


def table(y):
    return {"a": X[:, 0], "b": X[:, 1], "y": y}


def test_a_code_among_values_stops_the_run():
    with pytest.raises(DataError, match="--missing=-999"):
        taut.fit(X, CODED, **QUICK)
    assert taut.fit(X, CODED, missing=-999, **QUICK).test == taut.fit(X[4:], Y[4:], **QUICK).test
    assert taut.fit(X, CODED, not_missing=-999, **QUICK).rows["dropped"] == 0


def test_a_code_in_later_rows_stops_the_scoring():
    model = taut.fit(table(Y), "y", **QUICK).model
    with pytest.raises(DataError, match="--missing=-999"):
        taut.evaluate(model, table(CODED))
    assert taut.evaluate(model, table(CODED), missing=-999).rows["test"] == 96
    knowing = taut.fit(table(CODED), "y", not_missing=-999, **QUICK).model
    assert taut.evaluate(knowing, table(CODED)).rows["test"] == 100


def test_the_word_none_is_a_class():
    labels = np.where(Y > 50, "None", "Severe").astype(object)
    labels[:3] = None, np.nan, ""
    study = taut.fit(X, labels, **QUICK)
    assert (study.model.classes.tolist(), study.rows["dropped"]) == (["None", "Severe"], 3)


def test_flags_in_either_case_are_two_classes():
    flags = np.where(Y > 50, "Y", "N")
    flags[::7] = np.char.lower(flags[::7])
    assert taut.fit(table(flags), "y", **QUICK).model.classes.tolist() == ["N", "Y"]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_a_column_passed_as_the_target_is_no_input(make):
    frame = make(table(Y))
    assert list(taut.fit(frame, frame["y"], **QUICK).columns) == ["a", "b"]
    assert list(taut.fit(frame, 2 * frame["a"] + 1, **QUICK).columns) == ["a", "b", "y"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": object()}, "by name"),
        ({"cv": [([0], [1])]}, "number of folds"),
        ({"encoding": "hex"}, "hex"),
    ],
)
def test_options_that_a_study_cannot_take(options, message):
    with pytest.raises(UsageError, match=message):
        taut.fit(X, Y, **options)
