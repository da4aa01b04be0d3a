"""A table as it is set aside: numbers parsed, in one block, and other columns compressed."""

import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from taut.encoding.cells import name_key
from taut.tables.table import PolarsTable, Table, plain_floats

_EXACT_WHOLES = 2.0**53


@dataclass(frozen=True)
class StoredFrame:
    """As much of a polars frame as `PolarsTable` uses. Choosing `rows` copies nothing until they are read.

    Each row of `block` is the column that has that place. A column that is not `packed` is made from its
    floats, in its own one of `types`; one that has no floats either is empty.
    """

    columns: Sequence[str]
    block: np.ndarray
    places: dict[str, int]
    types: dict[str, Any]
    packed: dict[str, np.ndarray]
    finite: set[str]
    nbytes: int
    rows: np.ndarray | None = None

    def __len__(self) -> int:
        return self.block.shape[1] if self.rows is None else len(self.rows)

    def __getitem__(self, rows: np.ndarray) -> "StoredFrame":
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def floats(self, name: str) -> np.ndarray:
        values = self.block[self.places[name]]
        return values if self.rows is None else values.take(self.rows)

    def to_series(self, place: int) -> Any:
        import polars as pl

        name = self.columns[place]
        if not len(self):
            return pl.Series(dtype=self.types.get(name, pl.Float64 if name in self.places else pl.Null))
        if name in self.packed:
            series = pl.read_ipc_stream(self.packed[name].tobytes()).to_series()
            return series if self.rows is None else series.gather(self.rows)
        if name not in self.places:
            return pl.repeat(None, len(self), dtype=pl.Null, eager=True)
        series = pl.Series(self.floats(name), nan_to_null=True)
        return series.cast(self.types[name]) if name in self.types else series


class StoredTable(PolarsTable):
    def matrix(self, names: Sequence[str]) -> np.ndarray | None:
        """These columns of all rows without a copy, if they lie side by side as finite floats."""
        first = self.frame.places.get(names[0], -1)
        run = [self.frame.places.get(name) for name in names] == list(range(first, first + len(names)))
        return (
            self.frame.block[first : first + len(names)].T
            if run and self.frame.finite >= set(names)
            else None
        )

    def with_names(self, names: Sequence[str]) -> "StoredTable":
        return self if names == self.names else replace(self, frame=replace(self.frame, columns=names))

    def numbers(self, name: str, mark: str) -> np.ndarray | None:
        name = self.find(name)
        if name in self.frame.places and (mark == "." or name not in self.frame.packed):
            return self.frame.floats(name)
        return super().numbers(name, mark)


def stored(table: Table, asides: Collection[str], comma: bool) -> StoredTable:
    """The `asides` are no plain inputs, and go last. `comma` says that it is the decimal mark."""
    import polars as pl

    keys, frame = {name_key(name) for name in asides}, as_polars(table).frame
    apart = {name for name in table.names if name_key(name) in keys}
    columns = dict(zip(table.names, frame.get_columns(), strict=True))
    floats, spare = {}, set()
    for name in sorted(columns, key=apart.__contains__):
        series = columns[name]
        if series.dtype.is_numeric():
            floats[name] = series.cast(pl.Float64)
            if series.dtype.is_float() or (series.dtype.is_integer() and not _beyond_floats(floats[name])):
                spare.add(name)
        elif series.dtype == pl.String and (numbers := plain_floats(series)) is not None:
            floats[name] = pl.Series(numbers)
            # Short numbers may yet prove to be levels, or to have their thousands grouped.
            if name not in apart and table.decimal and not comma and _has_long_fractions(numbers):
                spare.add(name)
    # polars reuses its memory, where NumPy would fault in new pages for every block.
    filled = [series.fill_null(np.nan) if series.has_nulls() else series for series in floats.values()]
    block = pl.concat(filled, rechunk=True).to_numpy() if filled else np.empty(0)
    block, places = block.reshape(len(floats), len(table)), {name: k for k, name in enumerate(floats)}
    finite = {name for name, values in zip(floats, block, strict=True) if np.isfinite(values).all()}
    types = {
        name: columns[name].dtype for name in spare if columns[name].dtype not in (pl.Float64, pl.String)
    }
    rest = {name: series for name, series in columns.items() if name not in spare}
    nbytes = 8 * len(table) * len(columns) + sum(series.estimated_size() for series in rest.values())
    rest = {name: _spelt(series) if series.dtype == pl.Object else series for name, series in rest.items()}
    packed = {name: _packed(series) for name, series in rest.items()}
    types |= {name: series.dtype for name, series in rest.items()}
    frame = StoredFrame(table.names, block, places, types, packed, finite, int(nbytes))
    return StoredTable(frame, table.notes, table.decimal)


def as_polars(table: Table, names: Sequence[str] | None = None) -> PolarsTable:
    """The table, or some of its columns, as an ordinary polars frame."""
    if type(table) is PolarsTable and names is None:
        return table
    import polars as pl

    frame, places = table.frame, {name: place for place, name in enumerate(table.names)}
    columns = {
        name: frame.to_series(places[name])
        if isinstance(table, PolarsTable)
        else _from_pandas(frame.iloc[:, places[name]])
        for name in (table.names if names is None else names)
    }
    return PolarsTable(pl.DataFrame(columns), table.notes, table.decimal)


def copied(table: Table, rows: np.ndarray, names: Sequence[str] | None = None) -> PolarsTable:
    """A few rows that hold on to no others. Gathered by polars, text would keep its whole column alive."""
    import polars as pl

    table = as_polars(table.take(rows), names)
    texts = [s for s in table.frame.get_columns() if s.dtype in (pl.String, pl.Binary) or s.dtype.is_nested()]
    return replace(
        table, frame=table.frame.with_columns(pl.Series(s.name, s.to_list(), s.dtype) for s in texts)
    )


def _from_pandas(series: Any) -> Any:
    import polars as pl

    if series.dtype.name == "category":
        return _from_pandas(series.astype(object)).cast(pl.String).cast(pl.Categorical)
    if series.dtype != object:
        return pl.from_pandas(series)
    cells = series.where(series.notna(), None).tolist()
    if len(set(map(type, cells)) - {type(None)}) > 1:
        cells = [None if cell is None else str(cell) for cell in cells]
    return pl.Series(cells)


def _beyond_floats(wholes: Any) -> bool:
    return bool(np.fmax.reduce(np.abs(wholes.to_numpy()), initial=0) >= _EXACT_WHOLES)


def _has_long_fractions(values: np.ndarray) -> bool:
    head = values[:1000][np.isfinite(values[:1000])]
    return bool((head != head.round(3)).any())


def _spelt(series: Any) -> Any:
    import polars as pl

    return pl.Series([None if cell is None else str(cell) for cell in series.to_list()], dtype=pl.String)


def _packed(series: Any) -> np.ndarray:
    series.to_frame().write_ipc_stream(buffer := io.BytesIO(), compression="lz4")
    return np.frombuffer(buffer.getbuffer(), np.uint8)
