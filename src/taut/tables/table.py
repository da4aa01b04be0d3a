"""One view of a dataframe, whichever library holds it: names, and columns as encoders want them."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from taut.encoding import Cells, Column
from taut.encoding.cells import find_column, spelling
from taut.encoding.measures import STAMPS
from taut.errors import DataError
from taut.tables.options import MAX_COLUMNS

# Postcodes and the like, which a float would corrupt.
PADDED_CODE = r"^0\d\d+$"
_STAMP = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(?:\.\d+)?(Z?)")
_HEAD_ROWS = 1000
_COMMON_GAPS = ["", "NA", "?", "N/A", "n/a", "NULL", "null"]


@dataclass
class Table(ABC):
    """`notes` say what the reader did. `decimal` is the format's usual mark, or None if it has none."""

    frame: Any
    notes: list[str] = field(default_factory=list)
    decimal: str | None = "."

    def __post_init__(self) -> None:
        check_width(len(self.frame.columns))
        self.names = unique_names(self.frame.columns)
        self._places = {name: i for i, name in enumerate(self.names)}

    def __len__(self) -> int:
        return len(self.frame)

    def find(self, name: str) -> str:
        """The column that a user means. Those without a name also go by their number."""
        for spelt in (name, f"column_{name}"):
            if spelt in self._places:
                return spelt
        return find_column(name, self.names)

    def column(self, name: str, mark: str = "") -> Column:
        """Dates as an array; numbers or `STAMPS` too, if they are plain by the `mark`; all else as cells."""
        plain = self.stamps(name) if mark == STAMPS else self.numbers(name, mark) if mark else None
        return self._column(self._place(name)) if plain is None else plain

    def stamps(self, name: str) -> np.ndarray | None:
        """Text that is all ISO timestamps of one form, if this kind of table can read that in bulk."""
        return None

    def count_empty(self, rows: np.ndarray) -> int:
        """How many of these rows have nothing in any column."""
        for name in self.names:
            if len(rows):
                rows = rows[[spelling(cell) in ("", "nan", "NaT") for cell in self.sample(name, rows)]]
        return len(rows)

    def _place(self, name: str) -> int:
        return self._places[self.find(name)]

    @abstractmethod
    def take(self, rows: np.ndarray) -> "Table":
        """A table of these rows."""

    @abstractmethod
    def holds_text(self, name: str) -> bool:
        """Whether the column's numbers, if it has any, are written out."""

    @abstractmethod
    def is_categorical(self, name: str) -> bool:
        """Whether the frame's own type for the column says so."""

    @abstractmethod
    def sample(self, name: str, rows: np.ndarray) -> list[Any]:
        """A few of a column's cells, as they are."""

    @abstractmethod
    def numbers(self, name: str, mark: str) -> np.ndarray | None:
        """The column as floats, if it holds numbers or spells them plainly. Durations are seconds."""

    @abstractmethod
    def _column(self, place: int) -> Column: ...


class PolarsTable(Table):
    def take(self, rows: np.ndarray) -> Table:
        return replace(self, frame=self.frame[rows])

    def holds_text(self, name: str) -> bool:
        return not self.frame.to_series(self._place(name)).dtype.is_numeric()

    def is_categorical(self, name: str) -> bool:
        return str(self.frame.to_series(self._place(name)).dtype.base_type()) in ("Categorical", "Enum")

    def sample(self, name: str, rows: np.ndarray) -> list[Any]:
        cells = self._series(self._place(name)).gather(rows)
        # NumPy's dates reach further than Python's.
        return list(cells.to_numpy()) if cells.dtype.is_temporal() else cells.to_list()

    def _series(self, place: int) -> Any:
        """Without its name, since polars takes one such as ^a.*$ for a pattern."""
        return self.frame.to_series(place).alias("")

    def _simple(self, place: int) -> Any:
        """Durations as seconds, and lists and objects as text."""
        import polars as pl

        series = self._series(place)
        if (dtype := series.dtype) == pl.Duration:
            return series.dt.total_microseconds() / 1e6
        if dtype.is_nested() or isinstance(dtype, pl.Object | pl.Binary):
            return pl.Series([None if cell is None else str(cell) for cell in series.to_list()])
        return series

    def numbers(self, name: str, mark: str) -> np.ndarray | None:
        import polars as pl

        series = self._simple(self._place(name))
        if series.dtype == pl.String:
            return plain_floats(series, mark)
        return series.cast(pl.Float64).to_numpy() if series.dtype.is_numeric() else None

    def stamps(self, name: str) -> np.ndarray | None:
        import polars as pl

        text = self._series(self._place(name))
        if text.dtype != pl.String or not (found := _STAMP.fullmatch(text.first(ignore_nulls=True) or "")):
            return None
        stamps = text.str.to_datetime(
            f"%Y-%m-%d{found[1]}%H:%M:%S%.f{found[2]}", time_unit="us", strict=False, cache=False
        )
        # polars would also take a year of two digits, and put it in the first century.
        unread = text.filter(stamps.is_null() | (stamps.dt.year() < 1000)).drop_nulls()
        return stamps.to_numpy() if unread.is_in(_COMMON_GAPS).all() else None

    def _column(self, place: int) -> Column:
        import polars as pl

        series = self._simple(place)
        if series.dtype in (pl.Date, pl.Datetime):
            return _in_microseconds(series.to_numpy())
        if (
            series.dtype == pl.String and len(series) <= _HEAD_ROWS
        ):  # Less than polars takes to plan its work.
            places: dict[str | None, int] = {}
            codes = [places.setdefault(cell, len(places)) for cell in series.to_list()]
            return Cells(list(places), np.array(codes, dtype=np.int32))
        values = series.unique().drop_nulls()
        if series.dtype == pl.String:
            codes = series.cast(pl.Enum(values)).to_physical().cast(pl.Int32)
        else:
            codes = series.replace_strict(values, np.arange(len(values)), default=None, return_dtype=pl.Int32)
        return Cells(values.to_list() + [None] * series.has_nulls(), codes.fill_null(len(values)).to_numpy())


class PandasTable(Table):
    """Read directly, since converting to polars needs PyArrow and fails on columns of mixed types."""

    @cached_property
    def _types(self) -> list[Any]:
        return self.frame.dtypes.tolist()

    def take(self, rows: np.ndarray) -> Table:
        return replace(self, frame=self.frame.iloc[rows])

    def holds_text(self, name: str) -> bool:
        return self._types[self._place(name)].kind not in "iuf"

    def is_categorical(self, name: str) -> bool:
        return self._types[self._place(name)].name == "category"

    def sample(self, name: str, rows: np.ndarray) -> list[Any]:
        return self.frame.iloc[rows, self._place(name)].tolist()

    def _simple(self, place: int) -> Any:
        series = self.frame.iloc[:, place]
        return series.dt.total_seconds() if series.dtype.kind == "m" else series

    def numbers(self, name: str, mark: str) -> np.ndarray | None:
        if self._types[place := self._place(name)].kind not in "iufm":
            return None
        return self._simple(place).to_numpy(np.float64, na_value=np.nan)

    def _column(self, place: int) -> Column:
        series = self._simple(place)
        if series.dtype.kind == "M":
            return _in_microseconds(
                series.to_numpy(f"datetime64[{series.dt.unit}]", na_value=np.datetime64("NaT", "s"))
            )
        try:
            codes, values = series.factorize()
        except TypeError:  # Lists and dicts have no hash.
            codes, values = series.map(str).factorize()
        gaps = codes < 0
        if gaps.any():
            return Cells([*values.tolist(), None], np.where(gaps, len(values), codes))
        return Cells(values.tolist(), codes)


def _in_microseconds(dates: np.ndarray) -> np.ndarray:
    """Dates that do not fit, such as a database's "infinity", are gaps."""
    step = (np.array(1, dates.dtype) - np.array(0, dates.dtype)) / np.timedelta64(1, "us")
    fits = np.abs(dates.view(np.int64) * step) < 2.0**62
    return np.where(fits, dates, np.array("NaT", dates.dtype)).astype("datetime64[us]")


def plain_floats(text: Any, mark: str = ".") -> np.ndarray | None:
    text = text.alias("")  # A name could be taken for a pattern.
    # The head goes first, to turn most columns of words away early.
    for part in (text.head(_HEAD_ROWS), text) if len(text) > _HEAD_ROWS else (text,):
        if mark == ",":
            if part.str.contains(".", literal=True).any():
                return None
            part = part.str.replace(",", ".", literal=True)
        numbers = part.cast(float, strict=False)
        if numbers.null_count() > part.null_count():
            part = part.str.strip_chars()
            numbers = part.cast(float, strict=False)
            if not part.filter(numbers.is_null()).drop_nulls().is_in(_COMMON_GAPS).all():
                return None
    values = numbers.to_numpy()
    whole = not (np.modf(values[:_HEAD_ROWS])[0] > 0).any()
    return None if whole and part.head(_HEAD_ROWS).str.contains(PADDED_CODE).any() else values


def unique_names(names: Sequence[Any]) -> list[str]:
    """Names without padding. An empty one becomes column_<place>, and a repeat gains _2, _3…"""
    unique: dict[str, None] = {}
    repeats = Counter[str]()
    for place, name in enumerate(names, 1):
        stem = name = " ".join(str(name).split()) or f"column_{place}"
        while name in unique:
            repeats[stem] += 1
            name = f"{stem}_{repeats[stem] + 1}"
        unique[name] = None
    return list(unique)


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise DataError(
            f"The table has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Pass wider data as arrays, or as a LIBSVM or .npz file."
        )
