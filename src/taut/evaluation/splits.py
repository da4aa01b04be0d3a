"""Which rows are held out: at random, by whole groups, or by time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.errors import DataError, UsageError
from taut.metrics import Groups

FOLDS = 5
# Errors close in time are alike, so intervals take this many periods as their observations.
PERIODS = 20


@dataclass(frozen=True)
class Layout:
    """What ties rows together: their groups and their times, if they have any.

    Rows that have neither may share a number in `copies`, which keeps them in one fold.
    """

    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    copies: np.ndarray | None = None

    def __bool__(self) -> bool:
        return self.groups is not None or self.times is not None

    def __getitem__(self, rows: Any) -> "Layout":
        return Layout(
            *(None if part is None else part[rows] for part in (self.groups, self.times, self.copies))
        )

    def __add__(self, other: "Layout") -> "Layout":
        pairs = (self.groups, other.groups), (self.times, other.times), (self.copies, other.copies)
        return Layout(*(None if a is None or b is None else np.concatenate([a, b]) for a, b in pairs))

    @property
    def clusters(self) -> Groups:
        """The units that intervals take as independent."""
        return self.groups if self.groups is not None or self.times is None else _periods(self.times, PERIODS)

    @property
    def units(self) -> Groups:
        """The same for test scores, where a row and its copies are one observation."""
        return self.clusters if self else self.copies

    def most_folds(self, n_rows: int) -> tuple[int, str]:
        """How many folds there can be, and what limits them."""
        if self.times is not None:
            return len(np.unique(self.times)) - 1, "times after the first"
        if self.groups is not None:
            return len(np.unique(self.groups)), "groups"
        return (n_rows, "rows") if self.copies is None else (len(np.unique(self.copies)), "different rows")

    def require_folds(self, count: Any, n_rows: int) -> None:
        if not isinstance(count, int | np.integer) or count < 2:
            raise UsageError(f"cv must be a number of folds from 2 up, but it is {count!r}.")
        most, units = self.most_folds(n_rows)
        if count > most:
            raise DataError(
                f"cv={count} folds need as many {units}, but training has {most:,}. Use fewer folds."
            )


class Folds(Sequence):
    """(training rows, held-out rows) for up to `count` folds, each made when it is asked for.

    Classes are dealt out evenly, given their `codes`, and a group stays whole. With times, each fold holds
    out one period and trains on all before it, and a group that has begun by then is not held out.
    """

    def __init__(
        self, n_rows: int, count: int, codes: np.ndarray | None, layout: Layout, seed: int | None
    ) -> None:
        from taut.training.folds import fold_of_rows

        most, units = layout.most_folds(n_rows)
        if most < (1 if layout.times is not None else 2):
            raise DataError(f"There are too few {units} to hold any out. More are needed.")
        self.layout, count = layout, min(count, most)
        if layout.times is not None:
            self.blocks = _periods(layout.times, count + 1) - 1
        elif layout.groups is None:
            self.blocks = fold_of_rows(n_rows, count, codes, seed)
            if layout.copies is not None:  # Copies follow their first, so all other rows fall as they would.
                _, first, members = np.unique(layout.copies, return_index=True, return_inverse=True)
                self.blocks = np.unique(self.blocks[first], return_inverse=True)[1][members]
        else:
            _, first, members = np.unique(layout.groups, return_index=True, return_inverse=True)
            self.blocks = fold_of_rows(most, count, None if codes is None else codes[first], seed)[members]

    def __len__(self) -> int:
        return int(self.blocks.max()) + 1

    def __getitem__(self, fold: Any) -> Any:
        fold, groups = range(len(self))[fold], self.layout.groups
        held_out = self.blocks == fold
        fitted = ~held_out if self.layout.times is None else self.blocks < fold
        if groups is not None and self.layout.times is not None:
            held_out &= ~np.isin(groups, groups[fitted])
        return np.flatnonzero(fitted), np.flatnonzero(held_out)


def hold_out(
    n_rows: int, codes: np.ndarray | None, layout: Layout, seed: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Training rows, and about a fifth for testing: the latest, if rows have times."""
    if layout.times is not None:
        fitted, held_out = Folds(n_rows, FOLDS - 1, codes, layout, seed)[-1]
        if not len(held_out):
            raise DataError(
                "Every group among the latest rows also has earlier rows. To test on the future of known "
                "groups, give --time alone; to test on new groups, give --group alone."
            )
        return fitted, held_out
    folds = Folds(n_rows, FOLDS, codes, layout, seed)
    held_out = folds.blocks == (np.abs(np.bincount(folds.blocks) - n_rows / FOLDS).argmin() if layout else 0)
    if codes is not None and not layout:  # A class's only row is for training.
        held_out &= np.isin(codes, codes[~held_out])
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def period_edges(times: np.ndarray, count: int) -> np.ndarray:
    """Where each of up to `count` periods of about as many rows begins, but for the first."""
    times = np.sort(times)
    return times[1:][np.diff(_periods(times, count)) > 0]


def _periods(times: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` periods of about as many rows, numbered from 0. Equal times share one."""
    _, places, sizes = np.unique(times, return_inverse=True, return_counts=True)
    middles = np.cumsum(sizes) - sizes / 2
    return np.unique(middles * count // len(times), return_inverse=True)[1][places]
