"""Copies of X's columns, made as they are first wanted. An L1 fit sweeps few, and the same at each step."""

import threading
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from taut.matrix.base import BLOCK_ENTRIES
from taut.matrix.parallel import spread

# Each search for more columns reads all the indices. So all are copied after this many searches, or at once
# when so many columns are wanted that latecomers are sure to follow.
_MOST_SEARCHES, _MANY_COLUMNS = 4, 1000
_SINGLE_RANGE = 1e25


def within_singles(sizes: np.ndarray) -> bool:
    """Sweeps wait for memory, and they only steer, so float32 will do if it has the range."""
    return bool(((sizes > 1 / _SINGLE_RANGE) & (sizes < _SINGLE_RANGE)).all())


class _Copies(ABC):
    """Room is taken for all columns, but what is never written takes no memory."""

    def __init__(self, n_columns: int) -> None:
        self._lines, self._held = np.full(n_columns, -1), 0
        self._lock = threading.Lock()  # The fits of several classes share a matrix.

    def including(self, columns: np.ndarray) -> tuple[Any, np.ndarray]:
        """The arrays of a matrix whose rows include these distinct columns, and where in it they are."""
        with self._lock:
            if len(missing := columns[self._lines[columns] < 0]):
                copied = self._copy(missing, len(columns))
                self._lines[copied] = self._held + np.arange(len(copied))
                self._held += len(copied)
            return self._arrays(), self._lines[columns]

    @abstractmethod
    def _copy(self, missing: np.ndarray, n_wanted: int) -> np.ndarray:
        """Append at least these columns, and return those that were."""

    @abstractmethod
    def _arrays(self) -> Any: ...


class DenseCopies(_Copies):
    def __init__(self, values: np.ndarray, shift: np.ndarray, dtype: Any) -> None:
        super().__init__(len(shift))
        self._values, self._shift, self._rows = values, shift, np.empty(values.shape[::-1], dtype)
        self.sizes = np.zeros(len(shift))  # The largest entry of each column that has been copied.

    def _copy(self, missing: np.ndarray, n_wanted: int) -> np.ndarray:
        out, shift = self._rows[self._held : self._held + len(missing)], self._shift[missing, None]
        step = max(BLOCK_ENTRIES // 4 // len(missing), 64)

        def gather(first: int) -> None:
            rows = slice(first, first + step)
            np.subtract(self._values[rows].T[missing], shift, out=out[:, rows], casting="same_kind")

        spread(gather, range(0, len(self._values), step))
        self.sizes[missing] = np.maximum(out.max(axis=1), -out.min(axis=1))
        return missing

    def _arrays(self) -> np.ndarray:
        return self._rows[: self._held]


class SparseCopies(_Copies):
    """As CSR. SciPy's transposition waits for memory at each entry, on one thread."""

    def __init__(self, storage: Any, n_columns: int, shares: list[tuple[int, int]], types: tuple) -> None:
        """`shares` are a range of rows for each thread, and `types` those of values, rows and positions."""
        from taut.matrix.sparse_steps import count_entries

        super().__init__(n_columns)
        self._storage, self._shares, index = storage, shares, types[2]
        self._counts = np.zeros((len(shares), n_columns), index)
        spread(lambda k: count_entries(storage, *shares[k], self._counts[k]), range(len(shares)))
        entries = int(storage.indptr[-1])
        self._data, self._rows = np.empty(entries, types[0]), np.empty(entries, types[1])
        self._indptr, self._searches = np.zeros(n_columns + 1, index), 0

    def _arrays(self) -> tuple:
        indptr = self._indptr[: self._held + 1]
        return self._data[: indptr[-1]], self._rows[: indptr[-1]], indptr

    def _copy(self, missing: np.ndarray, n_wanted: int) -> np.ndarray:
        from taut.matrix.sparse_steps import deal_entries

        self._searches += 1
        few = n_wanted < _MANY_COLUMNS and self._searches <= _MOST_SEARCHES
        columns = missing if few else np.flatnonzero(self._lines < 0)
        storage, shares, counts = self._storage, self._shares, self._counts[:, columns]
        indptr = self._indptr[self._held : self._held + len(columns) + 1]
        indptr[1:] = indptr[0] + counts.sum(axis=0).cumsum()
        wanted, places = np.zeros(len(self._lines), bool), np.empty_like(self._counts)
        wanted[columns], places[:, columns] = True, indptr[:-1] + counts.cumsum(axis=0) - counts
        spread(
            lambda k: deal_entries(storage, *shares[k], wanted, places[k], self._data, self._rows),
            range(len(shares)),
        )
        return columns
