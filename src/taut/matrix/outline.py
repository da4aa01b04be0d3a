"""X whose rows are elsewhere: its shape, and what a sample says of the rest."""

from typing import Any, NoReturn

import numpy as np

from taut.matrix.base import Matrix
from taut.matrix.caching import cached_property

# A pass from disk or over a network beside one in memory, and the nanoseconds that it takes to start one.
_SLOWER, _LATENCY = 3.0, 3e7


class Outline(Matrix):
    def __init__(self, sample: Matrix, n_rows: int) -> None:
        super().__init__((n_rows, sample.n_columns), sample.shift, sample.intercept, compiled=True)
        self._sample, self._ratio = sample, n_rows / sample.n_rows
        self.sparse, self.gram_is_double = sample.sparse, sample.gram_is_double
        self.entries = int(self._ratio * sample.entries)

    def _elsewhere(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("These rows are in partitions, which only a problem's `fold` can visit.")

    block = take = by_rows = by_columns = followed_by = _elsewhere

    def take_columns(self, columns: np.ndarray) -> Matrix:
        return Outline(self._sample.take_columns(columns), self.n_rows)

    @cached_property
    def crowded(self) -> np.ndarray | None:
        return self._sample.crowded

    def block_rows(self, per_row: int = 0) -> int:
        return self._sample.block_rows(per_row)

    def gram_rows(self) -> int:
        return self._sample.gram_rows()

    def gram_cost(self) -> float:
        return self._ratio * self._sample.gram_cost()

    def pass_cost(self, outputs: int) -> float:
        return _LATENCY + _SLOWER * self._ratio * self._sample.pass_cost(outputs)
