"""Compiled sweeps for a joint loss under an L1 penalty, which move all of a column's classes at once.

One at a time they would read the column again for each class, and crawl: a common word is in use in most
classes, and moving those together changes the loss very little.

A row's parabola is Σ bend·(change − level)²/2 over the classes. For softmax the level is the mean change,
weighted by the bends, and for a `pinned` loss it is the change in the row's own class.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from taut.matrix.accessors import entry, line
from taut.matrix.jit import inline, lean_kernel, ordered_inline
from taut.matrix.lanes import LANES, add_to, load, repeat, store, total
from taut.solvers.lasso_steps import OVERSHOOT, Schedule, caution, minimiser

_MOST_TURNS = 8
# The curvature that moving classes together is given, as a share of what each has. It outweighs rounding.
_LEAST_TOGETHER = 1e-8

ROW = np.dtype(
    [
        ("level", float),
        ("excess", float),  # Σ bend·(change − level), which the own class of a pinned loss takes up.
        ("total", float),  # Of the bends.
        ("share", float),  # Its inverse, or 0 if the loss is pinned.
        ("own", np.int64),
    ],
    align=True,
)


class Classes(NamedTuple):
    """`OneOutput` for some entries of θ, column by column. Values are in multiples of `unit`."""

    start: np.ndarray
    x: np.ndarray
    slope: np.ndarray
    l1: np.ndarray
    l2: np.ndarray
    classes: np.ndarray
    firsts: np.ndarray  # Each column's first entry.
    corners: np.ndarray  # Where its square of `curvatures` begins.
    curvatures: np.ndarray
    centres: np.ndarray  # Entries × intercepts.
    drift: np.ndarray
    bends: np.ndarray  # Rows × classes, in whole lanes.
    changes: np.ndarray  # In the scores. They all but cancel the level, so they need float64.
    rows: np.ndarray  # Of ROW.
    pinned: bool
    scratch: np.ndarray  # Classes × classes, likewise.
    unit: float

    def visit(self, storage: Any, j: int, c: int) -> float:
        first, last = self.firsts[c], self.firsts[c + 1]
        by_class, slopes, before = self.scratch[0], self.scratch[1], self.scratch[2]
        _pull(self, storage, j, self.classes[first:last], by_class)
        for a in range(first, last):
            slope = self.slope[a] + self.l2[a] * (self.x[a] - self.start[a]) + by_class[self.classes[a]]
            for k in range(len(self.drift)):
                slope -= self.centres[a, k] * self.drift[k]
            slopes[a - first], before[a - first] = slope, self.x[a]
        start, stop = line(storage, j)
        gain = _settle(self, c, slopes, min(_MOST_TURNS, 1 + np.int64(stop - start) // (last - first + 1)))
        if gain > 0.0:
            _overshoot(self.x[first:last], before)
            for k in range(len(by_class)):
                by_class[k] = 0.0
            for a in range(first, last):
                change = by_class[self.classes[a]] = self.x[a] - before[a - first]
                for k in range(len(self.drift)):
                    self.drift[k] += change * self.centres[a, k]
            _push(self, storage, j, by_class)
        return gain * self.unit


@inline
def _pull(model: Classes, storage: Any, j: int, classes: np.ndarray, out: np.ndarray) -> None:
    """What the changes so far add to a column's slopes, in the lanes that hold these classes."""
    start, stop = line(storage, j)
    for a in range(len(classes)):
        if a == 0 or classes[a] // LANES > classes[a - 1] // LANES:
            slopes, lane = repeat(0.0), classes[a] // LANES * LANES
            for position in range(start, stop):
                i, value = entry(storage, j, position)
                apart = load(model.changes[i], lane) - repeat(model.rows[i].level)
                slopes += load(model.bends[i], lane) * repeat(value) * apart
            store(out, lane, slopes)
    for position in range(start, stop if model.pinned else start):
        i, value = entry(storage, j, position)
        out[uint64(model.rows[i].own)] -= value * model.rows[i].excess


@inline
def _push(model: Classes, storage: Any, j: int, steps: np.ndarray) -> None:
    start, stop = line(storage, j)
    for lane in range(0, len(steps), LANES):
        step = load(steps, lane)
        for position in range(start, stop if total(step * step) else start):
            i, value = entry(storage, j, position)
            row, change = model.rows[i], step * repeat(value)
            add_to(model.changes[i], lane, change)
            bent = total(load(model.bends[i], lane) * change)
            if model.pinned:
                row.excess += bent
            else:
                row.level += bent * row.share
    for position in range(start, stop if model.pinned else start):
        i, value = entry(storage, j, position)
        row = model.rows[i]
        row.level += value * steps[uint64(row.own)]
        row.excess -= value * steps[uint64(row.own)] * row.total


@ordered_inline
def _settle(model: Classes, c: int, slopes: np.ndarray, turns: int) -> float:
    """Move a column's entries singly, then its non-zeros together, and so on. Returns the gain."""
    first, size = model.firsts[c], model.firsts[c + 1] - model.firsts[c]
    x, l1, square = model.x[first:], model.l1[first:], model.curvatures[model.corners[c] :]
    whole = 0.0
    for _ in range(turns if size > 1 else 1):
        gain, used = 0.0, 0
        for a in range(size):
            moved = minimiser(x[a], slopes[a], square[a * size + a], l1[a])
            gain += square[a * size + a] * (moved - x[a]) ** 2
            _move(x, slopes, square[a * size : (a + 1) * size], a, moved)
            used += moved != 0.0
        if used > 1:
            slope = curvature = 0.0
            for a in range(size):
                for b in range(size if x[a] else 0):
                    curvature += square[a * size + b] * ((x[b] != 0.0) + _LEAST_TOGETHER * (a == b))
                slope += slopes[a] + l1[a] * np.sign(x[a]) if x[a] else 0.0
            change = -slope / curvature if curvature > 0.0 else 0.0
            for a in range(size):  # It ends where the first reaches zero.
                change = -x[a] if x[a] * (x[a] + change) < 0.0 else change
            for a in range(size):
                _move(x, slopes, square[a * size : (a + 1) * size], a, x[a] + change if x[a] else 0.0)
            gain += curvature * change * change
        whole += gain
        if gain <= 0.01 * whole:
            break
    return whole


@inline
def _move(x: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray, a: int, moved: float) -> None:
    change, x[a] = moved - x[a], moved
    for b in range(len(curvatures) if change else 0):
        slopes[b] += change * curvatures[b]


@inline
def _overshoot(x: np.ndarray, before: np.ndarray) -> None:
    for a in range(len(x)):
        further = x[a] + OVERSHOOT * (x[a] - before[a])
        clear = x[a] * before[a] > 0.0 and x[a] * further > 0.0
        if x[a] != before[a] and not clear:
            return
    for a in range(len(x)):
        x[a] += OVERSHOOT * (x[a] - before[a])


@lean_kernel
def measure_classes(storage: Any, model: Classes, schedule: Schedule, wariness: float) -> None:
    """Fill `centres` with the curvature shared with each class's intercept."""
    squares = model.scratch
    for c, j in enumerate(schedule.lines):
        (start, stop), first, size = line(storage, j), model.firsts[c], model.firsts[c + 1] - model.firsts[c]
        classes, sums = model.classes[first : first + size], model.centres[first : first + size]
        cubes, length = 0.0, 1e-300
        for a in range(size):
            for k in range(squares.shape[1]):
                squares[a, k] = 0.0
        for position in range(start, stop):
            i, value = entry(storage, j, position)
            row, bends = model.rows[i], model.bends[i]
            cubes, length = cubes + abs(value) * value * value, length + value * value
            for a in range(uint64(size)):
                k = uint64(classes[a])
                bend = value * bends[k]
                share = value * (row.own == k) if model.pinned else bend * row.share
                for lane in range(0, len(bends) if share else 0, LANES):
                    linked = load(bends, lane) * repeat(-share)
                    add_to(sums[a], lane, linked), add_to(squares[a], lane, linked * repeat(value))
                sums[a, k] += bend
                squares[a, k] += bend * value
                if model.pinned:
                    sums[a, uint64(row.own)] -= bend - share * row.total
                    squares[a, uint64(row.own)] -= (bend - share * row.total) * value
        for a in range(size):
            at = first + a
            model.l2[at] += caution(
                model.x[at], model.slope[at], squares[a, classes[a]], model.l1[at], wariness * cubes / length
            )
            for b in range(size):
                model.curvatures[model.corners[c] + a * size + b] = squares[a, classes[b]]
        lanes = min(size, squares.shape[1] // LANES)
        schedule.costs[c] = 30.0 + 2.0 * lanes * (stop - start) + size * size


@lean_kernel
def eliminate_intercepts(model: Classes) -> None:
    for c in range(len(model.firsts) - 1):
        first, size = model.firsts[c], model.firsts[c + 1] - model.firsts[c]
        for a in range(size):
            for b in range(size):
                place, shared = model.corners[c] + a * size + b, 0.0
                for k in range(len(model.drift)):
                    shared += model.centres[first + a, k] * model.centres[first + b, k]
                own = model.curvatures[place]
                model.curvatures[place] = (
                    max(own - shared, 1e-9 * own) + model.l2[first + a] if a == b else own - shared
                )
