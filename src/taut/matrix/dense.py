"""Dense X, in either order and any numeric type."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from taut.matrix.base import Block, Matrix, StoredBlock, read_only, relative, suit_singles
from taut.matrix.caching import cached_property
from taut.matrix.columns import DenseCopies, within_singles
from taut.matrix.parallel import spread, stop_if_cancelled, thread_count

# Up to this number of columns our own Gram kernel beats BLAS.
_NARROW = 800
# With no more columns than these, float32 gains nothing on small X, on large, and on large in Fortran order.
_DOUBLE_SMALL, _DOUBLE_ROWS, _DOUBLE_COLUMNS = 24, 48, 110


class SmallDense(Matrix):
    """X that fits in cache. One shifted copy, ones included, makes every product a single call."""

    def __init__(self, columns: np.ndarray, shift: np.ndarray, intercept: bool) -> None:
        """`columns` is Aᵀ."""
        super().__init__((columns.shape[1], len(shift)), shift, intercept, compiled=False)
        self.gram_is_double = self.n_columns <= _DOUBLE_SMALL
        self._columns = columns
        self._whole = SmallBlock(slice(0, self.n_rows), columns.T, ones=False)

    @classmethod
    def of(cls, values: np.ndarray, shift: np.ndarray, intercept: bool) -> "SmallDense":
        columns = np.empty((len(shift) + intercept, len(values)))
        np.subtract(values.T, shift[:, None], out=columns[: len(shift)])
        columns[len(shift) :] = 1.0
        return cls(columns, shift, intercept)

    def block(self, rows: slice) -> Block:
        return self._whole if rows == self._whole.rows else Block(rows, self._columns.T[rows], ones=False)

    def fold(self, task: Callable[[Block], Any], combine: Callable[[Any, Any], Any], block_rows: int) -> Any:
        stop_if_cancelled()
        return task(self._whole)

    @cached_property
    def scales(self) -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij->i", self._columns, self._columns) / self.n_rows)

    def take(self, rows: np.ndarray) -> Matrix:
        return SmallDense(self._columns.take(rows, axis=1), self.shift, self.intercept)

    def followed_by(self, others: Sequence[Any]) -> Matrix:
        return SmallDense(np.hstack([m._columns for m in (self, *others)]), self.shift, self.intercept)

    def take_columns(self, columns: np.ndarray) -> Matrix:
        kept = np.append(columns, self.n_columns) if self.intercept else columns
        return SmallDense(self._columns[kept], self.shift[columns], self.intercept)

    def by_columns(self, columns: np.ndarray) -> tuple[Any, np.ndarray]:
        return _as_rows(self._columns), columns

    def by_rows(self) -> Any:
        return self._storage

    @cached_property
    def _storage(self) -> Any:
        return _as_rows(self._columns[: self.n_columns].T)

    def gram_cost(self) -> float:
        return self.n_rows * (self.width**2 / (60 if self.gram_is_double else 130) + 0.6 * self.width + 5)


class SmallBlock(Block):
    def gram(self, weights: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
        if not suit_singles(scales) or self._singles is None:
            return super().gram(weights)
        columns, (shares, heaviest) = self._singles, relative(weights)
        if 2 * np.count_nonzero(shares) < len(shares):
            rows = np.flatnonzero(shares)
            columns, shares = columns.take(rows, axis=1), shares[rows]
        scaled = columns * np.sqrt(shares, dtype=np.float32)
        return np.multiply(scaled.dot(scaled.T), heaviest, dtype=np.float64)

    @cached_property
    def _singles(self) -> np.ndarray | None:
        """Aᵀ in float32, unless that overflows, as removed rows can make it."""
        columns = self.features.T.astype(np.float32)
        return columns if np.vdot(columns, columns) < 1e30 else None


class Dense(Matrix):
    """X read in place. Rows are converted and shifted as they are used."""

    def __init__(self, values: np.ndarray, shift: np.ndarray, intercept: bool) -> None:
        super().__init__(values.shape, shift, intercept, compiled=True)
        self.values = read_only(values)
        self.column_major = values.flags.f_contiguous and not values.flags.c_contiguous
        self.gram_is_double = self.n_columns <= (_DOUBLE_COLUMNS if self.column_major else _DOUBLE_ROWS)
        self.tile_rows = 1024 if self.column_major else 4 * min(max(8192 // (self.n_columns + 1), 2), 16)

    def block(self, rows: slice) -> Block:
        return _DenseBlock(self, rows, None)

    def take(self, rows: np.ndarray) -> Matrix:
        taken = np.empty((len(rows), self.n_columns), self.values.dtype)
        step = max(min(self.block_rows(), -(-len(rows) // thread_count())), 1)

        def gather(start: int) -> None:
            part = slice(start, start + step)
            if self.values.flags.c_contiguous:
                # Any mode but "raise" writes straight into `out`.
                self.values.take(rows[part], axis=0, out=taken[part], mode="clip")
            elif self.column_major:
                taken[part] = self.values.T.take(rows[part], axis=1, mode="clip").T
            else:
                taken[part] = self.values[rows[part]]

        spread(gather, range(0, len(rows), step))
        return Dense(taken, self.shift, self.intercept)

    def followed_by(self, others: Sequence[Any]) -> Matrix:
        return Dense(np.concatenate([m.values for m in (self, *others)]), self.shift, self.intercept)

    def take_columns(self, columns: np.ndarray) -> Matrix:
        if self.column_major:
            return Dense(self.values.T[columns].T, self.shift[columns], self.intercept)
        values = np.empty((self.n_rows, len(columns)), self.values.dtype)

        def gather(block: Block) -> tuple:
            self.values[block.rows].take(columns, axis=1, out=values[block.rows], mode="clip")
            return ()

        self.reduce(gather, self.sweep_rows() if self.values.flags.c_contiguous else None)
        return Dense(values, self.shift[columns], self.intercept)

    def by_columns(self, columns: np.ndarray) -> tuple[Any, np.ndarray]:
        rows, lines = self._single_copies.including(columns)
        if not within_singles(self._single_copies.sizes[columns]):
            rows, lines = self._double_copies.including(columns)
        return _as_rows(rows), lines

    @cached_property
    def _single_copies(self) -> DenseCopies:
        return DenseCopies(self.values, self.shift, np.float32)

    @cached_property
    def _double_copies(self) -> DenseCopies:
        return DenseCopies(self.values, self.shift, np.float64)

    def _scaled_band(self, columns: slice, factors: np.ndarray, single: bool) -> np.ndarray:
        band = np.empty_like(self.values[:, columns], np.float32 if single else np.float64)
        np.subtract(self.values[:, columns], self.shift[columns], out=band, casting="same_kind")
        return np.multiply(band, factors.astype(band.dtype), out=band)

    def gram_rows(self) -> int:
        return min(self.sweep_rows(), 1 << 15) if self.n_columns <= _NARROW else super().gram_rows()

    def by_rows(self) -> Any:
        return self._storage

    @cached_property
    def _storage(self) -> Any:
        from taut.matrix.accessors import DenseColumns, DenseRows

        if self.column_major:
            return DenseColumns(self.values.T, self.shift)
        return DenseRows(self.values, self.shift)


class _DenseBlock(StoredBlock):
    _matrix: Dense

    @property
    def features(self) -> np.ndarray:
        if self._features is None:
            matrix, values = self._matrix, self._matrix.values[self.rows]
            self._features = values - matrix.shift if matrix.shifted else np.asarray(values, np.float64)
        return self._features

    def gram_with(self, weights: np.ndarray, extra: np.ndarray) -> np.ndarray:
        if self._matrix.n_columns > _NARROW:
            return super().gram_with(weights, extra)
        return self._narrow_gram(weights, extra, np.float64)

    def gram(self, weights: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
        from taut.matrix.accessors import scale_rows

        matrix = self._matrix
        single = suit_singles(scales) and not matrix.gram_is_double
        dtype = np.float32 if single else np.float64
        shares, heaviest = relative(weights) if single else (weights, 1.0)
        if matrix.n_columns <= _NARROW:
            return heaviest * self._narrow_gram(shares, np.empty((0, self.n_rows)), dtype)
        rows = np.flatnonzero(shares)
        scaled = np.empty((len(rows), matrix.width), dtype)
        scale_rows(matrix.by_rows(), rows + self.rows.start, np.sqrt(shares[rows]), matrix.n_columns, scaled)
        gram = scaled.T @ scaled
        return np.multiply(gram, heaviest, dtype=np.float64) if single else gram

    def _narrow_gram(self, weights: np.ndarray, extra: np.ndarray, dtype: Any) -> np.ndarray:
        from taut.matrix.column_grams import column_gram
        from taut.matrix.grams import narrow_gram

        matrix = self._matrix
        arguments = (matrix.by_rows(), self.rows.start, weights, matrix.n_columns, np.array(extra, order="C"))
        tile_fits = matrix.column_major and matrix.n_columns <= 200 and dtype is np.float64
        by_columns = tile_fits and 2 * np.count_nonzero(weights) > len(weights)
        gram = column_gram(*arguments) if by_columns else narrow_gram(*arguments, dtype)
        if self.ones or not len(extra):
            return gram[: matrix.width + len(extra), : matrix.width + len(extra)]
        return np.delete(np.delete(gram, matrix.n_columns, 0), matrix.n_columns, 1)


def _as_rows(values: np.ndarray) -> Any:
    return Dense(np.ascontiguousarray(values), np.zeros(values.shape[1]), intercept=False).by_rows()
