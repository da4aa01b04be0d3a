"""Each class's total of each feature."""

from typing import Any

import numpy as np

from taut.matrix import Block, Matrix
from taut.matrix.accessors import entry, line
from taut.matrix.jit import lean_kernel


@lean_kernel
def _add_rows(
    storage: Any, start: int, codes: np.ndarray, weights: np.ndarray, presence: bool, out: np.ndarray
) -> float:
    negative, poison = 0, 0.0
    for i in range(len(codes)):
        first, stop = line(storage, start + i)
        totals, weight = out[codes[i]], weights[i]
        for position in range(first, stop):  # Apart from the scatter, this loop runs in vector lanes.
            value = entry(storage, start + i, position)[1]
            negative += value < 0.0
            poison += 0.0 * value  # NaN and infinity must show, even in a count of presence.
        for position in range(first, stop):
            j, value = entry(storage, start + i, position)
            totals[j] += weight * ((value > 0.0) if presence else value)
    return negative + poison


def class_totals(
    matrix: Matrix, codes: np.ndarray, n_classes: int, weights: np.ndarray | None, presence: bool
) -> tuple[np.ndarray, float]:
    """Classes × features, of values or of their `presence`; and the number of negative entries, or NaN."""

    def task(block: Block) -> tuple:
        totals = np.zeros((n_classes, matrix.n_columns))
        own = np.ones(block.n_rows) if weights is None else np.array(weights[block.rows])
        return totals, _add_rows(matrix.by_rows(), block.rows.start, codes[block.rows], own, presence, totals)

    return matrix.reduce(task, matrix.sweep_rows())
