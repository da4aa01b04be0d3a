"""The command, in this process where that shows enough, and in a new one otherwise."""

import csv
import io
import json
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import taut
from taut.cli import main


@pytest.fixture
def run(orders, priced, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    orders.write_csv("orders.csv")
    priced.model.save("price.taut")

    def run(command):
        monkeypatch.setattr(sys, "argv", ["taut", *command.split()])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capfd.readouterr()

    return run


def test_fit_predict_evaluate_show(run, orders):
    code, out, _ = run("fit orders.csv --target region --drop note --alpha 0.001,0.1 -o region.taut --json")
    result = json.loads(out)
    assert (code, result["task"], result["columns"]["note"]) == (0, "classification", "ignored")
    assert result["rows"] == {"train": 300, "test": 0, "dropped": 0, "nested": 300}
    assert (result["method"]["test"], np.sum(result["confusion"])) == ("nested", 300)
    assert result["certificate"].keys() == {"objective", "gap", "converged"}
    assert result["test"].keys() == result["baseline"].keys() == {"accuracy", "log_loss", "auc"}
    assert result["test"]["auc"]["low"] > result["baseline"]["auc"]["high"]

    scored = pl.read_csv(run("predict region.taut orders.csv --proba --keep order_id")[1].encode())
    assert scored.columns == ["order_id", "prediction", "p_North", "p_South", "p_Zürich"]
    np.testing.assert_array_equal(scored[:, 2:], taut.load("region.taut").predict_proba(orders))

    accuracy = json.loads(run("evaluate region.taut orders.csv --json")[1])["test"]["accuracy"]["value"]
    assert accuracy == pytest.approx((scored["prediction"] == orders["region"]).mean())
    assert "order_id (an identifier)" in run("show region.taut")[1]


def test_compare_with_groups_a_summary_and_a_report(run, tmp_path):
    command = (
        "compare orders.csv -t price --group day --drop note --alpha 1e-4 --summary --report r.html --json"
    )
    code, out, _ = run(command)
    result = json.loads(out)
    assert (code, result["method"]["split"]) == (0, "group")
    assert {entry["loss"] for entry in result["ranking"]} == {"squared", "huber", "absolute"}
    size = next(term for term in result["summary"] if term["term"] == "size")
    assert size["low"] < 10 < size["high"]
    assert "clustered" in size["note"]
    assert f"taut {command}" in (tmp_path / "r.html").read_text("utf-8")


def test_a_textbook_solver_can_be_named(run):
    auto, newton = (
        json.loads(run(f"fit sample:iris --alpha 0.1 --solver {s} --json")[1]) for s in ("auto", "newton")
    )
    assert newton["certificate"]["objective"] == pytest.approx(auto["certificate"]["objective"])


def test_a_sample_prints_scores_certificate_and_effects(run):
    code, out, _ = run("fit sample:iris --alpha 0.01")
    assert code == 0
    assert all(part in out for part in ["setosa", "accuracy", "baseline", "Certificate: converged", "petal"])


def test_predict_streams_one_row_for_each_and_counts_once(run, orders, priced):
    rows = orders.with_columns(pl.col("region").replace("South", "Mars"))
    rows = pl.concat([rows[:7], rows.clear(1), rows[7:], rows, rows])
    rows.write_csv("new.csv")
    code, _, err = run("predict price.taut new.csv -o out.csv --memory 100K")
    assert code == 0
    np.testing.assert_allclose(
        pl.read_csv("out.csv")["prediction"], priced.model.decision_function(rows, taut.encoding.Tally())
    )
    assert f"{3 * (orders['region'] == 'South').sum() + 1} in 'region'" in err
    assert run("predict price.taut new.csv -q")[2] == ""


def test_text_stays_text_and_numbers_stay_numbers(run, orders):
    odd = orders.select(
        pl.col("size").alias("\x1b[31mx"), note=pl.lit("=1+1"), y=(pl.col("size") > 9) * 2 - 1
    )
    odd.write_csv("odd.csv")
    _, out, err = run("fit odd.csv -t y --alpha 0.01 --class-weight 1=2 -o odd.taut")
    assert "\x1b" not in out + err
    assert r"\x1b[31mx" in out
    rows = list(csv.reader(io.StringIO(run("predict odd.taut odd.csv --keep note")[1])))
    assert set(map(tuple, rows[1:])) == {("'=1+1", "-1"), ("'=1+1", "1")}


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("fit absent.csv -t y", 1, "no file"),
        ("fit orders.csv -t prise -o price.taut", 1, "Did you mean 'price'"),
        ("fit orders.csv", 2, "--target"),
        ("fit orders.csv -t price --loss cubic", 2, "loss must be"),
        ("fit orders.csv -t price --alpha much", 2, "--alpha"),
        ("fit orders.csv -t price --no-such", 2, "No such option"),
        ("fit *.csv -t price -o ./orders.csv", 2, "also an input"),
        ("fit orders.csv -t price -o absent/m", 2, "does not exist"),
        ("fit orders.csv -t price --report orders.csv", 2, "also an input"),
        ("fit orders.csv -t price --report m -o ./m", 2, "same name"),
        ("fit orders.csv -t price --cv many", 2, "cv must be"),
        ("fit orders.csv -t price --solver magic", 2, "solver must be"),
        ("fit sample:none", 2, "iris"),
        ("predict price.taut orders.csv -o price.taut", 2, "also an input"),
        ("predict price.taut orders.csv --proba -o out.csv", 2, "no probabilities"),
        ("predict orders.csv price.taut", 1, "not a taut model"),
        ("show absent.taut", 1, "Cannot read"),
    ],
)
def test_mistakes_give_a_message_and_change_no_file(command, code, message, run, tmp_path):
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    ending, out, err = run(command)
    assert (ending, out) == (code, "")
    assert message in err
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("-m taut --help", {"numpy", "rich", "polars"}),
        ("-m taut fit - -t price --alpha 1 --drop note --drop region", {"sklearn", "pandas", "matplotlib"}),
        ("-m taut predict price.taut -", {"sklearn", "numba", "scipy", "taut.solvers"}),
        (
            "-c __import__('taut').load('price.taut')"
            ".predict(dict(day='2023-01-01',region='North',size=1,income=1,note=''))",
            {"sklearn", "numba", "scipy", "polars", "taut.solvers"},
        ),
    ],
)
def test_only_what_is_needed_is_imported(arguments, unwanted, run, orders):
    command = [sys.executable, "-X", "importtime", *arguments.split()]
    ended = subprocess.run(command, input=orders.write_csv().encode(), capture_output=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.decode().splitlines()}
    assert "taut" in imported
    assert not imported & unwanted


@pytest.mark.parametrize(("quiet", "no_color"), [(False, ""), (False, "1"), (True, "")])
def test_a_terminal_gets_a_progress_bar(quiet, no_color, run, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("NO_COLOR", no_color)
    assert run("fit orders.csv -t price --alpha 1 --no-nested" + " --quiet" * quiet)[0] == 0
    assert ("Summing up" in terminal.getvalue()) != quiet
    assert bool(re.search(r"\x1b\[3[0-8]", terminal.getvalue())) == (not quiet and not no_color)


def test_predictions_as_a_workbook(run, orders, priced):
    notes = ["=1+1", "{=1+1}", "007", "Zürich"]
    orders.head(4).with_columns(remark=pl.Series(notes)).write_csv("new.csv")
    assert run("predict price.taut new.csv --keep remark -o out.xlsx")[0] == 0
    sheet = pl.read_excel("out.xlsx")
    assert sheet["remark"].to_list() == notes
    np.testing.assert_allclose(sheet["prediction"], priced.model.predict("new.csv"), rtol=1e-14)
