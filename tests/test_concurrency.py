"""Fits from many threads, after a fork and under joblib give what they give alone.

Scenarios run in child processes, so that a deadlock fails one test and stalls nothing.
"""

import faulthandler
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info

import taut

DEADLOCK_SECONDS = 300  # Room for a first compilation on a busy machine.


def data(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, X[:, :3].sum(axis=1) + rng.logistic(size=n)


def classified(X, signal, **options):
    model = taut.LinearClassifier(n_jobs=2, **options).fit(X, signal > 0)
    assert model.certificate_.converged
    return model.coef_


def small():
    return classified(*data(200, 5), loss="hinge")


def compiled():
    return classified(*data(60_000, 20))


def scattered():
    X, signal = data(2_000, 20)
    return classified(sparse.csr_array(X * (np.abs(X) > 1)), signal)


def tuned():
    return classified(*data(30_000, 20), alpha=[1e-1, 1e-3, 1e-5], cv=3)


def study_of_arrays():
    return taut.fit(*data(600, 5), n_jobs=2).model.coef


def study_of_a_file():
    X, y = data(600, 3)
    lines = [f"{a},{b},{'north' if c > 0 else 'south'},{v}\n" for (a, b, c), v in zip(X, y, strict=True)]
    with TemporaryDirectory() as folder:
        with open(path := os.path.join(folder, "rows.csv"), "w") as file:
            file.writelines(["a,b,side,y\n", *lines])
        return taut.fit(path, "y", n_jobs=2).model.predict(path)


def study_of_pandas():
    import pandas as pd

    X, y = data(600, 2)
    return taut.fit(
        pd.DataFrame({"a": X[:, 0], "side": np.where(X[:, 1] > 0, "north", "south")}), y
    ).model.coef


ON_ARRAYS = [small, compiled, scattered, tuned, study_of_arrays]
FITS = [*ON_ARRAYS, study_of_a_file]


def call(fit):
    return fit()


def agree(fits, run):
    alone = {fit: fit() for fit in dict.fromkeys(fits)}
    for fit, result in zip(fits, run(fits), strict=True):
        np.testing.assert_array_equal(result, alone[fit], err_msg=fit.__name__)


def in_forks(fits):
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        return pool.map(call, fits, chunksize=1)


def threads():
    """The first fits of the process come at once, and so race to import and to load their kernels."""
    with ThreadPoolExecutor(12) as pool:
        together = list(pool.map(call, FITS * 2))
    agree(FITS * 2, lambda _: together)


def blas_limits_return():
    small()
    before = threadpool_info()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, [small] * 16))
    assert threadpool_info() == before


def fork_while_fitting():
    def beside_a_fit(fits):
        done = threading.Event()

        def keep_fitting():
            while not done.is_set():
                compiled(), small()

        with ThreadPoolExecutor(1) as pool:
            busy = pool.submit(keep_fitting)
            try:
                return in_forks(fits)
            finally:
                done.set()
                busy.result()

    agree(ON_ARRAYS * 2, beside_a_fit)


def forks_before_polars_has_run():
    """Importing it is harmless."""
    import polars  # noqa: F401

    compiled()
    under_joblib("multiprocessing")


def fork_after_polars():
    """Once it has run, a child can use all but files and polars frames."""
    study_of_a_file()
    agree([*ON_ARRAYS, study_of_pandas], in_forks)
    with pytest.raises(ValueError, match="forked from one that had used polars"):
        in_forks([study_of_a_file])


def under_joblib(backend):
    results = joblib.Parallel(2, backend=backend)(joblib.delayed(fit)() for fit in FITS)
    agree(FITS, lambda _: results)


# Scenarios share a process where they can, since imports take longer than the fits.
SCENARIOS = {
    "threads": [threads, blas_limits_return, partial(under_joblib, "threading")],
    "forks": [forks_before_polars_has_run, fork_while_fitting, fork_after_polars],
    "loky": [partial(under_joblib, "loky")],
}


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_same_results_and_no_deadlock(scenario):
    command = [sys.executable, "-c", f"import test_concurrency as t; t.main({scenario!r})"]
    with subprocess.Popen(command, cwd=os.path.dirname(__file__), start_new_session=True) as child:
        try:
            assert child.wait(DEADLOCK_SECONDS + 10) == 0
        except BaseException:
            os.killpg(child.pid, signal.SIGKILL)
            raise


def main(scenario):
    faulthandler.dump_traceback_later(DEADLOCK_SECONDS, exit=True)
    for step in SCENARIOS[scenario]:
        step()
