"""The totals, averages and notes that a spreadsheet has below its rows."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from taut.encoding.cells import spelling
from taut.tables.styles import is_number
from taut.tables.subtotals import may_be_subtotals
from taut.tables.sums import FEWEST_ADDENDS, JUDGED_COLUMNS, TOTAL_WORDS, addends, numbers

_MOST_ROWS, _NEAREST_ROWS, _FEWEST_ROWS = 12, 50, 10
_TOTAL = re.compile(rf"(?i)((grand|sub)[ -]?)?({TOTAL_WORDS})\W*")
_STATISTIC = re.compile(
    r"(?i)(average|avg|mean|median|min(imum)?|max(imum)?|count|std\.? ?dev"
    r"|mittelwert|durchschnitt|anzahl|moyenne|promedio|m[eé]dia|gemiddelde)\W*"
)


def find_footer(frame: Any, whole: bool) -> tuple[int, list[int]]:
    """Where it starts, and the rows above that which are called a total and lack the proof.

    A footer has a row that plainly sums up the others, and nothing but such rows, blanks and remarks. A label
    alone proves nothing, for a firm may be called Total and a grade Average. Unless the frame is the `whole`
    table, it has only the last of a total's addends.
    """
    start, plain, total, called = len(frame), False, None, []
    for at in reversed(range(max(2, len(frame) - _MOST_ROWS), len(frame))):
        row = _Row.of(frame, at)
        if total and total.needs(row):
            break
        called += [at] * row.is_called_total
        if row.adds_up() or (row.is_called_total and (not whole or not all(row.cells)) and row.towers()):
            start, plain, total = at, True, row
        elif row.is_called_total or _STATISTIC.fullmatch(row.label):
            start, plain = at, plain or row.stands_apart()
        elif sum(map(bool, row.cells)) > 1 or any(map(is_number, row.cells)):
            break
    return (start, []) if plain else (_above_remarks(frame), called)


def _above_remarks(frame: Any) -> int:
    """Where the table ends, if only lines such as "Source: a survey" follow it."""
    end = len(frame)
    for at in reversed(range(max(_FEWEST_ROWS, end - _MOST_ROWS), end)):
        row = _Row.of(frame, at)
        if row.is_remark():
            end = at
        elif any(row.cells):
            break
    if end == len(frame):
        return end
    # Messages to classify, say, may have colons too, or nothing in their other columns.
    nearest = [list(map(spelling, row)) for row in frame.head(end).tail(_NEAREST_ROWS).rows()]
    alike = sum(": " in first or not any(others) for first, *others in nearest if first)
    return end if alike <= len(nearest) / 10 else len(frame)


@dataclass(frozen=True)
class _Row:
    """`label` is the words that lead a row of numbers. Those that occur higher up are an ordinary value."""

    frame: Any
    at: int
    cells: list[str]
    label: str

    @classmethod
    def of(cls, frame: Any, at: int) -> "_Row":
        cells = [spelling(cell) for cell in frame.row(at)]
        place = next((place for place, cell in enumerate(cells) if cell), 0)
        leads = not is_number(cells[place]) and all(is_number(cell) for cell in cells[place + 1 :] if cell)
        column = frame.to_series(place).alias("")
        is_new = leads and cells[place] and not (column.head(at) == column[at]).any()
        return cls(frame, at, cells, cells[place] if is_new else "")

    @property
    def is_called_total(self) -> bool:
        return bool(_TOTAL.fullmatch(self.label))

    def is_remark(self) -> bool:
        """Whether new words lead an otherwise empty row of several columns, and are unlike a value."""
        alone = len(self.cells) > 2 and self.label and not any(self.cells[1:])
        if not alone or self.is_called_total or self.label[0].isdigit():
            return False
        return ": " in self.label or self.stands_apart()

    def stands_apart(self) -> bool:
        """Whether the label follows a blank row, or is in a column of numbers or dates."""
        nearest = self.frame.to_series(self.cells.index(self.label)).head(self.at).tail(_NEAREST_ROWS)
        words = [
            cell for cell in map(spelling, nearest) if cell and not (cell[0].isdigit() or is_number(cell))
        ]
        return len(words) <= len(nearest) / 10 or not any(map(spelling, self.frame.row(self.at - 1)))

    def adds_up(self) -> bool:
        """Whether a row with a new label, or with gaps and none, holds mostly sums of the columns above."""
        if not self.label and (all(self.cells) or not all(is_number(cell) for cell in self.cells if cell)):
            return False
        if self.is_called_total:
            return _mostly(_addends(self._values) > 0) or self._nearly_adds_up()
        # The nearest rows turn nearly every row away before the columns are read in full.
        nearest = np.abs(self._readings(max(self.at - _NEAREST_ROWS, 0))[0])
        if not _mostly(nearest[-1] > nearest[:-1].sum(axis=0) / 2):
            return False
        counts = _addends(self._values)
        return _mostly(counts > 1) and counts[counts > 1].sum() >= FEWEST_ADDENDS

    def _nearly_adds_up(self) -> bool:
        """Whether one number is close to its column's sum. Others may be means, or the sum out of date."""
        above, own = self._values[:-1], self._values[-1]
        close = np.abs(own - above.sum(axis=0)) <= 0.1 * np.abs(own)
        return bool((close & (np.abs(own) > 3 * np.abs(above).max(axis=0))).any())

    def towers(self) -> bool:
        """Whether most of its numbers are the size of a total, as when rows have since been removed."""
        above, own = self._values[:-1], np.abs(self._values[-1])
        least = np.maximum(2 * np.abs(above).max(axis=0), np.abs(above.sum(axis=0)) / 2)
        return _mostly((own > least)[own > 0])

    def needs(self, row: "_Row") -> bool:
        """Whether a row above this total is data, whatever it is called. Failing sums, a full one is."""
        values = np.vstack([self._values[: row.at + 1], self._values[-1]])
        errors = values[:-1].sum(axis=0) - values[-1]
        if (np.abs(errors) < np.abs(errors - values[-2]))[_addends(values) > 0].any():
            return True
        return all(row.cells) and not (_addends(np.delete(values, -2, axis=0)) > 0).any()

    @cached_property
    def _values(self) -> np.ndarray:
        return max(self._readings(0), key=lambda values: np.count_nonzero(_addends(values) > 0))

    def _readings(self, first: int) -> tuple[np.ndarray, np.ndarray]:
        """The columns in which it has a number, down to itself: without likely subtotals, and with them."""
        rows = self.frame[first : self.at + 1]
        places = [place for place, cell in enumerate(self.cells) if is_number(cell)][:JUDGED_COLUMNS]
        values = numbers([rows.to_series(place) for place in places]) if places else np.zeros((len(rows), 0))
        suspects = np.append(may_be_subtotals(rows.head(-1)), False)
        return values * ~suspects[:, None] if suspects.mean() <= 0.5 else values, values


def _addends(values: np.ndarray) -> np.ndarray:
    return addends(values, np.array([len(values) - 1]))[0]


def _mostly(found: np.ndarray) -> bool:
    return bool(found.any() and found.mean() >= 0.5)
