"""The proof that a row of a spreadsheet adds up others."""

from typing import Any

import numpy as np

from taut.encoding.cells import spelling
from taut.encoding.parsing import parse_number

JUDGED_COLUMNS = 20
FEWEST_ADDENDS = 10  # Of all sums together. Fewer small numbers can add up by chance.
TOTAL_WORDS = (
    "totals?|totaal|totale|totalt|totaux|total général|total general"
    "|sum|summe|somme|somma|suma|summa|soma|gesamt(summe|ergebnis)?|insgesamt|razem|итого|合计|合計"
)
_MOST_BLOCKS = 200  # That a total of subtotals may span.
_ROUNDING = 1e-3
_SAMPLED_CELLS = 50


def addends(values: np.ndarray, suspects: np.ndarray, agree: Any = np.any) -> np.ndarray:
    """For each suspect and column, how many numbers other than 0 it is the sum of, if its columns `agree`.

    It is −1 where the sum is another. Numbers that mostly cancel count as one, for their sum is of the size
    of an ordinary value. A block begins at the top, after a subtotal, or after the last suspect. Subtotals
    are no addends.
    """
    terms = np.stack([values, np.abs(values), values != 0.0], axis=1)
    found, start = np.zeros((len(suspects), values.shape[1])), 0
    above = top = latest = np.zeros(terms.shape[1:])
    ends: list[np.ndarray] = []
    for place, row in enumerate(suspects):
        above, start = above + terms[start:row].sum(axis=0), row + 1
        blocks = above - np.array([top, latest, *ends[-_MOST_BLOCKS:]])
        (sums, sizes, counts), size = blocks.swapaxes(0, 1), np.abs(values[row])
        equal = np.abs(sums - values[row]) <= _ROUNDING * size
        counts = np.where(size > sizes / 2, counts, 1) * (equal & (size > 0))
        counts *= agree(equal, axis=1, keepdims=True)
        best = counts.sum(axis=1).argmax()
        found[place] = np.where(equal[best], counts[best], -1)
        if counts[best].any():
            ends.append(above)
        else:
            above = above + terms[row]
        latest = above
    return found


def numbers(columns: list[Any]) -> np.ndarray:
    """With 0 for all else. Those too large to add up are none."""
    values = np.column_stack([_numbers(column.alias("")) for column in columns])
    return np.where(np.abs(values) < 1e100, values, 0.0)


def _numbers(column: Any) -> np.ndarray:
    if column.dtype.is_numeric():
        return column.cast(float).to_numpy()
    cells = column.cast(str).fill_null("")
    sample = cells.gather_every(len(cells) // _SAMPLED_CELLS + 1).to_list() + cells.tail(1).to_list()
    decimal = min(".,", key=lambda mark: np.isnan([parse_number(spelling(c), mark)[0] for c in sample]).sum())
    plain = cells if decimal == "." else cells.str.replace_many([".", ","], ["?", "."])
    values = plain.cast(float, strict=False).to_numpy(writable=True)
    odd = cells.filter(np.isnan(values))
    spellings = odd.unique()
    parsed = [parse_number(spelling(cell), decimal)[0] for cell in spellings.to_list()]
    values[np.isnan(values)] = odd.replace_strict(spellings, parsed, return_dtype=float)
    return values
