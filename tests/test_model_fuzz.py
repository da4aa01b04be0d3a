"""Any file either loads as a model that works, or is refused with a clear error."""

import copy
import io
import json
import random
import zipfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pytest
from capped import run_capped

import taut
from taut.report import describe_model, model_as_dict

ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 0.5, 10**9, 10**400, 1e308, float("nan"), float("inf")),
    *("", "x", "ovo", "text", "week", "logistic", "bernoulli_bayes", "\ud800"),
    *(
        [],
        [[]],
        [None],
        [0, 0],
        [1, "a"],
        ["a", "a"],
        [-1.0],
        [10**30],
        {},
        {"role": "number"},
        {"quantile": 7},
    ),
]


@cache
def table():
    rng, n = np.random.default_rng(0), 120
    size = rng.normal(size=n)
    return pl.DataFrame(
        {
            "size": pl.Series(size).scatter([3, 9], None),
            "depth": rng.normal(size=n),
            "day": (np.datetime64("2020-01-01") + rng.integers(0, 800, n)).astype(str),
            "side": rng.choice(["north", "south", "east"], n),
            "note": [" ".join(rng.choice(["good", "bad", "late", "fast", "lost"], 4)) for _ in range(n)],
            "price": size + rng.normal(size=n),
            "grade": np.array(["low", "mid", "top"])[np.digitize(size + rng.normal(size=n), [-0.5, 0.5])],
        }
    )


def members_of(model):
    with TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
    return members | {"model.json": json.loads(members["model.json"])}


@cache
def originals():
    """Between them they use every part of the format. Each comes with rows, and a target, to score."""
    rows, options = table(), {"alpha": 0.01, "nested": False}
    X, y = rows.select("depth", "price").to_numpy(), rows["grade"].to_numpy()
    models = [
        (taut.fit(rows, "price", degree=2, loss="quantile", **options), rows, None),
        (taut.fit(rows, "grade", loss="squared_hinge", multiclass="ovo", **options), rows, None),
        (taut.fit(X, y == "top", loss="hinge", degree=2, **options), X, y == "top"),
        (taut.fit(X, y, **options), X, y),
    ]
    return [(members_of(study.model), rows, target) for study, rows, target in models]


def npy(array=None, shape=None):
    stream = io.BytesIO()
    if shape is None:
        np.save(stream, array)
    else:
        np.lib.format.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": shape})
    return stream.getvalue()


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(
                zipfile.ZipInfo(name), content if type(content) is bytes else json.dumps(content), compression
            )
    return stream.getvalue()


def places(node):
    """Each (container, key) in a document, but only the first few of a list."""
    for key in node if isinstance(node, dict) else range(min(len(node), 6)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def spoil_document(rng, members):
    container, key = rng.choice(list(places(members["model.json"])))
    value, draw = container[key], rng.random()
    if draw < 0.15:
        del container[key]
    elif draw < 0.5 and isinstance(value, list):
        container[key] = rng.choice([value[1:], value + value[:1], value[::-1], value[:1] * len(value)])
    elif draw < 0.3:
        container[key] = copy.deepcopy(
            dict.get(*rng.choice([(members["model.json"], k) for k in members["model.json"]]))
        )
    else:
        container[key] = copy.deepcopy(rng.choice(ODD_VALUES))


def spoil_array(rng, members):
    name = rng.choice(["coef.npy", "intercept.npy", "spread.npy"])
    array = np.load(io.BytesIO(members[name]))
    odd = [array.T, array[:0], array[1:], array[..., 1:], array[None], array.ravel(), array.sum(), -array]
    odd += [array * np.nan, array + np.inf, np.full_like(array, 1e308), np.concatenate([array, array])]
    odd += [array.astype(kind) for kind in (object, str, complex, bool, int, ">f8", "f2", "f8,f8")]
    declared = [(10**6, 10**6), (2**62, 4), (10**30,), (-1,), (0, 10**12), (1,) * 80]
    members[name] = rng.choice(
        [
            *map(npy, odd),
            *(npy(shape=shape) for shape in declared),
            b"",
            members[name][:-3],
            members[name] * 2,
        ]
    )
    if rng.random() < 0.1:
        del members[name]


def spoil_bytes(rng, content):
    at = rng.choice([rng.randrange(len(content)), len(content) - rng.randrange(1, min(300, len(content)))])
    noise = rng.choice([rng.randbytes(1), rng.randbytes(4), b"\xff" * 4, b"\0" * 4])
    return content[:at] + rng.choice([b"", noise + content[at:], *[noise + content[at + len(noise) :]] * 4])


def spoilt(rng, members):
    members, draw = copy.deepcopy(members), rng.random()
    if draw < 0.6:
        for _ in range(rng.choice([1, 1, 1, 3])):
            spoil_document(rng, members)
    elif draw < 0.78:
        spoil_array(rng, members)
    elif draw < 0.82:
        members["coef.npy"] = spoil_bytes(rng, members["coef.npy"][:140])
    elif draw < 0.86:
        deep = [b"[" * 10**5, b'{"a":' * 10**5, b"9" * 10**5, json.dumps(rng.choice(ODD_VALUES)).encode()]
        members["model.json"] = rng.choice(
            [*deep, spoil_bytes(rng, json.dumps(members["model.json"]).encode())]
        )
    else:
        return spoil_bytes(rng, zipped(members, rng.choice([zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])))
    return zipped(members)


def check(seed, folder):
    rng, path = random.Random(seed), folder / "model.taut"
    members, rows, target = rng.choice(originals())
    path.write_bytes(spoilt(rng, members))
    try:
        model = taut.load(path)
    except taut.DataError as error:
        assert str(path) in str(error)
        return "refused"
    describe_model(model), json.dumps(model_as_dict(model))
    model.save(path)
    assert taut.load(path).names == model.names
    try:
        assert len(model.predict(rows)) == len(rows)
        assert len(model.predict(rows[:1] if target is not None else rows.row(0, named=True))) == 1
        if model.has_probabilities:
            np.testing.assert_allclose(model.predict_proba(rows).sum(axis=1), 1)
        str(taut.evaluate(model, rows, target))
    except (taut.DataError, taut.UsageError):
        return "another model"
    return "works"


def test_spoilt_files_work_or_are_refused():
    outcomes = run_capped("test_model_fuzz", "check", range(800))
    assert outcomes.count("refused") > 400 and outcomes.count("works") > 40


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"coef.npy": npy(shape=(10**6, 10**6))}, "coef"),
        ({"coef.npy": npy(np.full((3, 2), np.nan))}, "coef"),
        ({"intercept.npy": npy(np.zeros(2))}, "intercept"),
        ({"classes": ["low", "top"]}, "classes"),
        ({"classes": ["low", "low", "top"]}, "classes"),
        ({"alpha": "small"}, "alpha"),
        ({"calibration": {"scale": 1, "offsets": [0]}}, "calibration"),
        ({"polynomial": {"degree": 10**15, "features": [0], "centres": [0]}}, "polynomial"),
    ],
)
def test_the_error_names_the_part(change, cause, tmp_path):
    members = copy.deepcopy(originals()[3][0])
    (members if ".npy" in next(iter(change)) else members["model.json"]).update(change)
    (path := tmp_path / "model").write_bytes(zipped(members))
    with pytest.raises(taut.DataError, match=rf"damaged.*\b{cause}\b"):
        taut.load(path)


def test_only_deflate_is_unpacked(tmp_path):
    """Other methods can turn a kilobyte into gigabytes."""
    (path := tmp_path / "model").write_bytes(zipped(originals()[3][0], zipfile.ZIP_BZIP2))
    with pytest.raises(taut.DataError, match="deflate"):
        taut.load(path)
