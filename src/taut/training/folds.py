"""Splitting rows into folds."""

import numpy as np

from taut.errors import DataError

Split = tuple[np.ndarray, np.ndarray]


def split_folds(n_rows: int, count: int, codes: np.ndarray | None, seed: int | None) -> list[Split]:
    """Shuffled (training rows, held-out rows). Given class codes, each class is dealt out evenly."""
    folds = fold_of_rows(n_rows, count, codes, seed)
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(count)]


def fold_of_rows(n_rows: int, count: int, codes: np.ndarray | None, seed: int | None) -> np.ndarray:
    if count > n_rows:
        raise DataError(f"{count} folds need at least as many rows, but n_samples={n_rows}. Use fewer folds.")
    order = np.random.default_rng(seed).permutation(n_rows)
    if codes is not None:
        order = order[np.argsort(codes[order], kind="stable")]
    folds = np.empty(n_rows, np.int32)
    folds[order] = np.arange(n_rows, dtype=np.int32) % count
    return folds
