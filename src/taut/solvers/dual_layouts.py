"""θ of many classes, laid out for visits to rows: one way for sparse rows and one for dense."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from taut.matrix import Matrix
from taut.matrix.accessors import DenseRows, add_weighted, entry, line, scores
from taut.matrix.grams import aligned_zeros
from taut.matrix.jit import method
from taut.matrix.lanes import LANES, LINE, add_to, load, load_own, prefetch, repeat, store, total

# score(layout, storage, i, coming, z) gives row i's scores, and may ask the cache for the coming row's θ.
# move(layout, storage, i, amounts, leeway, uniform) then adds amounts × leeway × [row, 1] to θ.
score, move = method("score"), method("move")


def zeros_for(matrix: Matrix, n_classes: int) -> tuple[Any, np.ndarray]:
    """A layout, if there are several classes, and the same numbers as (columns + 1) × classes."""
    width = matrix.n_columns + 1
    if n_classes == 1:
        return None, np.zeros((width, 1))
    if matrix.sparse:
        theta = aligned_zeros(width, n_classes, np.float64)
        return ColumnByColumn(theta), theta[:, :n_classes]
    by_class = DenseRows(np.zeros((n_classes, width)), np.zeros(width))
    return ClassByClass(by_class, DenseRows(np.ones((1, width)), by_class.shift)), by_class.values.T


class ColumnByColumn(NamedTuple):
    """A column's classes are adjacent, in whole registers."""

    theta: np.ndarray

    def score(self, storage: Any, i: int, coming: int, z: np.ndarray) -> None:
        theta, (start, stop) = self.theta, line(storage, coming)
        for position in range(start, stop):
            for k in range(0, theta.shape[1], LINE):
                prefetch(theta[entry(storage, coming, position)[0]], k)
        start, stop = line(storage, i)
        for k in range(0, theta.shape[1], LANES):
            even, odd = load_own(theta[-1], k), repeat(0.0)
            for position in range(start, stop):
                j, x = entry(storage, i, position)
                even, odd = odd, even + repeat(x) * load_own(theta[j], k)
            store(z, k, even + odd)

    def move(self, storage: Any, i: int, amounts: np.ndarray, leeway: np.ndarray, uniform: bool) -> None:
        theta, (start, stop) = self.theta, line(storage, i)
        for k in range(0, theta.shape[1], LANES):
            amount = load(amounts, k)
            add_to(theta[-1], k, amount * repeat(leeway[-1]))
            for position in range(start, stop if total(amount * amount) else start):
                j, x = entry(storage, i, position)
                add_to(theta[j], k, amount * repeat(x * (leeway[0] if uniform else leeway[j])))


class ClassByClass(NamedTuple):
    """A class's columns are adjacent, so the classes that a step leaves alone cost it nothing."""

    theta: DenseRows
    row: DenseRows  # The one that was last scored, and a 1.

    def score(self, storage: Any, i: int, coming: int, z: np.ndarray) -> None:
        row = self.row.values[0]
        for j in range(uint64(len(row) - 1)):
            row[j] = entry(storage, i, j)[1]
        scores(self.theta, 0, row, z)

    def move(self, storage: Any, i: int, amounts: np.ndarray, leeway: np.ndarray, uniform: bool) -> None:
        for k in range(len(amounts)):
            if amounts[k] != 0.0:
                add_weighted(self.row, 0, amounts[k], leeway, self.theta.values[k])
