"""Reading files in pieces, the budget, and the command."""

import gzip
import json
import os
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import taut
from taut.partitions.spool import Spool
from taut.tables import Reading, budget, home, read
from taut.tables.census import Extent
from taut.tables.pieces import Shelf, cut
from taut.tables.stored import copied, stored


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(home, "SMALLEST_PIECE", 1 << 15)


def table(n=3000):
    rng = np.random.default_rng(0)
    x, note = rng.normal(size=n).round(2), rng.choice(['a "b"\nc', "Zürich; é", "x,\n\ny", "plain"], n)
    return pl.DataFrame({"x": x, "note": note, "y": (2 * x + rng.normal(size=n)).round(2)})


def command(*arguments, **options):
    words = [sys.executable, "-m", "taut", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, check=True, **options).stdout


@pytest.mark.parametrize(
    ("encoding", "separator", "newline", "pack"),
    [("utf-8-sig", ",", "\r\n", bytes), ("utf-16", "\t", "\n", bytes), ("cp1252", ";", "\r", gzip.compress)],
)
@pytest.mark.parametrize("size", [300, 5000])
def test_pieces_in_any_order_make_up_a_messy_file(tmp_path, encoding, separator, newline, pack, size):
    text = f"Sales report\n\n{table(900).write_csv(separator=separator)}Total{separator * 2}12\n\n"
    (path := tmp_path / "t.csv").write_bytes(pack(text.replace("\n", newline).encode(encoding)))
    pieces = cut(str(path), {}, Reading(), [], size, None)
    shelf = Shelf()
    frames = [piece.read(shelf).frame for piece in pieces[::-1]][::-1]
    assert len(frames) > 5
    assert pl.concat(frames).equals(read(path, Reading()).frame)
    assert pl.concat(frames)["note"].equals(table(900)["note"])


@pytest.mark.parametrize("form", ["decimal comma", "gzip", "jsonl", "folders"])
def test_other_forms_give_the_same_model(tmp_path, form):
    frame, path = table().with_columns(kind=pl.Series(["p", "q r", "s"] * 1000)), tmp_path / "data"
    if form == "jsonl":
        frame.write_ndjson(path)
    elif form == "folders":
        for (kind,), rows in frame.group_by("kind"):
            (folder := path / f"kind={kind.replace(' ', '%20')}").mkdir(parents=True)
            rows.drop("kind").write_parquet(folder / "0.parquet")
    else:
        text = frame.write_csv(separator=";", decimal_comma=form == "decimal comma").encode()
        path.write_bytes(gzip.compress(text) if form == "gzip" else text)
    streamed = taut.fit(path, "y", test=path, alpha=0.1, memory="200KB")
    whole = taut.fit(frame, "y", test=frame, alpha=0.1)
    assert len(streamed.fitted.features.parts) > 2
    assert streamed.model.names == whole.model.names
    assert streamed.certificate.objective == pytest.approx(whole.certificate.objective, rel=1e-6)


@pytest.mark.parametrize("size", [2000, 6000])
def test_a_large_row_group_is_read_by_columns(tmp_path, size):
    frame = table().with_columns(gap=pl.Series([1, None, 3] * 1000), k=np.arange(3000))
    frame.write_parquet(path := tmp_path / "t[1].parquet", row_group_size=len(frame))
    pieces = cut(str(path), {}, Reading(), [], size, Spool(0))
    assert pieces[0].load().set_aside
    assert pl.concat(piece.read().frame for piece in pieces).equals(frame)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet", "t.jsonl"])
def test_a_worker_reads_a_file_once_that_it_cannot_seek_in(tmp_path, name):
    frame, path, shelf = table(), tmp_path / name, Shelf()
    frame.write_csv(tmp_path / "t.csv.gz", compression="gzip")
    frame.write_parquet(tmp_path / "t.parquet", row_group_size=len(frame))
    frame.write_ndjson(tmp_path / "t.jsonl")
    whole, pieces = read(path, Reading()).frame, cut(str(path), {}, Reading(), [], 2000, None)
    last = pieces[-1].read(shelf).frame
    path.unlink()
    assert len(pieces) > 5
    assert pl.concat([*(piece.read(shelf).frame for piece in pieces[:-1]), last]).equals(whole)


def test_storing_loses_nothing():
    frame = pl.DataFrame(
        {
            "big": [2**60 + 1, 2**60 + 2, None],
            "small": pl.Series([1, None, 3], dtype=pl.Int8),
            "single": pl.Series([0.1, 0.2, None], dtype=pl.Float32),
            "code": ["12", "1.50", "NA"],
            "flag": [True, None, False],
            "level": pl.Series(["a", "b", None], dtype=pl.Categorical),
            "day": pl.Series([1, 2, None]).cast(pl.Date),
        }
    )
    kept = stored(read(frame, Reading()), [], comma=False)
    for rows in ([2, 0], []):
        back = copied(kept, np.array(rows, dtype=int)).frame
        assert back.schema == frame.schema and back.equals(frame[rows] if rows else frame.clear())


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.floats(-1e6, 1e6) | st.just(np.nan), max_size=6), min_size=1, max_size=4))
def test_extents_add_up(parts):
    extents = [Extent.of(np.array([*part], dtype=float) + 1e7) for part in parts]
    total, x = sum(extents, Extent.of(np.array([1e7]))), np.concatenate([[0.0], *parts]) + 1e7
    assert (total.low, total.high, total.gaps) == (np.nanmin(x), np.nanmax(x), np.isnan(x).sum())
    assert (total.known.mean, total.known.deviation) == pytest.approx((np.nanmean(x), np.nanstd(x)), abs=1e-6)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: table().drop("note").write_parquet(path), r"2\.data and the files .* column 'note'"),
        (lambda path: path.write_bytes(path.read_bytes()[:-99]), r"Cannot read .*2\.data"),
        (
            lambda path: path.write_bytes(b"PAR1" + bytes(900) + path.read_bytes()[904:]),
            r"Cannot read .*2\.data",
        ),
        (
            lambda path: path.write_text("x,note,y\n" + "1,a,2\n" * 9000 + "1,2,3,4\n"),
            r"2\.data\. Line 9,002 has",
        ),
        (lambda path: table().with_columns(x=pl.col("note")).write_parquet(path), r"begin in .*2\.data"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, spoil, message):
    for number in range(1, 4):
        table().write_parquet(tmp_path / f"{number}.data")
    spoil(tmp_path / "2.data")
    with pytest.raises(taut.DataError, match=message):
        taut.fit(tmp_path, "y", memory="200KB", alpha=1.0, roles={"x": "number"})


def test_a_mistyped_column_is_found_before_the_rest_is_read(tmp_path):
    (path := tmp_path / "t.csv").write_text("size,price\n" + "1,2\n" * 30_000 + "1,2,3\n")
    with pytest.raises(taut.DataError, match="Did you mean 'price'"):
        taut.fit(path, "prize", memory="200KB")


def test_the_budget(tmp_path, monkeypatch):
    sizes = [budget.budget_of(size) for size in ("1GB", "500M", " 1.5 gib", 2e6, "70000")]
    assert sizes == [10**9, 5 * 10**8, 3 << 29, 2 * 10**6, 70_000]
    for wrong in ("lots", "2", -1, float("nan"), True):
        with pytest.raises(taut.UsageError, match="such as 500MB"):
            taut.fit(table(), "y", memory=wrong)
    # Small on disk, and 8 MB in memory.
    pl.DataFrame({"x": np.arange(500_000) % 50, "y": 1.0}).write_parquet(path := tmp_path / "t.parquet")
    for memory, expected in ((30_000_000, 10_000_000), (300_000_000, None)):
        monkeypatch.setattr(budget, "machine_memory", lambda memory=memory: memory)
        assert budget.streaming_budget([path], None, None) == expected


def test_the_command_streams_without_dask_or_pyarrow(tmp_path):
    table().write_parquet(data := tmp_path / "t.parquet")
    for name in ("dask", "distributed", "pyarrow", "pandas"):
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    bare, model = {"env": os.environ | {"PYTHONPATH": str(tmp_path)}}, tmp_path / "m.taut"
    piped = {"input": table().write_csv().encode(), **bare}
    fitted = json.loads(command("fit", "-", "-t", "y", "--memory", "200K", "--json", "-o", model, **piped))
    assert fitted["rows"]["train"] + fitted["rows"]["test"] == 3000 and fitted["certificate"]["converged"]
    command(
        "predict", model, data, "--memory", "200K", "--keep", "note", "-o", tmp_path / "p.parquet", **bare
    )
    predicted = pl.read_parquet(tmp_path / "p.parquet")
    assert predicted["note"].equals(table()["note"])
    np.testing.assert_allclose(predicted["prediction"], taut.load(model).predict(table()))
    with pytest.raises(subprocess.CalledProcessError) as failure:
        command("evaluate", model, data, "--scheduler", "unused", **bare)
    assert failure.value.returncode == 2 and b".[dask]" in failure.value.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Signals differ.")
def test_ctrl_c_leaves_nothing(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    words = [sys.executable, "-m", "taut", "fit", "-", "-t", "y", "--memory", "1M", "-o", scratch / "m.taut"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, env=os.environ | {"TMPDIR": str(scratch)}, **pipes) as process:
        process.stdin.write(table(200_000).write_csv().encode())  # Returns only once it is being read.
        process.stdin.close()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130 and b"Traceback" not in process.stderr.read()
    assert not list(scratch.iterdir())
