"""Cells, roles and features."""

import datetime as dt
from math import isnan

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

import taut
from taut.encoding import Tally
from taut.encoding.parsing import parse_date, parse_number
from taut.tables import Reading, learn_encoding, read

N = 120
rng = np.random.default_rng(0)
NOISE = rng.normal(size=N)
quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def learn(values, name="x", roles=None, **reading):
    table = read({name: values, "other": np.resize(NOISE, len(values))}, Reading())
    return table, learn_encoding(table, np.arange(len(table)), Reading(**reading), roles or {}, [])


def features(values, **options):
    table, learned = learn(values, **options)
    X, _ = learned.encoding.matrix(table.column, len(table), Tally())
    return dict(zip(learned.encoding.names, (X.toarray() if hasattr(X, "toarray") else X).T, strict=True))


@quick
@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_round_trip(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert parse_number(text, marks[1]) == (cents / 100, "")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(1,200.50)", (-1200.5, "")),
        ("−3", (-3, "")),
        ("7-", (-7, "")),
        ("-$5", (-5, "$")),
        ("12 kg", (12, "kg")),
        ("₹12,34,567.5", (1234567.5, "₹")),
    ],
)
def test_numbers_as_people_write_them(text, expected):
    assert parse_number(text, ".") == expected


@pytest.mark.parametrize("text", ["1,2", "1_000", "inf", "1e999", "(3", "12-5", "1.2.3", "$", "A12"])
def test_not_numbers(text):
    assert isnan(parse_number(text, ".")[0])


@quick
@given(
    st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2100, 1, 1)),
    st.sampled_from(
        [
            ("%d/%m/%Y %H:%M", "dmy"),
            ("%m-%d-%Y %I:%M %p", "mdy"),
            ("%B %d, %Y %H:%M", None),
            ("%A, %d %B %Y %H:%M", None),
            ("%Y/%m/%d %H:%MZ", None),
        ]
    ),
)
def test_dates_round_trip(moment, style):
    minutes = (moment - dt.datetime(1970, 1, 1)) // dt.timedelta(minutes=1)
    assert parse_date(moment.strftime(style[0]), style[1]) == pytest.approx(minutes / 1440, abs=1e-8)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("x", [*map(str, NOISE[1:]), "oops"], "number"),
        ("x", ["unknown" if i % 4 == 0 else str(i * i % 97) for i in range(N)], "number"),
        ("x", ["2", "3", "4", "5more"] * 30, "category"),
        ("x", ["02134", "10001", "94110"] * 40, "category"),
        ("x", ["true", "false"] * 60, "category"),
        ("store_id", [3, 17, 40] * 40, "category"),
        ("x", ["same"] * N, "ignored"),
        ("x", [None] * N, "ignored"),
        ("x", np.arange(N), "ignored"),
        ("x", rng.permutation(N) + 500, "ignored"),
        ("x", 5 + 37 * np.arange(N), "ignored"),
        ("x", pl.Series(["1", "2"] * 60, dtype=pl.Categorical), "category"),
        ("x", [dt.timedelta(seconds=i % 50) for i in range(N)], "number"),
        ("x", [f"C{i:04}" for i in range(N)], "ignored"),
        ("CustomerID", rng.integers(0, 10**6, N), "ignored"),
        ("customer_no", np.random.default_rng(1).permutation(90_000)[:N], "ignored"),
        ("x", [f"{dt.date(2000 + i // 12, 1 + i % 12, 1):%B %Y}" for i in range(N)], "date"),
        ("room_number", [101, 102, 205] * 40, "number"),
        ("x", ["<0.5" if value < 0.5 else str(value) for value in NOISE], "number"),
        ("year", 1900 + np.arange(N), "number"),
        ("salary", rng.integers(20_000, 90_000, N), "number"),
        ("uv_index", [1, 5, 9] * 40, "number"),
    ],
)
def test_roles(name, values, role):
    roles = {encoder.column: encoder.role for encoder in learn(values, name)[1].encoders}
    assert roles.get(name, "ignored") == role


def test_a_saved_index_is_an_identifier():
    assert learn(rng.permutation(10 * N)[:N], name="")[1].ignored == {"column_1": "an identifier"}


def test_a_role_can_be_overridden():
    assert list(features([1, 2] * 60, roles={"x": "category"})) == ["x = 1", "x = 2", "other"]
    assert features(np.arange(N), roles={"x": "number"})["x"].tolist() == list(range(N))


def test_gaps_and_codes_take_the_mean_and_an_indicator():
    found = features([1.0, 2.0, 6.0, None, -999.0] * 24)
    assert found["x"][:5].tolist() == [1, 2, 6, 3, 3]
    assert found["x is missing"][:5].tolist() == [0, 0, 0, 1, 0]
    assert found["x = -999"][:5].tolist() == [0, 0, 0, 0, 1]
    assert features([1.0, 2.0, 6.0, -999.0] * 30, not_missing=-999)["x"][3] == -999


def test_levels():
    found = features(["NA", "EU", "", "?", "Asia", " ASIA", "Asia", "Aa", "AA"] * 13 + ["p", "q"])
    counts = {name: column.sum() for name, column in found.items() if name != "other"}
    expected = {"is missing": 26, "= AA": 13, "= Aa": 13, "= Asia": 39, "= EU": 13, "= NA": 13, "is rare": 2}
    assert counts == {f"x {level}": count for level, count in expected.items()}


def test_text_matches_scikit_learn(orders):
    notes = orders["note"].to_list()
    found, reference = features(notes), TfidfVectorizer(min_df=2, sublinear_tf=True)
    expected = reference.fit_transform(notes).toarray()
    for word, column in reference.vocabulary_.items():
        np.testing.assert_allclose(found[f"x has {word}"], expected[:, column])


def test_dates_capture_trend_season_and_weekday():
    days = np.arange(900)
    dates = np.datetime64("2020-01-06") + days
    y = days / 365.2425 * 2 + np.sin(days * 2 * np.pi / 365.2425) + 3 * (days % 7 == 0)
    study = taut.fit({"day": dates, "y": y}, "y", alpha=1e-9)
    coef = dict(zip(study.model.encoding.names, study.model.coef[0], strict=True))
    assert study.test["rmse"].value < 1e-4
    assert coef["day trend (years)"] == pytest.approx(2, abs=1e-4)
    assert coef["day is a Monday"] - coef["day is a Friday"] == pytest.approx(3, abs=1e-4)


def test_day_and_month_are_never_guessed():
    unclear = ["01/02/2024", "03/04/2024"] * 60
    with pytest.raises(taut.DataError, match="--date-order"):
        learn(unclear)
    assert np.ptp(features(unclear, date_order="mdy")["x trend (years)"]) == pytest.approx(62 / 365.2425)
    with pytest.raises(taut.DataError, match="day first"):
        learn([*unclear, "13/01/2024", "14/01/2024", "01/13/2024"])


def test_the_decimal_mark_is_never_guessed(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "x;y\n" + "".join(f"{i % 9 + 1}.{i + 101};{i % 17 * 3}\n" for i in range(N))
    )
    with pytest.raises(taut.DataError, match="--decimal"):
        taut.fit(path, "y")
    lows = [taut.fit(path, "y", decimal=mark, alpha=1).model.encoding.encoders[0].low for mark in ".,"]
    assert 1 < lows[0] < 2
    assert lows[1] == pytest.approx(1000 * lows[0])


def test_many_levels_cost_one_entry_a_row():
    table, learned = learn(pl.Series(np.arange(150_000) % 30_000).cast(pl.String) + "x")
    X, scaled = learned.encoding.matrix(table.column, len(table), Tally())
    assert (X.shape, X.nnz, scaled.sum()) == ((150_000, 30_001), 300_000, 1)


@pytest.mark.parametrize(
    "codes", [[-9999, -999], [-999, -998], [-99.9], [9999.9], [-1], [-32768], [-777, 999]]
)
def test_each_code_gets_an_indicator(codes):
    values = np.r_[np.repeat(codes, 3), NOISE + 30]
    found = features(values)
    for code in codes:
        np.testing.assert_array_equal(found[f"x = {code}"], values == code)
    assert found["x"].mean() == pytest.approx(NOISE.mean() + 30)


def test_minus_one_beside_its_neighbours_is_a_value():
    assert list(features([-1, 0, 1, 2] * 30)) == ["x", "other"]


def test_flags_ignore_case_and_other_short_codes_do_not():
    found = features(["Y", "Y", "y", "N", "N", "n"] * 20)
    assert (list(found), found["x = Y"].sum()) == (["x = N", "x = Y", "other"], 60)
    assert list(features(["A", "a"] * 60)) == ["x = A", "x = a", "other"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.replace(".", ",")[:-3], "one style"),
        (lambda t: f"{t} lb", "mixes"),
        (lambda t: f"w{t}", "mixes"),
    ],
)
def test_numbers_in_two_styles_are_refused_and_not_ignored(spoil, message):
    values = [f"{x:.5f} kg" if i % 3 else spoil(f"{x:.8f}") for i, x in enumerate(NOISE)]
    with pytest.raises(taut.DataError, match=message):
        learn(values)
    assert learn(values, roles={"x": "category"})[1].encoders[0].role == "category"


@pytest.mark.parametrize("distinct", [100, 4000, 4001, 4002])
def test_a_word_for_gaps_is_found_among_any_number_of_values(distinct):
    found = features([f"{i}.5" for i in range(distinct)] + ["unknown"] * distinct)
    assert found["x is missing"].sum() == distinct


def test_a_falling_serial_number_is_ignored_and_a_month_is_a_date():
    rng = np.random.default_rng(0)
    months = [f"{month:02}/{year}" for year in range(2010, 2020) for month in range(1, 13)]
    table = pl.DataFrame({"ticket": 9000 - 7 * np.arange(120), "sold": months, "y": rng.normal(size=120)})
    assert taut.fit(table, "y", alpha=1.0).columns == {"ticket": "ignored", "sold": "date"}


def test_fractions_in_place_of_percentages_are_reported():
    rates = np.linspace(1, 6, 40).round(2)
    model = taut.fit({"rate": [f"{rate}%" for rate in rates], "y": rates * 1.5}, "y", alpha=0).model
    assert model.predict({"rate": "3.5%"}) == pytest.approx(5.25)
    with pytest.warns(UserWarning, match="training had percentages"):
        model.predict({"rate": 0.035})
