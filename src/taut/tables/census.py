"""What encoders need to know of their columns. The counts of two sets of rows add up, and stay bounded."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.encoding import Cells, Column, Encoder, Text
from taut.encoding.cells import as_cells, level_keys, spelling
from taut.encoding.levels import words_in
from taut.encoding.measures import Measure

# Of one column, where its rows are counted in parts.
MAX_VALUES = 400_000


@dataclass(frozen=True)
class Moments:
    """Of one column or of several. `squares` sums the squared distances from the mean."""

    count: float
    mean: Any
    squares: Any

    def __add__(self, other: "Moments") -> "Moments":
        count, step = self.count + other.count, other.mean - self.mean
        share = other.count / count if count else 0.0
        return Moments(
            count, self.mean + step * share, self.squares + other.squares + step * step * self.count * share
        )

    @property
    def deviation(self) -> Any:
        return np.sqrt(self.squares / self.count)


@dataclass(frozen=True)
class Extent:
    """Of a measure's `known` values, which are neither `gaps` nor codes. `flag` says that all are 0 or 1."""

    known: Moments
    low: float
    high: float
    gaps: int
    flag: bool

    @classmethod
    def of(cls, x: np.ndarray, codes: Collection[float] = ()) -> "Extent":
        gaps = 0
        if codes or np.isnan(low := x.min(initial=np.inf)):
            absent = np.isnan(x)
            gaps, x = int(np.count_nonzero(absent)), x[~(absent | np.isin(x, list(codes)))]
            low = x.min(initial=np.inf)
        high, mean = x.max(initial=-np.inf), x.mean() if len(x) else 0.0
        flag = low >= 0 and high <= 1 and not ((x > 0) & (x < 1)).any()
        with np.errstate(over="ignore", invalid="ignore"):
            distances = x - mean
            squares = np.einsum("i,i", distances, distances)
        return cls(Moments(len(x), float(mean), float(squares)), float(low), float(high), gaps, bool(flag))

    def __add__(self, other: "Extent") -> "Extent":
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Extent(self.known + other.known, low, high, self.gaps + other.gaps, self.flag and other.flag)


@dataclass(frozen=True)
class Census:
    """How many of `n_rows` have each value or word. A sum may forget the rarest."""

    rows: Counter[Any]
    n_rows: int

    def __add__(self, other: "Census") -> "Census":
        rows = self.rows.copy()  # A cluster may add the same two again.
        rows.update(other.rows)
        if len(rows) > MAX_VALUES:
            rows = Counter(dict(rows.most_common(MAX_VALUES * 3 // 4)))
        return Census(rows, self.n_rows + other.n_rows)


def census_of(encoder: Encoder, column: Column) -> Extent | Census:
    """The column of a measure has been parsed."""
    if isinstance(encoder, Measure):
        assert isinstance(column, np.ndarray)
        return Extent.of(column, getattr(encoder, "codes", ()))
    rows = rows_by_value(as_cells(column))
    if not isinstance(encoder, Text):
        return Census(rows, len(column))
    words = Counter[str]()
    for cell, count in rows.items():
        words.update([*set(words_in(cell))] * count)
    return Census(words, len(column))


def rows_by_value(cells: Cells) -> Counter[str]:
    rows = Counter[str]()
    for cell, count in zip(cells.values, cells.counts().tolist(), strict=True):
        text = cell.strip() if isinstance(cell, str) else spelling(cell)
        rows[text] = rows.get(text, 0) + count
    return rows


def count_levels(by_value: Mapping[str, int], missing: Collection[str]) -> dict[str, int]:
    """Rows by level, in sorted order. A level goes by its commonest spelling, and the missing one by ""."""
    names: dict[str, str] = {"": ""}
    rows, key = Counter[str](), level_keys(text for text in map(spelling, by_value) if text not in missing)
    for fewer, text in sorted((-count, text) for text, count in by_value.items()):
        plain = spelling(text)
        rows[names.setdefault("" if plain in missing else key(plain), text)] -= fewer
    return {level: count for level, count in sorted(rows.items()) if count}
