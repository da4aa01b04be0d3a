"""Compiled sweeps for a joint loss under an L1 penalty, which move all of a column's classes at once.

One at a time they would read the column again for each class, and crawl: a common word is in use in most
classes, and moving those together changes the loss very little.
"""

from typing import Any, NamedTuple

import numpy as np

from taut.matrix.accessors import entry, line
from taut.matrix.jit import inline, lean_kernel, ordered_inline
from taut.solvers.class_rows import link, pull, push
from taut.solvers.lasso_steps import OVERSHOOT, Schedule, caution, minimiser

_MOST_TURNS = 8
# The curvature that moving classes together is given, as a share of what each has. It outweighs rounding.
_LEAST_TOGETHER = 1e-8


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
    rows: Any  # In a layout of `class_rows`.
    scratch: np.ndarray  # Classes × classes, in whole lanes.
    unit: float

    def visit(self, storage: Any, j: int, c: int) -> float:
        first, last = self.firsts[c], self.firsts[c + 1]
        by_class, slopes, before = self.scratch[0], self.scratch[1], self.scratch[2]
        pull(self.rows, storage, j, self.classes[first:last], by_class)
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
            push(self.rows, storage, j, by_class)
        return gain * self.unit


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
    """Fill `curvatures`; and for sparse columns `centres`, with what each class's intercept shares."""
    squares = model.scratch
    for c, j in enumerate(schedule.lines):
        (start, stop), first, size = line(storage, j), model.firsts[c], model.firsts[c + 1] - model.firsts[c]
        classes, sums = model.classes[first : first + size], model.centres[first : first + size]
        cubes, length = 0.0, 1e-300
        for a in range(size):
            for k in range(squares.shape[1]):
                squares[a, k] = 0.0
        for position in range(start, stop):
            value = entry(storage, j, position)[1]
            cubes, length = cubes + abs(value) * value * value, length + value * value
        cost = link(model.rows, storage, j, classes, sums, squares)
        for a in range(size):
            at = first + a
            model.l2[at] += caution(
                model.x[at], model.slope[at], squares[a, classes[a]], model.l1[at], wariness * cubes / length
            )
            for b in range(size):
                model.curvatures[model.corners[c] + a * size + b] = squares[a, classes[b]]
        schedule.costs[c] = 30.0 + cost * (stop - start) + size * size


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
