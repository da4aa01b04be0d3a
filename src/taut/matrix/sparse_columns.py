"""Copies of the columns of sparse rows, made as they are first wanted."""

import threading
from typing import Any

import numpy as np

from taut.matrix.parallel import spread
from taut.matrix.sparse_steps import count_entries, deal_entries

# Each search for more columns reads all the indices. So all are copied after this many searches, or at once
# when so many columns are wanted that latecomers are sure to follow.
_MOST_SEARCHES, _MANY_COLUMNS = 4, 1000


class ColumnCopies:
    """An L1 fit uses few columns, and SciPy's transposition waits for memory at each entry, on one thread."""

    def __init__(self, storage: Any, n_columns: int, shares: list[tuple[int, int]], types: tuple) -> None:
        """`shares` are a range of rows for each thread, and `types` those of values, rows and positions."""
        self._storage, self._shares, index = storage, shares, types[2]
        self._counts = np.zeros((len(shares), n_columns), index)
        spread(lambda k: count_entries(storage, *shares[k], self._counts[k]), range(len(shares)))
        entries = int(storage.indptr[-1])  # Room that is never written takes no memory.
        self._data, self._rows = np.empty(entries, types[0]), np.empty(entries, types[1])
        self._indptr, self._lines = np.zeros(n_columns + 1, index), np.full(n_columns, -1)
        self._held = self._searches = 0
        self._lock = threading.Lock()  # The fits of several classes share a matrix.

    def including(self, columns: np.ndarray) -> tuple[tuple, np.ndarray]:
        """The arrays of a CSR matrix whose rows include these distinct columns, and where in it they are."""
        with self._lock:
            if len(missing := columns[self._lines[columns] < 0]):
                self._searches += 1
                few = len(columns) < _MANY_COLUMNS and self._searches <= _MOST_SEARCHES
                self._copy(missing if few else np.flatnonzero(self._lines < 0))
            indptr = self._indptr[: self._held + 1]
            return (self._data[: indptr[-1]], self._rows[: indptr[-1]], indptr), self._lines[columns]

    def _copy(self, columns: np.ndarray) -> None:
        storage, shares, counts = self._storage, self._shares, self._counts[:, columns]
        indptr = self._indptr[self._held : self._held + len(columns) + 1]
        indptr[1:] = indptr[0] + counts.sum(axis=0).cumsum()
        wanted, places = np.zeros(len(self._lines), bool), np.empty_like(self._counts)
        wanted[columns], places[:, columns] = True, indptr[:-1] + counts.cumsum(axis=0) - counts
        spread(
            lambda k: deal_entries(storage, *shares[k], wanted, places[k], self._data, self._rows),
            range(len(shares)),
        )
        self._lines[columns] = self._held + np.arange(len(columns))
        self._held += len(columns)
