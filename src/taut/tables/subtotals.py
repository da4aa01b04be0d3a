"""Rows in the midst of a spreadsheet that add up the rows above them."""

from typing import Any

import numpy as np

from taut.encoding.cells import spelling
from taut.encoding.parsing import parse_number
from taut.tables.footer import FEWEST_ADDENDS, JUDGED_COLUMNS, TOTAL_WORDS
from taut.tables.styles import is_number

_LABEL = rf"(?i)(?-u:\b)(?:(?:sub|zwischen|teil)?(?:{TOTAL_WORDS}|ergebnis))(?-u:\b)|итого|[合小][计計]"
_LABEL_COLUMNS, _LONGEST_LABEL = 5, 80
# So many suspects are judged first, which turns most tables away before they are parsed in full.
_SCREENED = 12
_MOST_BLOCKS = 200  # That a total of subtotals may span.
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
        likely, certain = _proven(rest, suspects)
        kept[np.flatnonzero(kept)[certain]] = False
        if len(likely) > len(certain):
            notes.append(
                "A row with an empty first cell was kept, though it holds a sum of the rows above it. "
                "If it is a subtotal, remove all such rows."
            )
    if kept.all():
        return frame
    notes.append("Subtotals between the rows were left out.")
    return frame.filter(kept)


def _labelled_subtotals(columns: list[Any], labels: Any, notes: list[str]) -> np.ndarray:
    """A block may have begun in an earlier batch, so gaps that only the proven rows have are proof too."""
    suspects = labels.is_not_null().arg_true().to_numpy().astype(np.intp)
    proven = _proven(columns, suspects)[0]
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
            f"A row with {spelling(labels[int(doubtful[0])])!r} was kept, as it is no clear sum of the rows "
            "above it. If it is a subtotal, remove all such rows."
        )
    return np.union1d(proven, np.setdiff1d(suspects, proven)[alike])


def _proven(columns: list[Any], suspects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The suspects that hold sums in at least half their numbers, and those that need no label besides.

    The latter hold nothing but sums, and more than one between them.
    """
    none = suspects[:0], suspects[:0]
    first = suspects[:_SCREENED]
    if not len(suspects) or (len(suspects) > _SCREENED and not len(_proven(columns, first)[0])):
        return none
    numeric = [c for c in columns if any(is_number(spelling(cell)) for cell in c.gather(first))]
    if not numeric:
        return none
    values = np.column_stack([_numbers(c.head(suspects[-1] + 1), mark) for c in numeric for mark in ".,"])
    addends = _addends(values, suspects, np.any)
    summed = (addends > 1).sum(axis=0) >= max(len(suspects) / 2, 0.8 * (addends > 1).sum(axis=0).max())
    if not summed.any():
        return none
    by_mark = addends.reshape(len(suspects), -1, 2)
    filled = ~np.column_stack([_is_blank(c.gather(suspects)) for c in numeric])
    sums = (by_mark > 0).any(axis=2)
    others = ((by_mark < 0).any(axis=2) & ~sums & filled).sum(axis=1)
    addends = _addends(values[:, summed], suspects, np.all).max(axis=1) * (sums.sum(axis=1) >= others)
    if addends[addends > 1].sum() < FEWEST_ADDENDS:
        return none
    pure = (addends > 0) & (others == 0)
    return suspects[addends > 0], suspects[pure & ((by_mark[pure] > 1).any(axis=2).sum() > 1)]


def _addends(values: np.ndarray, suspects: np.ndarray, agree: Any) -> np.ndarray:
    """For each suspect and column, how many numbers other than 0 it is the sum of, if its columns `agree`.

    It is −1 where the sum is another. Numbers that mostly cancel count as one, for their sum is of the size
    of an ordinary value. A block begins at the top, after a subtotal, or after the last suspect. Subtotals
    are no addends.
    """
    terms = np.stack([values, np.abs(values), values != 0.0], axis=1)
    above, found = np.cumsum(terms, axis=0) - terms, np.zeros((len(suspects), values.shape[1]))
    removed = top = latest = np.zeros(terms.shape[1:])
    ends: list[np.ndarray] = []
    for place, row in enumerate(suspects):
        blocks = above[row] - removed - np.array([top, latest, *ends[-_MOST_BLOCKS:]])
        (sums, sizes, counts), size = blocks.swapaxes(0, 1), np.abs(values[row])
        equal = np.abs(sums - values[row]) <= _ROUNDING * size
        counts = np.where(size > sizes / 2, counts, 1) * (equal & (size > 0))
        counts *= agree(equal, axis=1, keepdims=True)
        best = counts.sum(axis=1).argmax()
        found[place] = np.where(equal[best], counts[best], -1)
        if counts[best].any():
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
