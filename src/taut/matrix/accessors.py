"""Compiled access to each storage. Kernels written on these work with every one of them."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from taut.matrix.jit import inline, kernel, method, ordered_inline
from taut.matrix.lanes import LANES, LINE, load, prefetch, repeat, store, total

# scores(storage, start, w, z): z[i] = row (start + i) · w.   pull(storage, start, u, g): g += Σ u[i]·row.
scores, pull = method("scores"), method("pull")
# add_squares(storage, start, s, out): out += Σ s[i]·row².
add_squares = method("add_squares")
# For coordinate solvers. line(storage, i) bounds the positions of row i's entries, and
# entry(storage, i, position) gives one as (column, value). fetch(storage, i) asks the cache for a row.
line, entry, fetch = method("line"), method("entry"), method("fetch")
# locate(storage, i) asks it for what `fetch` will need to find that row.
locate = method("locate")
dot_row, add_row = method("dot_row"), method("add_row")
# For dense rows only. copy_rows(storage, rows, factors, out): out[t] = factors[t]·rows[t], with zeros or
# nothing beyond it. fetch_entry(storage, place) asks the cache for one entry, counted row by row.
copy_rows, fetch_entry = method("copy_rows"), method("fetch_entry")
# Entries ahead of a row that are asked for while it is read. The hardware alone gets a third of the speed.
_AHEAD, _SPARSE_AHEAD = 1024, 512
_FEW_ROWS = 8  # That are read side by side.


class DenseRows(NamedTuple):
    """C order, or any strides. Four rows go together, so that each load of w serves four products."""

    values: np.ndarray
    shift: np.ndarray

    def scores(self, start: int, w: np.ndarray, z: np.ndarray) -> None:
        last = len(z) - 1
        for i in range(0, len(z), 4):
            i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            x0, x1 = self.values[uint64(start + i)], self.values[uint64(start + i1)]
            x2, x3 = self.values[uint64(start + i2)], self.values[uint64(start + i3)]
            z0 = z1 = z2 = z3 = repeat(0.0)
            for j in range(0, len(x0), LANES):
                for ahead in range(0, 4 * LANES, LINE):
                    prefetch(x0, _AHEAD + 4 * j + ahead)
                centre, weight = load(self.shift, j), load(w, j)
                z0 += (load(x0, j) - centre) * weight
                z1 += (load(x1, j) - centre) * weight
                z2 += (load(x2, j) - centre) * weight
                z3 += (load(x3, j) - centre) * weight
            z[uint64(i3)], z[uint64(i2)], z[uint64(i1)], z[uint64(i)] = (
                total(z3),
                total(z2),
                total(z1),
                total(z0),
            )

    def pull(self, start: int, u: np.ndarray, g: np.ndarray) -> None:
        """The rows are in cache by now, so this is the time to ask for those that come next."""
        ahead = (start + len(u)) * len(self.shift)
        for j in range(0, len(self.shift), LANES):
            centre = load(self.shift, j)
            even = odd = repeat(0.0)
            for i in range(uint64(len(u))):
                prefetch(self.values, ahead + j * len(u) + LANES * np.int64(i))
                even, odd = odd, even + (load(self.values[uint64(start) + i], j) - centre) * repeat(u[i])
            store(g, j, load(g, j) + even + odd)

    def add_squares(self, start: int, s: np.ndarray, out: np.ndarray) -> None:
        for i in range(0, len(s), 2):
            other = min(i + 1, len(s) - 1)
            x0, x1 = self.values[uint64(start + i)], self.values[uint64(start + other)]
            s0, s1 = repeat(s[i]), repeat(s[other] * (other - i))
            for j in range(0, len(x0), LANES):
                for ahead in range(0, 2 * LANES, LINE):
                    prefetch(x0, _AHEAD + 2 * j + ahead)
                centre = load(self.shift, j)
                a, b = load(x0, j) - centre, load(x1, j) - centre
                store(out, j, load(out, j) + s0 * a * a + s1 * b * b)

    def dot_row(self, i: int, w: np.ndarray) -> float:
        row, score = self.values[uint64(i)], repeat(0.0)
        for j in range(0, len(row), LANES):
            score += (load(row, j) - load(self.shift, j)) * load(w[: len(row)], j)
        return total(score)

    def add_row(self, i: int, amount: float, w: np.ndarray) -> None:
        row = self.values[uint64(i)]
        for j in range(0, len(row), LANES):
            store(w, j, load(w, j) + (load(row, j) - load(self.shift, j)) * repeat(amount))

    def line(self, i: int) -> tuple[int, int]:
        return uint64(0), uint64(len(self.shift))

    def entry(self, i: int, position: int) -> tuple[int, float]:
        return position, self.values[i, position] - self.shift[position]

    def fetch(self, i: int) -> None:
        for j in range(0, min(len(self.shift), 512), LINE):
            prefetch(self.values[uint64(i)], j)

    def locate(self, i: int) -> None:
        pass

    def fetch_entry(self, place: int) -> None:
        prefetch(self.values, place)

    def copy_rows(self, rows: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
        for j in range(0, len(self.shift), LANES):
            centre = load(self.shift, j)
            for t in range(uint64(len(rows))):
                store(out[t], j, (load(self.values[uint64(rows[t])], j) - centre) * repeat(factors[t]))


class DenseColumns(NamedTuple):
    """Fortran order, held as its transpose. Four columns go together."""

    values: np.ndarray
    shift: np.ndarray

    def scores(self, start: int, w: np.ndarray, z: np.ndarray) -> None:
        shift, stop, whole = self.shift, start + len(z), len(self.shift) - len(self.shift) % 4
        for i in range(len(z)):
            z[i] = 0.0
        for j in range(0, whole, 4):
            x0, x1 = self.values[j, start:stop], self.values[j + 1, start:stop]
            x2, x3 = self.values[j + 2, start:stop], self.values[j + 3, start:stop]
            c0, c1, c2, c3 = shift[j], shift[j + 1], shift[j + 2], shift[j + 3]
            w0, w1, w2, w3 = w[j], w[j + 1], w[j + 2], w[j + 3]
            for i in range(len(z)):
                z[i] += (x0[i] - c0) * w0 + (x1[i] - c1) * w1 + (x2[i] - c2) * w2 + (x3[i] - c3) * w3
        for j in range(whole, len(shift)):
            x0, c0, w0 = self.values[j, start:stop], shift[j], w[j]
            for i in range(len(z)):
                z[i] += (x0[i] - c0) * w0

    def pull(self, start: int, u: np.ndarray, g: np.ndarray) -> None:
        for j in range(len(self.shift)):
            column, centre, pulled = self.values[j, start : start + len(u)], self.shift[j], 0.0
            for i in range(len(u)):
                pulled += (column[i] - centre) * u[i]
            g[j] += pulled

    def add_squares(self, start: int, s: np.ndarray, out: np.ndarray) -> None:
        for j in range(len(self.shift)):
            column, centre, squares = self.values[j, start : start + len(s)], self.shift[j], 0.0
            for i in range(len(s)):
                squares += s[i] * (column[i] - centre) * (column[i] - centre)
            out[j] += squares

    def dot_row(self, i: int, w: np.ndarray) -> float:
        score = 0.0
        for j in range(len(self.shift)):
            score += (self.values[j, uint64(i)] - self.shift[j]) * w[j]
        return score

    def add_row(self, i: int, amount: float, w: np.ndarray) -> None:
        for j in range(len(self.shift)):
            w[j] += amount * (self.values[j, uint64(i)] - self.shift[j])

    def line(self, i: int) -> tuple[int, int]:
        return uint64(0), uint64(len(self.shift))

    def entry(self, i: int, position: int) -> tuple[int, float]:
        return position, self.values[position, i] - self.shift[position]

    def fetch(self, i: int) -> None:
        prefetch(self.values[i % len(self.shift)], i)

    def locate(self, i: int) -> None:
        pass

    def fetch_entry(self, place: int) -> None:
        pass

    def copy_rows(self, rows: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
        for j in range(uint64(len(self.shift))):
            column, centre = self.values[j], self.shift[j]
            for t in range(uint64(len(rows))):
                prefetch(column, rows[t] + len(rows))
                out[t, j] = (column[uint64(rows[t])] - centre) * factors[t]


class SparseRows(NamedTuple):
    """CSR. Unsigned indices spare Numba its check for negative ones."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray

    def scores(self, start: int, w: np.ndarray, z: np.ndarray) -> None:
        for i in range(len(z)):
            z[i] = _sparse_dot(self, start + i, w, _SPARSE_AHEAD)

    def pull(self, start: int, u: np.ndarray, g: np.ndarray) -> None:
        for i in range(len(u)):
            if u[i] != 0.0:
                _sparse_add(self, start + i, u[i], g, _SPARSE_AHEAD, False)

    def add_squares(self, start: int, s: np.ndarray, out: np.ndarray) -> None:
        for i in range(len(s)):
            _sparse_add(self, start + i, s[i], out, _SPARSE_AHEAD, True)

    def dot_row(self, i: int, w: np.ndarray) -> float:
        return _sparse_dot(self, i, w, 0)

    def add_row(self, i: int, amount: float, w: np.ndarray) -> None:
        _sparse_add(self, i, amount, w, 0, False)

    def line(self, i: int) -> tuple[int, int]:
        return uint64(self.indptr[i]), uint64(self.indptr[i + 1])

    def entry(self, i: int, position: int) -> tuple[int, float]:
        return self.indices[position], np.float64(self.data[position])

    def fetch(self, i: int) -> None:
        start = np.int64(self.indptr[i])
        for position in range(start, min(np.int64(self.indptr[i + 1]), start + _AHEAD) + LINE, 2 * LINE):
            prefetch(self.data, position)
            prefetch(self.data, position + LINE)
            prefetch(self.indices, position)

    def locate(self, i: int) -> None:
        prefetch(self.indptr, i)


@inline
def _four_entries(storage: SparseRows, position: int, ahead: int) -> tuple:
    """Taken one by one, they would be left to the processor's gather instruction, which is slower."""
    if ahead:
        prefetch(storage.data, np.int64(position) + ahead)
        prefetch(storage.indices, np.int64(position) + ahead)
    return (
        entry(storage, 0, position),
        entry(storage, 0, position + uint64(1)),
        entry(storage, 0, position + uint64(2)),
        entry(storage, 0, position + uint64(3)),
    )


@ordered_inline
def _sparse_dot(storage: SparseRows, i: int, w: np.ndarray, ahead: int) -> float:
    position, stop = line(storage, i)
    z0 = z1 = z2 = z3 = 0.0
    while position + uint64(4) <= stop:
        (j0, x0), (j1, x1), (j2, x2), (j3, x3) = _four_entries(storage, position, ahead)
        z0, z1, z2, z3 = z0 + x0 * w[j0], z1 + x1 * w[j1], z2 + x2 * w[j2], z3 + x3 * w[j3]
        position += uint64(4)
    for rest in range(position, stop):
        j, x = entry(storage, i, rest)
        z0 += x * w[j]
    return (z0 + z1) + (z2 + z3)


@inline
def _sparse_add(storage: SparseRows, i: int, amount: float, w: np.ndarray, ahead: int, squared: bool) -> None:
    position, stop = line(storage, i)
    while position + uint64(4) <= stop:
        (j0, x0), (j1, x1), (j2, x2), (j3, x3) = _four_entries(storage, position, ahead)
        if squared:
            x0, x1, x2, x3 = x0 * x0, x1 * x1, x2 * x2, x3 * x3
        w[j0] += amount * x0
        w[j1] += amount * x1
        w[j2] += amount * x2
        w[j3] += amount * x3
        position += uint64(4)
    for rest in range(position, stop):
        j, x = entry(storage, i, rest)
        w[j] += amount * x * x if squared else amount * x


@kernel
def pull_rows(storage: Any, start: int, u: np.ndarray, g: np.ndarray, tile: int) -> None:
    for first in range(0, len(u), tile):
        pull(storage, start + first, u[first : first + tile], g)


@kernel
def score_rows(storage: Any, start: int, w: np.ndarray, z: np.ndarray) -> None:
    scores(storage, start, w, z)


@kernel
def scale_rows(storage: Any, rows: np.ndarray, by_row: np.ndarray, n_columns: int, out: np.ndarray) -> None:
    """Gather, centre, scale and round dense rows in one sweep. A spare last column is the intercept's."""
    for first in range(0, len(rows), _FEW_ROWS):
        some = slice(first, first + _FEW_ROWS)
        copy_rows(storage, rows[some], by_row[some], out[some])
    for k in range(len(rows)):
        out[k, n_columns:] = by_row[k]


@kernel
def square_rows(storage: Any, start: int, weights: np.ndarray, out: np.ndarray) -> None:
    """Add each column's weighted sum of squares."""
    add_squares(storage, start, weights, out)


@kernel
def row_norms(storage: Any, start: int, by_column: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        first, stop = line(storage, start + i)
        norm = 0.0
        for position in range(first, stop):
            j, value = entry(storage, start + i, position)
            norm += value * value * by_column[j]
        out[i] = norm


@inline
def add_weighted(storage: Any, i: int, amount: float, weights: np.ndarray, out: np.ndarray) -> None:
    """`add_row`, with a weight for each entry."""
    start, stop = line(storage, i)
    for position in range(start, stop):
        j, value = entry(storage, i, position)
        out[j] += amount * value * weights[j]
