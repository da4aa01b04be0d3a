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
_LITTLE, _LEAST_SCALE = 0.01, 1e-100


class State(NamedTuple):
    """Outputs × width each. An array that is not needed has no rows, and `l1` is empty if there is none."""

    theta: np.ndarray
    velocity: np.ndarray
    lag: np.ndarray  # The sum of θ's changes, each times when it was made. It gives the mean of the iterates.
    momentum: float
    l1: np.ndarray
    intercept: bool
    scale: np.ndarray  # One number, which multiplies all of θ but the intercept.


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


class ScaledColumns(NamedTuple):
    """The step for long sparse rows: w is held as `scale`·θ, so that its decay costs one product.

    Most columns decay at the rate times `decay`. The `others` are `spared` a share of that, which is given
    back whenever it comes to a little. Only the `centred` columns have `centres`.
    """

    shares: np.ndarray
    centred: np.ndarray
    centres: np.ndarray
    decay: float
    others: np.ndarray
    spared: np.ndarray
    recent: np.ndarray  # One number: what the scale has been multiplied by since then.

    def move(self, storage: Any, state: Any, rows: np.ndarray, u: np.ndarray, rate: float, time: int) -> None:
        _add_centre(self, state, 1.0)
        factor = 1.0 - rate * self.decay or _LEAST_SCALE
        state.scale[0] *= factor
        self.recent[0] *= factor
        if self.recent[0] < 1.0 - _LITTLE:
            _give_back(self, state)
        for k in range(len(state.theta)):
            w, total, scaled_rate = state.theta[k], 0.0, rate / state.scale[0]
            for r in range(len(rows)):
                if u[r, k] != 0.0:
                    amount, (first, stop) = scaled_rate * u[r, k], line(storage, rows[r])
                    for position in range(first, stop):
                        j, value = entry(storage, rows[r], position)
                        w[j] -= amount * value * self.shares[j]
                    total += u[r, k]
            for place, j in enumerate(self.centred):
                w[j] += scaled_rate * total * self.centres[place] * self.shares[j]
            w[-1] -= rate * total * self.shares[-1] * state.intercept
        _add_centre(self, state, -1.0)


@inline
def _add_centre(mover: Any, state: Any, sign: float) -> None:
    """Add the score at the centres to the intercept, or take it off."""
    for k in range(len(state.theta)):
        score = 0.0
        for place, j in enumerate(mover.centred):
            score += mover.centres[place] * state.theta[k, j]
        state.theta[k, -1] += sign * state.scale[0] * score


@inline
def _give_back(mover: Any, state: Any) -> None:
    lost, mover.recent[0] = 1.0 / mover.recent[0] - 1.0, 1.0
    for k in range(len(state.theta)):
        for place, j in enumerate(mover.others):
            state.theta[k, j] *= 1.0 + mover.spared[place] * lost
    if abs(state.scale[0]) < _LEAST_SCALE:
        for k in range(len(state.theta)):
            for column in range(state.theta.shape[1] - state.intercept):
                state.theta[k, column] *= state.scale[0]
        state.scale[0] = 1.0


class TouchedColumns(NamedTuple):
    """The same with momentum, averaging or L1: a column moves only when a row touches it.

    One that a row in m touches then pays m rows' penalty, implicitly, so that no size of it can overshoot.
    `l2` and the state's `l1` include m.
    """

    shares: np.ndarray
    l2: np.ndarray

    def move(self, storage: Any, state: Any, rows: np.ndarray, u: np.ndarray, rate: float, time: int) -> None:
        for r in range(len(rows)):
            first, stop = line(storage, rows[r])
            for k in range(len(state.theta)):
                slope, last = u[r, k] * len(rows), uint64(len(self.shares) - 1)
                for position in range(first, stop):
                    j, value = entry(storage, rows[r], position)
                    _touch(self, state, k, j, slope * value, rate / len(rows), time)
                if state.intercept:
                    _touch(self, state, k, last, slope, rate / len(rows), time)


@inline
def _touch(mover: Any, state: Any, k: int, j: int, slope: float, rate: float, time: int) -> None:
    rate, before, kept = rate * mover.shares[j], state.theta[k, j], 0.0
    if len(state.velocity):
        kept = state.momentum * state.velocity[k, j]
    after = before - rate * (kept + slope)
    if len(state.l1):
        after = _shrunk(after, rate * state.l1[j])
    state.theta[k, j] = after = after / (1.0 + rate * mover.l2[j])
    if len(state.velocity):
        state.velocity[k, j] = kept + slope + mover.l2[j] * after
    if len(state.lag):
        state.lag[k, j] += time * (after - before)


@inline
def _shrunk(value: float, amount: float) -> float:
    return value - min(max(value, -amount), amount)


@inline
def _score(storage: Any, state: Any, i: int, z: np.ndarray) -> None:
    for k in range(len(z)):
        z[k] = dot_row(storage, i, state.theta[k]) * state.scale[0] + state.theta[k, -1] * state.intercept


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
