"""The estimators on Dask collections, in this process, against the same estimators on arrays."""

import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import KFold

import taut
from taut.errors import DataError, UsageError
from taut.partitions import Local
from taut.partitions.collections import partitioned
from taut.training import Settings, inference, scattered
from taut.training.rows import Rows

rng = np.random.default_rng(0)
N = 3000
X = rng.normal(size=(N, 4)) * (rng.random((N, 4)) < 0.7)
Z = X @ [1, -2, 0.5, 0]
Y, YES = Z + rng.standard_t(5, N), 1 * (Z + rng.logistic(size=N) > 0)
KINDS = np.array(["low", "mid", "high"], dtype=object)[np.digitize(Y, [-1, 1])]
WEIGHTS, GROUPS = rng.integers(0, 4, N), rng.integers(0, 60, N)
FRAME = pd.DataFrame(X, columns=list("abcd"))
UNEVEN = (700, 0, 5, 1795, 0, 500)


@pytest.fixture(autouse=True)
def in_passes(monkeypatch):
    monkeypatch.setattr(scattered, "GATHERED_BYTES", 0)


def chunked(values, rows=UNEVEN):
    return da.from_array(values, chunks=(rows, *values.shape[1:]))


def assert_same_fit(found, expected):
    assert found.certificate_.converged
    assert found.certificate_.objective == pytest.approx(expected.certificate_.objective, rel=1e-6)
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-2)


def as_pydata(block):
    return pytest.importorskip("sparse").COO(block)


FEATURES = {
    "dense": lambda: chunked(X),
    "by columns too": lambda: da.from_array(X, chunks=(800, 3)),
    "scipy": lambda: chunked(X, 800).map_blocks(sparse.csr_matrix),
    "scipy, by columns": lambda: da.from_array(X, chunks=(800, 3)).map_blocks(sparse.csc_array),
    "pydata": lambda: chunked(X, 800).map_blocks(as_pydata, meta=as_pydata(X[:0])),
    "unknown sizes": lambda: chunked(X, 800)[chunked(np.ones(N, bool), 800)],
    "objects": lambda: chunked(X, 800).astype(object),
    "frame": lambda: dd.from_pandas(FRAME, 4),
    "nullable frame": lambda: dd.from_pandas(FRAME.astype("Float64"), 4),
    "frame with empty partitions": lambda: dd.concat([dd.from_pandas(f, 2) for f in (FRAME[:0], FRAME)]),
}


@pytest.mark.parametrize("kind", FEATURES)
def test_every_kind_of_x(kind):
    lazy = FEATURES[kind]()
    found = taut.LinearClassifier().fit(lazy, chunked(YES, 1100))
    assert_same_fit(found, taut.LinearClassifier().fit(X, YES))
    assert found.n_features_in_ == 4
    assert hasattr(found, "feature_names_in_") == ("frame" in kind)
    scores = found.decision_function(lazy)
    assert isinstance(scores, da.Array)
    np.testing.assert_allclose(scores.compute(), X @ found.coef_[0] + found.intercept_)


@pytest.mark.parametrize(
    "cut",
    [
        np.asarray,
        list,
        pd.Series,
        lambda v: chunked(v, 77),
        lambda v: dd.from_pandas(pd.Series(v).convert_dtypes(), 7),
    ],
)
def test_every_kind_of_y_and_weights(cut):
    found = taut.LinearClassifier().fit(chunked(X), cut(KINDS), cut(WEIGHTS))
    assert_same_fit(found, taut.LinearClassifier().fit(X, KINDS, WEIGHTS))
    assert found.classes_.tolist() == ["high", "low", "mid"]


@pytest.mark.parametrize("seed", range(10))
def test_rows_are_matched_by_position_however_they_are_cut(seed):
    rng, numbers = np.random.default_rng(seed), np.arange(40)
    x, y = (tuple(np.diff([0, *np.sort(rng.integers(0, 41, rng.integers(9))), 40]).tolist()) for _ in "xy")
    blocks = partitioned(chunked(numbers[:, None], x), {"y": chunked(numbers, y)}).collect(lambda _, v: v)
    assert [(a[:, 0].tolist(), b.tolist()) for a, b in blocks] == [
        (rows.tolist(),) * 2 for rows in np.split(numbers, np.cumsum(x)) if len(rows)
    ]


@pytest.mark.parametrize("frames", [True, False])
def test_a_common_source_is_read_once(frames):
    reads = []

    def load(first):
        reads.append(first)
        table = FRAME.assign(y=Y)[first : first + 1000]
        return table if frames else table.to_numpy()

    parts = [dask.delayed(load)(first) for first in range(0, N, 1000)]
    if frames:
        table = dd.from_delayed(parts, meta=FRAME.assign(y=Y)[:0])
        x, y = table[list("abcd")], table["y"]
    else:
        table = da.concatenate([da.from_delayed(part, (1000, 5), float) for part in parts])
        x, y = table[:, :4], table[:, 4]
    found = taut.LinearRegressor("huber").fit(x, y)
    assert sorted(reads) == [0, 1000, 2000]
    found.predict(x)
    assert len(reads) == 3
    assert_same_fit(found, taut.LinearRegressor("huber").fit(X, Y))


def test_chunks_in_memory_are_not_copied_and_others_go_to_disk():
    held = chunked(X, 1000)
    first = [partitioned(x, {}, room=0).collect(lambda _, v: v[0])[0] for x in (held, held + 1)]
    assert first[0] is held.dask[held.name, 0, 0]
    assert not first[1].flags.writeable
    np.testing.assert_array_equal(first[1], X[:1000] + 1)


def test_a_frame_with_categories():
    frame = FRAME.assign(kind=np.array(list("pqqrs"))[GROUPS % 5], site=pd.Categorical(GROUPS % 3))
    frame.loc[:2500, "kind"] = frame["kind"].replace("s", "p")  # Only the last partition has it.
    frame["a"] = frame["a"].astype("Float64").mask(GROUPS == 0)
    lazy, estimator = dd.from_pandas(frame, 4), taut.LinearRegressor(alpha=0.1, standardize=True)
    found, expected = clone(estimator).fit(lazy, Y), estimator.fit(frame, Y)
    assert found.model_.names == expected.model_.names
    assert_same_fit(found, expected)
    np.testing.assert_allclose(found.predict(lazy).compute(), found.predict(frame))
    assert found.score(lazy, Y) == pytest.approx(found.score(frame, Y))
    np.testing.assert_allclose(found.summary(lazy, Y)["std_error"], expected.summary(frame, Y)["std_error"])
    with pytest.raises(ValueError, match="kind"):
        found.predict(lazy.drop(columns="kind"))


@pytest.mark.parametrize("kind", ["bernoulli", "multinomial"])
def test_naive_bayes(kind):
    counts = np.abs(X).round()
    found = taut.NaiveBayes(kind=kind).fit(chunked(counts).map_blocks(sparse.csr_array), KINDS, WEIGHTS)
    expected = taut.NaiveBayes(kind=kind).fit(counts, KINDS, WEIGHTS)
    np.testing.assert_allclose(found.predict_proba(chunked(counts)), expected.predict_proba(counts))


@pytest.mark.parametrize("y", [YES, KINDS])
@pytest.mark.parametrize("kind", ["dense", "by columns too", "frame with empty partitions"])
def test_results_for_rows_are_lazy_and_the_same(y, kind):
    rows = FRAME if "frame" in kind else X
    fitted = taut.LinearClassifier().fit(rows, y)
    methods = ["predict", "decision_function", "predict_proba", "predict_log_proba", "signed_distance"]
    pairs = [[getattr(fitted, method)(x) for x in (FEATURES[kind](), rows)] for method in methods]
    pairs.append([fitted.predict_proba(x, temperature=2) for x in (FEATURES[kind](), rows)])
    fitted.fit(rows, y[::-1])  # What is still to be computed belongs to the earlier fit.
    for lazy, expected in pairs:
        assert (type(lazy), lazy.dtype, lazy.shape[1:]) == (da.Array, expected.dtype, expected.shape[1:])
        assert lazy.compute().ravel().tolist() == pytest.approx(expected.ravel().tolist())


@pytest.mark.parametrize("weights", [None, WEIGHTS * (np.arange(N) > 700)])
def test_scores(weights):
    for y in Y + 1e9, np.c_[Y, Z, np.full(N, 0.1)]:
        fitted = taut.LinearRegressor().fit(chunked(X), chunked(y))
        assert fitted.coef_.shape == (*y.shape[1:], 4)
        other = y if y.ndim == 1 else np.c_[Z, Y, np.ones(N)]
        expected = r2_score(other, fitted.predict(X), sample_weight=weights)
        assert fitted.score(chunked(X), chunked(other, 900), weights) == pytest.approx(expected)
    fitted = taut.LinearClassifier().fit(X, KINDS)
    expected = accuracy_score(KINDS, fitted.predict(X), sample_weight=weights)
    assert fitted.score(chunked(X), KINDS, weights) == pytest.approx(expected)


class Own:
    def value(self, y, z):
        return (y - z) ** 2

    def derivative(self, y, z):
        return 2 * (z - y)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (taut.Perceptron().fit, "Perceptron"),
        (taut.LinearClassifier(solver="sgd").fit, "sgd"),
        (taut.LinearRegressor(solver="sgd").partial_fit, "partial_fit"),
        (taut.LinearRegressor(Own()).fit, "loss of your own"),
        (taut.LinearRegressor(alpha="auto", cv="loo").fit, "loo"),
        (taut.LinearRegressor(alpha="auto", cv=KFold()).fit, "splitter"),
        (taut.LinearRegressor(alpha="auto", cv=[([0], [1])]).fit, "list of splits"),
        (taut.LinearRegressor(alpha=-1).fit, "alpha"),
    ],
)
def test_what_cannot_run_in_passes_is_refused_before_any_work(call, name):
    untouched = chunked(X).map_blocks(lambda block: pytest.fail("computed"), meta=X[:0])
    with pytest.raises(UsageError, match=name):
        call(untouched, YES)


def test_bad_input_is_explained():
    fitted = taut.LinearRegressor().fit(dd.from_pandas(FRAME, 3), Y)
    with pytest.raises(ValueError, match="feature names should match"):
        fitted.predict(dd.from_pandas(FRAME[list("bacd")], 3))
    with pytest.raises(DataError, match="y has 2,999 rows, but X has 3,000"):
        fitted.fit(chunked(X), Y[1:])
    with pytest.raises(DataError, match="X is empty"):
        fitted.fit(chunked(X)[chunked(Y) > 1e9], [])
    spoilt = np.where(np.arange(N)[:, None] == 702, np.nan, X)
    fitted.fit(X, Y)
    for call in (
        lambda x: fitted.predict(x).compute(),
        lambda x: fitted.summary(x, Y),
        lambda x: fitted.fit(x, Y),
    ):
        with pytest.raises(DataError, match=r"partition 2 of X: .*(Row 2|NaN at row 2)"):
            call(chunked(spoilt))


SUMMARIES = {
    "classical": (taut.LinearRegressor(), np.c_[Y, Z + YES], {}),
    "robust, weighted": (taut.LinearRegressor(), Y, {"robust": True, "sample_weight": WEIGHTS}),
    "huber, sampling weights": (taut.LinearRegressor("huber"), Y, {"sample_weight": WEIGHTS + 0.5}),
    "quantile": (taut.LinearRegressor("quantile", quantile=0.3), Y, {}),
    "absolute, clustered": (taut.LinearRegressor("absolute"), Y, {"groups": GROUPS}),
    "logistic, clustered": (taut.LinearClassifier(), YES, {"groups": GROUPS.astype(str).astype(object)}),
    "softmax, robust": (taut.LinearClassifier(), KINDS, {"robust": True}),
    "ovr": (taut.LinearClassifier(multiclass="ovr"), KINDS, {}),
}


@pytest.mark.parametrize("case", SUMMARIES)
def test_standard_errors_in_passes_are_those_in_memory(case):
    estimator, y, options = SUMMARIES[case]
    x = np.c_[X + [0, 1000, 0, 0], X[:, 3]]  # noqa: RUF005
    found, expected = (estimator.fit(x, y).summary(rows, y, **options) for rows in (chunked(x), x))
    assert found["note"].to_list() == expected["note"].to_list()
    assert found["std_error"].count() == len(found) * 4 // 6
    np.testing.assert_allclose(found["coef", "std_error"], expected["coef", "std_error"], rtol=1e-5)


def test_groups_may_span_partitions_up_to_a_limit():
    def summary(room):
        rows = np.array_split(np.arange(N), 9)
        loaders = [lambda r=r: Rows(X[r], Y[r], groups=GROUPS[r]) for r in rows]
        partitions = Local(loaders, list("abcdefghi"), room)
        return inference.summarise(model, Settings("squared"), partitions, None, None, None, False)

    model = taut.LinearRegressor().fit(X, Y).model_
    theirs = sm.OLS(Y, sm.add_constant(X)).fit(cov_type="cluster", cov_kwds={"groups": GROUPS})
    np.testing.assert_allclose(summary(60 * 5 * 16)["std_error"], theirs.bse)
    assert "the limit is 59 groups" in summary(59 * 5 * 16)["note"][0]


def test_a_bandwidth_from_a_sample_is_close(monkeypatch):
    monkeypatch.setattr(inference, "_SAMPLED_RESIDUALS", 500)
    fitted = taut.LinearRegressor("absolute").fit(X, Y)
    found, expected = (fitted.summary(rows, Y)["std_error"] for rows in (chunked(X), X))
    np.testing.assert_allclose(found, expected, rtol=0.05)
    assert found[0] != pytest.approx(expected[0], rel=1e-6)


def test_arrays_import_no_dask_and_collections_open_no_port():
    program = """
import sys, numpy as np, taut
sockets = []
sys.addaudithook(lambda event, _: event in ("socket.bind", "socket.connect") and sockets.append(event))
X = np.random.default_rng(0).normal(size=(300_000, 3))
taut.LinearRegressor().fit(X[:99], X[:99, 0]).score(X, X[:, 0])
assert "dask" not in sys.modules
import dask.array as da
sockets.clear()
X = da.from_array(X, chunks=(50_000, 3)) + 1
assert taut.LinearRegressor().fit(X, X[:, 0]).score(X, X[:, 0]) > 0.99
assert not sockets
"""
    subprocess.run([sys.executable, "-c", program], check=True)
