"""Encoders for columns that measure something: each cell is one float, which gives a few terms."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from math import isfinite, isnan, nan, tau
from typing import Any, ClassVar

import numpy as np

from taut.encoding.cells import GAPS, Cells, Column, PartTally, Tally, Unreadable, require_readable, spelling
from taut.encoding.parsing import CLOCK, DAY, parse_date, parse_number
from taut.errors import DataError

YEAR = 365.2425
# The `mark` of dates.
STAMPS = "T"
_SERIAL_OF_1970, _LAST_SERIAL = 25_569, 100_000
_NATIVE_NUMBERS = (float, int, np.integer, np.floating, np.bool_, Decimal)
_NEW_GAP = "no value, so the training mean was used"
_FAR = "a value far outside the training range"
_FRACTION = "what may be a fraction, where training had percentages (give 3.5%, not 0.035)"
_WEEKDAYS = ("Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday")  # From 1970-01-01.


@dataclass(frozen=True, kw_only=True)
class Measure(ABC):
    """`low`, `mean` and `high` describe the training rows, and `gaps` says whether any had no value."""

    role: ClassVar[str]
    column: str
    missing: Sequence[str] = ()
    low: float = 0.0
    mean: float = 0.0
    high: float = 0.0
    gaps: bool = False

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """One for each of `terms`."""

    @property
    @abstractmethod
    def mark(self) -> str:
        """Which plain text a table may parse in bulk: numbers with this decimal mark, or `STAMPS`."""

    @abstractmethod
    def terms(self, x: Any) -> list[Any]:
        """The features of one value or of an array of them. Indicators are boolean."""

    @abstractmethod
    def parse(self, text: str) -> float:
        """The value that `text` spells, or NaN."""

    @abstractmethod
    def refuse_other_style(self, text: str) -> None:
        """Raise if the unreadable `text` suggests that its neighbours are being misread."""

    def value(self, cell: Any) -> float | None:
        """NaN for a gap, and None for a cell that cannot be read."""
        # As it stands first: that is quicker, and its spelling would lose the thousand in 1.000.
        if type(cell) is not str or isnan(value := self.parse(cell.strip())):
            text = spelling(cell)
            if text in self.missing or text.casefold() in GAPS:
                return nan
            if isnan(value := self.parse(text)):
                self.refuse_other_style(text)
                return None
        return nan if value in self._missing_values else value

    def read(self, column: Column, tally: Tally) -> np.ndarray:
        """Each row's value, or NaN."""
        if not isinstance(column, Cells):
            return self._read_array(column, tally)
        values = [self.value(cell) for cell in column.values]
        if None in values:
            count = int(column.counts()[[value is None for value in values]].sum())
            self._count_unreadable(column.values[values.index(None)], count, len(column), tally)
        return np.array(values, dtype=float)[column.codes]

    def score(self, cell: Any, weights: np.ndarray, tally: Tally) -> np.ndarray:
        """This column's part of one row's scores."""
        x = self.value(cell)
        if x is None:
            self._count_unreadable(cell, 1, 1, tally)
        elif not self.low <= x <= self.high:
            self._count_oddities(np.array([x]), tally)
        return np.dot(self.terms(x), weights)

    def add_scores(self, column: Column, weights: np.ndarray, scores: np.ndarray, tally: Tally) -> None:
        x = self.read(column, tally)
        if len(x) and not self.low <= x.min() <= x.max() <= self.high:
            self._count_oddities(x, tally)
        for term, weight in zip(self.terms(x), weights, strict=True):
            scores += np.multiply.outer(term, weight)

    def entries(self, column: Column, tally: Tally) -> Iterator[tuple[np.ndarray, Any, np.ndarray]]:
        for index, term in enumerate(self.terms(self.read(column, tally))):
            present = term != 0
            yield present, index, term[present]

    @cached_property
    def _missing_values(self) -> list[float]:
        return [self.parse(marker) for marker in self.missing]

    def _read_array(self, x: np.ndarray, tally: Tally) -> np.ndarray:
        if x.dtype.kind == "M":
            x = (x - np.datetime64(0, "s")) / np.timedelta64(1, "s") / DAY
        absent = np.isinf(x)
        if count := int(np.count_nonzero(absent)):
            self._count_unreadable(x[absent][0], count, len(x), tally)
        elif not self.missing:
            return x
        for marker in self._missing_values:
            absent |= x == marker
        return np.where(absent, nan, x)

    def _count_unreadable(self, example: Any, count: int, n_rows: int, tally: Tally) -> None:
        own = Tally({(self.column, Unreadable(self.role, spelling(example))): count})
        if not isinstance(tally, PartTally):
            require_readable(own, n_rows)
        tally.update(own)

    def _count_oddities(self, x: np.ndarray, tally: Tally) -> None:
        span = self.high - self.low
        tally[self.column, _FAR] += int(np.count_nonzero((x < self.low - span) | (x > self.high + span)))
        if not self.gaps:
            tally[self.column, _NEW_GAP] += int(np.isnan(x).sum())


@dataclass(frozen=True, kw_only=True)
class Number(Measure):
    """The number itself. A gap, or a stand-in `code` such as -999, takes the mean and sets an indicator."""

    role = "number"
    decimal: str = "."
    unit: str = ""
    codes: Sequence[float] = ()

    @cached_property
    def names(self) -> list[str]:
        flags = ["is missing"] * self.gaps + [f"= {code:g}" for code in self.codes]
        return [self.column, *(f"{self.column} {flag}" for flag in flags)]

    @property
    def mark(self) -> str:
        return self.decimal

    def terms(self, x: Any) -> list[Any]:
        absent = gap = x != x
        hits = [x == code for code in self.codes]
        for hit in hits:
            absent = absent | hit
        return [x if absent is False else np.where(absent, self.mean, x), *[gap] * self.gaps, *hits]

    def value(self, cell: Any) -> float | None:
        if isinstance(cell, timedelta):
            cell = cell.total_seconds()
        # The decimal mark concerns text alone.
        if isinstance(cell, _NATIVE_NUMBERS) and isfinite(cell):
            return nan if cell in self._missing_values else float(cell)
        return super().value(cell)

    def parse(self, text: str) -> float:
        value, unit = parse_number(text, self.decimal)
        return value if unit in ("", self.unit) else nan

    def refuse_other_style(self, text: str) -> None:
        value, unit = parse_number(text, "," if self.decimal == "." else ".")
        if not isnan(value) and unit in ("", self.unit):
            raise DataError(
                f"Column {self.column!r} is read with the decimal mark {self.decimal!r}, but holds {text!r}. "
                "Write all its numbers in one style."
            )

    def _count_oddities(self, x: np.ndarray, tally: Tally) -> None:
        super()._count_oddities(x[~np.isin(x, self.codes)] if self.codes else x, tally)
        if self.unit == "%":  # A workbook stores as 0.035 what its CSV export writes as 3.5%.
            fractions = (x > 0) & (x < min(1, self.low / 2)) & (self.low <= 100 * x) & (100 * x <= self.high)
            tally[self.column, _FRACTION] += int(np.count_nonzero(fractions))


@dataclass(frozen=True, kw_only=True)
class Date(Measure):
    """A trend in years, and the `seasons` ("year", "week", "day") that the training rows span.

    If `serial`, a plain number counts days as spreadsheets do. A `clock` has times of day, and no trend.
    """

    role = "date"
    order: str | None = None
    seasons: Sequence[str] = ()
    serial: bool = False
    clock: bool = False

    @cached_property
    def names(self) -> list[str]:
        waves = [f"{season} {f}{k}" for season, k, _ in self._waves for f in ("sin", "cos")]
        weekdays = [f"is a {day}" for day in _WEEKDAYS] * ("week" in self.seasons)
        parts = [*["trend (years)"] * (not self.clock), *waves, *weekdays, *["is missing"] * self.gaps]
        return [f"{self.column} {part}" for part in parts]

    @property
    def mark(self) -> str:
        return STAMPS

    @cached_property
    def _waves(self) -> list[tuple[str, int, float]]:
        periods = {"year": YEAR, "day": 1.0}
        return [(s, k, k * tau / periods[s]) for s in self.seasons if s in periods for k in (1, 2)]

    def terms(self, x: Any) -> list[Any]:
        gap = np.isnan(x)
        days = np.where(gap, self.mean, x)
        terms = [] if self.clock else [(days - self.mean) / YEAR]
        terms += [wave(days * speed) * ~gap for *_, speed in self._waves for wave in (np.sin, np.cos)]
        if "week" in self.seasons:
            weekday = np.floor(x) % 7
            terms += [weekday == day for day in range(7)]
        return terms + [gap] * self.gaps

    def parse(self, text: str) -> float:
        if self.serial and 0 < (days := parse_number(text.replace(",", "."), ".")[0]) < _LAST_SERIAL:
            return days - _SERIAL_OF_1970
        return parse_date(f"1970-01-01 {text}" if self.clock and CLOCK.match(text) else text, self.order)

    def refuse_other_style(self, text: str) -> None:
        if not all(isnan(parse_date(text, order)) for order in ("dmy", "mdy")):
            style = {"dmy": "day first", "mdy": "month first", None: "year first"}[self.order]
            raise DataError(
                f"Column {self.column!r} is read with the {style}, but holds {text!r}. "
                "Write its dates in that order, or as YYYY-MM-DD."
            )
