"""Compiled sweeps of coordinate descent on a quadratic plus an L1 penalty."""

from typing import Any, NamedTuple

import numpy as np

from taut.matrix.accessors import add_row, dot_row, entry, fetch, line
from taut.matrix.jit import inline, kernel, lean_kernel

# Going past each minimiser saves a fifth of the sweeps on text.
_OVERSHOOT = 0.3
_LONGEST_WAIT, _FADE = 32, 0.1


@inline
def _minimiser(x: float, slope: float, curvature: float, l1: float) -> float:
    pull = curvature * x - slope
    return (pull - min(max(pull, -l1), l1)) / curvature if curvature > 0.0 else 0.0


@inline
def _overshot(x: float, moved: float) -> float:
    further = moved + _OVERSHOOT * (moved - x)
    return further if moved * x > 0.0 and moved * further > 0.0 else moved


@kernel
def sweep_gram(
    hessian: np.ndarray,
    slope: np.ndarray,
    x: np.ndarray,
    l1: np.ndarray,
    intercept: int,
    most: int,
    enough: float,
) -> float:
    """Sweep until one gains less than `enough`, keeping `slope` current. Returns the last sweep's gain.

    A step allows for the move of the `intercept` that will offset it, since columns with a common mean would
    otherwise take ten times the sweeps. It is the last to move, or −1 if there is none.
    """
    gain, centred = 0.0, intercept >= 0 and hessian[intercept, intercept] > 0.0
    for _ in range(most):
        gain = 0.0
        for turn in range(len(x)):
            j = (intercept + 1 + turn) % len(x)
            row, own_slope, curvature = hessian[j], slope[j], hessian[j, j]
            if centred and j != intercept:
                centre = row[intercept] / hessian[intercept, intercept]
                own_slope -= centre * slope[intercept]
                curvature = max(curvature - centre * row[intercept], 1e-6 * curvature)
            moved = _minimiser(x[j], own_slope, curvature, l1[j])
            if moved != x[j]:
                gain += curvature * (moved - x[j]) ** 2
                moved = moved if j == intercept else _overshot(x[j], moved)
                change, x[j] = moved - x[j], moved
                for k in range(len(x)):
                    slope[k] += change * row[k]
        if gain <= enough:
            break
    return gain


class Coordinates(NamedTuple):
    """Entries of θ, and the quadratic model's terms for each."""

    lines: np.ndarray  # Where the storage holds the column.
    outputs: np.ndarray
    start: np.ndarray
    x: np.ndarray
    slope: np.ndarray  # At the start.
    curvature: np.ndarray
    centre: np.ndarray  # The column's mean. The intercept moves against it, which centres a sparse column.
    l1: np.ndarray
    l2: np.ndarray
    gains: np.ndarray  # Of the last visit.
    costs: np.ndarray  # Of a visit, in entries.
    urgency: np.ndarray  # Recent gains for each entry.


class Rows(NamedTuple):
    """Each row's Hessian, diag(own) − (left·rightᵀ + right·leftᵀ)/2, times the scores' change.

    Without a joint loss `left` and `right` are empty.
    """

    own: np.ndarray
    left: np.ndarray
    right: np.ndarray
    own_change: np.ndarray
    left_change: np.ndarray
    right_change: np.ndarray


class Intercepts(NamedTuple):
    """One for each output, or none. A single one moves with every step, and several after each sweep."""

    x: np.ndarray
    slope: np.ndarray  # At the start.
    curvature: np.ndarray


@lean_kernel
def add_scores(storage: Any, at: Coordinates, scores: np.ndarray) -> None:
    """The coordinates hold all of θ that is not zero, so the rest of X need not be read."""
    for c in range(len(at.x)):
        if at.x[c] != 0.0:
            add_row(storage, at.lines[c], at.x[c], scores[at.outputs[c]])


@lean_kernel
def measure_columns(storage: Any, at: Coordinates, diagonal: np.ndarray, total: float) -> None:
    """`total` is the sum of `diagonal`, or infinity to leave the columns uncentred."""
    for c in range(len(at.x)):
        start, stop = line(storage, at.lines[c])
        squares, sums, weights = 0.0, 0.0, diagonal[at.outputs[c]]
        for position in range(start, stop):
            i, value = entry(storage, at.lines[c], position)
            sums += weights[i] * value
            squares += weights[i] * value * value
        at.costs[c] = 10.0 + (stop - start)
        at.centre[c] = sums / total
        at.curvature[c] = max(squares - sums * sums / total, 1e-9 * squares) + at.l2[c]


@lean_kernel
def move_intercepts(intercepts: Intercepts, rows: Rows) -> float:
    """Returns the gain."""
    gain = 0.0
    for k in range(len(intercepts.x)):
        slope = intercepts.slope[k] + rows.own_change[k].sum()
        for i in range(rows.left.shape[1]):
            slope -= 0.5 * (rows.left[k, i] * rows.right_change[i] + rows.right[k, i] * rows.left_change[i])
        change = -slope / intercepts.curvature[k]
        intercepts.x[k] += change
        gain -= slope * change
        for i in range(rows.own.shape[1]):
            rows.own_change[k, i] += change * rows.own[k, i]
        for i in range(rows.left.shape[1]):
            rows.left_change[i] += change * rows.left[k, i]
            rows.right_change[i] += change * rows.right[k, i]
    return gain


@lean_kernel
def sweep_round(
    storage: Any,
    at: Coordinates,
    rows: Rows,
    intercepts: Intercepts,
    order: np.ndarray,
    work: float,
    enough: float,
) -> tuple[float, float, bool]:
    """Sweep all columns in this `order`, then each about as often as its gain for each entry deserves.

    It ends once `work` is done, or a sweep gains no more than `enough`. Returns the work done, the last gain,
    and whether that was of all columns. `order` is overwritten.
    """
    count, spent, gain, whole = len(order), 0.0, 0.0, at.costs.sum()
    for sweep in range(1, _LONGEST_WAIT + 1):
        _sweep(storage, at, rows, intercepts, order[:count])
        gain = at.gains.sum() + (move_intercepts(intercepts, rows) if len(intercepts.x) > 1 else 0.0)
        spent += 0.25 * (len(order) + len(rows.left_change))
        for c in order[:count]:
            spent += at.costs[c]
            at.urgency[c] = max(at.gains[c] / at.costs[c], _FADE * at.urgency[c])
        if spent >= work or gain <= enough:
            break
        count, least = 0, gain / whole / (sweep & -sweep)
        for c in range(len(order)):
            order[count] = c
            count += at.urgency[c] > least
    return spent, gain, count == len(order)


@inline
def _sweep(storage: Any, at: Coordinates, rows: Rows, intercepts: Intercepts, order: np.ndarray) -> None:
    total = drift = 0.0  # The drift is the slope that a single intercept has while it stays put.
    if len(intercepts.x) == 1:
        total, drift = intercepts.curvature[0], intercepts.slope[0] + rows.own_change[0].sum()
    for turn in range(len(order)):
        c = order[turn]
        fetch(storage, at.lines[order[min(turn + 2, len(order) - 1)]])
        slope = _slope(storage, at, rows, c) - at.centre[c] * drift
        moved = _minimiser(at.x[c], slope, at.curvature[c], at.l1[c])
        at.gains[c] = at.curvature[c] * (moved - at.x[c]) ** 2
        if moved != at.x[c]:
            moved = _overshot(at.x[c], moved)
            drift += (moved - at.x[c]) * at.centre[c] * total
            _move(storage, at, rows, c, moved)


@lean_kernel
def move_together(storage: Any, at: Coordinates, rows: Rows, group: np.ndarray) -> None:
    """Move a column's non-zeros, each of another class, by one amount.

    Where they are most of the classes that changes the loss very little, so single steps would crawl.
    """
    j, slope, curvature = at.lines[group[0]], 0.0, 0.0
    start, stop = line(storage, j)
    for position in range(start, stop):
        i, value = entry(storage, j, position)
        own = left = right = 0.0
        for c in group:
            k = at.outputs[c]
            own, left, right = own + rows.own[k, i], left + rows.left[k, i], right + rows.right[k, i]
        curvature += value * value * max(own - left * right, 1e-9 * own)
    for c in group:
        slope += _slope(storage, at, rows, c) + at.l1[c] * np.sign(at.x[c])
        curvature += at.l2[c]
    change = -slope / curvature if curvature > 0.0 else 0.0
    for c in group:  # It ends where the first reaches zero.
        change = -at.x[c] if at.x[c] * (at.x[c] + change) < 0.0 else change
    for c in group:
        _move(storage, at, rows, c, at.x[c] + change)


@inline
def _slope(storage: Any, at: Coordinates, rows: Rows, c: int) -> float:
    j, k = at.lines[c], at.outputs[c]
    slope = at.slope[c] + at.l2[c] * (at.x[c] - at.start[c]) + dot_row(storage, j, rows.own_change[k])
    if len(rows.left):
        left, right, coupled = rows.left[k], rows.right[k], 0.0
        start, stop = line(storage, j)
        for position in range(start, stop):
            i, value = entry(storage, j, position)
            coupled += value * (left[i] * rows.right_change[i] + right[i] * rows.left_change[i])
        slope -= 0.5 * coupled
    return slope


@inline
def _move(storage: Any, at: Coordinates, rows: Rows, c: int, moved: float) -> None:
    j, k = at.lines[c], at.outputs[c]
    change, at.x[c] = moved - at.x[c], moved
    own, own_change = rows.own[k], rows.own_change[k]
    start, stop = line(storage, j)
    for position in range(start, stop):
        i, value = entry(storage, j, position)
        own_change[i] += change * value * own[i]
    if len(rows.left):
        left, right = rows.left[k], rows.right[k]
        for position in range(start, stop):
            i, value = entry(storage, j, position)
            rows.left_change[i] += change * value * left[i]
            rows.right_change[i] += change * value * right[i]
