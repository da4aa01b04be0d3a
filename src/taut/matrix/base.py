"""What every storage offers: blocks of rows, and one reduction over them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from operator import iadd
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.matrix.caching import cached_property
from taut.matrix.parallel import spread, stop_if_cancelled, thread_count

if TYPE_CHECKING:
    from taut.matrix.levels import Levels

# Entries in a block that NumPy works on: large enough to hide Python, small enough to stay in cache.
BLOCK_ENTRIES = 1 << 18
# Below this, waking a second thread costs more than it saves.
_SHARED_ENTRIES = 1 << 18
_USUAL_ROWS = 32

# glibc keeps freed memory for reuse only up to twice the largest block freed so far. Without this one, which
# is never touched, a fit of a few megabytes spends up to half of its time on fresh pages.
np.empty(16 << 20, np.uint8)


class Block:
    """Consecutive rows of A = [X − shift, 1]. Scores and multipliers hold one output a row, K × rows."""

    def __init__(self, rows: slice, features: Any, ones: bool) -> None:
        self.rows, self.n_rows = rows, rows.stop - rows.start
        self.ones = ones  # Whether the intercept's column is still to be added to `features`.
        self._features = features

    @property
    def features(self) -> Any:
        """The shifted rows in float64, as a NumPy or a SciPy array."""
        return self._features

    def scores(self, theta: np.ndarray) -> np.ndarray:
        """θAᵀ."""
        if not self.ones:
            return np.ascontiguousarray(self._multiply(theta))
        return np.add(self._multiply(theta[:, :-1]), theta[:, -1:], order="C")

    def pull(self, multipliers: np.ndarray) -> np.ndarray:
        """uA, the gradient in θ of a function whose gradient in the scores is u."""
        pulled = self._multiply_transposed(multipliers)
        return np.column_stack([pulled, multipliers.sum(axis=1)]) if self.ones else pulled

    def _multiply(self, weights: np.ndarray) -> np.ndarray:
        return weights @ self.features.T

    def _multiply_transposed(self, multipliers: np.ndarray) -> np.ndarray:
        return multipliers @ self.features

    def squares(self, weights: np.ndarray) -> np.ndarray:
        """The diagonal of Aᵀ diag(w) A for each row w of `weights`."""
        return self._squared.pull(weights)

    @cached_property
    def _squared(self) -> "Block":
        return Block(self.rows, self.features * self.features, self.ones)

    def design(self, rows: Any = None) -> np.ndarray:
        """A itself or some of its rows, dense."""
        features = self.features if rows is None else self.features[rows]
        features = features if isinstance(features, np.ndarray) else features.astype(np.float64).toarray()
        return np.column_stack([features, np.ones(len(features))]) if self.ones else features

    def gram(self, weights: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
        """Aᵀ diag(weights) A. Given the columns' `scales`, products may be taken in float32."""
        if weights[0] == weights[-1] and weights.min() == weights.max():
            design = self.design()
            return design.T @ design * weights[0]
        rows = None if 2 * np.count_nonzero(weights) > len(weights) else np.flatnonzero(weights)
        scaled = self.design(rows).T * np.sqrt(weights if rows is None else weights[rows])
        return scaled @ scaled.T

    def gram_with(self, weights: np.ndarray, extra: np.ndarray) -> np.ndarray:
        """`gram`, as if the rows of `extra` were further columns."""
        weighted = extra * weights
        mixed = self.pull(weighted)
        return np.block([[self.gram(weights), mixed.T], [mixed, weighted @ extra.T]])


class Matrix(ABC):
    """X as solvers see it: A = [X − shift, 1], without the ones if there is no intercept.

    X is never modified. `shift` is zero except in columns far from zero, whose variation would be lost
    to rounding if they were centred after multiplying.
    """

    sparse = False
    gram_is_double = True  # Whether `gram` keeps to float64 even when it need not.
    tile_rows = 64  # Rows that the compiled pass scores before it pulls them, while they are in cache.

    def __init__(self, shape: tuple[int, ...], shift: np.ndarray, intercept: bool, compiled: bool) -> None:
        self.n_rows, self.n_columns = shape
        self.shift = shift
        self.shifted = bool(np.count_nonzero(shift))
        self.intercept = intercept
        self.width = self.n_columns + intercept
        self.entries = self.n_rows * self.n_columns
        self.compiled = compiled  # Whether X is large enough to repay loading Numba.

    @abstractmethod
    def block(self, rows: slice) -> Block: ...

    @abstractmethod
    def take(self, rows: np.ndarray) -> "Matrix":
        """A copy of some rows, with the same shift."""

    @abstractmethod
    def followed_by(self, others: Sequence[Any]) -> "Matrix":
        """A copy with the rows of other matrices of its kind and shift."""

    @abstractmethod
    def take_columns(self, columns: np.ndarray) -> "Matrix":
        """A copy of some of X's columns, with the same intercept."""

    @abstractmethod
    def by_columns(self, columns: np.ndarray) -> tuple[Any, np.ndarray]:
        """A storage whose rows include these columns of X − shift, and where in it they are."""

    @abstractmethod
    def by_rows(self) -> Any:
        """The storage as `accessors` reads it."""

    def block_rows(self, per_row: int = 0) -> int:
        """Rows to a block, for work that also holds `per_row` numbers for each row."""
        return max(BLOCK_ENTRIES // (self.entries // self.n_rows + per_row + 1), 16)

    def reduce(self, task: Callable[[Block], tuple], block_rows: int | None = None) -> tuple:
        """Apply `task` to each block and add the results, term by term and in a fixed order."""
        return self.fold(task, _add, block_rows or self.block_rows(8))

    def fold(self, task: Callable[[Block], Any], combine: Callable[[Any, Any], Any], block_rows: int) -> Any:
        """`reduce` with another way to combine two results."""
        n_rows = self.n_rows
        if n_rows <= block_rows and self.entries < _SHARED_ENTRIES:
            stop_if_cancelled()
            return task(self.block(slice(0, n_rows)))
        shares = min(
            thread_count(), n_rows, max(self.entries * 2 // _SHARED_ENTRIES, n_rows // block_rows, 1)
        )

        def fold_share(share: int) -> Any:
            first, last = n_rows * share // shares, n_rows * (share + 1) // shares
            total = None
            for start in range(first, last, block_rows):
                stop_if_cancelled()
                part = task(self.block(slice(start, min(start + block_rows, last))))
                total = part if total is None else combine(total, part)
            return total

        total, *others = spread(fold_share, range(shares))
        for other in others:
            total = combine(total, other)
        return total

    def scores(self, theta: np.ndarray) -> np.ndarray:
        """θAᵀ for all rows at once, for solvers that keep a value for each row."""
        scores = np.empty((len(theta), self.n_rows))

        def fill(block: Block) -> tuple:
            scores[:, block.rows] = block.scores(theta)
            return ()

        self.reduce(fill, self.block_rows(len(theta)))
        return scores

    def pull(self, multipliers: np.ndarray) -> np.ndarray:
        return self.reduce(lambda block: (block.pull(multipliers[:, block.rows]),))[0]

    def gram(self, weights: np.ndarray) -> np.ndarray:
        return self.reduce(lambda block: (block.gram(weights[block.rows]),), self.gram_rows())[0]

    @cached_property
    def likely_levels(self) -> range:
        """The columns that a few rows suggest are the levels of one category, if they are the majority."""
        return range(0)

    @cached_property
    def levels(self) -> "Levels | None":
        """Those of them that are, which takes a copy of X."""
        return None

    @cached_property
    def crowded(self) -> np.ndarray | None:
        """If a few of very many columns hold most of the entries, those columns."""
        return None

    @property
    def occupied(self) -> tuple[np.ndarray, "Matrix"] | None:
        """If many columns are empty, as hashed features leave them, the others and their matrix."""
        return None

    @property
    def condensed(self) -> tuple[np.ndarray, "Matrix", Any] | None:
        """If many columns have one entry, as rare words do, the matrix X·basis that has one for each row's.

        With it come a column of X for each of its own, and the orthonormal basis.
        """
        return None

    @cached_property
    def scales(self) -> np.ndarray:
        """Each column's root mean square."""
        (squares,) = self.reduce(
            lambda block: (block.squares(np.ones((1, block.n_rows))),), self.sweep_rows(18)
        )
        return np.sqrt(squares[0] / self.n_rows)

    @cached_property
    def usual_sizes_of_all(self) -> np.ndarray:
        return self.usual_sizes(None)

    def usual_sizes(self, rows: np.ndarray | None) -> np.ndarray:
        """The median size of each column's non-zeros, among a few of `rows`; else infinity."""
        count = self.n_rows if rows is None else len(rows)
        few = np.arange(0, count, count // _USUAL_ROWS + 1)
        few = few if rows is None else rows[few]
        part = (
            self.take(few).block(slice(0, len(few))) if self.compiled else self.block(slice(0, self.n_rows))
        )
        sizes = np.sort(np.abs(part.design(None if self.compiled else few)), axis=0)
        zeros = (sizes == 0.0).sum(axis=0)
        medians = sizes[(zeros + len(few) - 1) // 2, np.arange(self.width)]
        return np.where(medians > 0.0, medians, np.inf)

    def row_norms(self, by_column: np.ndarray) -> np.ndarray:
        """The diagonal of `row_products`."""
        norms = np.empty(self.n_rows)

        def fill(block: Block) -> tuple:
            if self.compiled:
                from taut.matrix.accessors import row_norms

                row_norms(self.by_rows(), block.rows.start, by_column, norms[block.rows])
            else:
                features = block.features[:, : self.n_columns]
                norms[block.rows] = (features * features) @ by_column
            return ()

        self.reduce(fill, self.sweep_rows())
        return norms

    def row_products(self, by_column: np.ndarray, single: bool = False) -> np.ndarray:
        """(X − shift) diag(by_column) (X − shift)ᵀ. `single` permits float32."""
        roots, count = (
            np.sqrt(by_column),
            -(-self.n_columns // max(_product_depth(self.n_rows), BLOCK_ENTRIES * 16 // self.n_rows)),
        )
        shares = min(thread_count(), self.entries // _SHARED_ENTRIES + 1)
        edges = np.linspace(0, self.n_columns, -(-count // shares) * shares + 1).astype(int)

        def products(share: int) -> np.ndarray:
            total: Any = None
            for first, last in list(pairwise(edges))[share::shares]:
                stop_if_cancelled()
                band = self._scaled_band(slice(first, last), roots[first:last], single)
                total = band @ band.T if total is None else np.add(total, band @ band.T, out=total)
            return total

        return reduce(iadd, spread(products, range(shares)))

    def _scaled_band(self, columns: slice, factors: np.ndarray, single: bool) -> np.ndarray:
        return self.block(slice(0, self.n_rows)).features[:, columns] * factors

    def sweep_rows(self, log_most: int = 30) -> int:
        """Rows to a block for a compiled loop: a few milliseconds' worth, so that Ctrl-C is heard."""
        if not self.compiled:
            return self.block_rows()
        return min((self.n_rows << 24) // (self.entries + 1) + 1, 1 << log_most)

    def dense_rows(self) -> int:
        """Rows to a block for products of dense copies, which need depth to run at full speed."""
        return max(BLOCK_ENTRIES // (self.width + 16), 512)

    def gram_rows(self) -> int:
        return max(self.dense_rows(), _product_depth(self.width))

    def gram_cost(self) -> float:
        """Rough nanoseconds for a Gram matrix. Only ratios of costs matter: they steer the solvers."""
        return self.n_rows * (self.width**2 / 200 + 0.6 * self.width + 5)

    def pass_cost(self, outputs: int) -> float:
        """Rough nanoseconds for the scores and the gradient."""
        return self.entries * (0.3 + 0.05 * outputs)


class StoredBlock(Block):
    """Rows left where they are. With one output, compiled loops spare them NumPy's copies."""

    def __init__(self, matrix: Matrix, rows: slice, features: Any) -> None:
        super().__init__(rows, features, matrix.intercept)
        self._matrix = matrix

    def scores(self, theta: np.ndarray) -> np.ndarray:
        if len(theta) > 1 or not self._matrix.compiled:
            return super().scores(theta)
        from taut.matrix.accessors import score_rows

        scores = np.empty((1, self.n_rows))
        score_rows(self._matrix.by_rows(), self.rows.start, np.array(theta[0]), scores[0])
        if self.ones:
            scores += theta[0, -1]
        return scores

    def pull(self, multipliers: np.ndarray) -> np.ndarray:
        matrix = self._matrix
        if len(multipliers) > 1 or not matrix.compiled:
            return super().pull(multipliers)
        from taut.matrix.accessors import pull_rows

        pulled, u = np.zeros((1, matrix.width)), np.array(multipliers[0], np.float64)
        pull_rows(matrix.by_rows(), self.rows.start, u, pulled[0, : matrix.n_columns], matrix.tile_rows)
        pulled[0, matrix.n_columns :] = u.sum()
        return pulled

    def squares(self, weights: np.ndarray) -> np.ndarray:
        if len(weights) > 1 or not self._matrix.compiled:
            return super().squares(weights)
        from taut.matrix.accessors import square_rows

        squares = np.zeros((1, self._matrix.width))
        squares[0, self._matrix.n_columns :] = weights.sum()
        square_rows(self._matrix.by_rows(), self.rows.start, weights[0], squares[0, : self._matrix.n_columns])
        return squares


def _product_depth(order: int) -> int:
    """Deep enough to repay writing a whole square, but of about a second at most, so that Ctrl-C is heard."""
    return max(min(2 * order, 4096, int(8e10 / (order**2 + 1))), 512)


def _add(left: tuple, right: tuple) -> tuple:
    return tuple(a + b for a, b in zip(left, right, strict=True))


def suit_singles(scales: np.ndarray | None) -> bool:
    """Whether the products of columns with these scales are well within float32's range."""
    return scales is not None and bool(((scales < 1e12) & ((scales > 1e-8) | (scales == 0.0))).all())


def relative(weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights as shares of the largest, and that. The lightest would make slow, subnormal products."""
    heaviest = float(weights.max()) or 1.0
    shares = weights / heaviest
    return shares * (shares > 1e-16), heaviest


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that compiles to one signature, whether or not the user's array is writable."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def far_centres(probe: np.ndarray, spreads: float) -> np.ndarray:
    """Each column's median where that is more than `spreads` interquartile ranges from zero, else 0.

    A median is one of the column's own values, so a constant column becomes exactly zero.
    """
    ordered = np.sort(probe, axis=0).astype(np.float64, copy=False)
    count = len(ordered)
    median = ordered[count // 2]
    return np.where(np.abs(median) > spreads * (ordered[3 * count // 4] - ordered[count // 4]), median, 0.0)
