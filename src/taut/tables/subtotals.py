"""Rows in the midst of a spreadsheet that add up the rows above them, or those below."""

from typing import Any

import numpy as np

from taut.encoding.cells import spelling
from taut.tables.styles import is_number
from taut.tables.sums import FEWEST_ADDENDS, JUDGED_COLUMNS, TOTAL_WORDS, addends, numbers

_LABEL = rf"(?i)(?-u:\b)(?:(?:sub|zwischen|teil)?(?:{TOTAL_WORDS}|ergebnis))(?-u:\b)|итого|[合小][计計]"
_LABEL_COLUMNS, _LONGEST_LABEL = 5, 80
# So many suspects are judged first, which turns most tables away before they are parsed in full.
_SCREENED = 12


def may_be_subtotals(frame: Any) -> np.ndarray:
    return _labels(frame).is_not_null().to_numpy() | _is_blank(frame.to_series(0).alias(""))


def find_subtotals(frame: Any) -> tuple[np.ndarray, dict[int, str]]:
    """Which rows are subtotals, and the labels of those that are in doubt.

    A row is suspected for its label, or for an empty first cell, and is proven by its sums.
    """
    columns = [column.alias("") for column in frame.get_columns()[:JUDGED_COLUMNS]]
    found, doubts = np.zeros(len(frame), bool), {}
    if len(columns) < 2:
        return found, {}
    labels = _labels(frame)
    if labels.null_count() < len(frame):
        proven, doubtful = _labelled_subtotals(columns, labels)
        found[proven], doubts = True, {int(row): spelling(labels[int(row)]) for row in doubtful}
    if (unlabelled := _is_blank(columns[0])[~found]).any():
        rest, places = [column.filter(~found) for column in columns], np.flatnonzero(~found)
        suspects = np.flatnonzero(unlabelled & ~np.all([_is_blank(column) for column in rest], axis=0))
        likely, certain = _proven(rest, suspects)
        found[places[certain]], doubts = True, dict.fromkeys(places[likely].tolist(), "") | doubts
    return found, doubts


def _labels(frame: Any) -> Any:
    import polars as pl

    labels = pl.repeat(None, len(frame), dtype=pl.String, eager=True)
    for place in range(min(frame.width, _LABEL_COLUMNS)):
        column = frame.to_series(place).alias("")
        if column.dtype == pl.String and (found := column.str.contains(_LABEL)).any():
            is_label = found & (column.str.len_chars() <= _LONGEST_LABEL)
            labels = column.zip_with(is_label.fill_null(False), labels)
    return labels


def _labelled_subtotals(columns: list[Any], labels: Any) -> tuple[np.ndarray, np.ndarray]:
    """And those in doubt. A block may span batches, so gaps that only the proven rows have are proof too."""
    suspects = labels.is_not_null().arg_true().to_numpy().astype(np.intp)
    proven = _proven(columns, suspects)[0]
    blank = np.column_stack([_is_blank(column) for column in columns])
    ordinary = labels.is_null().to_numpy() & ((~blank).sum(axis=1) > 1)
    gaps = blank[:, ~blank[ordinary].any(axis=0)]
    shapes = {row.tobytes() for row in gaps[proven] if row.any()}
    found = np.isin(suspects, proven) | [row.tobytes() in shapes for row in gaps[suspects]]
    plain = labels.gather(suspects).str.contains("(?i)sub.?total|sous.total|zwischensumme").to_numpy()
    doubtful = plain | bool(len(proven) or gaps[suspects].any(axis=1).all())
    return suspects[found], suspects[doubtful & ~found & (suspects < len(labels) - 1)]


def _proven(columns: list[Any], suspects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The suspects that hold sums in the same columns, and those that need no label besides.

    Subtotals all stand below their rows, or all above them.
    """
    last = len(columns[0]) - 1
    below = _sums_of_rows_above(columns, suspects)
    if len(below[0]) == len(suspects):
        return below
    likely, certain = _sums_of_rows_above([column.reverse() for column in columns], last - suspects[::-1])
    return (last - likely, last - certain) if len(likely) > len(below[0]) else below


def _sums_of_rows_above(columns: list[Any], suspects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those that need no label hold nothing but sums, and more than one between them."""
    none, first = (suspects[:0], suspects[:0]), suspects[:_SCREENED]
    if len(suspects) > _SCREENED and not len(_sums_of_rows_above(columns, first)[0]):
        return none
    numeric = [c for c in columns if any(is_number(spelling(cell)) for cell in c.gather(first))]
    if not numeric:
        return none
    values = numbers([column.head(suspects[-1] + 1) for column in numeric])
    counts = addends(values, suspects)
    summed = (counts > 1).sum(axis=0) >= max(len(suspects) / 2, 0.8 * (counts > 1).sum(axis=0).max())
    if not summed.any():
        return none
    filled = ~np.column_stack([_is_blank(column.gather(suspects)) for column in numeric])
    others = ((counts < 0) & filled).sum(axis=1)
    agreed = addends(values[:, summed], suspects, np.all).max(axis=1)
    if agreed[agreed > 1].sum() < FEWEST_ADDENDS:
        return none
    pure = (agreed > 0) & (others == 0)
    return suspects[agreed > 0], suspects[pure & ((counts[pure] > 1).sum() > 1)]


def _is_blank(column: Any) -> np.ndarray:
    import polars as pl

    return (column.fill_null("") == "" if column.dtype == pl.String else column.is_null()).to_numpy()
