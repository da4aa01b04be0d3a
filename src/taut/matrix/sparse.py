"""Sparse X, held by rows."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import coo_array, csr_array, vstack

from taut.matrix.base import Block, Matrix, StoredBlock, far_centres, relative, suit_singles
from taut.matrix.caching import cached_property
from taut.matrix.columns import SparseCopies, within_singles
from taut.matrix.csr import entries_of, storage_of, views_of, with_data
from taut.matrix.parallel import spread, thread_count

if TYPE_CHECKING:
    from taut.matrix.levels import Levels

# Shifting a sparse matrix copies it, so only columns that would lose many digits are shifted.
_FAR_SPREADS = 100.0
# Nanoseconds for one product of two stored entries in SciPy's sparse Gram matrix; compiled, an eighth of it.
_PAIR_COST = 3.0
_MOST_CROWDED = 250
_FEW_COLUMNS = 10_000


class Sparse(Matrix):
    sparse = True
    _given_by_columns = False

    def __init__(self, values: csr_array, shift: np.ndarray, intercept: bool, compiled: bool) -> None:
        """`values` is already shifted."""
        super().__init__(values.shape, shift, intercept, compiled)
        self.values = values
        self.entries = int(values.indptr[-1])
        self.gram_is_double = not (self.n_rows and self.gram_densely)
        self._views: dict[tuple[int, int], tuple[Any, Any]] = {}

    @classmethod
    def of(cls, X: Any, probe_rows: np.ndarray | None, compiled: bool) -> "Sparse":
        """Wrap any SciPy matrix. `probe_rows` show which columns to shift; None means no intercept."""
        values = _as_rows(X, compiled)
        shift = np.zeros(values.shape[1])
        if probe_rows is not None:
            data, columns, owners = entries_of(values, probe_rows)
            is_filled = 2 * np.bincount(columns) > len(probe_rows)
            filled, kept = np.flatnonzero(is_filled), is_filled[columns]
            probe = np.zeros((len(probe_rows), len(filled)))
            probe[owners[kept], filled.searchsorted(columns[kept])] = data[kept]
            centres = far_centres(probe, _FAR_SPREADS)
            # An indicator that is mostly 1 loses nothing where it is.
            shift[filled] = np.where(centres == 1.0, 0.0, centres)
        matrix = cls(_shifted(values, shift), shift, probe_rows is not None, compiled)
        if X.format == "csc" and X.dtype == values.dtype and X.nnz == values.nnz and not shift.any():
            matrix._transpose, matrix._given_by_columns = csr_array(X.T), True
        return matrix

    def block(self, rows: slice) -> Block:
        return _SparseBlock(self, rows, None)

    def views(self, rows: slice) -> tuple[Any, Any]:
        """Some rows and their transpose, for SciPy. Compiled loops have no need of them."""
        key = (rows.start, rows.stop)
        if key not in self._views:
            self._views[key] = views_of(self.values, rows)
        return self._views[key]

    def take(self, rows: np.ndarray) -> "Sparse":
        return Sparse(self.values[rows], self.shift, self.intercept, self.compiled)

    def followed_by(self, others: Sequence[Any]) -> Matrix:
        values = vstack([m.values for m in (self, *others)], format="csr")
        return Sparse(values, self.shift, self.intercept, self.compiled)

    def take_columns(self, columns: np.ndarray) -> "Sparse":
        values = self._transpose[columns].T.tocsr() if self._given_by_columns else self.values[:, columns]
        return Sparse(values, self.shift[columns], self.intercept, self.compiled)

    @property
    def _probe_step(self) -> int:
        """Between the rows that stand for all: they hold 5,000 to 20,000 entries."""
        return max(self.entries // 20_000, min(self.entries // 5000, 16)) + 1

    @cached_property
    def _probe(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return entries_of(self.values, np.arange(0, self.n_rows, self._probe_step))

    @cached_property
    def crowded(self) -> np.ndarray | None:
        met, n_probed = self._probe[1], len(range(0, self.n_rows, self._probe_step))
        counts = np.bincount(met, minlength=self.n_columns)
        columns = np.flatnonzero(counts > 0.003 * n_probed)
        columns = np.sort(columns[np.argsort(-counts[columns], kind="stable")[:_MOST_CROWDED]])
        return columns if counts[columns].sum() > 0.7 * len(met) else None

    @cached_property
    def likely_levels(self) -> range:
        from taut.matrix.levels import likely_run

        return likely_run(self.n_columns, *self._probe[1:])

    @cached_property
    def levels(self) -> "Levels | None":
        from taut.matrix.levels import Levels

        return Levels.of(self, self.likely_levels) if self.likely_levels else None

    @property
    def _has_rare_columns(self) -> bool:
        return self.n_columns >= max(self.entries // 10, _FEW_COLUMNS)

    @cached_property
    def condensed(self) -> tuple[np.ndarray, Matrix, Any] | None:
        if not (self.compiled and self._has_rare_columns):
            return None
        from taut.matrix.sparse_steps import count_up_to_two, merge_lone

        storage, index, counts = self.by_rows(), self.values.indptr.dtype, np.zeros(self.n_columns, np.uint8)
        count_up_to_two(storage.indices[: self.entries], counts)
        lone, used = (counts == 1) & (self.shift == 0.0), int(np.count_nonzero(counts))
        if 4 * (np.count_nonzero(lone) - self.n_rows) <= used:
            return None
        rows = np.empty(self.entries), np.empty(self.entries, index), np.zeros(self.n_rows + 1, index)
        shares, (old, new, columns) = np.empty(used), np.empty((3, used), index)
        width = merge_lone(storage, np.negative(lone, dtype=index), rows, (shares, old, new), columns)
        columns = columns[:width]
        matrix = Sparse(csr_array(rows, (self.n_rows, width)), self.shift[columns], self.intercept, True)
        matrix.occupied = matrix.condensed = None
        return columns, matrix, coo_array((shares, (old, new)), (self.n_columns, width))

    @cached_property
    def occupied(self) -> tuple[np.ndarray, Matrix] | None:
        if not self._has_rare_columns:
            return None
        values = self.values
        columns, indices = self._renumbered()
        if not 0 < len(columns) < 0.75 * self.n_columns:
            return None
        narrow = csr_array((values.data[: self.entries], indices, values.indptr), (self.n_rows, len(columns)))
        matrix = Sparse(narrow, self.shift[columns], self.intercept, self.compiled)
        matrix.occupied = None
        return columns, matrix

    def _renumbered(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns that have entries, and each entry's place among them.

        In the order of first use, a row's rare columns lie together and the common ones share the cache.
        """
        indices = self.values.indices[: self.entries]
        ranks = np.zeros(self.n_columns, indices.dtype)
        if not self.compiled:
            ranks[indices] = 1
            return np.flatnonzero(ranks), (ranks.cumsum(dtype=ranks.dtype) - 1)[indices]
        from taut.matrix.sparse_steps import renumber

        columns, places = np.empty(self.n_columns + 1, np.intp), np.empty_like(indices)
        return columns[: renumber(self.by_rows().indices[: self.entries], ranks, columns, places)], places

    def _shares(self) -> list[tuple[int, int]]:
        """A range of rows for each thread."""
        count = min(thread_count(), self.entries // max(4 * self.n_columns, 1 << 17) + 1)
        return list(pairwise(self.n_rows * share // count for share in range(count + 1)))

    def by_columns(self, columns: np.ndarray) -> tuple[Any, np.ndarray]:
        if self.compiled and not self._given_by_columns:
            arrays, lines = self._compact_copies.including(columns)
            return storage_of(*arrays), lines
        return storage_of(self._transpose.data, self._transpose.indices, self._transpose.indptr), columns

    @cached_property
    def _compact_copies(self) -> SparseCopies:
        value = np.float32 if within_singles(self.scales[self.scales > 0.0]) else self.values.dtype
        return self._copies(value, np.uint16 if self.n_rows <= 1 << 16 else self.values.indptr.dtype)

    def _copies(self, value: Any, row: Any) -> SparseCopies:
        return SparseCopies(
            self.by_rows(), self.n_columns, self._shares(), (value, row, self.values.indptr.dtype)
        )

    @cached_property
    def _transpose(self) -> csr_array:
        if not self.compiled:
            return self.values.T.tocsr()
        copies = self._copies(self.values.dtype, self.values.indptr.dtype)
        return csr_array(copies.including(np.arange(self.n_columns))[0], (self.n_columns, self.n_rows))

    def by_rows(self) -> Any:
        return self._storage

    @cached_property
    def _storage(self) -> Any:
        return storage_of(self.values.data, self.values.indices, self.values.indptr)

    def usual_sizes(self, rows: np.ndarray | None) -> np.ndarray:
        """Geometric means. A column that is not met may be far larger than the rest, within limits."""
        data, columns, _ = self._probe if rows is None else entries_of(self.values, rows[:: self._probe_step])
        filled = data != 0
        columns, logs = columns[filled].astype(np.intp), np.log(np.abs(data[filled]), dtype=np.float64)
        # Each column is known by one of its entries, which spares a sort.
        stand_ins = np.empty(self.n_columns, np.intp)
        stand_ins[columns] = np.arange(len(columns))
        places = stand_ins[columns]
        sizes = np.full(self.width, 1e4 * np.exp(logs.mean()) if len(logs) else np.inf)
        sizes[columns] = np.exp(np.bincount(places, logs)[places] / np.bincount(places)[places])
        sizes[self.n_columns :] = 1.0
        return sizes

    def row_norms(self, by_column: np.ndarray) -> np.ndarray:
        if self.compiled and (by_column == by_column[0]).all():
            return by_column[0] * self._square_lengths
        return super().row_norms(by_column)

    @cached_property
    def _square_lengths(self) -> np.ndarray:
        from taut.matrix.sparse_steps import square_lengths

        lengths = np.empty(self.n_rows)
        spread(lambda rows: square_lengths(self.by_rows(), *rows, lengths), self._shares())
        return lengths

    def row_products(self, by_column: np.ndarray, single: bool = False) -> np.ndarray:
        # With many rows SciPy's products would soon cost what compiling does.
        compiled = self.compiled or self.n_rows > 1000
        columns = Sparse(self._transpose, np.zeros(self.n_rows), False, compiled)
        return columns.reduce(lambda block: (block.gram(by_column[block.rows]),), self.n_columns)[0]

    def block_rows(self, per_row: int = 0) -> int:
        # Each block returns a whole gradient, so it must hold several entries for each column.
        return max(
            super().block_rows(per_row), min(16 * self.width * self.n_rows // (self.entries + 1), 1 << 16)
        )

    def gram_rows(self) -> int:
        return super().gram_rows() if self.gram_densely else max(self.block_rows(), self.width**2 // 256)

    @cached_property
    def gram_densely(self) -> bool:
        return self._dense_gram_cost() < self._sparse_gram_cost()

    def gram_cost(self) -> float:
        return min(self._dense_gram_cost(), self._sparse_gram_cost())

    def _dense_gram_cost(self) -> float:
        return self.n_rows * (self.width**2 / 100 + 2 * self.width)

    def _sparse_gram_cost(self) -> float:
        return self.pairs_cost() + 3 * self.width**2

    def pairs_cost(self) -> float:
        return _PAIR_COST / (8 if self.compiled else 1) * self.entries * (self.entries / self.n_rows + 5)

    def pass_cost(self, outputs: int) -> float:
        return self.entries * (1.0 + 0.6 * outputs)


class _SparseBlock(StoredBlock):
    _matrix: Sparse

    @property
    def features(self) -> Any:
        return self._matrix.views(self.rows)[0]

    def _multiply(self, weights: np.ndarray) -> np.ndarray:
        return (self.features @ weights.T).T

    def _multiply_transposed(self, multipliers: np.ndarray) -> np.ndarray:
        return (self._matrix.views(self.rows)[1] @ multipliers.T).T

    @cached_property
    def _squared(self) -> Block:
        squared = with_data(self.features, np.square(self.features.data, dtype=np.float64))
        return Block(self.rows, squared, self.ones)

    def gram(self, weights: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
        if (matrix := self._matrix).compiled and not matrix.gram_densely:
            from taut.matrix.grams import sparse_gram

            gram = np.zeros((matrix.n_columns + 1,) * 2)  # NumPy, unlike Numba, asks for huge pages.
            sparse_gram(matrix.by_rows(), self.rows.start, weights, gram)
            return gram[: matrix.width, : matrix.width]
        single = matrix.gram_densely and suit_singles(scales)
        shares, heaviest = relative(weights) if single else (weights, 1.0)
        features = self.features if shares.all() else self.features[np.flatnonzero(shares)]
        data = features.data * np.repeat(np.sqrt(shares[shares != 0.0]), np.diff(features.indptr))
        shape = (features.shape[0], features.shape[1] + self.ones)
        scaled = csr_array(
            (data.astype(np.float32) if single else data, features.indices, features.indptr), shape
        )
        if matrix.gram_densely:
            dense = scaled.toarray()
            gram = np.multiply(dense.T @ dense, heaviest, dtype=np.float64)
        else:
            gram = (scaled.T.tocsr() @ scaled).toarray()
        if self.ones:
            gram[-1] = gram[:, -1] = self.pull(weights[None])[0]
        return gram


def stored_form(X: Any, shift: np.ndarray) -> csr_array:
    """The `values` of a compiled `Sparse` with this shift. They share X's arrays where they can."""
    return _shifted(_as_rows(X, compiled=True), shift)


def _as_rows(X: Any, compiled: bool) -> csr_array:
    dtype = np.float32 if compiled and X.dtype == np.float32 else np.float64  # Kernels widen as they read.
    values = csr_array(X.tocsr(), dtype=dtype)
    canonical = (X if X.format == "csr" else values).has_canonical_format
    return values if canonical else _without_repeats(values, compiled)


def _shifted(values: csr_array, shift: np.ndarray) -> csr_array:
    if not shift.any():
        return values
    return values - csr_array(np.ones((values.shape[0], 1))) @ csr_array(shift[None])


def _without_repeats(values: csr_array, compiled: bool) -> csr_array:
    """Repeated entries mean their sum, which their squares would not respect."""
    if compiled:  # Rows are often merely unsorted, and sorting them would cost more than many fits.
        from taut.matrix.sparse_steps import has_repeats

        matrix = Sparse(values, np.zeros(0), False, True)
        if not any(
            spread(lambda rows: has_repeats(matrix.by_rows(), *rows, matrix.n_columns), matrix._shares())
        ):
            return values
    values = values.copy()
    values.sum_duplicates()
    return values
