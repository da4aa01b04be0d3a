"""Ordinary tables from which the defaults must lose no column and no row, and leak none."""

import numpy as np
import polars as pl
import pytest

import taut
from taut.tables import Reading, read

N = 600
MEMORY = pytest.mark.parametrize("memory", [None, "100kB"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def saved(tmp_path):
    def save(table, **options):
        pl.DataFrame(table).write_csv(path := tmp_path / "table.csv", **options)
        return path

    return save


@pytest.mark.parametrize(("low", "high"), [(10**7, 10**8), (1_600_000_000, 1_700_000_000)])
def test_large_numbers_of_one_length_are_measurements(low, high, rng):
    revenue = rng.integers(low, high, N)
    study = taut.fit({"revenue": revenue, "x": rng.normal(size=N), "y": 2e-7 * revenue}, "y", alpha=0)
    assert study.model.coef[0, 0] == pytest.approx(2e-7)


def test_long_numbers_are_ignored_by_their_name_or_else_pointed_out(rng):
    table = {name: rng.integers(10**9, 10**10, N) for name in ("account", "Home phone", "order_no", "Konto")}
    table["order_no"][1:9] = table["order_no"][0]
    study = taut.fit(table | {"y": rng.normal(size=N)}, "y", alpha=0.1)
    assert study.model.names == ["Konto"]
    assert any("'Konto' is used as a measurement" in note for note in study.warnings)


@MEMORY
@pytest.mark.parametrize("flaw", [None, "B-0"])
def test_an_identifier_with_gaps_or_repeats_parts_no_copies(flaw, memory, rng, saved):
    rows = np.r_[0, 0, 0, rng.permutation(np.tile(np.arange(N), 2))]
    labels = pl.Series("bottle", [flaw] * 3 + [f"B-{number}" for number in range(2 * N)])
    table = pl.DataFrame(rng.normal(size=(N, 2))[rows], schema=["a", "y"]).insert_column(0, labels)
    study = taut.fit(saved(table), "y", alpha=0.1, memory=memory)
    assert any("are copies" in note and note.endswith(f" {N + 3}.") for note in study.warnings)


@MEMORY
@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize("label", [int, "B-{}".format])
def test_copies_stay_together_whatever_their_identifier_is_called(label, place, memory, rng, saved):
    rows = rng.permutation(np.tile(np.arange(N), 2))
    table = pl.DataFrame(rng.normal(size=(N, 3))[rows], schema=["a", "b", "y"])
    table.insert_column(place, pl.Series("bottle", list(map(label, range(2 * N)))))
    study = taut.fit(saved(table), "y", alpha=0.1, memory=memory)
    assert study.model.origin.roles["bottle"] == "ignored"
    assert any("are copies" in note and note.endswith(f" {N}.") for note in study.warnings)
    assert not any("also occur" in note for note in study.warnings)


def test_a_counter_that_is_an_input_tells_rows_apart(rng):
    table = pl.DataFrame(np.tile(rng.normal(size=(N, 2)), (2, 1)), schema=["a", "y"]).with_row_index("turn")
    assert not taut.fit(table, "y", alpha=0.1, roles={"turn": "number"}).warnings


@MEMORY
@pytest.mark.parametrize(
    ("bound", "count"), [("<5", 100), ("< 0.5", 1), ("850+", 40), (">=900", 2), ("<LOD", 30)]
)
def test_bounds_in_the_target_are_not_dropped_unasked(bound, count, memory, rng, saved):
    x = rng.uniform(10, 800, 4 * N)
    path = saved({"x": x, "y": [bound] * count + [f"{value:.1f}" for value in x[count:]]})
    with pytest.raises(taut.DataError, match="bounds such as"):
        taut.fit(path, "y", memory=memory)
    assert taut.fit(path, "y", alpha=0, missing=[bound], memory=memory).rows["dropped"] == count


def test_a_bound_among_many_classes_is_a_class(rng):
    rooms = rng.integers(1, 14, N)
    table = {"x": rooms + rng.normal(size=N), "y": [str(count) if count < 13 else "13+" for count in rooms]}
    study = taut.fit(table, "y", task="classification", alpha=0.1)
    assert study.rows["dropped"] == 0 and "13+" in study.model.classes


@pytest.mark.parametrize(("stray", "memory"), [("l", None), ("2", None), ("11", None), ("l", "100kB")])
def test_a_stray_label_is_named(stray, memory, rng, saved):
    path = saved({"x": rng.normal(size=N), "y": [stray, *map(str, rng.integers(0, 2, N - 1))]})
    assert any(
        f"--missing='{stray}'" in note for note in taut.fit(path, "y", alpha=1, memory=memory).warnings
    )
    study = taut.fit(path, "y", alpha=1, missing=[stray], memory=memory)
    assert study.model.classes.tolist() == [0, 1] and not any("--missing" in note for note in study.warnings)


@pytest.mark.parametrize("form", ["{0} Q{1}", "{0}q{1}", "Q{1}-{0}"])
def test_quarters_are_dates(form):
    quarters = [form.format(1990 + n // 4, n % 4 + 1) for n in range(40)]
    model = taut.fit({"when": quarters, "y": np.arange(40) / 4}, "y", alpha=0, nested=False).model
    assert model.predict({"when": form.format(2001, 3)}) == pytest.approx(11.5, abs=0.01)


@pytest.mark.parametrize(("form", "memory"), [("%H:%M", None), ("%I:%M %p", None), ("%H:%M:%S", "100kB")])
def test_times_of_day_follow_the_clock(form, memory, rng, saved, tmp_path):
    minutes = rng.integers(0, 1440, N)
    times = pl.Series(minutes * 60 * 10**9).cast(pl.Time)
    path = saved({"at": times, "y": np.sin(minutes * 2 * np.pi / 1440)}, time_format=form)
    taut.fit(path, "y", alpha=0, memory=memory).model.save(tmp_path / "clock.taut")
    found = taut.load(tmp_path / "clock.taut").predict(pl.DataFrame({"at": ["6:00", "12:00:00", "6:00 PM"]}))
    assert found == pytest.approx([1, 0, -1], abs=1e-6)


def test_a_few_slots_of_the_day_stay_a_category(rng):
    table = {"at": [f"{hour:02}:00" for hour in rng.integers(0, 24, N)], "y": rng.normal(size=N)}
    assert taut.fit(table, "y", alpha=1).model.origin.roles["at"] == "category"


def test_one_row_settles_the_order_of_dates_for_every_fold(rng, saved):
    days = np.array(
        [f"{2000 + m // 12}-{m % 12 + 1:02}-{m % 11 + 1:02}" for m in range(120)], "datetime64[D]"
    )
    days[5] = "2000-06-13"
    table = {"day": days, "y": days.astype(float) + rng.normal(size=120)}
    plain = taut.fit(saved(table), "y", alpha=0.1).test["rmse"].value
    assert taut.fit(saved(table, date_format="%d/%m/%Y"), "y", alpha=0.1).test["rmse"].value == plain


def test_prices_that_are_all_round_thousands(rng, saved):
    area = rng.integers(30, 200, N)
    path = saved({"area": area, "price": [f"{3 * size}.000" for size in area]}, separator=";")
    with pytest.raises(taut.DataError, match="--decimal"):
        taut.fit(path, "price")
    for decimal, slope in {",": 3000, ".": 3}.items():
        assert taut.fit(path, "price", alpha=0, decimal=decimal).model.coef[0, 0] == pytest.approx(slope)


@pytest.mark.parametrize("labels", [(0, 1), ("sold", "kept")])
@pytest.mark.parametrize("lines", ["Source: a survey", ",,\nPrepared by the office\n*Data: provisional,,"])
def test_a_remark_below_the_table_is_no_class(labels, lines, rng, saved):
    path = saved({"y": rng.choice(labels, N), "a": rng.normal(size=N), "b": rng.normal(size=N)})
    plain = taut.fit(path, "y", alpha=0.1)
    path.write_text(path.read_text() + lines)
    study = taut.fit(path, "y", alpha=0.1)
    assert set(study.model.classes) == set(labels) and np.array_equal(study.model.coef, plain.model.coef)


@pytest.mark.parametrize("last", ["West", "2024-01-31", "17"])
def test_a_last_row_with_one_value_is_still_predicted(last, rng, saved):
    table = {"region": rng.choice(["North", "South"], N), "a": rng.normal(size=N), "y": rng.normal(size=N)}
    model = taut.fit(path := saved(table), "y", alpha=0.1).model
    path.write_text(f"{path.read_text()}{last},,\n")
    with pytest.warns(UserWarning):
        assert len(model.predict(path)) == N + 1


@pytest.mark.parametrize(("start", "size"), [("", None), ("Re: ", 1.0)])
def test_last_rows_that_are_like_the_others_are_no_remarks(start, size, saved):
    subjects = [f"{start}about order {n}" for n in range(30)] + ["Re: lunch", "Fwd: the minutes"]
    path = saved({"subject": subjects, "size": [size] * 30 + [None] * 2, "y": [None] * 32})
    assert read(path, Reading()).frame["subject"].to_list() == subjects


def test_dates_cannot_be_given_the_role_of_numbers(orders):
    with pytest.raises(taut.DataError, match="holds dates"):
        taut.fit(orders, "price", roles={"day": "number"})
