"""Rows in the midst of a spreadsheet that add up the rows above them."""

from typing import Any

import numpy as np

from taut.encoding.cells import spelling
from taut.encoding.parsing import parse_number
from taut.tables.footer import JUDGED_COLUMNS, TOTAL_WORDS
from taut.tables.styles import is_number

_LABEL = rf"(?i)(?-u:\b)(?:(?:sub|zwischen|teil)?(?:{TOTAL_WORDS}|ergebnis))(?-u:\b)|итого|[合小][计計]"
_LABEL_COLUMNS, _LONGEST_LABEL = 5, 80
# So many suspects are judged first, which turns most tables away before they are parsed in full.
_SCREENED = 12
_MOST_BLOCKS = 200  # That a total of subtotals may span.
_FEWEST_ADDENDS = 10  # Of all subtotals together. Fewer small numbers can add up by chance.
_ROUNDING = 1e-3


def without_subtotals(frame: Any, notes: list[str]) -> Any:
    """A row is suspected for its label, or for an empty first cell, and is left out on proof by its sums."""
    import polars as pl

    columns = [column.alias("") for column in frame.get_columns()[:JUDGED_COLUMNS]]
    if len(columns) < 2:
        return frame
    labels = pl.repeat(None, len(frame), dtype=pl.String, eager=True)
    for column in columns[:_LABEL_COLUMNS]:
        if column.dtype == pl.String and (found := column.str.contains(_LABEL)).any():
            labels = column.zip_with(
                (found & (column.str.len_chars() <= _LONGEST_LABEL)).fill_null(False), labels
            )
    kept = np.ones(len(frame), bool)
    if labels.null_count() < len(frame):
        kept[_labelled_subtotals(columns, labels, notes)] = False
    if (unlabelled := _is_blank(columns[0])[kept]).any():
        rest = [column.filter(kept) for column in columns]
        suspects = np.flatnonzero(unlabelled & ~np.all([_is_blank(column) for column in rest], axis=0))
        kept[np.flatnonzero(kept)[_proven(rest, suspects)]] = False
    if kept.all():
        return frame
    notes.append("Subtotals between the rows were left out.")
    return frame.filter(kept)


def _labelled_subtotals(columns: list[Any], labels: Any, notes: list[str]) -> np.ndarray:
    """A block may have begun in an earlier batch, so gaps that only the proven rows have are proof too."""
    suspects = labels.is_not_null().arg_true().to_numpy().astype(np.intp)
    proven = _proven(columns, suspects)
    blank = np.column_stack([_is_blank(column) for column in columns])
    ordinary = labels.is_null().to_numpy() & ((~blank).sum(axis=1) > 1)
    gaps = blank[:, ~blank[ordinary].any(axis=0)]
    shapes = {row.tobytes() for row in gaps[proven] if row.any()}
    rest = np.setdiff1d(suspects, proven)
    alike = np.array([row.tobytes() in shapes for row in gaps[rest]] if shapes else [False] * len(rest), bool)
    rest = rest[~alike & (rest < len(labels) - 1)]
    plain = labels.gather(rest).str.contains("(?i)sub.?total|sous.total|zwischensumme").to_numpy()
    if len(doubtful := rest[plain | bool(len(proven) or gaps[suspects].any(axis=1).all())]):
        notes.append(
            f"A row with {spelling(labels[int(doubtful[0])])!r} was kept, since it does not add up the rows "
            "above it. If it is a subtotal, remove all such rows."
        )
    return np.union1d(proven, np.setdiff1d(suspects, proven)[alike])


def _proven(columns: list[Any], suspects: np.ndarray) -> np.ndarray:
    """The suspects that hold sums in all the columns where most of them do."""
    none = suspects[:0]
    if not len(suspects) or (len(suspects) > _SCREENED and not len(_proven(columns, suspects[:_SCREENED]))):
        return none
    numeric = [
        c for c in columns if any(is_number(spelling(cell)) for cell in c.gather(suspects[:_SCREENED]))
    ]
    if not numeric:
        return none
    values = np.column_stack([_numbers(c.head(suspects[-1] + 1), mark) for c in numeric for mark in ".,"])
    addends = _addends(values, suspects, np.any)
    summed = (addends > 1).sum(axis=0) >= max(len(suspects) / 2, 0.8 * (addends > 1).sum(axis=0).max())
    if not summed.any():
        return none
    addends = _addends(values[:, summed], suspects, np.all).max(axis=1)
    return suspects[addends > 0] if addends[addends > 1].sum() >= _FEWEST_ADDENDS else none


def _addends(values: np.ndarray, suspects: np.ndarray, agree: Any) -> np.ndarray:
    """For each suspect and column, how many numbers other than 0 it is the sum of, if its columns `agree`.

    A block begins at the top, after a subtotal, or after the last suspect. Subtotals are no addends.
    """
    terms = np.stack([values, values != 0.0], axis=1)
    above, found = np.cumsum(terms, axis=0) - terms, np.zeros((len(suspects), values.shape[1]))
    removed = top = latest = np.zeros(terms.shape[1:])
    ends: list[np.ndarray] = []
    for place, row in enumerate(suspects):
        sums, counts = (above[row] - removed - np.array([top, latest, *ends[-_MOST_BLOCKS:]])).swapaxes(0, 1)
        equal = np.abs(sums - values[row]) <= _ROUNDING * np.abs(values[row])
        counts = counts * (equal & (values[row] != 0.0)) * agree(equal, axis=1, keepdims=True)
        found[place] = counts[counts.sum(axis=1).argmax()]
        if found[place].any():
            ends.append(above[row] - removed)
            removed = removed + terms[row]
        latest = above[row] + terms[row] - removed
    return found


def _numbers(column: Any, decimal: str) -> np.ndarray:
    """With 0 for all else. Those too large to add up are none."""
    if not column.dtype.is_numeric():
        cells = column.cast(str).fill_null("")
        spellings = cells.unique()
        parsed = [parse_number(spelling(cell), decimal)[0] for cell in spellings.to_list()]
        column = cells.replace_strict(spellings, parsed, return_dtype=float)
    values = column.cast(float).to_numpy()
    return np.where(np.abs(values) < 1e100, values, 0.0)


def _is_blank(column: Any) -> np.ndarray:
    import polars as pl

    return (column.fill_null("") == "" if column.dtype == pl.String else column.is_null()).to_numpy()
