"""A streamed study against the same study in memory."""

from dataclasses import asdict

import numpy as np
import polars as pl
import pytest

import taut
from taut.report import prediction_frames
from taut.study import preview
from taut.study.scattered import division
from taut.tables import Reading, census, home, scattered
from taut.training import scattered as engine

SMALL = "1MB"


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """Samples are a small part of the rows, and the engine makes passes, as on large data."""
    monkeypatch.setattr(scattered, "SAMPLE_ROWS", 1000)
    monkeypatch.setattr(scattered, "_FEWEST_OF_A_CLASS", 50)
    monkeypatch.setattr(engine, "GATHERED_BYTES", 0)
    monkeypatch.setattr(home, "SMALLEST_PIECE", 1 << 17)


def sales(n, seed=0):
    rng = np.random.default_rng(seed)
    size, region = rng.normal(20, 5, n), rng.choice(["North", "South", "Zürich"], n)
    score = (size - 20) / 4 + (region == "North")
    return pl.DataFrame(
        {
            "row_id": np.arange(n),
            "day": pl.Series(np.sort(rng.integers(19000, 19700, n))).cast(pl.Date),
            "region": region,
            "size": size,
            "income": pl.Series(rng.integers(900, 90_000, n)).scatter(rng.choice(n, n // 50), None),
            "note": [" ".join(words) for words in rng.choice([f"word{i}" for i in range(30)], (n, 4))],
            "shop": rng.integers(60, size=n),
            "copies": rng.integers(4, size=n),
            "price": 100 + 10 * score + rng.normal(0, 3, n),
            "sold": np.where(score + rng.logistic(size=n) > 0, "yes", "no"),
            "grade": np.array(["a", "b", "c"])[np.digitize(score + rng.logistic(size=n), [-1, 1])],
        }
    )


def only(target):
    return {"target": target, "drop": [name for name in ("price", "sold", "grade") if name != target]}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, train = tmp_path_factory.mktemp("sales"), sales(6000)
    train.write_csv(folder / "train.csv")
    train.write_parquet(folder / "train.parquet")
    sales(3000, 1).write_parquet(folder / "test.parquet")
    sales(1000, 2).write_csv(folder / "validation.csv")
    return folder


def both(data, **options):
    streamed = taut.fit(data, memory=SMALL, **options)
    assert len(streamed.fitted.features.parts) > 2
    return streamed, taut.fit(data, **options)


def assert_same_scores(streamed, whole, rel=1e-4):
    for ours, theirs in ((streamed.test, whole.test), (streamed.baseline, whole.baseline)):
        assert ours.keys() == theirs.keys()
        for name, score in theirs.items():
            found = ours[name].value, ours[name].low, ours[name].high
            assert found == pytest.approx((score.value, score.low, score.high), rel=rel, abs=1e-6), name


def assert_same_model(streamed, whole):
    assert streamed.model.names == whole.model.names
    assert (streamed.rows, streamed.columns) == (whole.rows, whole.columns)
    assert streamed.certificate.converged
    assert streamed.certificate.objective == pytest.approx(whole.certificate.objective, rel=1e-6)
    np.testing.assert_allclose(streamed.model.origin.spread, whole.model.origin.spread, rtol=1e-9)


@pytest.mark.parametrize(
    ("file", "target", "options"),
    [
        ("train.csv", "price", {"weight": "copies"}),
        ("train.parquet", "sold", {"group": "shop", "class_weight": {"yes": 2}}),
        ("train.csv", "grade", {"l1_ratio": 0.5, "roles": {"shop": "category"}}),
        ("train.parquet", "price", {"refit": True}),
    ],
)
def test_a_given_test_file_gives_the_study_in_memory(files, file, target, options):
    streamed, whole = both(files / file, test=files / "test.parquet", alpha=1e-3, **only(target), **options)
    assert_same_model(streamed, whole)
    assert_same_scores(streamed, whole, 1e-3)
    for ours, theirs in zip(streamed.model.encoding.encoders, whole.model.encoding.encoders, strict=True):
        assert getattr(ours, "mean", 0) == pytest.approx(getattr(theirs, "mean", 0), rel=1e-12)
        assert asdict(ours) | {"mean": 0} == asdict(theirs) | {"mean": 0}
    assert [w.removeprefix("At least ")[5:] for w in streamed.warnings] == [w[5:] for w in whole.warnings]
    assert streamed.verdict.baseline_error == pytest.approx(whole.verdict.baseline_error)


@pytest.mark.parametrize(
    ("target", "loss"), [("price", "quantile"), ("sold", "logistic"), ("grade", "logistic")]
)
@pytest.mark.parametrize("asides", [{}, {"weight": "copies", "group": "shop"}])
def test_evaluate_scores_all_rows(files, target, loss, asides):
    model = taut.fit(sales(600), loss=loss, alpha=1e-2, **only(target)).model
    streamed = taut.evaluate(model, files / "train.parquet", memory=SMALL, **asides)
    whole = taut.evaluate(model, files / "train.parquet", **asides)
    assert len(streamed.forecast.truth) < 2000 < streamed.rows["test"]
    assert (streamed.rows, streamed.warnings) == (whole.rows, whole.warnings)
    np.testing.assert_array_equal(streamed.confusion, whole.confusion)
    assert_same_scores(streamed, whole)


def numbers(n=20_000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4))
    frame = pl.DataFrame(X, schema=list("abcd")).with_columns(flag=pl.Series(rng.integers(2, size=n)))
    return frame.insert_column(2, pl.Series("y", X @ [1, -2, 0.5, 0] + rng.normal(size=n)))


def test_plain_numbers_are_fitted_where_they_were_stored(tmp_path):
    numbers().write_parquet(path := tmp_path / "n.parquet")
    streamed, whole = both(path, target="y", test=path, alpha=0.1)
    assert_same_model(streamed, whole)
    assert_same_scores(streamed, whole, 1e-3)  # More rows than units.
    assert not any(streamed.fitted.features.parts.collect(lambda _, rows: rows.X.flags.owndata))
    assert streamed.warnings[0].startswith("About 20,000 of 20,000 test rows also occur")
    for name in ("coef", "std_error"):
        np.testing.assert_allclose(streamed.summary(True)[name], whole.summary(True)[name], rtol=1e-6)


def test_the_split_ignores_partitioning_and_test_rows_teach_nothing(tmp_path):
    frame = numbers()
    frame.write_parquet(tmp_path / "one.parquet")
    (tmp_path / "many").mkdir()
    for number, (start, count) in enumerate([(0, 7), (7, 0), (7, 12_000), (12_007, 8000)]):
        frame.slice(start, count).write_csv(tmp_path / "many" / f"{number}.csv")
    (tmp_path / "many" / "_SUCCESS").touch()
    one, many = (taut.fit(tmp_path / name, "y", memory=SMALL, alpha=0.0) for name in ("one.parquet", "many"))
    assert_same_model(one, many)
    assert one.rows["test"] == pytest.approx(4000, abs=200)
    (training,) = one.fitted.features.examples
    rows = np.concatenate(training.parts.collect(lambda _, part: part.first + part.rows))
    X, y = np.c_[frame.drop("y").to_numpy(), np.ones(len(frame))], frame["y"].to_numpy()
    theta = np.linalg.lstsq(X[rows], y[rows])[0]
    np.testing.assert_allclose(one.model.coef[0], theta[:-1], atol=1e-3)
    assert one.test["mae"].value == pytest.approx(np.delete(abs(y - X @ theta), rows).mean(), rel=1e-4)


def test_the_test_rows_are_a_fifth_of_each_class(tmp_path, monkeypatch):
    sizes = {"a": 5000, "b": 1000, "c": 10, "d": 5, "e": 1}
    labels = np.random.default_rng(0).permutation(np.repeat(list(sizes), list(sizes.values())))
    frame, trained = numbers(len(labels)).with_columns(y=labels), []
    frame.write_parquet(path := tmp_path / "n.parquet")
    for size in (70_000, 150_000):
        monkeypatch.setattr(home, "SMALLEST_PIECE", size)
        study = taut.fit(path, "y", memory="200KB", alpha=1.0)
        assert study.confusion.sum(axis=1).tolist() == [1000, 200, 2, 1, 0]
        trained.append(study.fitted.features.examples[0].parts.collect(lambda _, p: p.first + p.rows))
    assert len(trained[0]) != len(trained[1])
    np.testing.assert_array_equal(*map(np.concatenate, trained))


def blocks_of(study, n_rows):
    """Each row's fold, or -1 for a test row."""
    features, blocks = study.fitted.features, np.full(n_rows, -1)
    rows = np.concatenate(features.examples[0].parts.collect(lambda _, part: part.first + part.rows))
    blocks[rows] = np.concatenate(features.parts.collect(lambda _, part: part.folds[part.weights > 0]))
    return blocks


@pytest.mark.parametrize("target", ["price", "sold"])
def test_copies_stay_together_in_any_file(tmp_path, target):
    once = sales(3000).with_columns(pl.col("day").cast(str)).select("day", "region", "size", "income", target)
    once.with_row_index("id").write_parquet(tmp_path / "1.parquet")
    # One odd cell makes text of a column that the other file holds as numbers.
    odd = once.with_columns(pl.col("income").cast(str))
    odd = pl.concat([odd, odd[:1].with_columns(income=pl.lit("lots"))]).with_row_index("id", 3000)
    odd.write_csv(tmp_path / "2.csv", null_value="NA")
    study = taut.fit(tmp_path, target, memory=SMALL, alpha=1.0)
    blocks = blocks_of(study, 6001)
    np.testing.assert_array_equal(blocks[:3000], blocks[3000:-1])
    np.testing.assert_allclose(np.bincount(blocks + 1), [1200] + [960] * 5, rtol=0.15)
    (note,) = (text for text in study.warnings if "copies" in text)
    assert int(note.split("about ")[1].strip(".").replace(",", "")) == pytest.approx(3000, rel=0.05)


def test_copies_do_not_flatter_a_streamed_score_or_narrow_its_interval(tmp_path):
    once = pl.DataFrame(np.random.default_rng(0).normal(size=(200, 101))).rename({"column_0": "y"})
    pl.concat([once] * 4).write_parquet(path := tmp_path / "n.parquet")
    study, _ = both(path, target="y")
    assert study.test["r2"].value < 0.1 and study.alpha > 0.3
    assert study.test["rmse"].high / study.test["rmse"].low > 1.25


@pytest.mark.parametrize("memory", [None, "300KB"])
@pytest.mark.parametrize("shares", [[0.4], [0.04] * 12])
def test_common_rows_are_split_freely_and_an_oversampled_class_is_not(tmp_path, memory, shares):
    rows = np.random.default_rng(0).normal(size=(6000, 3))
    sizes = np.r_[np.multiply(shares, 10_000), [250] * 8, [1] * (5992 - len(shares))].astype(int)
    frame = pl.DataFrame(rows).with_columns(y=sizes == 250)[np.repeat(np.arange(6000), sizes)]
    frame.write_parquet(path := tmp_path / "n.parquet")
    for seed in range(3):
        study = taut.fit(path, "y", memory=memory, alpha=1.0, random_state=seed)
        majority = study.rows["test"] * study.baseline["accuracy"].value
        assert majority == pytest.approx((len(frame) - 2000) / 5, rel=0.07)
        if memory:
            blocks = blocks_of(study, len(frame))[frame["y"].to_numpy()].reshape(8, 250)
            assert (blocks == blocks[:, :1]).all()
        else:
            assert (
                "Rows that are copies of others, and stay with them in every split: 1,992." in study.warnings
            )


@pytest.mark.parametrize("levels", [2, 150, 3000])
def test_streamed_rows_that_agree_by_chance_are_split_freely(tmp_path, levels):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"x": rng.integers(levels, size=20_000), "y": rng.integers(2, size=20_000)})
    frame.write_parquet(path := tmp_path / "n.parquet")
    study = taut.fit(path, "y", memory="300KB", alpha=1.0)
    assert study.rows["test"] == 4000 and not any("stay with them" in text for text in study.warnings)


@pytest.mark.parametrize("tie", ["none", "copies", "group"])
def test_every_fold_has_its_share_of_a_rare_class(tmp_path, monkeypatch, tie):
    monkeypatch.setattr(division, "DEALT_ROWS", 1000)
    frame = numbers(4000).with_columns(y=np.arange(4000) % 160 == 0, id=np.arange(4000))
    frame = pl.concat([frame] * (1 if tie == "none" else 2))
    frame.write_parquet(path := tmp_path / "n.parquet")
    study = taut.fit(path, "y", memory="300KB", alpha=1.0, group="id" if tie == "group" else None)
    rare = blocks_of(study, len(frame))[frame["y"].to_numpy()]
    assert (np.bincount(rare + 1) * 25 / len(rare)).tolist() == [5, 4, 4, 4, 4, 4]


def test_no_sampled_row_is_scored_by_a_fold_that_learned_from_it(tmp_path):
    numbers().write_parquet(path := tmp_path / "n.parquet")
    features = taut.fit(path, "y", memory=SMALL, alpha=1.0).fitted.features
    y, folds = np.hstack(
        features.parts.collect(lambda _, part: np.c_[part.y, part.folds][part.weights > 0].T)
    )
    fold_of = dict(zip(y, folds, strict=True))
    assert features.blocks.tolist() == [fold_of[value] for value in features.y]


def spoilt(column, share):
    """With its unreadable cells all at the start."""
    frame = numbers(4000).with_columns(when=np.arange(4000) % 97)
    cell = (
        pl.when(pl.int_range(4000) < share * 4000)
        .then(pl.format("broken {}", pl.int_range(4000) % 200))
        .otherwise(pl.col(column).cast(str))
    )
    return frame.with_columns(cell.alias(column))


@pytest.mark.parametrize("column", ["a", "y", "when"])
def test_unreadable_cells_are_judged_among_all_rows(tmp_path, column):
    options = {"task": "regression", "roles": {"a": "number"}, "alpha": 0.1, "memory": "100KB"}
    options |= {"time": "when"} if column == "when" else {"degree": 2}
    spoilt(column, 0.1).write_csv(path := tmp_path / "n.csv")
    streamed, whole = (taut.fit(path, "y", test=path, **options | {"memory": m}) for m in ("300KB", None))
    assert streamed.rows == whole.rows
    assert [w for w in streamed.warnings if "unreadable" in w] == [
        w for w in whole.warnings if "unreadable" in w
    ]
    spoilt(column, 0.3).write_csv(path)
    with pytest.raises(taut.DataError, match=f"'{column}' should hold numbers, but .* such as 'broken"):
        taut.fit(path, "y", **options)


def test_unreadable_cells_are_judged_among_all_rows_to_be_scored(tmp_path):
    model, path, notes = taut.fit(numbers(600), "y", alpha=0.1).model, tmp_path / "n.csv", []
    spoilt("a", 0.1).write_csv(path)
    frames = prediction_frames(model, path, Reading(), False, [], notes, "100KB")
    with pytest.warns(match="400 in 'a'"):
        np.testing.assert_allclose(pl.concat(frames)["prediction"], model.predict(spoilt("a", 0.1)))
    assert "400 in 'a'" in notes[0]
    spoilt("a", 0.3).write_csv(path)
    with pytest.raises(taut.DataError, match="1,200 of 4,000 rows"):
        next(prediction_frames(model, path, Reading(), False, [], [], "100KB"))
    with pytest.raises(taut.DataError, match="1,200 of 4,000 rows"):
        taut.evaluate(model, path, memory="100KB")


def test_what_occurs_only_in_the_last_file_is_found(tmp_path):
    common = sales(6000).select("region", "size", "sold", extra=pl.lit(None, pl.String))
    common.write_csv(tmp_path / "1.csv")
    last = {
        "region": "Atlantis",
        "size": [-999.0] * 2 + [20.0] * 4,
        "sold": ["yes"] * 5 + ["maybe"],
        "extra": "x",
    }
    pl.DataFrame(last).write_csv(tmp_path / "2.csv")
    streamed, whole = both(tmp_path / "*.csv", target="sold", test=tmp_path / "1.csv", alpha=1e-2)
    assert_same_model(streamed, whole)
    assert {"region = Atlantis", "size = -999", "extra = x"} <= set(streamed.model.names)
    for seed in range(2):
        study = taut.fit(tmp_path, "sold", memory=SMALL, alpha=1e-2, random_state=seed)
        assert study.model.classes.tolist() == ["maybe", "no", "yes"]


def test_a_sample_does_not_take_repeating_values_for_identifiers(tmp_path):
    rng, n = np.random.default_rng(0), 30_000
    frame = numbers(n).with_columns(
        cents=rng.integers(20_000, size=n), user=pl.Series(rng.integers(6000, size=n)).cast(pl.String) + "u"
    )
    frame.with_columns(serial=rng.permutation(n), key=pl.col("a").cast(pl.String) + "k").write_parquet(
        path := tmp_path / "n.parquet"
    )
    columns = taut.fit(path, "y", memory="4MB", alpha=1.0).columns
    assert [columns[name] for name in ("cents", "user", "serial", "key")] == [
        "number",
        "category",
        *["ignored"] * 2,
    ]


@pytest.mark.parametrize("tie", ["group", "time"])
def test_groups_stay_whole_and_the_past_predicts_the_future(files, tie):
    column = {"group": "shop", "time": "day"}[tie]
    study = taut.fit(files / "train.parquet", memory=SMALL, alpha=[1e-3, 1], **only("price"), **{tie: column})
    features, values = study.fitted.features, sales(6000)[column].to_physical().to_numpy()
    rows = np.concatenate(features.examples[0].parts.collect(lambda _, part: part.first + part.rows))
    folds = np.concatenate(features.parts.collect(lambda _, part: part.folds))
    pairs = [(values[rows], np.delete(values, rows))]
    pairs += [[values[rows][np.isin(folds, side)] for side in split] for split in features.splits]
    assert len(pairs) == 6 and study.rows["test"] == pytest.approx(1200, rel=0.2) and study.alpha == 1e-3
    for fitted, held_out in pairs:
        assert fitted.max() < held_out.min() if tie == "time" else not np.isin(held_out, fitted).any()
    assert "clustered" in study.summary()["note"][0]


def test_a_validation_file_tunes_as_in_memory(files):
    given = {
        name: files / file for name, file in (("validation", "validation.csv"), ("test", "test.parquet"))
    }
    streamed, whole = both(files / "train.csv", alpha=[1e-4, 1e-2, 1], **only("sold"), **given)
    assert_same_model(streamed, whole)
    np.testing.assert_allclose(streamed.tuning.scores, whole.tuning.scores, rtol=1e-3)


def test_compare_calibrates_and_reports(files, tmp_path):
    data = files / "train.parquet"
    options = {"drop": ["price", "grade", "note", "day"], "alpha": 1e-3, "test": files / "test.parquet"}
    streamed, whole = both(data, target="sold", loss=["hinge", "squared_hinge"], **options)
    for ours, theirs in zip(
        *(sorted(s.ranking, key=lambda r: r.loss) for s in (streamed, whole)), strict=True
    ):
        assert ours.score.value == pytest.approx(theirs.score.value, rel=0.01)
    assert streamed.test["log_loss"].value == pytest.approx(whole.test["log_loss"].value, rel=0.01)
    streamed.report(page := tmp_path / "r.html")
    assert page.read_text().count("<img") == 5


def test_the_degree_is_chosen(tmp_path):
    numbers().with_columns(y=pl.col("y") + pl.col("a") * pl.col("b")).write_parquet(
        path := tmp_path / "n.parquet"
    )
    study = taut.fit(path, "y", memory="2MB", alpha=1e-6, degree="auto", drop=["c", "d"])
    assert study.model.degree == 2
    assert study.test["rmse"].value == pytest.approx(1.25**0.5, rel=0.03)


def test_pieces_leave_room_for_products(tmp_path, monkeypatch):
    monkeypatch.setattr(home, "_LEAST_ROOM", 1)
    X = np.random.default_rng(0).normal(size=(10_000, 20))
    pl.DataFrame(X).with_columns(y=X[:, 0] * X[:, 1] + X[:, 2] ** 3 / 100).write_parquet(
        path := tmp_path / "n.pq"
    )
    assert taut.fit(path, "y", memory="6MB", alpha=1e-6, degree=2).test["r2"].value > 0.99


@pytest.mark.parametrize("memory", [None, "4MB"])
@pytest.mark.parametrize(("degree", "cells"), [(5, 10**8), (3, 10**7)])
def test_too_high_a_degree_is_refused_before_the_rest_is_read(tmp_path, monkeypatch, memory, degree, cells):
    monkeypatch.setattr(preview, "SMALL_BYTES", 0)
    monkeypatch.setattr(home, "_LEAST_ROOM", 1)
    monkeypatch.setattr("taut.study.features.MAX_PRODUCT_CELLS", cells)
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(10_000, 21))).rename({"column_0": "y"})
    frame.write_csv(tmp_path / "1.csv")
    frame.drop("column_1").write_csv(tmp_path / "2.csv")
    with pytest.raises(taut.DataError, match="--degree would add"):
        taut.fit(tmp_path, "y", degree=degree, memory=memory)
    with pytest.raises(taut.DataError, match="do not all have column 'column_1'"):
        taut.fit(tmp_path, "y", degree=degree, memory=memory, drop=frame.columns[4:])


def test_libsvm_keeps_one_width(tmp_path):
    rows = numbers(8000).iter_rows()
    lines = [f"{1 if y > 0 else -1} 1:{a:.3f} 2:{b:.3f} 4:{c:.3f}\n" for a, b, y, c, *_ in rows]
    (path := tmp_path / "n.svm").write_text("".join(lines) + "1 0:1 9:2\n")
    streamed, whole = both(path, test=path, alpha=1e-2)
    assert_same_model(streamed, whole)
    assert_same_scores(streamed, whole, 1e-3)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"nested": True}, "--nested"),
        ({"cv": "loo"}, "--cv loo"),
        ({"solver": "sgd"}, "solver 'sgd'"),
        ({"group": "a", "time": "b"}, "--group together with --time"),
        ({"weight": [1.0]}, "weight must be the name of a column"),
    ],
)
def test_what_cannot_be_streamed_is_refused_before_reading(tmp_path, options, name):
    (path := tmp_path / "broken.csv").write_text('a,b\n"' + "1,2\n" * 100_000)
    with pytest.raises(taut.UsageError, match=name):
        taut.fit(path, "a", memory=SMALL, **options)


def test_levels_past_the_limit_are_left_out_with_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(census, "MAX_VALUES", 200)
    levels = np.where(np.arange(20_000) % 2, -1, np.arange(20_000) // 2 % 500)
    numbers().with_columns(kind=pl.Series(levels).cast(pl.String) + "k").write_parquet(
        path := tmp_path / "n.pq"
    )
    study = taut.fit(path, "y", memory="2MB", alpha=0.1, roles={"kind": "category"})
    assert "kind = -1k" in study.model.names and len(study.model.names) < 210
    assert any("too many levels" in warning for warning in study.warnings)
