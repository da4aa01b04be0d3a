"""One large data set, made in shards that can be written to files or held by Dask's workers."""

import math
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import linalg

from benchmarks.problem import MARGIN_LOSSES

COLUMNS, SHARD_ROWS = 50, 250_000
FEATURES = [f"x{j}" for j in range(COLUMNS)]
SHARD_BYTES = 8 * COLUMNS * SHARD_ROWS


def shards_in(gigabytes: float) -> int:
    return max(math.ceil(round(gigabytes * 1e9) / SHARD_BYTES), 1)


def shape(shards: int) -> str:
    return f"{shards * SHARD_ROWS:,} × {COLUMNS}"


def shard(number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X as `Source.columns` makes it, two classes and a quantity. All shards have one true model."""
    common, rng = np.random.default_rng(0), np.random.default_rng([1, number])
    mixing = linalg.cholesky(linalg.toeplitz(0.7 ** np.arange(COLUMNS)))
    means, coef = common.normal(scale=0.5, size=COLUMNS), common.standard_normal(COLUMNS)
    X = rng.standard_normal((SHARD_ROWS, COLUMNS)) @ mixing
    scores = 1 + X @ coef * 2 / np.linalg.norm(mixing @ coef)
    X += means
    return (
        X,
        (scores + rng.logistic(size=SHARD_ROWS) > 0).astype(np.int8),
        scores + rng.normal(size=SHARD_ROWS),
    )


def _write(path: Path, number: int) -> None:
    X, label, value = shard(number)
    pl.DataFrame(X, FEATURES).with_columns(label=label, value=value).write_parquet(path, compression="snappy")


def parquet_files(folder: Path, shards: int) -> Path:
    """A folder of the first `shards` shards. Each is written once, however many folders have it."""
    paths = [folder / f"part-{number:04}.parquet" for number in range(shards)]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for job in [
            pool.submit(_write, path, number) for number, path in enumerate(paths) if not path.exists()
        ]:
            job.result()
    if not (chosen := folder / str(shards)).exists():
        chosen.mkdir()
        for path in paths:
            (chosen / path.name).hardlink_to(path)
    return chosen


def dask_arrays(shards: int) -> tuple[Any, Any]:
    """X and the classes, persisted."""
    import dask
    import dask.array as da

    made = [dask.delayed(shard)(number) for number in range(shards)]
    X = da.concatenate([da.from_delayed(each[0], (SHARD_ROWS, COLUMNS), float) for each in made])
    return dask.persist(
        X, da.concatenate([da.from_delayed(each[1], (SHARD_ROWS,), np.int8) for each in made])
    )


def mean_loss(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    scores = X @ np.ravel(model.coef_) + model.intercept_
    return MARGIN_LOSSES["logistic"]((2.0 * y - 1) * scores).mean()


def objective(model: Any, alpha: float, batches: Iterable[tuple[Any, Any]]) -> float:
    """The logistic objective on shards, which may be Dask's delayed values. It shares no code with taut."""
    import dask

    judge = partial(mean_loss, model)
    losses = [dask.delayed(judge)(X, y) if dask.is_dask_collection(X) else judge(X, y) for X, y in batches]
    return float(np.mean(dask.compute(*losses)) + alpha / 2 * np.square(model.coef_).sum())
