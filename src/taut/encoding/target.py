"""Reading the true values from a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.encoding.cells import Cells, Column, Tally, as_cells, level_key, level_keys, spelling
from taut.encoding.measures import Number
from taut.encoding.table import Fetch
from taut.errors import DataError

# In an array of text, every row takes the room of the longest.
_LONGEST_LABEL = 1000
_BOUND = re.compile(r"^\s*[<>≤≥＜＞][^>]+$|\d ?\+\s*$")


@dataclass(frozen=True, kw_only=True)
class Target:
    """A column of numbers, which `number` reads, or else of labels, among which `missing` mark gaps."""

    column: str
    number: Number | None = None
    missing: Sequence[str] = ()

    def read(self, fetch: Fetch, classes: Sequence[Any], tally: Tally) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have a value, and their values. A label is spelt as in `classes`, if it is there."""
        if self.number is None:
            return self._labels(fetch(self.column, ""), classes)
        column = fetch(self.column, self.number.mark)
        if bounds := bounds_in(column, self.number.missing):
            raise DataError(
                f"The target {self.column!r} holds bounds such as {bounds[0]!r}, and leaving their rows out "
                f"would bias the model. Write numbers in their place, or give --missing {bounds[0]!r}."
            )
        y = self.number.read(column, tally)
        rows = np.flatnonzero(~np.isnan(y))
        return rows, y[rows]

    def _labels(self, column: Column, classes: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
        cells = as_cells(column)
        known = np.array([bool(level_key(t)) and t not in self.missing for t in map(spelling, cells.values)])
        rows = np.flatnonzero(known.astype(bool)[cells.codes])
        cells = cells[rows]
        key = level_keys(map(spelling, classes))
        named = {key(spelling(label)): label for label in classes}
        labels = [named.get(key(text), text) for text in map(spelling, cells.values)]
        if (longest := max(map(len, map(str, labels)), default=0)) > _LONGEST_LABEL:
            raise DataError(
                f"The target {self.column!r} has a label of {longest:,} characters, and the limit is "
                f"{_LONGEST_LABEL:,}. Shorten it, or look for a quotation mark that is out of place."
            )
        return rows, np.array(labels)[cells.codes]


def bounds_in(column: Column, missing: Sequence[str]) -> list[str]:
    """Values such as <0.5, <LOD and 100+, which are no gaps: they stand for the smallest and the largest."""
    cells = column.values if isinstance(column, Cells) else ()
    bounds = {spelling(cell) for cell in cells if isinstance(cell, str) and _BOUND.search(cell)}
    return sorted(bounds.difference(missing))
