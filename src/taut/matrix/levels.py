"""A run of sparse columns in which no row has two entries, as the levels of a category are.

Their Gram matrix is diagonal, so a Newton system is only as large as the other columns make it.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from taut.matrix.csr import with_data
from taut.matrix.sparse import Sparse

_FEWEST_LEVELS, _MOST_OTHERS = 200, 2000


class Levels(NamedTuple):
    run: slice
    others: np.ndarray  # The remaining columns, with the intercept's.
    order: np.ndarray  # The rows, level by level, so that products read them in turn.
    rest: Sparse  # Their entries in the remaining columns.
    members: csr_array  # Levels × rows in that order.

    @classmethod
    def of(cls, matrix: Sparse, likely: range) -> "Levels | None":
        """None unless all rows bear out most of the `likely` run."""
        values, first, last, n_columns = matrix.values, likely.start, likely.stop, matrix.n_columns
        part = values[:, first:last]
        rows = np.arange(matrix.n_rows).repeat(lengths := np.diff(part.indptr))
        start, stop = _narrowed(0, last - first, part.indices, rows)
        if stop - start < last - first:
            part, first, last = part[:, start:stop], first + start, first + stop
            lengths = np.diff(part.indptr)
        if not _is_long(last - first, n_columns) or lengths.max() > 1:
            return None
        others, members = np.r_[:first, last : matrix.width], part.T.tocsr()
        order = np.append(members.indices, np.flatnonzero(lengths == 0))
        members.indices = np.arange(members.nnz, dtype=members.indices.dtype)
        rest = matrix.take_columns(others[others < n_columns]).take(order)
        return cls(slice(first, last), others, order, rest, members)

    def products(self, weights: np.ndarray) -> tuple[np.ndarray, Sparse, np.ndarray]:
        """The three blocks of Aᵀ diag(weights) A: the levels' diagonal, levels × others, and the others'."""
        members, rest, weights = self.members, self.rest, weights[self.order]
        weighted, ones = with_data(members, members.data * weights[: members.nnz]), np.ones(len(weights))
        mixed = weighted @ rest.values
        if rest.intercept:
            mixed = hstack([mixed, csr_array((weighted @ ones)[:, None])], format="csr")
        diagonal = with_data(members, weighted.data * members.data) @ ones
        return diagonal, Sparse(mixed, np.zeros(rest.width), False, rest.compiled), rest.gram(weights)


def likely_run(n_columns: int, columns: np.ndarray, rows: np.ndarray) -> range:
    """The run that the entries of some rows suggest, if it is most of the columns; else an empty one."""
    run = range(*_narrowed(0, n_columns, columns, rows))
    return run if _is_long(len(run), n_columns) else range(0)


def _is_long(count: int, n_columns: int) -> bool:
    return count >= max(_FEWEST_LEVELS, n_columns // 2, n_columns - _MOST_OTHERS)


def _narrowed(first: int, last: int, columns: np.ndarray, rows: np.ndarray) -> tuple[int, int]:
    """The range of columns about the middle that has no two neighbours among these entries of a row."""
    together, middle = rows[1:] == rows[:-1], (first + last) // 2
    low, high = columns[:-1][together].astype(np.intp), columns[1:][together].astype(np.intp)
    low, high = np.minimum(low, high), np.maximum(low, high)
    first, last = low[high <= middle].max(initial=first - 1) + 1, high[low >= middle].min(initial=last)
    inside, lower = (low >= first) & (high < last), low - first < last - high
    return int(low[inside & lower].max(initial=first - 1)) + 1, int(high[inside & ~lower].min(initial=last))
