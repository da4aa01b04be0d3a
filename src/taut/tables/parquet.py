"""Parquet files, a range of rows at a time whatever their row groups."""

import gzip
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from taut.tables.batches import Batch
from taut.tables.table import PolarsTable

_FEWEST_ROWS = 50
_PROBED_ROWS = 500


def parquet_batches(stream: IO[bytes], size: int) -> Iterator[Batch]:
    scan = _scan(stream)
    n_rows, row_bytes = _measure(scan)
    count = max(1, round(n_rows / max(_FEWEST_ROWS, size / row_bytes)))
    step = -(-n_rows // count)
    for start in range(0, max(1, n_rows), max(1, step)):
        yield Batch(scan.slice(start, step), _table, partial(_fetch, start, step))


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

    return pl.scan_parquet(stream.read() if isinstance(stream, gzip.GzipFile) else stream)


def _fetch(start: int, count: int, stream: IO[bytes]) -> Any:
    return _scan(stream).slice(start, count)


def _table(rows: Any) -> PolarsTable:
    return PolarsTable(rows.collect())
