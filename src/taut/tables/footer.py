"""The totals, averages and notes that a spreadsheet has below its rows."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from taut.encoding.cells import spelling
from taut.encoding.parsing import parse_number
from taut.tables.styles import is_number

_MOST_ROWS, JUDGED_COLUMNS = 12, 20
FEWEST_ADDENDS = 10  # Of all sums together. Fewer small numbers can add up by chance.
TOTAL_WORDS = (
    "totals?|totaal|totale|totalt|totaux|total général|total general"
    "|sum|summe|somme|somma|suma|summa|soma|gesamt(summe|ergebnis)?|insgesamt|razem|итого|合计|合計"
)
_TOTAL = re.compile(rf"(?i)((grand|sub)[ -]?)?({TOTAL_WORDS})\W*")
# These may also be ordinary values, such as a grade.
_STATISTIC = re.compile(
    r"(?i)(average|avg|mean|median|min(imum)?|max(imum)?|count|std\.? ?dev"
    r"|mittelwert|durchschnitt|anzahl|moyenne|promedio|m[eé]dia|gemiddelde)\W*"
)


def without_footer(frame: Any, notes: list[str]) -> Any:
    """A footer has a row that plainly sums up the others, and nothing but such rows, blanks and remarks."""
    start, plain, total = len(frame), False, None
    for at in reversed(range(max(2, len(frame) - _MOST_ROWS), len(frame))):
        row = [spelling(cell) for cell in frame.row(at)]
        filled = [cell for cell in row if cell]
        label = _label(frame, at, row)
        if total and _adds_up(frame, at + 1, *total) and not _adds_up(frame, at, *total):
            break  # A row that the total needs is data, whatever it is called.
        if _TOTAL.fullmatch(label) or _adds_up(frame, at, row, label):
            start, plain, total = at, True, (row, label)
        elif _STATISTIC.fullmatch(label):
            start, plain = at, plain or _stands_apart(frame.row(at - 1), row.index(label))
        elif len(filled) > 1 or any(map(is_number, filled)):
            break
    if not plain:
        return frame
    count = sum(any(map(spelling, row)) for row in frame[start:].rows())
    notes.append(
        "The last row is a total, and was left out."
        if count == 1
        else f"The last {count} rows are totals or notes, and were left out."
    )
    return frame.head(start)


def _label(frame: Any, at: int, row: list[str]) -> str:
    """The words that lead a row of numbers. Those that occur higher up as well are an ordinary value."""
    place = next((place for place, cell in enumerate(row) if cell), 0)
    if is_number(row[place]) or not all(is_number(cell) for cell in row[place + 1 :] if cell):
        return ""
    column = frame.to_series(place).alias("")
    return "" if not row[place] or (column.head(at) == column[at]).any() else row[place]


def _stands_apart(above: Sequence[Any], place: int) -> bool:
    """Whether a label follows a blank, or is in a column of numbers or dates."""
    cell = spelling(above[place])
    return not cell or cell[0].isdigit()


def _adds_up(frame: Any, at: int, row: list[str], label: str) -> bool:
    """Whether a row with a new label, or with gaps and none, holds mostly sums of the columns above."""
    if not label and (all(row) or not all(is_number(cell) for cell in row if cell)):
        return False
    places = [place for place, cell in enumerate(row) if cell and cell != label][:JUDGED_COLUMNS]
    counts = [max(_summed(row[p], frame.to_series(p).head(at), mark) for mark in ".,") for p in places]
    sums = [count for count in counts if count > 1]
    return len(sums) >= len(places) / 2 and sum(sums) >= FEWEST_ADDENDS


def _summed(cell: str, above: Any, decimal: str) -> int:
    """How many numbers other than 0 the cell is the sum of."""
    total = parse_number(cell, decimal)[0]
    # The nearest rows turn nearly every column away before it is read in full.
    if not total >= 0.99 * np.abs(_addends(above.tail(50), decimal)).sum() > 0:
        return 0
    addends = _addends(above, decimal)
    return len(addends) if abs(addends.sum() - total) <= 1e-5 * total else 0


def _addends(cells: Any, decimal: str) -> np.ndarray:
    counted = cells.alias("cell").value_counts()
    numbers = np.array([parse_number(spelling(cell), decimal)[0] for cell in counted["cell"].to_list()])
    return np.repeat(numbers, counted["count"].to_numpy() * (np.abs(numbers) > 0))
