"""Rows that are no observations of their own: a spreadsheet's footer and subtotals, and copies."""

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import taut
from taut.tables import Reading, read
from taut.tables.sources import read_batches

ROWS = [[f"A{i}", "NS"[i % 2], 3 + i % 7, 100.5 + i * i] for i in range(40)]
UNITS, PRICE = (sum(row[place] for row in ROWS) for place in (2, 3))
FOOTERS = {
    "german": [["Summe", None, UNITS, PRICE]],
    "out of date": [["Total", None, UNITS + 9, PRICE + 800]],
    "out of date, with no gaps": [["Total", 2, UNITS + 9, PRICE + 800]],
    "one sum among means": [["Total", 2, 5.88, PRICE]],
    "a full average first": [["Average", 1, 5.88, 614], ["Total", 2, UNITS, PRICE]],
    "total apart": [[None] * 4, ["Total", None, 1, 2]],
    "no label": [[None, None, UNITS, PRICE]],
    "any label": [["Yhteensä 2024", None, None, PRICE]],
    "block": [
        [None] * 4,
        ["Total", None, UNITS, PRICE],
        ["Average", None, 6, 614],
        ["Source: shop", *[None] * 3],
    ],
    "two totals": [["Subtotal", None, UNITS, PRICE], ["Grand Total", None, UNITS, PRICE]],
    "average first": [["Average", None, 5.88, None], ["Total", None, UNITS, None]],
    "minimum first": [["Min", None, 0, 0.01], ["Total", None, UNITS, PRICE]],
    "average apart": [[None] * 4, ["Average", None, 6, 614]],
}
LAST_ROWS = {
    "a firm": ["Total Energies", None, 4, 120.0],
    "a grade": ["Average", None, 4, 120.0],
    "a gap": [None, None, 4, 90000.0],
    "only an id": ["A99", None, None, None],
}


def rows_read(rows, form, folder):
    rows, path = [["id", "region", "units", "price"], *rows], folder / "sales"
    if form == "excel":
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    else:
        text = "\n".join(";".join("" if cell is None else str(cell) for cell in row) for row in rows)
        path.write_text(text.replace(".", ","), encoding="utf-8")
    return read(path, Reading()).frame["id"].drop_nulls().to_list(), read(path, Reading()).notes


@pytest.mark.parametrize("form", ["csv", "excel"])
@pytest.mark.parametrize("footer", FOOTERS)
def test_a_footer_is_left_out(footer, form, tmp_path):
    ids, notes = rows_read(ROWS + FOOTERS[footer], form, tmp_path)
    assert ids == [row[0] for row in ROWS]
    assert "left out" in notes[-1]


@pytest.mark.parametrize("last", LAST_ROWS)
def test_an_odd_last_row_stays(last, tmp_path):
    assert not rows_read([*ROWS, LAST_ROWS[last]], "csv", tmp_path)[1]


@pytest.mark.parametrize("form", ["csv", "excel"])
@pytest.mark.parametrize("before", ["A39", "3M", None])
@pytest.mark.parametrize(
    "last", [["Total", "N", 4, 120.0], ["SOMA", None, 4, 120.0], ["Total", "N", 900, 1e6]]
)
def test_a_last_row_called_total_stays_if_it_holds_no_sums(last, before, form, tmp_path):
    ids, notes = rows_read([*ROWS[:-1], [before, *ROWS[-1][1:]], last], form, tmp_path)
    assert ids[-1] == last[0]
    assert last[1] or f"{last[0]!r} was kept" in notes[0]


@pytest.mark.parametrize("prices", [[1.5, 2.5, 9.0], [-1.5, -2.5, -9.0], [812.25, -790.5, 3.5] * 9])
def test_a_labelled_total_may_be_of_few_or_negative_numbers(prices, tmp_path):
    rows = [[f"A{i}", 1, 2, price] for i, price in enumerate(prices)]
    ids, _ = rows_read([*rows, ["Total", len(rows), 2, sum(prices)]], "csv", tmp_path)
    assert len(ids) == len(rows)


@pytest.mark.parametrize("is_total", [True, False])
def test_a_last_row_is_judged_alike_in_a_file_of_many_batches(is_total, tmp_path):
    frame = pl.DataFrame(np.random.default_rng(0).normal([0, 9], size=(3000, 2)).round(2))
    frame = pl.concat([frame, frame.sum() if is_total else frame[:1]])
    names = [*(f"Firm {i}" for i in range(len(frame) - 1)), "Total"]
    pl.DataFrame({"name": names}).hstack(frame).write_csv(path := tmp_path / "firms.csv")
    for size in (10_000, 1 << 24):
        assert sum(map(len, read_batches(path, Reading(), size=size))) == len(frame) - is_total


def with_subtotals(rows, label, sizes=(7, 1, 2, 12, 18)):
    """Two levels of them, and a grand total. `label` gives the first two cells."""

    def total(cells, block):
        return [*cells, *(round(sum(row[place] for row in block), 2) for place in (2, 3))]

    sheet, start = [], 0
    for number, size in enumerate(sizes):
        sheet += [*(block := rows[start : start + size]), total(label(f"Shop {number}"), block), [None] * 4]
        start += size
        sheet += [total(label("West"), rows[:start])] * (number == 2)
    return [*sheet, total(label("Grand"), rows)]


LABELS = {
    "plain": lambda name: ["Subtotal", None],
    "named": lambda name: [f"{name} total", None],
    "second column": lambda name: [None, f"TOTAL {name}"],
    "no gaps": lambda name: [name, "Sub-total:"],
    "german": lambda name: [f"{name} Ergebnis", None],
    "no label": lambda name: [None, None],
}


@pytest.mark.parametrize("form", ["csv", "excel"])
@pytest.mark.parametrize("label", LABELS)
def test_subtotals_are_left_out_and_a_firm_called_total_is_not(label, form, tmp_path):
    rows = [[*row[:3], row[3] * (-1 if number % 9 == 4 else 1)] for number, row in enumerate(ROWS)]
    rows[15][0] = "Total Energies"
    ids, notes = rows_read(with_subtotals(rows, LABELS[label]), form, tmp_path)
    assert [name for name in ids if name] == [row[0] for row in rows]
    assert read(tmp_path / "sales", Reading()).frame["price"].cast(str).str.contains(r"\d").sum() == len(rows)
    assert "Subtotals between the rows were left out." in notes


@pytest.mark.parametrize("form", ["csv", "excel"])
@pytest.mark.parametrize("label", LABELS)
@pytest.mark.parametrize("grand", ["first", "last"])
def test_subtotals_above_their_rows_are_left_out(label, grand, form, tmp_path):
    total, *sheet = with_subtotals(ROWS, LABELS[label])[::-1]
    rows_read([total, *sheet] if grand == "first" else [*sheet, ["Total", None, *total[2:]]], form, tmp_path)
    prices = read(tmp_path / "sales", Reading()).frame["price"].cast(str).str.replace(",", ".")
    assert prices.cast(float, strict=False).drop_nulls().to_list() == [row[3] for row in ROWS[::-1]]


def test_labelled_subtotals_may_be_mostly_means(tmp_path):
    sheet = []
    for start in range(0, 40, 8):
        block = [[f"A{i}", 1.5 + i % 5, 3 + i % 7, 100.5 + i * i] for i in range(start, start + 8)]
        means = np.mean([row[1:3] for row in block], axis=0).tolist()
        sheet += [*block, [f"Shop {start} total", *means, sum(row[3] for row in block)]]
    assert rows_read(sheet, "csv", tmp_path)[0] == [row[0] for row in ROWS]


@pytest.mark.parametrize("order", [1, -1])
def test_subtotals_are_left_out_of_every_batch(tmp_path, order):
    rows = [[f"A{i}", "N", 1 + i % 7, i % 100 + 0.25] for i in range(3000)]
    rows_read(with_subtotals(rows, LABELS["named"], [30] * 100)[::order], "csv", tmp_path)
    batches = list(read_batches(tmp_path / "sales", Reading(), size=10_000))
    assert len(batches) > 3
    assert [name for b in batches for name in b.frame["id"] if name] == [row[0] for row in rows[::order]]


def test_a_subtotal_that_does_not_add_up_is_kept_and_named(tmp_path):
    ids, (note,) = rows_read([*ROWS[:20], ["North total", None, 6, 200], *ROWS[20:]], "csv", tmp_path)
    assert len(ids) == 41 and "'North total' was kept" in note


@pytest.mark.parametrize("seed", range(15))
def test_ordinary_rows_called_total_stay_whatever_they_add_up_to(seed, tmp_path):
    rng = np.random.default_rng(seed)
    share, n = rng.choice([0.05, 0.3, 0.9]), rng.choice([12, 50, 400])
    damage = np.where(rng.random(n) < share, "Total loss", "Partial")
    ids = np.where(rng.random(n) < share, "", "x")
    rows = [[*row, *rng.integers(4, size=2).tolist()] for row in zip(ids, damage, strict=True)]
    rows_read([*rows, ["x", "Partial", 1, 1]], "csv", tmp_path)
    assert len(read(tmp_path / "sales", Reading())) == n + 1


CHANCE = {
    "signs": lambda rng, shape: rng.choice([-1, 1], shape),
    "scores": lambda rng, shape: rng.integers(-2, 3, shape),
    "rounded": lambda rng, shape: rng.normal(size=shape).round(1),
    "rare counts": lambda rng, shape: rng.geometric(0.5, shape) * (rng.random(shape) < 0.2),
}


@pytest.mark.parametrize("odd", [None, "Total Energies"])
@pytest.mark.parametrize("kind", CHANCE)
def test_rows_that_match_a_sum_by_chance_stay(kind, odd, tmp_path):
    for seed in range(24):
        rng, names = np.random.default_rng(seed), [f"Firm {i}" for i in range(60)]
        for row in rng.choice(59, 1 + seed % 2):
            names[row] = odd
        numbers = pl.DataFrame(CHANCE[kind](rng, (60, [1, 2, 10][seed % 3])))
        pl.DataFrame({"name": names}).hstack(numbers).write_csv(path := tmp_path / "firms.csv")
        assert len(read(path, Reading())) == 60


@pytest.mark.parametrize("units", [5, 0, None])
def test_an_unlabelled_row_with_one_sum_is_kept_and_named(units, tmp_path):
    odd = [None, "N", units, sum(row[3] for row in ROWS[:20])]
    _, (note,) = rows_read([*ROWS[:20], odd, *ROWS[20:]], "csv", tmp_path)
    assert len(read(tmp_path / "sales", Reading())) == 41 and "empty first cell was kept" in note


def test_a_last_row_that_matches_a_few_small_numbers_stays(tmp_path):
    rows = [[name, 1, int(i % 8 == 0), price] for i, (name, _, _, price) in enumerate(ROWS)]
    assert not rows_read([*rows, ["A40", None, 5, 120.0]], "csv", tmp_path)[1]


@pytest.mark.parametrize("name", ["Max", "Media", "Soma"])
def test_a_row_that_the_total_includes_stays_whatever_it_is_called(name, tmp_path):
    rows = [*ROWS, [name, None, 4, 120.0], [None] * 4, ["Total", None, UNITS + 4, PRICE + 120]]
    assert rows_read(rows, "csv", tmp_path)[0][-1] == name


def noise(n, width=60):
    return pl.DataFrame(np.random.default_rng(0).normal(size=(n, width + 1))).rename({"column_0": "y"})


@pytest.mark.parametrize("n", [80, 200])  # Nested, and held out.
def test_copies_do_not_flatter_the_score_or_narrow_its_interval(n):
    once = noise(n, n // 2)
    study = taut.fit(pl.concat([once] * 4).with_row_index("id"), "y")
    assert study.test["r2"].value < 0.1
    assert study.alpha > 0.3
    assert study.test["rmse"].high / study.test["rmse"].low > 1.25
    assert study.warnings == [f"Rows that are copies of others, and stay with them in every split: {3 * n}."]


@pytest.mark.parametrize("levels", [4, 150])
def test_rows_that_agree_by_chance_are_split_freely(levels):
    rng = np.random.default_rng(0)
    study = taut.fit({"x": rng.integers(levels, size=1000), "y": rng.integers(2, size=1000)}, "y", alpha=1)
    assert not any("stay with them" in text for text in study.warnings)


def test_a_measure_that_the_file_is_sorted_by_is_no_identifier():
    rng = np.random.default_rng(0)
    income = np.unique(rng.lognormal(11, 0.6, 300).round())
    customer = np.cumsum(rng.integers(1, 50, len(income)))
    table = noise(len(income), 1).with_columns(income=income, customer=customer)
    roles = taut.fit(table, "y", alpha=1).columns
    assert (roles["income"], roles["customer"]) == ("number", "ignored")


def test_a_blank_row_among_dates_is_not_counted_as_left_out(orders):
    assert taut.fit(pl.concat([orders, orders.clear(1)]), "price", alpha=1).rows["dropped"] == 0


def test_a_model_warns_of_the_total_that_it_does_not_predict(tmp_path):
    frame = pl.DataFrame(ROWS, schema=["item", "region", "units", "price"], orient="row")
    path = tmp_path / "sales.csv"
    path.write_text(f"{frame.write_csv()}Total,,{UNITS},{PRICE}\n")
    model = taut.fit(frame, target="price").model
    with pytest.warns(UserWarning, match="left out"):
        assert len(model.predict(path)) == len(ROWS)
