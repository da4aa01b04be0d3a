"""Compiled sweeps of coordinate descent on a quadratic plus an L1 penalty."""

from typing import Any, NamedTuple

import numpy as np

from taut.matrix.accessors import add_row, add_weighted, dot_row, entry, fetch, line
from taut.matrix.jit import inline, kernel, lean_kernel, method

# Going past each minimiser saves a fifth of the sweeps on text.
OVERSHOOT = 0.3
_LONGEST_WAIT, _FADE, _MOST_DWELT_ON = 32, 0.1, 100
# visit(model, storage, line, column) moves that column's coefficients, and returns the gain.
visit = method("visit")


@inline
def minimiser(x: float, slope: float, curvature: float, l1: float) -> float:
    pull = curvature * x - slope
    return (pull - min(max(pull, -l1), l1)) / curvature if curvature > 0.0 else 0.0


@inline
def caution(x: float, slope: float, curvature: float, l1: float, wariness: float) -> float:
    """Curvature to add, so that a step is no longer than about 1/`wariness`.

    A loss that is all but straight here may bend sharply further on, and one rare column that leaps would
    cut the whole step short. Near the optimum nothing is added.
    """
    imbalance = abs(slope + l1 * np.sign(x)) if x else abs(slope) - l1
    return max(wariness * imbalance - 0.5 * curvature, 0.0)


@inline
def _overshot(x: float, moved: float) -> float:
    further = moved + OVERSHOOT * (moved - x)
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
            moved = minimiser(x[j], own_slope, curvature, l1[j])
            if moved != x[j]:
                gain += curvature * (moved - x[j]) ** 2
                moved = moved if j == intercept else _overshot(x[j], moved)
                change, x[j] = moved - x[j], moved
                for k in range(len(x)):
                    slope[k] += change * row[k]
        if gain <= enough:
            break
    return gain


class Schedule(NamedTuple):
    """What decides how often each column is visited."""

    lines: np.ndarray  # Where the storage holds it.
    costs: np.ndarray  # Of a visit, in entries.
    gains: np.ndarray  # Of the last visit.
    urgency: np.ndarray  # Recent gains for each entry.


@lean_kernel
def sweep_round(
    storage: Any, model: Any, schedule: Schedule, order: np.ndarray, work: float, enough: float
) -> tuple[float, float, bool]:
    """Sweep all columns in this `order`, then each about as often as its gain for each entry deserves.

    It ends once `work` is done, or a sweep gains no more than `enough`. Returns the work done, the last gain,
    and whether that was of all columns. `order` is overwritten.
    """
    costs, gains, urgency = schedule.costs, schedule.gains, schedule.urgency
    count, spent, gain, whole = len(order), 0.0, 0.0, costs.sum()
    for sweep in range(1, _LONGEST_WAIT + 1):
        spent += _sweep(storage, model, schedule, order[:count])[0] + 0.25 * len(order)
        gain = gains.sum()
        if spent >= work or gain <= enough:
            break
        spent += _dwell(storage, model, schedule, order[:count], gain, whole / _LONGEST_WAIT)
        count, least = 0, gain / whole / (sweep & -sweep)
        for c in range(len(order)):
            order[count] = c
            count += urgency[c] > least
    return spent, gain, count == len(order)


@lean_kernel
def _sweep(storage: Any, model: Any, schedule: Schedule, order: np.ndarray) -> tuple[float, float]:
    """Returns the work and the gain."""
    lines, costs, gains, urgency = schedule
    spent = gain = 0.0
    for turn, c in enumerate(order):
        fetch(storage, lines[order[min(turn + 2, len(order) - 1)]])
        gains[c] = visit(model, storage, lines[c], c)
        urgency[c] = max(gains[c] / costs[c], _FADE * urgency[c])
        spent, gain = spent + costs[c], gain + gains[c]
    return spent, gain


@inline
def _dwell(
    storage: Any, model: Any, schedule: Schedule, order: np.ndarray, gain: float, work: float
) -> float:
    """Two rare words that share their rows can need thousands of visits, which cost little.

    So sweep the short columns that made much of the `gain` while they go on doing so. Returns the work done.
    """
    count, spent, latest = 0, 0.0, gain
    for c in order:
        order[count] = c
        count += schedule.gains[c] > gain / _MOST_DWELT_ON and schedule.costs[c] * _MOST_DWELT_ON < work
    while count > 1 and spent < work and latest > gain / _MOST_DWELT_ON:
        done, latest = _sweep(storage, model, schedule, order[:count])
        spent += done
    return spent


class OneOutput(NamedTuple):
    """The quadratic model in each column's coefficient, with the intercept always at its best."""

    start: np.ndarray
    x: np.ndarray
    slope: np.ndarray  # At the start.
    l1: np.ndarray
    l2: np.ndarray
    curvature: np.ndarray
    centre: np.ndarray  # The curvature that it shares with the intercept, over the root of the intercept's.
    drift: np.ndarray  # The slope that the intercept would have if it stayed put, in the same units.
    bends: np.ndarray  # Each row's curvature.
    changes: np.ndarray  # That times the change in its score.

    def visit(self, storage: Any, j: int, c: int) -> float:
        x = self.x[c]
        slope = self.slope[c] + self.l2[c] * (x - self.start[c]) + dot_row(storage, j, self.changes)
        moved = minimiser(x, slope - self.centre[c] * self.drift[0], self.curvature[c], self.l1[c])
        if moved == x:
            return 0.0
        self.x[c] = _overshot(x, moved)
        self.drift[0] += (self.x[c] - x) * self.centre[c]
        add_weighted(storage, j, self.x[c] - x, self.bends, self.changes)
        return self.curvature[c] * (moved - x) ** 2


@lean_kernel
def add_scores(storage: Any, lines: np.ndarray, x: np.ndarray, scores: np.ndarray) -> None:
    for c in range(len(x)):
        if x[c] != 0.0:
            add_row(storage, lines[c], x[c], scores)


@lean_kernel
def measure_columns(storage: Any, model: OneOutput, schedule: Schedule, give: float, wariness: float) -> None:
    """`give` is the inverse root of the intercept's curvature, or 0 if there is none."""
    for c, j in enumerate(schedule.lines):
        start, stop = line(storage, j)
        squares = sums = cubes = 0.0
        for position in range(start, stop):
            i, value = entry(storage, j, position)
            bent = model.bends[i] * value
            sums, squares, cubes = sums + bent, squares + bent * value, cubes + abs(bent) * value * value
        schedule.costs[c], model.centre[c] = 10.0 + (stop - start), sums * give
        curvature = max(squares - model.centre[c] ** 2, 1e-9 * squares) + model.l2[c]
        added = caution(
            model.x[c], model.slope[c], curvature, model.l1[c], wariness * cubes / (squares + 1e-300)
        )
        model.curvature[c], model.l2[c] = curvature + added, model.l2[c] + added
