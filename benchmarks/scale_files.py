"""Parquet files beyond the memory budget: `taut fit` on them, and the race with streamed SGD."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import taut
from benchmarks.problem import EPOCHS
from benchmarks.race import duration, log
from benchmarks.report import table
from benchmarks.scale_cluster import timed
from benchmarks.scale_data import FEATURES, dask_arrays, objective, parquet_files, shape

MEMORY = "1GB"
JOBS = {
    "logistic, one alpha": ["--target", "label", "--drop", "value", "--alpha", "1e-6"],
    "ridge, alpha by cross-validation": ["--target", "value", "--drop", "label"],
}
ALPHA = 1e-4  # SGDClassifier's default, which suits its default schedule.
SCHEDULES: dict[str, dict[str, Any]] = {
    "defaults": {},
    "averaged, constant rate": {"average": True, "learning_rate": "constant", "eta0": 0.001},
}
Batches = Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]]


def _command(files: Path, options: list[str]) -> tuple[float, int, dict[str, Any]]:
    """The seconds, the peak resident bytes and the results of `taut fit`, from start to exit."""
    command = [sys.executable, "-m", "benchmarks.scale_command", "fit", str(files), *options]
    command += ["--memory", MEMORY, "--json", "-q"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(command)} failed.")
    results, _, passes = output.decode().strip().rpartition("\n")
    return (
        time.perf_counter() - start,
        1024 * usage.ru_maxrss,
        json.loads(results) | {"passes": passes.split()},
    )


def whole_job(folder: Path, shards: int) -> str:
    """Reading, the split, the fit and the test. The files are in the system's cache, if it has room.

    Every visit to the partitions counts as a pass, even one that reads only y or a sample of X.
    """
    lines = []
    for name, options in JOBS.items():
        tenth = parquet_files(folder, max(shards // 10, 1))
        _command(tenth, options)  # Numba compiles its kernels once.
        times = []
        for files in (tenth, parquet_files(folder, shards)):
            seconds, peak, results = _command(files, options)
            assert results["certificate"]["converged"]
            times.append(seconds)
            size = sum(path.stat().st_size for path in files.iterdir())
            cells = [
                duration(seconds),
                f"{seconds / times[0]:.1f}",
                f"{peak / 1e9:.2f} GB",
                *results["passes"],
            ]
            lines.append([name, shape(int(files.name)), f"{size / 1e9:.1f} GB", *cells])
            log(" | ".join(map(str, lines[-1])))
    header = [f"`taut fit --memory {MEMORY}`", "shape", "Parquet", "time", "growth (limit 12)"]
    return table([*header, "peak memory (limit 1.5 GB)", "passes of the fit", "of the job"], lines)


def _streamed(files: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each file is read on another thread while the one before it is in use."""

    def load(path: Path) -> tuple[np.ndarray, np.ndarray]:
        frame = pl.read_parquet(path, columns=[*FEATURES, "label"])
        return frame[FEATURES].to_numpy(order="c"), frame["label"].to_numpy()

    first, *others = sorted(files.iterdir())
    with ThreadPoolExecutor(1) as pool:
        ahead = pool.submit(load, first)
        for path in others:
            batch, ahead = ahead.result(), pool.submit(load, path)
            yield batch
        yield ahead.result()


def _sgd(batches: Batches, options: dict[str, Any]) -> Any:
    """The rows are in random order already, so it is spared the shuffle."""
    from sklearn.linear_model import SGDClassifier

    model = SGDClassifier("log_loss", alpha=ALPHA, shuffle=False, random_state=0, **options)
    for _ in range(EPOCHS):
        for X, y in batches():
            model.partial_fit(X, y, classes=[0, 1])
    return model


def _race(name: str, X: Any, y: Any, batches: Batches) -> Iterator[list[str]]:
    """taut runs at its default `tol`, and tighter only if SGD has come closer than that."""
    ours = []
    for tol in (1e-6, 1e-9):
        seconds, model = min(
            (timed(taut.LinearClassifier(alpha=ALPHA, tol=tol).fit, X, y) for _ in "12"),
            key=lambda run: run[0],
        )
        ours.append((seconds, objective(model, ALPHA, batches())))
    optimum = min(reached for _, reached in ours)
    for schedule, options in SCHEDULES.items():
        theirs, model = timed(_sgd, batches, options)
        target = objective(model, ALPHA, batches())
        seconds, reached = next(run for run in ours if run[1] <= target)
        cells = [
            duration(theirs),
            f"{target / optimum - 1:.0e}",
            duration(seconds),
            f"{reached / optimum - 1:.0e}",
        ]
        yield [name, schedule, *cells, f"{theirs / seconds:.1f}"]


def against_sgd(folder: Path, shards: int) -> str:
    """Both fit all rows. taut's time includes reading the files, through a Dask dataframe in this process."""
    import dask.dataframe as dd

    frame = dd.read_parquet(files := parquet_files(folder, shards))
    lines = list(_race("Parquet files", frame[FEATURES], frame["label"], partial(_streamed, files)))
    X, y = dask_arrays(shards)
    chunks = [(X.dask[X.name, number, 0], y.dask[y.name, number]) for number in range(shards)]
    lines += _race("Dask array in memory", X, y, lambda: chunks)
    header = [
        shape(shards),
        f"SGDClassifier, {EPOCHS} epochs",
        "its time",
        "its excess",
        "taut",
        "its excess",
    ]
    return table([*header, "ratio (target 2)"], lines)
