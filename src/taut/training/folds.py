"""Splitting rows into folds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from taut.errors import DataError, UsageError

Split = tuple[np.ndarray, np.ndarray]


def split_folds(n_rows: int, count: int, codes: np.ndarray | None, seed: int | None) -> list[Split]:
    """Shuffled (training rows, held-out rows). Given class codes, each class is dealt out evenly."""
    return list(Partition(fold_of_rows(n_rows, count, codes, seed), count))


def fold_of_rows(n_rows: int, count: int, codes: np.ndarray | None, seed: int | None) -> np.ndarray:
    if count > n_rows:
        raise DataError(f"{count} folds need at least as many rows, but n_samples={n_rows}. Use fewer folds.")
    order = np.random.default_rng(seed).permutation(n_rows)
    if codes is not None:
        order = order[np.argsort(codes[order], kind="stable")]
    folds = np.empty(n_rows, np.int32)
    folds[order] = np.arange(n_rows, dtype=np.int32) % count
    return folds


class Partition(Sequence[Split]):
    """Folds held as one number a row, so that memory does not grow with their count."""

    def __init__(self, folds: np.ndarray, count: int) -> None:
        self.folds, self._count = folds, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, fold: Any) -> Any:
        if fold >= self._count:
            raise IndexError
        return np.flatnonzero(self.folds != fold), np.flatnonzero(self.folds == fold)


class CheckedSplits(Sequence[Split]):
    """A user's splits as arrays of row numbers, each made when it is wanted."""

    def __init__(self, splits: Sequence[Any], n_rows: int) -> None:
        self._splits, self._n_rows = splits, n_rows

    def __len__(self) -> int:
        return len(self._splits)

    def __getitem__(self, fold: Any) -> Any:
        if fold >= len(self):
            raise IndexError
        try:
            training, held_out = self._splits[fold]
            return self._rows(training), self._rows(held_out)
        except (TypeError, ValueError):
            raise UsageError(
                f"Each split in cv must be (training rows, held-out rows), numbered 0 to {self._n_rows - 1}."
            ) from None

    def _rows(self, side: Any) -> np.ndarray:
        rows = np.asarray(side)
        if rows.dtype == bool and rows.shape == (self._n_rows,):
            return np.flatnonzero(rows)
        in_range = not rows.size or (rows.dtype.kind in "iu" and 0 <= rows.min() <= rows.max() < self._n_rows)
        if rows.ndim != 1 or not in_range:
            raise ValueError
        return rows.astype(np.intp, copy=False)
