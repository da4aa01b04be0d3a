"""Studies of Dask collections, and of files on a cluster."""

import socket

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

import taut
from taut.partitions import Local
from taut.report import prediction_frames
from taut.tables import Reading, home
from taut.training import scattered as engine

OPTIONS = {"alpha": 1e-3, "memory": "500KB"}


@pytest.fixture(autouse=True)
def in_passes(monkeypatch):
    monkeypatch.setattr(engine, "GATHERED_BYTES", 0)
    monkeypatch.setattr(home, "SMALLEST_PIECE", 1 << 17)


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(0), 6000
    x, kind = rng.normal(size=n), rng.choice(["p", "q", "r"], n)
    y = np.where(x + (kind == "p") + rng.logistic(size=n) > 0, "yes", "no")
    return pl.DataFrame({"x": x, "kind": kind, "shop": rng.integers(99, size=n), "y": y}).sort("y")


@pytest.fixture
def folder(frame, tmp_path):
    frame[:4000].write_parquet(tmp_path / "1.parquet")
    frame[4000:].write_csv(tmp_path / "2.csv.gz", compression="gzip")
    return tmp_path


def assert_alike(study, other):
    assert (study.rows, study.model.names, study.warnings) == (other.rows, other.model.names, other.warnings)
    assert study.certificate.converged
    assert study.certificate.objective == pytest.approx(other.certificate.objective, rel=1e-6)
    for name, score in other.test.items():
        assert (study.test[name].value, study.test[name].low) == pytest.approx((score.value, score.low), 1e-3)


def is_local(study):
    return isinstance(study.fitted.features.parts, Local)


def test_workers_read_the_files(cluster, folder, frame):
    options = OPTIONS | {"group": "shop", "validation": frame[::7], "alpha": [1e-3, 1]}
    there = taut.fit(folder, "y", scheduler=cluster.scheduler.address, **options)
    here = taut.fit(folder, "y", **options)
    assert is_local(here) and not is_local(there)
    assert_alike(there, here)
    np.testing.assert_allclose(there.summary()["std_error"], here.summary()["std_error"], rtol=1e-6)
    scored = taut.evaluate(here.model, folder, scheduler=cluster)
    assert scored.test["auc"].value == pytest.approx(taut.evaluate(here.model, frame).test["auc"].value)
    frames = prediction_frames(here.model, folder, Reading(), False, [], [], "1MB", cluster)
    np.testing.assert_array_equal(pl.concat(frames)["prediction"], here.model.predict(frame))


def test_local_files_stay_here_under_an_active_client(client, folder):
    assert is_local(taut.fit(folder, "y", alpha=1e-3, memory="1MB"))


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_dask_dataframe(request, frame, on_cluster):
    if on_cluster:
        request.getfixturevalue("client")
    rows, test = dd.from_pandas(frame.to_pandas(), npartitions=3), frame[::3]
    study = taut.fit(rows, rows["y"], test=test, alpha=1e-3)
    assert is_local(study) != on_cluster
    assert_alike(study, taut.fit(frame, "y", test=test, alpha=1e-3))


def test_rows_here_and_on_the_cluster_are_not_fitted_together(client, frame):
    def unreadable(part):
        raise AssertionError("Nothing is to be computed.")

    rows = dd.from_pandas(frame.to_pandas(), npartitions=3)
    broken = rows.map_partitions(unreadable, meta=rows._meta)
    for options in ({"test": frame, "refit": True}, {"validation": frame}):
        with pytest.raises(taut.UsageError, match="pass scheduler=client"):
            taut.fit(broken, "y", **options)
    study = taut.fit(rows, "y", test=frame, refit=True, alpha=1e-3, scheduler=client)
    assert study.model.origin.n_rows == 2 * len(frame)


@pytest.mark.parametrize("sparse", [False, True])
def test_dask_arrays(sparse):
    from scipy.sparse import csr_matrix

    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(5000, 3)), rng.integers(3, size=5000)
    y, form = X @ [1, 2, 3] + rng.normal(size=5000), csr_matrix if sparse else np.asarray
    rows, test = da.from_array(X, chunks=(1500, 3)).map_blocks(form), (form(X[:900]), y[:900])
    study = taut.fit(rows, da.from_array(y, chunks=999), weight=weights, test=test, alpha=0.1)
    assert_alike(study, taut.fit(form(X), y, weight=weights, test=test, alpha=0.1))


def test_a_corrupt_or_unseen_file_is_named(cluster, folder):
    with pytest.raises(taut.DataError, match=r"The worker .* cannot see .*elsewhere"):
        taut.fit(folder / "elsewhere", "y", scheduler=cluster)
    (path := folder / "1.parquet").write_bytes(b"PAR1" + bytes(900) + path.read_bytes()[904:])
    with pytest.raises(taut.DataError, match=r"Cannot read .*1\.parquet"):
        taut.fit(folder, "y", scheduler=cluster)


def test_a_scheduler_that_goes_away(folder, monkeypatch):
    from distributed import LocalCluster

    from taut.partitions.cluster import Cluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp"}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as workers:
        wait = Cluster._result

        def close_then_wait(cluster, *arguments):
            if cluster.traffic.rounds > 1:
                workers.close()
            return wait(cluster, *arguments)

        monkeypatch.setattr(Cluster, "_result", close_then_wait)
        monkeypatch.setattr(home, "CONNECT_SECONDS", 2)
        with pytest.raises(taut.DataError, match="The cluster could not finish"):
            taut.fit(folder, "y", scheduler=workers.scheduler_address, **OPTIONS)


def test_an_unreachable_scheduler(folder, monkeypatch):
    monkeypatch.setattr(home, "CONNECT_SECONDS", 0.3)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(taut.UsageError, match="No Dask scheduler answers"):
            taut.fit(folder, "y", scheduler=f"tcp://127.0.0.1:{unheard.getsockname()[1]}")
