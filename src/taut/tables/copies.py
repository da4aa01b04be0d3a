"""Rows that were entered more than once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from taut.encoding import Cells
from taut.tables.table import Table

_MANY_VALUES, _FEWEST_ROWS, _MOST_COPIES = 100, 30, 10
_FREQUENT_SHARE, _RARE_TARGET, _MOST_TESTED = 0.005, 0.1, 0.3


class Frequent(NamedTuple):
    """The rows that fill much of a table: the number that a row's copies share, its target and its share.

    A row is `usual`, as an idle machine's zeros may be, if many other rows have its target. New data will
    have it too, so it is split freely. Any other may have been oversampled, and its copies stay together.
    """

    numbers: np.ndarray
    targets: np.ndarray
    shares: np.ndarray
    usual: np.ndarray

    @classmethod
    def among(cls, numbers: np.ndarray, y: np.ndarray, n_rows: int) -> "Frequent":
        """Given a sample of `n_rows`."""
        seen, sizes = np.unique(numbers, return_counts=True)
        frequent = sizes > max(2 / n_rows**0.5, _FREQUENT_SHARE) * len(numbers)
        if not frequent.any():
            return cls(seen[:0], y[:0], np.empty(0), np.empty(0, bool))
        targets = y[np.unique(numbers, return_index=True)[1]]
        others = targets[~frequent]
        alike = np.array([np.count_nonzero(others == target) for target in targets[frequent]])
        shares = sizes[frequent] / len(numbers)
        return cls(seen[frequent], targets[frequent], shares, alike >= _RARE_TARGET * len(others))

    def sides(self, seed: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Those of the rows that stay together which are to train, and to test.

        They are too large to leave to chance. About a fifth of each target's test, but never its only one.
        """
        order = np.random.default_rng(seed).permutation(np.flatnonzero(~self.usual))
        tested = np.zeros(len(self.numbers), bool)
        for target in np.unique(self.targets[order]):
            alike = order[self.targets[order] == target]
            tested[alike[self.shares[alike] <= _MOST_TESTED][: (len(alike) + 3) // 5]] = True
        return self.numbers[~self.usual & ~tested], self.numbers[tested]

    def untested_share(self, tested: np.ndarray) -> float:
        """Of the table, in rows that stay together and have no like among the `tested`."""
        has_like = np.isin(self.targets, self.targets[np.isin(self.numbers, tested)])
        return float(self.shares[~self.usual & ~has_like].sum())


def find_copies(
    table: Table,
    rows: np.ndarray,
    y: np.ndarray,
    names: Sequence[str],
    left_out: float = 0,
    identifies: Callable[[str], bool] = lambda name: False,
) -> tuple[np.ndarray, Frequent] | None:
    """For each of `rows`, the place of the first that has the same target and agrees in `names`.

    None if they may agree by chance: new rows would then repeat old ones too. Usual rows keep their own.
    `left_out` counts the copies of frequent rows that a sample is without.
    A column that would part most copies does not count if it `identifies` rows.
    """
    if len(rows) < _FEWEST_ROWS:
        return None
    numbers = np.arange(len(rows))
    tied, kinds = np.arange(len(rows)), np.zeros(len(rows), dtype=np.int64)
    part, places = table, rows
    for name in list(names):
        codes = _codes(part, name, places)
        _, finer, sizes = np.unique(kinds * (codes.max() + 1) + codes, False, True, True)
        still = sizes[finer] > 1
        if still.mean() < 0.5 and identifies(name):
            names = [other for other in names if other != name]
            continue
        tied, kinds, places = tied[still], finer[still], places[still]
        if not len(tied):
            return numbers, Frequent.among(numbers, y, len(rows))
        if len(tied) < len(part) / 2:  # Further columns are read only where they can still matter.
            part, places = part.take(places), np.arange(len(tied))

    targets = np.unique(y[tied], return_inverse=True)[1]
    _, first, copies, sizes = np.unique(kinds * len(tied) + targets, True, True, True)
    distinct = len(rows) - len(tied) + len(first)
    numbers[tied] = tied[first][copies]
    frequent = Frequent.among(numbers, y, len(rows))
    usual = np.isin(numbers, frequent.numbers[frequent.usual])
    # Rows that agree by chance often differ in the target.
    outcomes, counted = np.bincount(kinds[first]), kinds[~usual[tied]]
    disagree = (
        len(first) - np.count_nonzero(outcomes) >= np.count_nonzero(sizes > 1) / 10
        and np.count_nonzero(outcomes[counted] > 1) >= (len(counted) + left_out) / 10
        and outcomes.max() > 1
    )
    if disagree or distinct < _FEWEST_ROWS or _copies_to_a_row(numbers, y, frequent) > _MOST_COPIES:
        return None
    if not any(len(np.unique(_codes(table, n, rows))) >= min(_MANY_VALUES, distinct / 2) for n in names):
        return None
    return np.where(usual, np.arange(len(rows)), numbers), frequent


def _copies_to_a_row(numbers: np.ndarray, y: np.ndarray, frequent: Frequent) -> float:
    """For the targets with the most different rows, which are the last that anyone would oversample."""
    sizes = np.bincount(numbers)
    sizes[frequent.numbers] = 1
    firsts = np.flatnonzero(sizes)
    _, targets, different = np.unique(y[firsts], return_inverse=True, return_counts=True)
    return float(sizes[firsts][different[targets] >= different.max() / 2].mean())


def _codes(table: Table, name: str, rows: np.ndarray) -> np.ndarray:
    column = table.column(name, ".")[rows]
    codes = column.codes if isinstance(column, Cells) else np.unique(column, return_inverse=True)[1]
    return codes.astype(np.int64)
