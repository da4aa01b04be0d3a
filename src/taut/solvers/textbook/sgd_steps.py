"""The compiled steps of SGD. Each scores a batch, takes the loss's derivatives, and moves θ."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from taut.matrix.accessors import add_row, dot_row, entry, fetch, line
from taut.matrix.jit import inline, kernel, lean_kernel, method
from taut.objective.compiled import evaluate

# slopes(rule, targets, i, z): overwrite row i's scores with the loss's derivatives.
# move(mover, storage, state, rows, slopes, rate, time): take one step.
slopes, move = method("slopes"), method("move")
_LOOK_AHEAD = 6


class State(NamedTuple):
    """Outputs × width each. An array that is not needed has no rows, and `l1` is empty if there is none."""

    theta: np.ndarray
    velocity: np.ndarray
    lag: np.ndarray  # The sum of θ's changes, each times when it was made. It gives the mean of the iterates.
    momentum: float
    l1: np.ndarray
    intercept: bool


class EachOutput(NamedTuple):
    loss: Any

    def slopes(self, targets: np.ndarray, i: int, z: np.ndarray) -> None:
        for k in range(len(z)):
            z[k] = evaluate(self.loss, np.float64(targets[k, i]), z[k])[1]


class Rivals(NamedTuple):
    """Weston–Watkins."""

    term: Any

    def slopes(self, targets: np.ndarray, i: int, z: np.ndarray) -> None:
        own, own_score, total = targets[0, i], z[targets[0, i]], 0.0
        for k in range(len(z)):
            z[k] = 0.0 if k == own else evaluate(self.term, own_score - 1.0, z[k])[1]
            total += z[k]
        z[own] = -total


class Chances(NamedTuple):
    """Softmax."""

    joint: bool = True

    def slopes(self, targets: np.ndarray, i: int, z: np.ndarray) -> None:
        top, total = -np.inf, 0.0
        for k in range(len(z)):
            top = max(top, z[k])
        for k in range(len(z)):
            z[k] = math.exp(z[k] - top)
            total += z[k]
        for k in range(len(z)):
            z[k] = z[k] / total - (k == targets[0, i])


class AllColumns(NamedTuple):
    """The textbook step, in a `Frame`."""

    centres: np.ndarray
    shares: np.ndarray
    l2: np.ndarray
    gradient: np.ndarray

    def move(self, storage: Any, state: Any, rows: np.ndarray, u: np.ndarray, rate: float, time: int) -> None:
        g, last = self.gradient, len(self.gradient) - 1
        for k in range(len(state.theta)):
            w, total, drift = state.theta[k], 0.0, 0.0
            for r in range(len(rows)):
                total += u[r, k]
            for j in range(len(g)):
                g[j] = self.l2[j] * w[j] - self.centres[j] * total
            g[last] += total * state.intercept
            for r in range(len(rows)):
                if u[r, k] != 0.0:
                    add_row(storage, rows[r], u[r, k], g)
            if len(state.velocity):
                for j in range(len(g)):
                    g[j] = state.velocity[k, j] = state.momentum * state.velocity[k, j] + g[j]
            for j in range(len(g)):  # From here on g is the change in w.
                g[j] *= -rate * self.shares[j]
            for j in range(len(state.l1)):
                g[j] = _shrunk(w[j] + g[j], rate * self.shares[j] * state.l1[j]) - w[j]
            for j in range(len(g)):
                drift += self.centres[j] * g[j]
            g[last] -= drift
            for j in range(len(g)):
                w[j] += g[j]
            if len(state.lag):
                for j in range(len(g)):
                    state.lag[k, j] += time * g[j]


class TouchedColumns(NamedTuple):
    """A step that costs the rows' non-zeros. A column that one row in m touches then pays m rows' penalty.

    `columns` holds each one's share of the rate, and its L2 weight times m. The state's L1 includes m too.
    The penalty is applied implicitly, so that no size of it can overshoot.
    """

    columns: np.ndarray

    def move(self, storage: Any, state: Any, rows: np.ndarray, u: np.ndarray, rate: float, time: int) -> None:
        plain = len(state.velocity) + len(state.lag) + len(state.l1) == 0
        row_rate, count = rate / len(rows), len(rows)
        for r in range(len(rows)):
            first, stop = line(storage, rows[r])
            for k in range(len(state.theta)):
                w, slope = state.theta[k], u[r, k] * count
                if plain:
                    for position in range(first, stop):
                        j, value = entry(storage, rows[r], position)
                        own_rate = row_rate * self.columns[j, 0]
                        w[j] = (w[j] - own_rate * slope * value) / (1.0 + own_rate * self.columns[j, 1])
                else:
                    for position in range(first, stop):
                        j, value = entry(storage, rows[r], position)
                        _touch(self.columns, state, k, j, slope * value, row_rate, time)
                if state.intercept:
                    _touch(self.columns, state, k, uint64(len(w) - 1), slope, row_rate, time)


@inline
def _touch(columns: np.ndarray, state: Any, k: int, j: int, slope: float, rate: float, time: int) -> None:
    rate, before, kept = rate * columns[j, 0], state.theta[k, j], 0.0
    if len(state.velocity):
        kept = state.momentum * state.velocity[k, j]
    after = before - rate * (kept + slope)
    if len(state.l1):
        after = _shrunk(after, rate * state.l1[j])
    state.theta[k, j] = after = after / (1.0 + rate * columns[j, 1])
    if len(state.velocity):
        state.velocity[k, j] = kept + slope + columns[j, 1] * after
    if len(state.lag):
        state.lag[k, j] += time * (after - before)


@inline
def _shrunk(value: float, amount: float) -> float:
    return value - min(max(value, -amount), amount)


@inline
def _score(storage: Any, state: Any, i: int, z: np.ndarray) -> None:
    for k in range(len(z)):
        z[k] = dot_row(storage, i, state.theta[k]) + state.theta[k, -1] * state.intercept


@lean_kernel
def take_steps(
    storage: Any,
    rule: Any,
    mover: Any,
    state: Any,
    targets: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    u: np.ndarray,
    rates: np.ndarray,
    time: int,
) -> None:
    """One step for each of `rates`, on consecutive batches of `order`. Empty `weights` mean ones.

    `u` is room for the derivatives of one batch, rows × outputs.
    """
    for step in range(len(rates)):
        first = step * len(u)
        rows = order[first : first + len(u)]
        for r in range(len(rows)):
            fetch(storage, order[min(first + r + _LOOK_AHEAD, len(order) - 1)])
            z = u[r]
            _score(storage, state, rows[r], z)
            slopes(rule, targets, rows[r], z)
            for k in range(len(z)):
                z[k] *= (weights[rows[r]] if len(weights) else 1.0) / len(rows)
        move(mover, storage, state, rows, u, rates[step], time + step)


@kernel
def score_batch(storage: Any, state: Any, rows: np.ndarray) -> np.ndarray:
    """With `move_by`, a step whose loss is not compiled."""
    z = np.empty((len(rows), len(state.theta)))
    for r in range(len(rows)):
        _score(storage, state, rows[r], z[r])
    return z


@kernel
def move_by(
    storage: Any, mover: Any, state: Any, rows: np.ndarray, u: np.ndarray, rate: float, time: int
) -> None:
    move(mover, storage, state, rows, u, rate, time)


@kernel
def count_touches(storage: Any, rows: np.ndarray, width: int) -> np.ndarray:
    counts = np.zeros(width)
    for i in rows:
        first, stop = line(storage, i)
        for position in range(first, stop):
            counts[entry(storage, i, position)[0]] += 1.0
    return counts
