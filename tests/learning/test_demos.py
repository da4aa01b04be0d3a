"""Each experiment shows its lesson."""

import numpy as np
import pytest
from typer.testing import CliRunner

import taut
from taut.cli.commands import app


def tables(name, **options):
    return list(taut.demos.run(name, **options).tables.values())


def rising(values):
    return (np.diff(values) > 0).all()


def test_polynomial():
    (errors,) = tables("polynomial")
    assert rising(-errors["training error"]) and errors["training error"][9] < 1e-20
    assert errors["true risk"][3] < errors["true risk"][[0, 1, 9]].min() / 2


def test_bias_variance():
    degrees, rows, features, noise = tables("bias-variance")
    np.testing.assert_allclose(
        degrees["bias²"] + degrees["variance"] + degrees["noise"], degrees["measured"], rtol=0.03
    )
    assert rising(degrees["variance"]) and rising(-rows["variance"])
    (alone, useful, useless), variance = features["bias²"], features["variance"]
    assert useful < 1e-20 and useless == pytest.approx(alone) and variance[1:].min() > 1.5 * variance[0]
    assert noise["measured"][3] == pytest.approx(noise["measured"][1] + noise["measured"][2], rel=0.03)
    assert noise["variance"][2] < 1e-20 < noise["variance"][1]


def test_double_descent():
    (table,) = tables("double-descent", size=20)
    features, errors = table["features"], table["test error"]
    assert features[errors.argmax()] == 20 and table["training error"][features >= 20].max() < 1e-15
    assert errors[-1] < errors[features < 20].min() < errors[0]


def test_losses():
    squared, absolute, smooth = np.abs(tables("losses")[0]["slope"] - 1.0)
    assert max(absolute, smooth) < 0.15 < 0.5 < squared


def test_optimizers():
    methods, starts = tables("optimizers")
    assert methods["proven gap"].max() < 1e-3 and methods["method"][methods["passes"].argmin()] == "Newton"
    assert np.ptp(starts["end w₁"]) < 1e-4 < 5 < np.ptp(starts["start w₁"])


def test_checkpoint():
    (table,) = tables("checkpoint")
    first, kept, last = table["validation"]
    assert rising(-table["training"]) and kept < first and 1.5 * kept < last


def test_margin():
    lines, outlier, perceptron, soft = tables("margin")
    assert lines["distance"].argmax() == 5 and lines["distance"].min() > 0
    before, after, softened = outlier["margin width"]
    assert after < min(before, softened) / 2 and outlier["support vectors"][0] <= 3
    assert perceptron["mistakes in the last"][0] == 0 < perceptron["mistakes in the last"][1]
    assert rising(soft["margin width"]) and rising(soft["mean slack"])


def test_multiclass():
    against_the_rest, *others = tables("multiclass")[0]["middle class"]
    assert against_the_rest < 0.85 < 0.95 < min(others)


def test_temperature():
    (table,) = tables("temperature")
    np.testing.assert_allclose(table["largest probability"][[0, -1]], [1.0, 0.2], atol=0.01)
    assert rising(table["entropy"]) and table["T·log-sum-exp"][0] == pytest.approx(table["max"][0])


def test_naive_bayes():
    same, curve = tables("naive-bayes")
    ahead = curve["logistic regression"] - curve["naive Bayes"]
    assert same["largest difference"][0] < 1e-12 and ahead[1:4].min() > 0.01 and ahead[-1] < -0.01


def test_the_command_prints_and_draws_and_overwrites_nothing_unasked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "temperature.png").write_text("mine")
    result = CliRunner().invoke(app, ["demo", "temperature", "--size", "3", "--seed", "1"])
    assert str(taut.demos.run("temperature", size=3, seed=1)) in result.stdout
    assert (tmp_path / "temperature.png").read_text() == "mine"
    assert (tmp_path / "temperature-2.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("options", [{"name": "x"}, {"size": 10**9}, {"noise": -1.0}, {"seed": -1}])
def test_bad_options_are_refused(options):
    with pytest.raises(taut.UsageError):
        taut.demos.run(**{"name": "losses"} | options)
