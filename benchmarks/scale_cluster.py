"""Logistic regression on a cluster of worker processes: against Dask-ML, and on one worker against two."""

import logging
import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
from distributed import Client, LocalCluster, wait

import taut
from benchmarks.limits import time_limit
from benchmarks.race import duration, log
from benchmarks.report import table
from benchmarks.scale_data import dask_arrays, objective, shape
from taut.partitions.cluster import Cluster

ACCURACY = 1e-6
# Each solver, whether it standardises first, and its tolerances from loose to tight. Those of L-BFGS are
# for the mean gradient. The likely winners go first, since the best time so far cuts the others off.
PEERS = [
    ("newton", False, np.logspace(0, -3, 7)),
    ("lbfgs", False, np.logspace(-2.5, -5.5, 7)),
    ("lbfgs", True, np.logspace(-2.5, -5.5, 7)),
    ("admm", False, np.logspace(-2, -6, 3)),
    ("proximal_grad", False, np.logspace(-6, -10, 3)),
    ("gradient_descent", False, np.logspace(-6, -10, 3)),
]


@contextmanager
def cluster_with_data(workers: int, shards: int) -> Iterator[tuple[Any, Any]]:
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=workers, threads_per_worker=1, **options) as cluster, Client(cluster):
        wait(data := dask_arrays(shards))
        yield data


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call(*arguments)
    return time.perf_counter() - start, result


def time_taut(X: Any, y: Any) -> tuple[float, Any]:
    """The best of several fits, after one that loads the workers' libraries."""
    runs = [timed(taut.LinearClassifier(tol=ACCURACY).fit, X, y) for _ in range(6)]
    assert all(model.certificate_.converged for _, model in runs)
    return min(runs[1:], key=lambda run: run[0])


class _CutOff(BaseException):
    pass


def _fit_peer(A: Any, y: Any, solver: str, normalize: bool, tol: float) -> Any:
    from dask_ml.linear_model import LogisticRegression

    options = {"normalize": normalize} | ({"reltol": tol, "abstol": tol / 100} if solver == "admm" else {})
    tol *= len(y) if solver == "lbfgs" else 1
    peer = LogisticRegression(
        solver=solver, tol=tol, max_iter=1000, fit_intercept=False, solver_kwargs=options
    )
    with warnings.catch_warnings(action="ignore"):
        coef = peer.fit(A, y).coef_
    return SimpleNamespace(coef_=coef[:-1], intercept_=coef[-1])


def against_dask_ml(shards: int, limit: float) -> str:
    """Dask-ML gets its column of ones, and y as floats, outside the timing.

    It penalises the intercept, and with two solvers nothing at all. At alpha = 1/n and millions of rows
    neither moves the objective by as much as the accuracy, so every solver can arrive.
    """
    from dask_ml.linear_model.utils import add_intercept

    with cluster_with_data(2, shards) as (X, y):
        ours, model = time_taut(X, y)
        batches = list(zip(X.to_delayed().ravel(), y.to_delayed(), strict=True))
        optimum = objective(
            SimpleNamespace(coef_=model.coef_, intercept_=model.intercept_), 1 / len(y), batches
        )
        wait(theirs := (add_intercept(X).persist(), y.astype(float).persist()))
        _fit_peer(*theirs, "newton", False, math.inf)

        def attempt(*settings: Any) -> tuple[float, bool]:
            """The seconds, infinite if it is cut off, and whether it arrived."""
            try:
                with time_limit(limit, _CutOff):
                    seconds, peer = timed(_fit_peer, *theirs, *settings)
            except _CutOff:
                log(f"    {settings}: cut off")
                return math.inf, False
            excess = objective(peer, 1 / len(y), batches) / optimum - 1
            log(f"    {settings}: {duration(seconds)}, {excess:.1e} above")
            return seconds, excess <= ACCURACY

        lines = [["taut", f"{ACCURACY:.0e}", duration(ours), ""]]
        for solver, normalize, ladder in PEERS:
            low, high, best = 0, len(ladder), (math.inf, math.nan)
            while low < high:  # A fit that is cut off was too tight, and one that does not arrive too loose.
                seconds, arrived = attempt(solver, normalize, float(ladder[rung := (low + high) // 2]))
                low, high = (low, rung) if arrived or seconds == math.inf else (rung + 1, high)
                if arrived:
                    best, limit = min(best, (seconds, ladder[rung])), min(limit, 1.1 * seconds)
            name = f"Dask-ML, {solver}" + ", standardised" * normalize
            if best[0] < math.inf:
                lines.append([name, f"{best[1]:.0e}", duration(best[0]), f"{best[0] / ours:.1f}"])
            else:
                lines.append([name, "", f"not within {duration(limit)}", ""])
    return table([f"{shape(shards)} on two workers", "tol", "time", "ratio (target 10)"], lines)


def _rounds(X: Any, y: Any) -> list[list[str]]:
    """Each round of one fit."""
    lines, fold = [], Cluster._fold

    def recorded(cluster: Cluster, *arguments: Any) -> Any:
        traffic = cluster.traffic
        sent, received = traffic.sent, traffic.received
        seconds, result = timed(fold, cluster, *arguments)
        sizes = traffic.sent - sent, traffic.received - received
        lines.append([str(len(lines) + 1), duration(seconds), *(f"{size:,}" for size in sizes)])
        return result

    with mock.patch.object(Cluster, "_fold", recorded):
        taut.LinearClassifier(tol=ACCURACY).fit(X, y)
    return lines


def one_worker_against_two(shards: int) -> str:
    lines, times = [], []
    for workers in (1, 2):
        with cluster_with_data(workers, shards) as (X, y):
            times.append(time_taut(X, y)[0])
            lines.append([workers, duration(times[-1]), f"{times[0] / times[-1]:.2f}"])
            rounds = _rounds(X, y)
    speeds = table([f"one-thread workers, {shape(shards)}", "time", "speed-up (target 1.6)"], lines)
    header = [f"round, on {shards} partitions", "time", "bytes of the job", "bytes of the answer"]
    return f"{speeds}\n\n{table(header, rounds)}"
