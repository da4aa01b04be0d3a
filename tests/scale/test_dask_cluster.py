"""Fits on a real cluster of worker processes, and what happens when things go wrong."""

import gc
import os
import signal
import tempfile
import threading
import time
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import sparse
from sklearn.base import clone

import taut
from taut.errors import DataError
from taut.estimators import lazy
from taut.partitions import Local
from taut.partitions.cluster import Cluster
from taut.partitions.collections import partitioned
from taut.training import scattered

rng = np.random.default_rng(0)
N = 12_000
X = rng.normal(size=(N, 5))
Y = X @ [1, -2, 0.5, 0, 1] + rng.logistic(size=N)
X, Y = X[np.argsort(Y)], np.sort(Y)
YES = Y > 0
FRAME = pd.DataFrame(X, columns=list("abcde"))


@pytest.fixture(autouse=True)
def in_passes(monkeypatch):
    monkeypatch.setattr(scattered, "GATHERED_BYTES", 0)


@pytest.fixture
def made(monkeypatch):
    """The partitions that the estimators make."""
    found = []
    monkeypatch.setattr(lazy, "partitioned", lambda *a: found.append(partitioned(*a)) or found[-1])
    return found


def chunked(values):
    return da.from_array(values, chunks=((3000, 0, 10, 5990, 3000), *values.shape[1:]))


def states(client):
    return set(
        client.run_on_scheduler(lambda dask_scheduler: [t.state for t in dask_scheduler.tasks.values()])
    )


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.05)
    return holds()


@pytest.mark.parametrize(
    ("estimator", "y", "form"),
    [
        (taut.LinearClassifier(), YES, chunked),
        (taut.LinearClassifier("hinge", alpha=0.01), YES, lambda x: chunked(x).persist()),
        (
            taut.LinearClassifier(alpha=0.01, l1_ratio=1),
            YES,
            lambda x: chunked(x).map_blocks(sparse.csr_array),
        ),
        (taut.LinearRegressor(alpha=[1e-9, 1, 10], cv=3), Y, lambda x: dd.from_pandas(FRAME, 6)),
    ],
)
def test_the_objective_is_that_in_memory(client, made, estimator, y, form):
    rows = form(X)
    found, expected = clone(estimator).fit(rows, da.from_array(y, chunks=5000)), estimator.fit(X, y)
    assert isinstance(made[0], Cluster)
    assert found.certificate_.converged
    assert found.certificate_.objective == pytest.approx(expected.certificate_.objective, rel=1e-6)
    assert found.score(rows, y) == pytest.approx(expected.score(X, y), abs=1e-3)
    assert found.predict(rows).compute().shape == (N,)


def test_categories_and_clustered_errors(client):
    frame, groups = FRAME.assign(kind=np.array(list("pqqr"))[np.arange(N) % 4]), np.arange(N) % 50
    table = dd.from_pandas(frame.assign(y=Y, site=groups), 4)
    rows = table[list(frame)]
    found = taut.LinearRegressor().fit(rows, table["y"]).summary(rows, table["y"], groups=table["site"])
    expected = taut.LinearRegressor().fit(frame, Y).summary(frame, Y, groups=groups)
    assert found["term"].to_list() == expected["term"].to_list()
    np.testing.assert_allclose(found["coef", "std_error"], expected["coef", "std_error"], rtol=1e-6)


def test_results_combine_in_order_however_tasks_are_batched(client):
    partitions = partitioned(da.arange(75, chunks=1)[:, None], {})
    assert partitions.collect(lambda index, value: (index, value[0].item())) == [(k, k) for k in range(75)]


def test_local_data_stays_local(client, monkeypatch):
    monkeypatch.setattr(client, "_graph_to_futures", lambda *a, **k: pytest.fail("sent"))
    assert taut.LinearRegressor().fit(X, Y).score(X, Y) > 0.5
    with dask.config.set(scheduler="threads"):
        assert isinstance(partitioned(chunked(X), {}), Local)


def test_no_vector_of_all_rows_reaches_the_client(client, made):
    n = 4_000_000
    x = da.random.default_rng(0).normal(size=(n, 2), chunks=(n // 4, 2))
    y = x[:, 0] + da.random.default_rng(1).logistic(size=n, chunks=n // 4) > 0
    fitted = taut.LinearClassifier().fit(x, y)
    assert fitted.score(x, y) > 0.6
    np.testing.assert_allclose(fitted.coef_, [[1, 0]], atol=0.01)
    # Less than a byte a row, the bounded sample included.
    assert 0 < made[0].traffic.received < n
    assert 0 < made[1].traffic.received < 2000


def spoilt(change):
    return chunked(X).map_blocks(lambda b, block_id: change(b) if block_id[0] == 3 else b, meta=X[:0])


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_corrupt_or_mismatched_partition_is_named(request, tmp_path, on_cluster):
    if on_cluster:
        request.getfixturevalue("client")
    dd.from_pandas(FRAME, 4).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    (tmp_path / "part.2.parquet").write_bytes(b"PAR1 and no more")
    pieces = [dask.delayed(FRAME[:6000]), dask.delayed(FRAME[6000:].rename(columns={"e": "f"}))]
    renamed = dd.from_delayed(pieces, meta=FRAME[:0], verify_meta=False)
    for rows, message in [
        (table, "Cannot read partition 2 of X"),
        (renamed, "partition 1 of X: .* column 'e'"),
        (spoilt(lambda block: block[:, :4]), r"partition 3 of X: Its shape is \(5990, 4\), but X has 5"),
        (spoilt(lambda block: block[1:]), "first differ in partition 3 of y"),
        (
            spoilt(lambda block: block * [1, 1, np.nan, 1, 1]),
            "partition 3 of X: X holds NaN at row 0, column 2",
        ),
        (spoilt(sparse.csr_array), "partition 3 of X has 5 sparse columns"),
    ]:
        with pytest.raises(DataError, match=message):
            taut.LinearRegressor().fit(rows, chunked(Y))


def slowly(folder, value):
    (folder / str(time.monotonic_ns())).touch()
    time.sleep(0.1)
    return value


def interrupt(call, folder):
    """Press Ctrl-C once the work has begun, and return the exception, as a notebook would keep it."""

    def press():
        eventually(lambda: len(os.listdir(folder)) > 3)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=press).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        call()
    return caught


@pytest.mark.parametrize("during", ["loading", "a pass"])
def test_ctrl_c_cancels_the_clusters_tasks(client, tmp_path, during):
    x, slow = da.from_array(X, chunks=(120, 5)).persist(), partial(slowly, tmp_path)
    if during == "loading":
        caught = interrupt(lambda: taut.LinearRegressor().fit(x.map_blocks(slow, meta=X[:0]), Y), tmp_path)
    else:
        caught = interrupt(lambda: partitioned(x, {}).fold(lambda index, value: slow(1)), tmp_path)
    assert eventually(lambda: states(client) <= {"memory", "released"})
    assert len(os.listdir(tmp_path)) < 60
    np.testing.assert_array_equal(x, X)  # What the user persisted is still there.
    caught = x = None  # noqa: F841
    gc.collect()
    assert eventually(lambda: not states(client))


def test_ctrl_c_in_process_leaves_no_files(tmp_path, monkeypatch):
    (started := tmp_path / "started").mkdir()
    (spool := tmp_path / "spool").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spool))
    x = da.ones((200 << 20, 2), chunks=(1 << 20, 2)).map_blocks(partial(slowly, started), meta=X[:0])
    interrupt(lambda: partitioned(x, {}, room=0), started)
    assert not os.listdir(spool)
    assert len(os.listdir(started)) < 100

    def closed():
        gc.collect()
        return not any(str(spool) in file.path for file in psutil.Process().open_files())

    assert eventually(closed)


def test_a_killed_worker_changes_nothing(client, monkeypatch):
    def fit():
        return taut.LinearClassifier().fit(dd.from_pandas(FRAME, 8) * 2, YES)

    expected, wait, rounds, pids = fit(), Cluster._result, [], client.run(os.getpid)

    def kill_then_wait(*arguments):
        rounds.append(None)
        if len(rounds) == 4:
            holdings = client.has_what()
            os.kill(pids[max(holdings, key=lambda worker: len(holdings[worker]))], signal.SIGKILL)
        return wait(*arguments)

    monkeypatch.setattr(Cluster, "_result", kill_then_wait)
    found = fit()
    client.wait_for_workers(2, timeout=60)
    assert len(set(client.run(os.getpid).values()) - set(pids.values())) == 1
    assert found.coef_.tobytes() == expected.coef_.tobytes()
    assert (found.intercept_, found.certificate_) == (expected.intercept_, expected.certificate_)
