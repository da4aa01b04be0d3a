"""Compiled access to each storage. Kernels written on these work with every one of them."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.core import cgutils
from numba.extending import intrinsic

from taut.matrix.jit import inline, kernel, method

# scores(storage, start, w, z): z[i] = row (start + i) · w.   pull(storage, start, u, g): g += Σ u[i]·row.
scores, pull = method("scores"), method("pull")
# For coordinate solvers. line(storage, i) bounds the positions of row i's entries, and
# entry(storage, i, position) gives one as (column, value). fetch(storage, i) asks the cache for a row.
line, entry, fetch = method("line"), method("entry"), method("fetch")


@intrinsic
def prefetch(_context: Any, array: Any, index: Any) -> Any:
    """Start loading array[index] into the cache. An index out of bounds is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # Read, keep close, data cache.
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] + [cgutils.int32_t] * 3)
        hint = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(hint, [address, *flags])
        return context.get_dummy_value()

    return types.void(array, index), generate


class DenseRows(NamedTuple):
    """C order. Four rows go together, so that each load of w or g serves four products."""

    values: np.ndarray
    shift: np.ndarray

    def scores(self, start: int, w: np.ndarray, z: np.ndarray) -> None:
        shift, last = self.shift, len(z) - 1
        for i in range(0, len(z), 4):
            i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            x0, x1 = self.values[start + i], self.values[start + i1]
            x2, x3 = self.values[start + i2], self.values[start + i3]
            z0 = z1 = z2 = z3 = 0.0
            for j in range(len(shift)):
                z0 += (x0[j] - shift[j]) * w[j]
                z1 += (x1[j] - shift[j]) * w[j]
                z2 += (x2[j] - shift[j]) * w[j]
                z3 += (x3[j] - shift[j]) * w[j]
            z[i3], z[i2], z[i1], z[i] = z3, z2, z1, z0

    def pull(self, start: int, u: np.ndarray, g: np.ndarray) -> None:
        shift, whole = self.shift, len(u) - len(u) % 4
        for i in range(0, whole, 4):
            x0, x1 = self.values[start + i], self.values[start + i + 1]
            x2, x3 = self.values[start + i + 2], self.values[start + i + 3]
            u0, u1, u2, u3 = u[i], u[i + 1], u[i + 2], u[i + 3]
            for j in range(len(shift)):
                c = shift[j]
                g[j] += u0 * (x0[j] - c) + u1 * (x1[j] - c) + u2 * (x2[j] - c) + u3 * (x3[j] - c)
        for i in range(whole, len(u)):
            for j in range(len(shift)):
                g[j] += u[i] * (self.values[start + i, j] - shift[j])

    def line(self, i: int) -> tuple[int, int]:
        return uint64(0), uint64(len(self.shift))

    def entry(self, i: int, position: int) -> tuple[int, float]:
        return position, self.values[i, position] - self.shift[position]

    def fetch(self, i: int) -> None:
        prefetch(self.values[i], 0)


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
            column, centre, total = self.values[j, start : start + len(u)], self.shift[j], 0.0
            for i in range(len(u)):
                total += (column[i] - centre) * u[i]
            g[j] += total

    def line(self, i: int) -> tuple[int, int]:
        return uint64(0), uint64(len(self.shift))

    def entry(self, i: int, position: int) -> tuple[int, float]:
        return position, self.values[position, i] - self.shift[position]

    def fetch(self, i: int) -> None:
        prefetch(self.values[0], i)


class SparseRows(NamedTuple):
    """CSR. Unsigned indices spare Numba its check for negative ones."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray

    def scores(self, start: int, w: np.ndarray, z: np.ndarray) -> None:
        for i in range(len(z)):
            z[i] = dot_row(self, start + i, w)

    def pull(self, start: int, u: np.ndarray, g: np.ndarray) -> None:
        for i in range(len(u)):
            if u[i] != 0.0:
                add_row(self, start + i, u[i], g)

    def line(self, i: int) -> tuple[int, int]:
        return uint64(self.indptr[i]), uint64(self.indptr[i + 1])

    def entry(self, i: int, position: int) -> tuple[int, float]:
        return self.indices[position], self.data[position]

    def fetch(self, i: int) -> None:
        start = np.int64(self.indptr[i])
        for position in range(start, min(np.int64(self.indptr[i + 1]), start + 256), 8):
            prefetch(self.data, position)
            prefetch(self.indices, position)


@inline
def dot_row(storage: Any, i: int, w: np.ndarray) -> float:
    total = 0.0
    start, stop = line(storage, i)
    for position in range(start, stop):
        j, value = entry(storage, i, position)
        total += value * w[j]
    return total


@inline
def add_row(storage: Any, i: int, amount: float, w: np.ndarray) -> None:
    start, stop = line(storage, i)
    for position in range(start, stop):
        j, value = entry(storage, i, position)
        w[j] += amount * value


@kernel
def score_rows(storage: Any, start: int, w: np.ndarray, z: np.ndarray) -> None:
    scores(storage, start, w, z)


@kernel
def scale_rows(
    storage: Any, rows: np.ndarray, by_row: np.ndarray, by_column: np.ndarray, out: np.ndarray
) -> None:
    """Gather, centre, scale and round dense rows in one sweep. A spare last column is the intercept's."""
    for k in range(len(rows)):
        i, factor, target = rows[k], by_row[k], out[k]
        start, stop = line(storage, i)
        target[len(target) - 1] = factor * by_column[len(target) - 1]
        for position in range(start, stop):
            j, value = entry(storage, i, position)
            target[j] = value * by_column[j] * factor


@kernel
def square_rows(storage: Any, start: int, weights: np.ndarray, out: np.ndarray) -> None:
    """Each column's weighted sum of squares."""
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(len(weights)):
        weight = weights[i]
        first, stop = line(storage, start + i)
        for position in range(first, stop):
            j, value = entry(storage, start + i, position)
            out[j] += weight * value * value


@kernel
def has_repeats(storage: Any, n_rows: int, n_columns: int) -> bool:
    last_seen, found = np.full(n_columns, -1), False
    for i in range(n_rows):
        start, stop = line(storage, i)
        for position in range(start, stop):
            j, _ = entry(storage, i, position)
            found |= last_seen[j] == i
            last_seen[j] = i
    return found
