"""Rows that were entered more than once."""

from collections.abc import Sequence

import numpy as np

from taut.encoding import Cells
from taut.tables.table import Table

_MANY_VALUES, _FEWEST_ROWS, _MOST_COPIES = 100, 30, 10
_COMMON_SHARE, _FEWEST_OVERSAMPLED = 0.005, 5


def find_copies(table: Table, rows: np.ndarray, y: np.ndarray, names: Sequence[str]) -> np.ndarray | None:
    """For each of `rows`, the place of the first that has the same target and agrees in `names`.

    None if they may agree by chance: new rows would then repeat old ones too. Common rows keep their own.
    """
    if len(rows) < _FEWEST_ROWS:
        return None
    numbers = np.arange(len(rows))
    tied, kinds = np.arange(len(rows)), np.zeros(len(rows), dtype=np.int64)
    part, places = table, rows
    for name in names:
        codes = _codes(part, name, places)
        _, kinds, sizes = np.unique(kinds * (codes.max() + 1) + codes, False, True, True)
        still = sizes[kinds] > 1
        tied, kinds, places = tied[still], kinds[still], places[still]
        if not len(tied):
            return numbers
        if len(tied) < len(part) / 2:  # Further columns are read only where they can still matter.
            part, places = part.take(places), np.arange(len(tied))

    targets = np.unique(y[tied], return_inverse=True)[1]
    _, first, copies, sizes = np.unique(kinds * len(tied) + targets, True, True, True)
    distinct = len(rows) - len(tied) + len(first)
    numbers[tied] = tied[first][copies]
    common = np.isin(numbers, common_rows(numbers, y, len(rows)))
    # Rows that agree by chance often differ in the target.
    disagreements = len(first) - len(np.unique(kinds))
    if disagreements >= np.count_nonzero(sizes > 1) / 10 or distinct < max(
        _FEWEST_ROWS, np.count_nonzero(~common) / _MOST_COPIES
    ):
        return None
    if not any(len(np.unique(_codes(table, n, rows))) >= min(_MANY_VALUES, distinct / 2) for n in names):
        return None
    return np.where(common, np.arange(len(rows)), numbers)


def common_rows(numbers: np.ndarray, y: np.ndarray, n_rows: int) -> np.ndarray:
    """The `numbers`, in a sample of `n_rows`, of rows that are a usual case, such as an idle machine's zeros.

    New data will have them too, and kept whole they would unbalance a split. The rows of an oversampled
    class, where most are repeated about as often, are copies still.
    """
    seen, first, sizes = np.unique(numbers, return_index=True, return_counts=True)
    common, targets = sizes > max(2 / n_rows**0.5, _COMMON_SHARE) * len(numbers), y[first]
    for target in np.unique(targets[common]):
        alike = targets == target
        if np.count_nonzero(alike) >= _FEWEST_OVERSAMPLED:
            common[alike] &= sizes[alike] > _MOST_COPIES * np.median(sizes[alike])
    return seen[common]


def _codes(table: Table, name: str, rows: np.ndarray) -> np.ndarray:
    column = table.column(name, floats=True)[rows]
    codes = column.codes if isinstance(column, Cells) else np.unique(column, return_inverse=True)[1]
    return codes.astype(np.int64)
