"""Dense X, in either order and any numeric type."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from taut.matrix.base import Block, Matrix, StoredBlock, read_only
from taut.matrix.caching import cached_property
from taut.matrix.parallel import spread, stop_if_cancelled, thread_count

# Up to these numbers of columns our own Gram kernel, in float64, beats BLAS in float32 and in float64.
_NARROW_SINGLE, _NARROW = 110, 400


class SmallDense(Matrix):
    """X that fits in cache. One shifted copy, ones included, makes every product a single call."""

    def __init__(self, values: np.ndarray, shift: np.ndarray, intercept: bool) -> None:
        super().__init__(values.shape, shift, intercept, compiled=False)
        self._values = values
        transposed = np.empty((self.width, self.n_rows))
        np.subtract(values.T, shift[:, None], out=transposed[: self.n_columns])
        transposed[self.n_columns :] = 1.0
        self._design = transposed.T
        self._whole = Block(slice(0, self.n_rows), self._design, ones=False)

    def block(self, rows: slice) -> Block:
        return self._whole if rows == self._whole.rows else Block(rows, self._design[rows], ones=False)

    def fold(self, task: Callable[[Block], Any], combine: Callable[[Any, Any], Any], block_rows: int) -> Any:
        stop_if_cancelled()
        return task(self._whole)

    def take(self, rows: np.ndarray) -> Matrix:
        return SmallDense(self._values[rows], self.shift, self.intercept)

    def followed_by(self, others: Sequence[Any]) -> Matrix:
        return SmallDense(np.concatenate([m._values for m in (self, *others)]), self.shift, self.intercept)

    def take_columns(self, columns: np.ndarray) -> Matrix:
        return SmallDense(self._values[:, columns], self.shift[columns], self.intercept)

    def by_columns(self, columns: np.ndarray) -> tuple[Any, np.ndarray]:
        return _as_rows(self._design.T), columns

    def by_rows(self) -> Any:
        return Dense(self._values, self.shift, self.intercept).by_rows()


class Dense(Matrix):
    """X read in place. Rows are converted and shifted as they are used."""

    def __init__(self, values: np.ndarray, shift: np.ndarray, intercept: bool) -> None:
        super().__init__(values.shape, shift, intercept, compiled=True)
        self.values = read_only(values)
        self.gram_is_double = self.n_columns <= _NARROW_SINGLE
        self.column_major = values.flags.f_contiguous and not values.flags.c_contiguous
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
        taken, shift = np.empty((len(columns), self.n_rows)), self.shift[columns, None]

        def gather(block: Block) -> tuple:
            np.subtract(self.values[block.rows].T[columns], shift, out=taken[:, block.rows])
            return ()

        self.reduce(gather, max(self.block_rows(), 1024 if self.column_major else 64))
        return _as_rows(taken), np.arange(len(columns))

    def _scaled_band(self, columns: slice, factors: np.ndarray, single: bool) -> np.ndarray:
        band = np.empty_like(self.values[:, columns], np.float32 if single else np.float64)
        np.subtract(self.values[:, columns], self.shift[columns], out=band, casting="same_kind")
        return np.multiply(band, factors.astype(band.dtype), out=band)

    def gram_rows(self) -> int:
        return min(self.sweep_rows(), 1 << 15) if self.gram_is_double else super().gram_rows()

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
        matrix = self._matrix
        if matrix.n_columns > _NARROW:
            return super().gram_with(weights, extra)
        from taut.matrix.column_grams import column_gram
        from taut.matrix.grams import narrow_gram

        tile_fits = matrix.column_major and matrix.n_columns <= _NARROW // 2
        by_columns = tile_fits and 2 * np.count_nonzero(weights) > len(weights)
        gram = (column_gram if by_columns else narrow_gram)(
            matrix.by_rows(), self.rows.start, weights, matrix.n_columns, np.array(extra, order="C")
        )
        if self.ones or not len(extra):
            return gram[: matrix.width + len(extra), : matrix.width + len(extra)]
        return np.delete(np.delete(gram, matrix.n_columns, 0), matrix.n_columns, 1)

    def gram(self, weights: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
        from taut.matrix.accessors import scale_rows

        matrix = self._matrix
        if matrix.n_columns <= (_NARROW if scales is None else _NARROW_SINGLE):
            return self.gram_with(weights, np.empty((0, self.n_rows)))
        rows = np.flatnonzero(weights)
        by_row, by_column = np.sqrt(weights[rows]), np.ones(matrix.width)
        if scales is not None and len(rows):  # Brings the products within float32's range.
            by_column = np.where(scales > 0.0, scales, 1.0) * by_row.max()
        scaled = np.empty((len(rows), matrix.width), np.float64 if scales is None else np.float32)
        scale_rows(
            matrix.by_rows(), rows + self.rows.start, by_row, 1.0 / by_column, matrix.n_columns, scaled
        )
        gram = scaled.T @ scaled
        if scales is not None:
            gram = gram * by_column
            gram *= by_column[:, None]
        return gram


def _as_rows(values: np.ndarray) -> Any:
    return Dense(np.ascontiguousarray(values), np.zeros(values.shape[1]), intercept=False).by_rows()
