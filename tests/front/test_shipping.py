"""Predicting from tables, and the model file."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import taut
from taut.encoding import Tally
from taut.model.atomic import replacing
from taut.tables import Reading, read

ROW = {"day": "2023-05-17", "region": "North", "size": 12.5, "income": None, "note": "great fast delivery"}


def test_every_way_in_gives_the_scores_of_the_training_matrix(orders, priced, tmp_path):
    model, table = priced.model, read(orders, Reading())
    X, _ = model.encoding.matrix(table.column, len(table), Tally())
    orders[:, ::-1].with_columns(extra=1).write_csv(path := tmp_path / "rows.csv")
    records = orders.to_dicts()
    for predicted in [
        model.predict(orders),
        model.predict(orders.lazy()),
        model.predict(path),
        model.predict(records),
        model.predict(pd.DataFrame(records)),
        model.predict(pd.read_csv(path)),
        np.concatenate([model.predict(row) for _, row in pd.read_csv(path).iterrows()]),
        model.predict(orders.drop("price").rows()),
        np.concatenate([model.predict(row) for row in records]),
    ]:
        np.testing.assert_allclose(predicted, X @ model.coef[0] + model.intercept, rtol=1e-12)


@pytest.mark.parametrize("wrap", [dict, lambda row: [row]])
def test_odd_values(priced, wrap):
    model = priced.model
    regions = model.encoding.encoders[1]
    each = [model.predict(ROW | {"region": level})[0] for level in regions.levels]
    with pytest.warns(UserWarning, match="not seen in training.*1 in 'region'"):
        assert model.predict(wrap(ROW | {"region": "Mars"})) == pytest.approx(
            np.average(each, weights=regions.counts)
        )
    with pytest.warns(UserWarning, match="far outside.*'size'"):
        model.predict(wrap(ROW | {"size": 1e4}))
    assert model.predict(wrap(ROW | {"region": " NORTH", "size": "12.50"})) == pytest.approx(
        model.predict(ROW)
    )
    for change, message in [
        ({"size": "12,5"}, "decimal mark"),
        ({"size": "large"}, "should hold numbers"),
        ({"day": "05/06/2023"}, "year first"),
    ]:
        with pytest.raises(taut.DataError, match=message):
            model.predict(wrap(ROW | change))
    with pytest.raises(taut.DataError, match="no column 'size'"):
        model.predict(wrap({name: cell for name, cell in ROW.items() if name != "size"}))


def test_styles_are_stored_and_not_guessed_again(orders, priced, tmp_path):
    orders.write_csv(path := tmp_path / "t.csv", separator=";", decimal_comma=True, date_format="%d/%m/%Y")
    taut.fit(path, "price", alpha=1e-4).model.save(tmp_path / "m")
    written = taut.load(tmp_path / "m").predict(ROW | {"day": "05/06/2023", "size": "12,500"})
    assert written == pytest.approx(priced.model.predict(ROW | {"day": "2023-06-05"}))


@pytest.mark.parametrize("target", ["price", "region"])
def test_round_trip(target, orders, tmp_path):
    model = taut.fit(orders, target, alpha=0.01).model
    model.save(tmp_path / "a")
    loaded = taut.load(tmp_path / "a")
    loaded.save(tmp_path / "b")
    np.testing.assert_array_equal(loaded.decision_function(orders), model.decision_function(orders))
    np.testing.assert_array_equal(loaded.predict(orders), model.predict(orders))
    assert loaded.certificate == model.certificate
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_version_1_still_predicts_the_same():
    model = taut.load(Path(__file__).with_name("version-1.taut"))
    assert model.predict(ROW) == pytest.approx(3522.071005617735, rel=1e-12)


def rewritten(model, path, **changes):
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["model.json"] = json.dumps(json.loads(members["model.json"]) | changes)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"later.bin": b"?"}).items():
            archive.writestr(name, content)
    return path


def test_later_additions_are_skipped_and_later_versions_refused(priced, tmp_path):
    assert taut.load(rewritten(priced.model, tmp_path / "m", novelty=1)).predict(ROW) == priced.model.predict(
        ROW
    )
    with pytest.raises(taut.DataError, match="Upgrade taut"):
        taut.load(rewritten(priced.model, tmp_path / "m", version=2))


def test_damage_is_refused(priced, tmp_path):
    priced.model.save(path := tmp_path / "m")
    whole = path.read_bytes()
    for content in [b"", b"a,b\n", whole[:-30], whole[:200] + b"xx" + whole[202:]]:
        path.write_bytes(content)
        with pytest.raises(taut.DataError, match="not a taut model"):
            taut.load(path)


def test_an_interrupted_write_loses_nothing(tmp_path):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out", "old")]


def test_a_model_does_not_replace_its_data(orders, tmp_path):
    orders.write_csv(path := tmp_path / "t.csv")
    with pytest.raises(taut.UsageError, match="also an input"):
        taut.fit(path, "price", alpha=1).model.save(path)


def test_a_matrix_model_takes_a_frame_by_position():
    model = taut.Model(
        coef=np.array([[1.0, 10]]), intercept=np.zeros(1), loss="squared", alpha=0, certificate=None
    )
    assert model.predict(pl.DataFrame({"p": [1, 2], "q": [3.0, 4]})).tolist() == [31, 42]


@pytest.mark.parametrize("estimator", [taut.NaiveBayes(), taut.Perceptron()])
def test_models_without_a_certificate_ship(estimator, tmp_path):
    X = np.random.default_rng(0).poisson(0.5, (40, 30))
    estimator.fit(X, X[:, 0] > 0).model_.save(tmp_path / "model")
    model = taut.load(tmp_path / "model")
    np.testing.assert_array_equal(model.predict(X), estimator.predict(X))
    assert "Certificate: none" in taut.report.describe_model(model)
