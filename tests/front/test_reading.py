"""However a table is saved, it gives the model that the clean one does, or a message that says why not."""

import gzip
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import xlsxwriter
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import taut
from taut.tables import Reading, read, read_batches


def european(table):
    text = table.with_columns(pl.col("day").dt.strftime("%d.%m.%Y")).write_csv(
        separator=";", decimal_comma=True
    )
    return re.sub(r"(?<=;)(\d\d?)(\d{3})\b", r"\1.\2", text)


def lines(change):
    return lambda table: "\n".join(change(table.write_csv().splitlines())) + "\n"


TEXTS = {
    "plain": lambda t: t.write_csv(),
    "tabs": lambda t: t.write_csv(separator="\t"),
    "european": european,
    "declared separator": lambda t: "sep=|\n" + t.write_csv(separator="|"),
    "carriage returns": lambda t: t.write_csv(line_terminator="\r"),
    "padded quotes": lambda t: t.write_csv(quote_style="non_numeric").replace(",", ", "),
    "question marks": lambda t: t.write_csv(null_value="?"),
    "month first": lambda t: t.write_csv(date_format="%-m/%-d/%Y"),
    "month names": lambda t: t.write_csv(date_format="%d %b %Y"),
    "currency": lambda t: t.with_columns(
        pl.col("price").map_elements("${:,.2f}".format, pl.String)
    ).write_csv(),
    "title": lines(lambda rows: ["Orders, 2022", "", "Source,shop", *rows]),
    "units": lines(lambda rows: [rows[0], ",,,kg,EUR,,EUR", *rows[1:]]),
    "groups": lines(lambda rows: ["Order,,,Amounts,,,", *rows]),
    "empty rows": lines(lambda rows: [*rows[:9], "", ",,,,,,", *rows[9:], ",,,,,,", ""]),
    "empty column": lines(lambda rows: [row + "," for row in rows]),
    "total": lines(lambda rows: [*rows, "Total,,,6000,,,999999"]),
    "joined": lines(lambda rows: [*rows[:250], rows[0], *rows[250:]]),
    "compact dates": lambda t: t.write_csv(date_format="%Y%m%d"),
    "header case": lines(lambda rows: [rows[0].replace("price", " PRICE "), *rows[1:]]),
}


def assert_same_model(study, reference):
    np.testing.assert_allclose(study.model.coef, reference.model.coef, rtol=1e-6, atol=1e-7)
    assert study.rows == reference.rows
    assert study.test["rmse"].value == pytest.approx(reference.test["rmse"].value)


@pytest.mark.parametrize("form", TEXTS)
def test_text_forms(form, orders, priced, tmp_path):
    (path := tmp_path / "orders.csv").write_bytes(TEXTS[form](orders).encode())
    assert_same_model(taut.fit(path, "price", alpha=1e-4), priced)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding, orders, tmp_path):
    (path := tmp_path / "orders.csv").write_bytes(orders.write_csv().encode(encoding))
    assert read(path, Reading()).frame["region"].equals(orders["region"])


@pytest.mark.parametrize("form", ["parquet", "ndjson", "json", "excel", "gzip", "glob", "pandas"])
def test_other_containers(form, orders, priced, tmp_path):
    data = tmp_path / "orders"
    if form == "gzip":
        data.write_bytes(gzip.compress(orders.write_csv().encode()))
    elif form == "glob":
        orders[:100].write_csv(tmp_path / "a.csv")
        orders[100:, ::-1].write_csv(tmp_path / "b.csv")
        data = tmp_path / "*.csv"
    elif form == "pandas":
        data = pd.DataFrame(orders.to_dict(as_series=False)).astype({"region": "category", "day": "M8[s]"})
    else:
        getattr(orders, f"write_{form}")(data := data.with_suffix(".xlsx" if form == "excel" else ""))
    assert_same_model(taut.fit(data, "price", alpha=1e-4), priced)


def test_workbook_finds_the_sheet_and_keeps_every_digit(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet("Notes").write_column(0, 0, ["Read me"] * 9)
        sheet = book.add_worksheet("Data")
        sheet.write(0, 0, "Title")
        for row, cells in enumerate([["dose", "area"], [1.25e-12, "NA"], [1 / 3, "EU"]], 3):
            sheet.write_row(row, 2, cells)
    assert read(path, Reading(), ["dose"]).frame.select("dose", "area").rows() == [
        (1.25e-12, "NA"),
        (1 / 3, "EU"),
    ]


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("1,a,2.5\n2,b,3.5\n4,a,1\n", ["column_1", "column_2", "column_3"], 3),
        ("land,2019,2020\nx,5,6\ny,7,8\n", ["land", "2019", "2020"], 2),
        ("0,1,2\n5.5,6,7\n1,2,9\n", ["0", "1", "2"], 2),
        ("a,a,\n1,2,3\n", ["a", "a_2", "column_3"], 1),
        ("kind,x\ncat,oops\ndog,2\ncat,3\ndog,4\n", ["kind", "x"], 4),
        ('pipe,x\n5" wide,1\nthin,2\n6" wide,3\n', ["pipe", "x"], 3),
        ("x\n1\n\n3\n", ["x"], 3),
    ],
)
def test_headers(text, names, n_rows, tmp_path):
    (path := tmp_path / "t.csv").write_text(text)
    table = read(path, Reading())
    assert (table.names, len(table)) == (names, n_rows)


def test_a_value_is_not_taken_for_the_header(orders, tmp_path):
    orders.write_csv(path := tmp_path / "t.csv")
    with pytest.raises(taut.DataError, match="no column 'North'"):
        taut.fit(path, "North")


def test_batches_never_split_a_quoted_cell(tmp_path):
    frame = pl.DataFrame({"n": [str(i) for i in range(900)], "t": [f'say\n"{i}", ok' for i in range(900)]})
    frame.write_csv(path := tmp_path / "t.csv")
    batches = [batch.frame for batch in read_batches(path, Reading(), size=400)]
    assert len(batches) > 20
    assert pl.concat(batches).equals(frame)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"a,b\n1,2\n3,4\n5,6,7\n8,9\n", "Line 4 has 3 cells"),
        (b"a,b\nr1,1,2\nr2,3,4\n", "2 names, but the rows have 3"),
        (b'a,b\n1,2\n3,"x\n5,6\n', "opens on line 3"),
        (b'{"a": 1}\n{"a": }\n', "Line 2 is not JSON"),
        (b"1 1:2\n" * 30 + b"1 2:x\n", "Line 31"),
        (b"1 99999999999:2\n", "indices up to"),
        (gzip.compress(b"a,b\n1,2\n" * 50)[:-12], "Cannot read"),
        (b"PAR1 cut short", "Cannot read"),
        (b"PK\x03\x04 cut short", "workbook"),
        (b"a,b\n" + b"1,2\n" * 300_000 + b"\xfc,3\n", "--encoding"),
        (b",".join([b"1"] * 50_001), "limit is 50,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_name_the_cause(content, message, tmp_path):
    (path := tmp_path / "bad").write_bytes(content)
    with pytest.raises(taut.DataError, match=message):
        read(path, Reading())


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm_matches_scikit_learn(zero_based, tmp_path):
    X = scipy.sparse.random_array((60, 9), density=0.3, rng=0).toarray()
    y, path = (X[:, 0] > 0).astype(int), str(tmp_path / "t.svm")
    dump_svmlight_file(X, y, path, zero_based=zero_based, comment="made up", query_id=np.arange(60))
    model = taut.fit(path, alpha=0.01).model
    X_read, _ = load_svmlight_file(path)
    np.testing.assert_allclose(model.coef, taut.fit(X_read, y, alpha=0.01).model.coef)
    np.testing.assert_allclose(model.decision_function(path), model.decision_function(X_read))


def test_libsvm_rows_may_be_narrower_or_wider_than_the_model(tmp_path):
    model = taut.Model(
        coef=np.array([[1.0, 10, 100]]), intercept=np.zeros(1), loss="squared", alpha=0, certificate=None
    )
    (path := tmp_path / "t.svm").write_text("0 1:2\n0\n")
    assert model.predict(path).tolist() == [2, 0]
    path.write_text("0 3:2 7:1\n")
    with pytest.warns(UserWarning, match="index not seen"):
        assert model.predict(path).tolist() == [200]


@pytest.mark.parametrize(
    ("name", "target", "options", "rows", "roles"),
    [
        ("messy_airquality.csv.gz", "C6H6(GT)", {"missing": -200}, 8991, {"Date": "date", "T": "number"}),
        ("messy_autos.csv", "26", {}, 201, {"column_2": "number", "column_3": "category"}),
        ("messy_credit.xlsx", "default payment next month", {}, 30_000, {"ID": "ignored", "AGE": "number"}),
        ("messy_gdp.csv", "2014", {}, 218, {"Country Name": "ignored", "2013": "number"}),
    ],
)
def test_messy_real_files(name, target, options, rows, roles, shared):
    study = taut.fit(shared / "data" / name, target, alpha=0.01, **options)
    assert study.rows["train"] + study.rows["test"] == rows
    assert roles.items() <= study.columns.items()


def test_a_first_row_with_stray_words_is_no_row_of_units(tmp_path):
    (path := tmp_path / "rows.csv").write_text("x,kind,w\noops,a,oops\n2,a,1\n3,b,1\n4,b,1\n5,b,2\n")
    assert len(read(path, Reading(), ["x"])) == 5
