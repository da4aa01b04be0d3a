"""Columns whose role is easily mistaken: months, a spreadsheet's day counts, years and doses."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import taut
from taut.tables import Reading, read

N = 120
NOISE = np.random.default_rng(0).normal(size=N)
MONTHS = [dt.date(1960 + i // 2, 1 + i % 12, 1) for i in range(N)]
DAYS = [dt.date(2021, 1, 1) + dt.timedelta(5 * i + i % 3) for i in range(N)]
SERIALS = [(day - dt.date(1899, 12, 30)).days for day in DAYS]


def fitted(name, values, **options):
    table = pl.DataFrame({name: values, "other": NOISE[::-1], "y": np.arange(N) / 9 + NOISE})
    return taut.fit(table, "y", alpha=0.01, nested=False, **options).model


@pytest.mark.parametrize(
    ("name", "dates", "written", "options"),
    [
        ("x", MONTHS, [f"{month:%b-%y}" for month in MONTHS], {}),
        ("x", MONTHS, [f"{month:%b '%y}" for month in MONTHS], {}),
        ("Order Date", DAYS, SERIALS, {}),
        ("shipDate", DAYS, list(map(str, SERIALS)), {}),
        ("x", DAYS, SERIALS, {"roles": {"x": "date"}}),
    ],
)
def test_the_model_is_that_of_plain_dates(name, dates, written, options, tmp_path):
    fitted(name, written, **options).save(tmp_path / "model")
    model, plain = taut.load(tmp_path / "model"), fitted(name, dates)
    np.testing.assert_allclose(model.coef, plain.coef)
    for cell in (written[7], dates[7].isoformat()):
        expected = plain.predict({name: dates[7], "other": 0})
        assert model.predict({name: cell, "other": 0}) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("x", [f"{dt.date(2021, 3, 1) + dt.timedelta(i % 40):%b-%d}" for i in range(N)], "category"),
        ("sales_to_date", 40_000 + 997 * np.arange(N) % 5000, "number"),
        ("update", 40_000 + 997 * np.arange(N) % 5000, "number"),
        ("Jahr", 1901 + np.arange(N), "number"),
        ("mg", 25 * np.arange(N), "number"),
        ("dose", 1 + np.arange(N), "number"),
        ("invoice_no", 1901 + np.arange(N), "ignored"),
    ],
)
def test_roles(name, values, role):
    assert fitted(name, values).origin.roles[name] == role


@pytest.mark.parametrize("kind", ["polars", "pandas", "zoned", "arrow"])
def test_an_infinite_date_is_a_gap(kind):
    days = pl.Series([19000, 2**31 - 1, None, -(2**31) + 1], dtype=pl.Int32)
    table = pl.DataFrame({"x": days.cast(pl.Date)})
    if kind != "polars":
        table = table.cast(pl.Datetime("ms", "UTC" if kind == "zoned" else None))
        table = table.to_pandas(use_pyarrow_extension_array=kind == "arrow")
    assert read(table, Reading()).column("x").tolist() == [dt.datetime(2022, 1, 8), None, None, None]
