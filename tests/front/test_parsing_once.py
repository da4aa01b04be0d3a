"""The quick ways of reading columns give what the plain ones do."""

import datetime as dt
from collections import Counter
from math import isnan

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import taut
from taut.encoding import Date, Number, PartTally
from taut.encoding.parsing import parse_date
from taut.study import parts
from taut.tables.table import PolarsTable

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def test_nested_folds_parse_each_column_once(orders, tmp_path, monkeypatch):
    orders.write_csv(path := tmp_path / "orders.csv")
    calls, numbers = Counter(), PolarsTable.numbers

    def counted(table, name, mark):
        calls[name] += 1
        return numbers(table, name, mark)

    monkeypatch.setattr(PolarsTable, "numbers", counted)
    assert taut.fit(path, "price", alpha=0.01).rows["nested"] == len(orders)
    assert calls["size"] == calls["income"] == 1


@pytest.mark.parametrize("nested", [True, False])
def test_remembering_columns_changes_no_result(orders, nested, tmp_path, monkeypatch):
    # Whichever fold tests the stray word, the new level or the outlier must know nothing of it.
    odd = orders.with_columns(
        orders["size"].cast(pl.String).scatter([3, 9], ["unknown", "1e6"]),
        orders["region"].clone().scatter(7, "West"),
    )
    odd.write_csv(path := tmp_path / "orders.csv")
    remembered = taut.fit(path, "price", nested=nested).to_dict()
    monkeypatch.setattr(parts, "_REMEMBERED_ROWS", 0)
    assert taut.fit(path, "price", nested=nested).to_dict() == remembered


@pytest.mark.parametrize("memory", [None, "100kB"])
def test_decimal_commas_give_the_same_model(orders, memory, tmp_path):
    table = orders.with_columns(pl.col("day").dt.strftime("%Y%m%d"))
    table.write_csv(points := tmp_path / "points.csv")
    table.write_csv(commas := tmp_path / "commas.csv", separator=";", decimal_comma=True)
    plain, other = (
        taut.fit(path, "price", test=path, alpha=0.01, memory=memory).model for path in (points, commas)
    )
    assert other.names == plain.names and other.origin.roles["day"] == "date"
    assert other.predict(commas) == pytest.approx(plain.predict(points), rel=1e-6)


@quick
@given(st.integers(-999, 999), st.sampled_from(["", " "]))
def test_round_thousands_keep_their_zeros(thousands, padding):
    text = padding + f"{1000 * thousands:,}".replace(",", ".")
    assert Number(column="x", decimal=",").value(text) == 1000 * thousands


def test_a_file_with_round_thousands(tmp_path):
    rng = np.random.default_rng(0)
    area, share = 500 * rng.integers(1, 30, 80), rng.integers(1, 99, 80)
    lines = [f"{a:_};0,{s:02};{2 * a + s:_}".replace("_", ".") for a, s in zip(area, share, strict=True)]
    (path := tmp_path / "land.csv").write_text("\n".join(["area;share;price", *lines]))
    model = taut.fit(path, "price", alpha=0).model
    assert model.coef[0] == pytest.approx([2, 100])
    assert model.predict(path) == pytest.approx(2 * area + share)


@quick
@given(
    st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2100, 1, 1)),
    st.sampled_from(
        ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S %p", "%H:%M:%S %z", "%H:%M%:z"]
    ),
    st.integers(-24, 28),
)
def test_times_of_day_agree_with_strptime(moment, clock, half_hours):
    moment = moment.replace(tzinfo=dt.timezone(dt.timedelta(minutes=30 * half_hours)))
    form = "%d.%m.%Y " + clock
    text = moment.strftime(form.replace("%:z", moment.isoformat()[-6:]))
    read = dt.datetime.strptime(text, form.replace("%:z", "%z"))
    expected = read.replace(tzinfo=read.tzinfo or dt.UTC).timestamp() / 86_400
    assert parse_date(text, "dmy") == pytest.approx(expected, abs=1e-10, rel=0)


@pytest.mark.parametrize(
    "clock", ["24:30", "10:60", "10:00:75", "13:00 PM", "0:30 AM", "10:5", "10:00 +x", ":30"]
)
def test_impossible_times(clock):
    assert isnan(parse_date(f"01.02.2020 {clock}", "dmy"))


@quick
@given(
    st.lists(st.datetimes(dt.datetime(1000, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["T", " "]),
    st.sampled_from(["", "Z"]),
    st.sampled_from(
        [None, "", "NA", "24-01-02 03:04:05", "2024-02-30 00:00:00", "2024-01-02 03:04:05+02:00"]
    ),
)
def test_timestamps_in_bulk_are_those_read_one_by_one(moments, between, zone, odd):
    table = PolarsTable(pl.DataFrame({"at": [m.isoformat(between) + zone for m in moments] + [odd]}))
    date = Date(column="at", order="dmy")
    column = table.column("at", date.mark)
    assert isinstance(column, np.ndarray) == (odd in (None, "", "NA"))
    expected = date.read(table.column("at"), PartTally())
    assert date.read(column, PartTally()) == pytest.approx(expected, rel=1e-15, nan_ok=True)
