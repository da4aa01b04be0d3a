"""Any file is either fitted and scored, or refused with a clear error."""

import csv
import gzip
import io
import json
import random
import zipfile
from unittest import mock

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from capped import run_capped

import taut
from taut.tables import Reading, read

ODD_CELLS = [
    *(
        "",
        " ",
        "NA",
        "nan",
        "inf",
        "-inf",
        "1e308",
        "-1e308",
        "1e999",
        "1e-320",
        "9" * 30,
        "9" * 5000,
        "-999",
    ),
    *("1,5", "1.234,5", "(3)", "$", "5 %", "٣", "²", "1_0", "0x1f", "007", "--1", "TRUE", "Total", "y"),
    *("0001-01-01", "9999-12-31T23:59:59-23:00", "2024-02-30", "1/2/3", "31/01/2024", "Mar-21", "25:61"),
    *(
        '"',
        '""',
        'a"b',
        "a,b",
        "a;b",
        "a\tb",
        "a\nb",
        "\r",
        "\0",
        "\x1b[2J",
        "\ufeff",
        "😀",
        "=1+1",
        "^a.*$",
        "*",
    ),
]
COLUMNS = [
    lambda rng: round(rng.gauss(0, 100), 2),
    lambda rng: rng.randrange(50),
    lambda rng: rng.choice(["north", "south", "Zürich"]),
    lambda rng: f"202{rng.randrange(4)}-{rng.randrange(1, 13):02}-{rng.randrange(1, 29):02}",
    lambda rng: " ".join(rng.choices(["good", "bad", "late", "fast", "lost"], k=4)),
    lambda rng: rng.random() < 0.5,
]


def draw_table(rng):
    kinds = [*rng.choices(COLUMNS, k=rng.choice([0, 1, 2, 2, 5, 5])), rng.choice(COLUMNS[:3])]
    rows = [[f"x{j}" for j in range(len(kinds) - 1)] + ["y"]]
    rows += [[kind(rng) for kind in kinds] for _ in range(rng.choice([0, 1, 12, 40, 40, 40, 250]))]
    for _ in range(rng.choice([0, 1, 3, 10])):
        place, cell = rng.randrange(len(kinds)), rng.choice(ODD_CELLS)
        for row in rng.choices(rows, k=rng.choice([1, 1, 1, 4, len(rows)])):
            row[place] = cell
    return rows


def as_csv(rng, rows):
    for _ in range(rng.choice([0, 0, 0, 2])):
        rows.insert(rng.randrange(len(rows)), rng.choices(ODD_CELLS, k=rng.randrange(8)))
    text = io.StringIO()
    ending = rng.choice(["\n", "\r\n", "\r"])
    csv.writer(text, delimiter=rng.choice(",,;\t|"), lineterminator=ending).writerows(rows)
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"]), "replace")


def as_json_lines(rng, rows):
    records = [dict(zip(map(str, rows[0]), row, strict=True)) for row in rows[1:]]
    for record in rng.choices(records, k=rng.choice([0, 0, 2])) if records else ():
        record[rng.choice(list(record))] = rng.choice([None, [1, "a"], {"a": [{}]}, 10**40, "\ud800", 1e999])
    records += rng.choice([[], [], [], [3], [[1]], [None], [{}]])
    return (json.dumps(records) if rng.random() < 0.3 else "\n".join(map(json.dumps, records))).encode()


def as_parquet(rng, rows):
    columns = {str(name): cells for name, *cells in zip(*rows, strict=True)}
    frame, stream = pl.DataFrame(columns, strict=False), io.BytesIO()
    kinds = [pl.Date, pl.Datetime("ms"), pl.Duration, pl.Time, pl.Decimal(38, 2), pl.Binary, pl.Null]
    kinds += [pl.Float32, pl.UInt64]
    counts = pl.Series(
        "odd", rng.choices([0, 1, 5, None, 2**31 - 1, rng.choice([7, -(2**62)])], k=len(frame)), pl.Int64
    )
    if rng.random() < 0.5:
        frame = frame.with_columns(counts.cast(rng.choice(kinds), strict=False))
    frame.write_parquet(stream, compression=rng.choice(["zstd", "uncompressed"]))
    return stream.getvalue()


def as_excel(rng, rows):
    stream, (top, left) = io.BytesIO(), rng.choice([(0, 0), (0, 0), (3, 2)])
    with xlsxwriter.Workbook(stream, {"in_memory": True}) as book:
        book.set_properties({"created": np.datetime64("2024-01-01T00:00").item()})
        sheet = book.add_worksheet()
        for i, row in enumerate(rows):
            sheet.write_row(top + i, left, row)
        if rng.random() < 0.3:
            day = book.add_format({"num_format": rng.choice(["yyyy-mm-dd", "[h]:mm"])})
            sheet.write(rng.randrange(30), rng.randrange(8), rng.choice([-5, 0.5, 45000, 1e20]), day)
    return stream.getvalue()


def as_libsvm(rng, rows):
    lines = [[rng.choice(["+1", "-1"]), *(f"{j}:{rng.random():.3f}" for j in (1, 4, 9))] for _ in rows]
    odd = [
        "0:1",
        "-1:1",
        "4:",
        ":4",
        "1.5:2",
        "2:nan",
        "2:1e308",
        "qid:3",
        "#",
        f"{2**31}:1",
        f"{10**30}:1",
        "1,2",
    ]
    for line in rng.choices(lines, k=rng.choice([0, 1, 1, 3])):
        line.insert(rng.randrange(5), rng.choice(odd + ODD_CELLS[:12]))
    return "\n".join(map(" ".join, lines)).encode()


def as_npz(rng, rows):
    X, stream = np.random.default_rng(rng.randrange(99)).normal(size=(len(rows), 3)), io.BytesIO()
    y = X.sum(axis=1)

    def odd(a):
        kinds = [a.astype(kind) for kind in (object, str, complex, bool, "f2", ">f8", "f8,f8")]
        return rng.choice([a] * 12 + [a[1:], a[None], a[..., :0], a.ravel(), a.sum(), a * np.nan, *kinds])

    np.savez(stream, **{rng.choice("XXXXx"): odd(X), "y": odd(y)})
    return stream.getvalue()


def as_noise(rng, rows):
    magic = rng.choice(
        [b"", b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"\xff\xfe", b'{"', b"1 1:"]
    )
    size = rng.choice([0, 3, 100, 5000])
    return magic + rng.choice([rng.randbytes(size), bytes(rng.choices(b'ay1.,;"\n\r\t ', k=size))])


def damaged(rng, content):
    at, noise = rng.randrange(len(content) + 1), rng.randbytes(rng.choice([1, 4]))
    return content[:at] + rng.choice([b"", noise + content[at:], noise + content[at + len(noise) :]])


def outcome(content, folder, target="y"):
    (path := folder / "data").write_bytes(content)
    try:
        study = taut.fit(path, target, alpha=0.1, nested=False)
        str(study), json.dumps(study.to_dict())
        study.model.save(folder / "model")
        assert len(taut.load(folder / "model").predict(path)) >= study.rows["train"]
    except (taut.DataError, taut.UsageError) as error:
        assert 15 < len(str(error)) < 20_000, str(error)[:200]
        return "refused"
    return "fitted"


def check(seed, folder):
    rng = random.Random(seed)
    write = rng.choice([as_csv] * 4 + [as_json_lines, as_parquet, as_excel, as_libsvm, as_npz, as_noise])
    content = write(rng, draw_table(rng))
    content = damaged(rng, content) if rng.random() < 0.2 else content
    if rng.random() < 0.2:
        content = gzip.compress(content, mtime=0)
        content = damaged(rng, content) if rng.random() < 0.3 else content
    return outcome(content, folder, None if write in (as_libsvm, as_npz) else "y")


def check_streamed(seed, folder):
    """These files are too small to exceed any budget."""
    with mock.patch("taut.study.job.streaming_budget", return_value=100_000):
        return check(seed, folder)


def lines_of(header, row, count=30):
    return "\n".join([header, *map(row, range(count))]).encode()


def far_corner():
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for i, row in enumerate([("x", "y"), *((i % 7 / 3, i % 5 / 3) for i in range(30))]):
            sheet.write_row(i, 0, row)
        sheet.write(1_048_575, 16_383, "stray")
    return stream.getvalue()


def declared_array():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive, archive.open("X.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        )
    return stream.getvalue()


EXTREMES = {
    "a huge cell": lambda: lines_of(
        "x,note,y", lambda i: f"{i % 7},{'a' * (20_000_000 if i == 3 else 1)},{i % 5}.5"
    ),
    "a huge number": lambda: lines_of("x,y", lambda i: f"{'1 ' * 10**6 if i == 3 else i % 7},{i % 5}.5"),
    "a huge name": lambda: lines_of(f"{'x' * 10**6},why", lambda i: f"{i % 7},{i % 5}.5"),
    "a huge label": lambda: lines_of(
        "x,y", lambda i: f"{i % 7},{'a' * 10**6 if i == 3 else 'bc'[i % 2]}", 5000
    ),
    "a million columns": lambda: lines_of("x," * 10**6 + "y", lambda i: "1," * 10**6 + "2", 3),
    "one name many times": lambda: lines_of("x," * 49_000 + "why", lambda i: "1," * 49_000 + "2", 3),
    "an open quotation": lambda: lines_of('x,y\n1,"2', lambda i: "1,2", 10**6),
    "only separators": lambda: b",;" * 10**6,
    "only quotation marks": lambda: b"a,b;y\n" + b'",' * 10**5,
    "only line ends": lambda: gzip.compress(b"\n" * 20_000_000),
    "deep JSON": lambda: b'{"y":' + b"[" * 10**5,
    "nested JSON": lambda: lines_of("", lambda i: '{"y": 1, "x":' + "[" * 500 + "]" * 500 + "}"),
    "a new key on each line": lambda: lines_of("", lambda i: f'{{"y": 1, "x{i}": 2}}', 60_000),
    "a far cell": far_corner,
    "the largest index": lambda: lines_of("", lambda i: f"{i % 2} 1:{i} 5000000:1"),
    "the largest index, many classes": lambda: lines_of("", lambda i: f"{i % 90} 1:{i} 5000000:1", 900),
    "a declared array": declared_array,
}


def check_extreme(number, folder):
    name, content = list(EXTREMES.items())[number]
    return outcome(content(), folder, None if "index" in name or "array" in name else "y")


@pytest.mark.parametrize(("case", "seeds"), [("check", range(200)), ("check_streamed", range(150, 250))])
def test_generated_files_are_fitted_or_refused(case, seeds):
    outcomes = run_capped("test_reader_fuzz", case, seeds)
    assert min(outcomes.count("fitted"), outcomes.count("refused")) > len(seeds) / 8


def test_extreme_files_are_fitted_or_refused():
    assert len(run_capped("test_reader_fuzz", "check_extreme", range(len(EXTREMES)))) == len(EXTREMES)


def test_cells_come_back_as_written(tmp_path):
    cells = [cell for cell in ODD_CELLS if cell == cell.strip() and cell not in ("\0", "\ufeff")]
    for seed in range(60):
        rng, path = random.Random(seed), tmp_path / "rows.csv"
        rows = [[str(i), *rng.choices(cells, k=2)] for i in range(20)]
        with path.open("w", newline="", encoding="utf-8") as file:
            quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
            csv.writer(file, delimiter=rng.choice(",;\t"), quoting=quoting).writerows(
                [["n", "p", "q"], *rows]
            )
        table = read(path, Reading(header=1, encoding="utf-8"))
        assert [list(row) for row in table.frame.fill_null("").rows()] == rows, seed
