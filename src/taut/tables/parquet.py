"""Parquet files, a range of rows at a time whatever their row groups."""

import gzip
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

import numpy as np

from taut.tables.batches import Batch
from taut.tables.table import PolarsTable

_FEWEST_ROWS = 50
_PROBED_ROWS = 500
# The least that a file's footer spends on one column of one row group.
_FOOTER_BYTES = 60
# A row group is large if it holds more than so many batches.
_LARGE_GROUP = 4


def parquet_batches(stream: IO[bytes], size: int, put: Callable | None = None) -> Iterator[Batch]:
    """`put` sets a value aside, and returns the function that loads it."""
    scan = _scan(stream)
    n_rows, row_bytes = _measure(scan)
    count = max(1, round(n_rows / max(_FEWEST_ROWS, size / row_bytes)))
    step, names = max(1, -(-n_rows // count)), scan.collect_schema().names()
    large = count > _LARGE_GROUP * _most_row_groups(stream, len(names))
    if put and large:
        widest = row_bytes - 8 * (len(names) - 1)
        yield from _by_columns(scan, n_rows, step, max(1, int(size / widest / step)) * step, put)
        return
    for start in range(0, max(1, n_rows), step):
        yield Batch(scan.slice(start, step), _table, None if large else partial(_fetch, start, step))


def _most_row_groups(stream: IO[bytes], n_columns: int) -> float:
    """polars does not tell, but the length of the footer does. It stands before the last four bytes."""
    stream.seek(-8, os.SEEK_END)
    return int.from_bytes(stream.read(4), "little") / (_FOOTER_BYTES * max(1, n_columns))


def _by_columns(scan: Any, n_rows: int, step: int, band: int, put: Callable) -> Iterator[Batch]:
    """A read walks through its columns' whole row group, so few columns are read at once, for many rows."""
    import polars as pl

    schema = scan.collect_schema()
    width = max(1, band // n_rows)
    for first in range(0, n_rows, band):
        starts = range(0, min(band, n_rows - first), step)
        loads: list[list[Callable]] = [[] for _ in starts]
        for place in range(0, len(schema), width):
            strip = (
                scan.select(pl.nth(range(place, min(place + width, len(schema)))))
                .slice(first, band)
                .collect()
            )
            for start, own in zip(starts, loads, strict=True):
                own.append(put([_raw(series) for series in strip.slice(start, step).get_columns()]))
        yield from (Batch(own, partial(_side_by_side, schema.names()), set_aside=True) for own in loads)


def _raw(series: Any) -> Any:
    """An array is set aside without being copied first."""
    import polars as pl

    plain = series.dtype in (pl.Float64, pl.Float32, pl.Int64, pl.Int32)
    return series.to_numpy() if plain and not series.has_nulls() else series


def _side_by_side(names: list[str], loads: list[Callable]) -> PolarsTable:
    import polars as pl

    # Copied, or every strip would keep a file open.
    columns = (c.copy() if isinstance(c, np.ndarray) else c for load in loads for c in load())
    return PolarsTable(pl.DataFrame(dict(zip(names, columns, strict=True))))


def parquet_bytes(stream: IO[bytes]) -> float:
    """About what the whole table takes in memory."""
    n_rows, row_bytes = _measure(_scan(stream))
    return n_rows * row_bytes


def _measure(scan: Any) -> tuple[int, float]:
    """The number of rows, and the bytes of one once its numbers are float64."""
    import polars as pl

    schema = scan.collect_schema()
    unsized = [name for name, dtype in schema.items() if not (dtype.is_numeric() or dtype.is_temporal())]
    head = scan.select(pl.selectors.by_name(unsized)).head(_PROBED_ROWS).collect() if unsized else ()
    extra = head.estimated_size() / len(head) if len(head) else 0.0  # type: ignore[union-attr]
    return scan.select(pl.len()).collect().item(), 8 * max(1, len(schema) + len(unsized)) + extra


def _scan(stream: IO[bytes]) -> Any:
    import polars as pl

    if isinstance(stream, gzip.GzipFile):
        return pl.scan_parquet(stream.read())
    # Given an open file, polars would hold a whole row group in memory.
    if isinstance(name := getattr(stream, "name", None), str) and os.path.isfile(name):
        return pl.scan_parquet(os.path.abspath(name), glob=False, hive_partitioning=False)
    return pl.scan_parquet(stream)


def _fetch(start: int, count: int, stream: IO[bytes]) -> Any:
    return _scan(stream).slice(start, count)


def _table(rows: Any) -> PolarsTable:
    return PolarsTable(rows.collect())
