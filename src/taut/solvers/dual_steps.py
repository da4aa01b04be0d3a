"""Compiled epochs of dual coordinate ascent.

A step moves one row's multipliers u to raise u·z − conjugate(u) − q‖u − u₀‖²/2, where q is how far a unit of
u moves the row's own scores. It also returns the row's loss and about its share of the duality gap.
A `push` moves u₀, which gives a piecewise loss momentum. With one output a step last returns the row's
room: how far a bound holds it back, measured as a gap is.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from taut.matrix.accessors import add_row, add_weighted, dot_row, fetch, locate
from taut.matrix.jit import inline, lean_kernel, method
from taut.matrix.lanes import prefetch
from taut.objective.compiled import evaluate
from taut.objective.losses import Logistic, Loss, Piecewise, Softmax, WestonWatkins, exp_negative
from taut.solvers.dual_layouts import move, score

step = method("step")
_LOOK_AHEAD = 6
# At full boldness a step goes this much further, and repeats this share of the row's last one. Ascent is sure
# to converge while the momentum is below (1 − overshoot)/2.
_OVERSHOOT, _MOMENTUM = 0.25, 0.17
_FADE = 0.3  # What a visit then leaves of a row's earlier urgency.
# In mean gaps: the room with which a row sleeps until all are visited, and its urgency if it then has less.
_FAR, _WOKEN = 10.0, 0.2

# All that a visit needs of a row but its entries and multipliers, side by side for the cache's sake.
ROW = np.dtype(
    [
        ("target", float),
        ("weight", float),
        ("norm", float),  # Σ leeway·x².
        ("gap", float),  # Its share of the duality gap when it was last visited.
        ("value", float),  # And of the objective.
        ("urgency", float),
        ("change", float),  # Of its multiplier, then.
    ],
    align=True,
)


class _PiecewiseStep(NamedTuple):
    loss: Piecewise

    def step(self, y: float, z: float, u: float, q: float, push: float) -> tuple[float, float, float, float]:
        loss = self.loss
        sign = -y if loss.margin else 1.0
        error, held = sign * (z - y), sign * u
        wanted = (error + q * (held + sign * push)) / (q + loss.width)
        moved = min(max(wanted, loss.low), loss.high)
        value, gap = _value_and_gap(loss, error, held, max(abs(held), abs(moved)))
        return sign * moved - u, value, gap, 0.5 * (q + loss.width) * (wanted - moved) ** 2


class _LogisticStep(NamedTuple):
    loss: Logistic

    def step(self, y: float, z: float, u: float, q: float, push: float) -> tuple[float, float, float, float]:
        value, slope, curvature = evaluate(self.loss, y, z)
        # The largest curvature between u and the derivative makes the step safe without an inner search.
        crosses = (abs(u) - 0.5) * (abs(slope) - 0.5) < 0.0
        bend = 0.25 if crosses else max(curvature, abs(u) * (1.0 - abs(u)), 1e-300)
        return (slope - u) / (1.0 + q * bend), value, 0.5 * (slope - u) ** 2 / bend, 0.0


class _SoftmaxStep(NamedTuple):
    loss: Softmax

    def step(self, y: int, z: np.ndarray, u: np.ndarray, q: float) -> tuple[float, float]:
        """Overwrites z with the change in u."""
        top, total, own = z[0], 0.0, z[y]
        for k in range(len(z)):
            top = max(top, z[k])
        for k in range(len(z)):
            z[k] = exp_negative(z[k] - top)
            total += z[k]
        length = divergence = 0.0
        for k in range(len(z)):
            chance, held = z[k] / total, u[k] + (k == y)
            z[k] = chance - held
            length += z[k] * z[k]
            divergence += z[k] * z[k] / max(chance, held, 1e-300)
        share = divergence / (divergence + q * length + 1e-300)
        for k in range(len(z)):
            z[k] = max(share * z[k], -u[k] - (k == y))
        return math.log(total) + top - own, 0.5 * divergence


class _RivalsStep(NamedTuple):
    loss: Piecewise

    def step(self, y: int, z: np.ndarray, u: np.ndarray, q: float) -> tuple[float, float]:
        """Overwrites z with the change in u. Rivals interact only through the total change, found first."""
        loss, own, value, gap = self.loss, z[y], 0.0, 0.0
        for k in range(len(z)):
            z[k] += 1.0 - own
            if k != y:
                term_value, term_gap = _value_and_gap(loss, z[k], u[k], u[k] + max(z[k], 0.0) / q)
                value, gap = value + term_value, gap + term_gap
        total, low, high = 0.0, -math.inf, math.inf
        for _ in range(40):
            excess, slope = -total, 1.0
            for k in range(len(z)):
                wanted = (z[k] + q * (u[k] - total)) / (q + loss.width)
                moved = min(max(wanted, 0.0), loss.high)
                excess += moved - u[k] if k != y else 0.0
                slope += q / (q + loss.width) if k != y and moved == wanted else 0.0
            if abs(excess) <= 1e-9 * abs(total) - 1e-15 * u[y]:  # That is minus the rivals' sum.
                break
            low, high = (total, high) if excess > 0.0 else (low, total)
            total += excess / slope
            total = total if low < total < high or high - low == math.inf else 0.5 * (low + high)
        moved_in_all = 0.0
        for k in range(len(z)):
            moved = min(max((z[k] + q * (u[k] - total)) / (q + loss.width), 0.0), loss.high)
            z[k] = moved - u[k] if k != y else 0.0
            moved_in_all += z[k]
        z[y] = -moved_in_all
        return value, gap


@inline
def _value_and_gap(loss: Piecewise, error: float, held: float, price: float) -> tuple[float, float]:
    """Past a kink an error costs no more than the `price` of mending it, which is about its multiplier."""
    slope = min(max(error / max(loss.width, 1e-300), loss.low), loss.high)
    if loss.width == 0.0:
        mending = price * abs(error)
        return min(slope * error, mending), min((slope - held) * error, mending)
    value = slope * (error - 0.5 * loss.width * slope)
    return value, value - held * (error - 0.5 * loss.width * held)


def step_rule(loss: Loss) -> Any:
    if isinstance(loss, WestonWatkins):
        return _RivalsStep(loss.term)
    rules: dict[type, Any] = {Piecewise: _PiecewiseStep, Logistic: _LogisticStep, Softmax: _SoftmaxStep}
    return rules[type(loss)](loss)


class State(NamedTuple):
    """θ = centre − leeway·Σ weight·u·a. The intercept, if there is none, has no leeway."""

    theta: np.ndarray  # (columns + 1) × outputs.
    leeway: np.ndarray
    uniform: bool  # Whether every feature has the same leeway, which spares a load for each entry.
    multipliers: np.ndarray  # Rows × outputs.
    rows: np.ndarray  # Of ROW.
    scratch: np.ndarray  # One for each output.
    layout: Any  # Of θ, if there are several outputs.


@lean_kernel
def shuffle_urgent(rows: np.ndarray, least: float, seed: int, out: np.ndarray) -> int:
    """Put the live rows that are more urgent than `least` into `out`, in a random order, and count them."""
    count, draw = 0, uint64(seed)
    for i in range(len(rows)):
        out[count] = i
        count += (rows[i].weight > 0.0) & (not rows[i].urgency <= least)
    for last in range(1, count):
        draw = draw * uint64(6364136223846793005) + uint64(1442695040888963407)  # Knuth's generator.
        other = ((draw >> uint64(32)) * uint64(last + 1)) >> uint64(32)
        out[last], out[other] = out[other], out[last]
    return count


@inline
def _look_ahead(storage: Any, state: State, order: np.ndarray, turn: int) -> None:
    locate(storage, order[min(turn + 2 * _LOOK_AHEAD, len(order) - 1)])
    i = order[min(turn + _LOOK_AHEAD, len(order) - 1)]
    fetch(storage, i)
    prefetch(state.multipliers, i * len(state.scratch))
    prefetch(state.rows, i)
    prefetch(state.rows, i + 1)


@inline
def _stiffness(row: Any, intercept_leeway: float, boldness: float) -> float:
    return row.weight * (row.norm + intercept_leeway) / (1.0 + _OVERSHOOT * boldness) + 1e-300


@inline
def _record(row: Any, value: float, gap: float, boldness: float) -> None:
    row.value, row.gap = row.weight * value, row.weight * gap
    row.urgency = max(row.gap, _FADE * max(boldness, 0.1) * row.urgency)


@lean_kernel
def ascend_rows(
    storage: Any, rule: Any, state: State, order: np.ndarray, boldness: float, mean_gap: float
) -> None:
    """Visit rows that have one output, with θ and u flat."""
    w, u, leeway = state.theta, state.multipliers, state.leeway
    for turn in range(len(order)):
        i = order[turn]
        row, weight = state.rows[i], state.rows[i].weight
        _look_ahead(storage, state, order, turn)
        z, q = dot_row(storage, i, w) + w[-1], _stiffness(row, leeway[-1], boldness)
        change, value, gap, room = step(rule, row.target, z, u[i], q, _MOMENTUM * boldness * row.change)
        _record(row, value, gap, boldness)
        row.urgency = row.gap if weight * room > _FAR * mean_gap else row.urgency or _WOKEN * mean_gap
        row.change = change
        if change == 0.0:
            continue
        u[i] += change
        w[-1] -= weight * change * leeway[-1]
        if state.uniform:
            add_row(storage, i, -weight * change * leeway[0], w)
        else:
            add_weighted(storage, i, -weight * change, leeway, w)


@lean_kernel
def ascend_blocks(storage: Any, rule: Any, state: State, order: np.ndarray, boldness: float) -> None:
    """Visit rows that have an output for each class."""
    z, layout = state.scratch, state.layout
    for turn in range(len(order)):
        i = order[turn]
        row, u, moved = state.rows[i], state.multipliers[i], False
        _look_ahead(storage, state, order, turn)
        score(layout, storage, i, order[min(turn + 1, len(order) - 1)], z)
        value, gap = step(rule, int(row.target), z, u, _stiffness(row, state.leeway[-1], boldness))
        _record(row, value, gap, boldness)
        for k in range(len(z)):
            moved |= z[k] != 0.0
            u[k] += z[k]
            z[k] *= -row.weight
        if moved:
            move(layout, storage, i, z, state.leeway, state.uniform)
