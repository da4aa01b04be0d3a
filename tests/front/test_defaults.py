"""Ordinary tables from which the defaults must lose no column and no row, and leak none."""

import numpy as np
import polars as pl
import pytest

import taut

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
@pytest.mark.parametrize(("bound", "count"), [("<5", 100), ("< 0.5", 1), ("850+", 40), (">=900", 2)])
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


def test_dates_cannot_be_given_the_role_of_numbers(orders):
    with pytest.raises(taut.DataError, match="holds dates"):
        taut.fit(orders, "price", roles={"day": "number"})
