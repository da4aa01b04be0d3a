"""The rows' parabolas of a joint loss, in two layouts: one for sparse columns and one for dense.

A row's parabola is Σ bend·(change − level)²/2 over the classes. For softmax the level is the mean change,
weighted by the bends, and for a pinned loss it is the change in the row's own class. That class then takes
up the excess, Σ bend·(change − level). Changes all but cancel the level, so they are in float64.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from taut.matrix.accessors import add_row, add_weighted, entry, line
from taut.matrix.grams import whole_registers
from taut.matrix.jit import method
from taut.matrix.lanes import LANES, add_to, load, repeat, store, total

# pull(rows, storage, j, classes, out) gives what the changes so far add to these classes' slopes in column j.
# push(rows, storage, j, steps) changes the column's coefficients by a step for each class.
pull, push = method("pull"), method("push")
# link(rows, storage, j, classes, sums, squares) adds up, for each of `classes`, its curvature with other
# classes, times the column's values and times their squares. It returns a visit's cost for each value.
link = method("link")

_ROW = np.dtype(
    [("level", float), ("excess", float), ("total", float), ("share", float), ("own", np.int64)], align=True
)


def lay_out(bends: np.ndarray, own: np.ndarray, pinned: bool, sparse: bool) -> tuple[Any, np.ndarray]:
    """From classes × rows. Also returns the curvature that each two classes' intercepts share, negated."""
    (count, n_rows), totals = bends.shape, bends.sum(axis=0)
    shares = 0.0 if pinned else 1.0 / (totals + 1e-200)
    blend = (np.arange(count)[:, None] == own) * 1.0 if pinned else shares * bends
    links = blend @ bends.T
    links = (links + links.T) * (1.0 - np.eye(count)) * (1.0 if pinned else 0.5)
    if not sparse:
        spare = bends - blend * totals
        return ByClass(bends, blend, spare, np.zeros(bends.shape), *np.zeros((2, n_rows))), links
    by_row, rows = np.zeros((n_rows, whole_registers(count)), np.float32), np.zeros(n_rows, _ROW)
    by_row[:, :count] = bends.T
    rows["own"], rows["total"] = own, by_row.sum(axis=1, dtype=np.float64)
    rows["share"] = 0.0 if pinned else 1.0 / (rows["total"] + 1e-200)
    return ByRow(by_row, np.zeros(by_row.shape), rows, pinned), links


class ByClass(NamedTuple):
    """Classes × rows, so that a dense column is read a register of rows at a time."""

    bends: np.ndarray
    blend: np.ndarray  # What a change adds to the level.
    spare: np.ndarray  # What it adds to the excess.
    changes: np.ndarray
    level: np.ndarray
    excess: np.ndarray

    def moving(self) -> tuple[np.ndarray, ...]:
        return self.changes, self.level, self.excess

    def value(self) -> float:
        apart = self.changes - self.level
        return 0.5 * float(np.vdot(self.bends * apart, apart))

    def pull(self, storage: Any, j: int, classes: np.ndarray, out: np.ndarray) -> None:
        for k in classes:
            bends, blend, changes, slope = self.bends[k], self.blend[k], self.changes[k], 0.0
            for i in range(uint64(len(bends))):
                force = bends[i] * (changes[i] - self.level[i]) - blend[i] * self.excess[i]
                slope += entry(storage, j, i)[1] * force
            out[k] = slope

    def push(self, storage: Any, j: int, steps: np.ndarray) -> None:
        for k in range(len(self.bends)):
            step = steps[k]
            if step != 0.0:
                add_row(storage, j, step, self.changes[k])
                add_weighted(storage, j, step, self.blend[k], self.level)
                add_weighted(storage, j, step, self.spare[k], self.excess)

    def link(self, storage: Any, j: int, classes: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> float:
        """It leaves `sums` to `sums_of`, and fills only the `squares` among these classes."""
        for a, k in enumerate(classes):
            bends, own_blend = self.bends[k], self.blend[k]
            for b, m in enumerate(classes[: a + 1]):
                blend, spare, linked = self.blend[m], self.spare[m], 0.0
                for i in range(uint64(len(bends))):
                    value = entry(storage, j, i)[1]
                    linked += value * value * (bends[i] * ((m == k) - blend[i]) - own_blend[i] * spare[i])
                squares[a, m] = squares[b, k] = linked
        return 0.5 * len(classes)

    def sums_of(self, columns: np.ndarray, k: int) -> np.ndarray:
        """`link`'s for one class in many columns, as one product, since they are needed for every class."""
        links = -self.bends[k] * self.blend - self.blend[k] * self.spare
        links[k] += self.bends[k]
        return columns @ links.T


class ByRow(NamedTuple):
    """Rows × classes, so that an entry of a sparse column finds its classes in one line of the cache."""

    bends: np.ndarray
    changes: np.ndarray
    rows: np.ndarray  # With the total of the bends, and a share that is its inverse or, if pinned, 0.
    pinned: bool

    def moving(self) -> tuple[np.ndarray, ...]:
        return self.changes, self.rows["level"], self.rows["excess"]

    def value(self) -> float:
        apart = self.changes - self.rows["level"][:, None]
        return 0.5 * float(np.vdot(self.bends * apart, apart))

    def pull(self, storage: Any, j: int, classes: np.ndarray, out: np.ndarray) -> None:
        start, stop = line(storage, j)
        for a in range(len(classes)):
            if a == 0 or classes[a] // LANES > classes[a - 1] // LANES:
                slopes, lane = repeat(0.0), classes[a] // LANES * LANES
                for position in range(start, stop):
                    i, value = entry(storage, j, position)
                    apart = load(self.changes[i], lane) - repeat(self.rows[i].level)
                    slopes += load(self.bends[i], lane) * repeat(value) * apart
                store(out, lane, slopes)
        for position in range(start, stop if self.pinned else start):
            i, value = entry(storage, j, position)
            out[uint64(self.rows[i].own)] -= value * self.rows[i].excess

    def push(self, storage: Any, j: int, steps: np.ndarray) -> None:
        start, stop = line(storage, j)
        for lane in range(0, len(steps), LANES):
            step = load(steps, lane)
            for position in range(start, stop if total(step * step) else start):
                i, value = entry(storage, j, position)
                row, change = self.rows[i], step * repeat(value)
                add_to(self.changes[i], lane, change)
                bent = total(load(self.bends[i], lane) * change)
                if self.pinned:
                    row.excess += bent
                else:
                    row.level += bent * row.share
        for position in range(start, stop if self.pinned else start):
            i, value = entry(storage, j, position)
            row = self.rows[i]
            row.level += value * steps[uint64(row.own)]
            row.excess -= value * steps[uint64(row.own)] * row.total

    def link(self, storage: Any, j: int, classes: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> float:
        start, stop = line(storage, j)
        for position in range(start, stop):
            i, value = entry(storage, j, position)
            row, bends = self.rows[i], self.bends[i]
            for a in range(uint64(len(classes))):
                k = uint64(classes[a])
                bend = value * bends[k]
                share = value * (row.own == k) if self.pinned else bend * row.share
                for lane in range(0, len(bends) if share else 0, LANES):
                    linked = load(bends, lane) * repeat(-share)
                    add_to(sums[a], lane, linked), add_to(squares[a], lane, linked * repeat(value))
                sums[a, k] += bend
                squares[a, k] += bend * value
                if self.pinned:
                    sums[a, uint64(row.own)] -= bend - share * row.total
                    squares[a, uint64(row.own)] -= (bend - share * row.total) * value
        return 2.0 * min(len(classes), squares.shape[1] // LANES)
