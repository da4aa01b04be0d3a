"""The perceptron: on a mistake, add the row to its class and take it from the best rival."""

from typing import Any, NamedTuple

import numpy as np

from taut.matrix import Matrix
from taut.matrix.accessors import add_row, dot_row, fetch, locate
from taut.matrix.jit import lean_kernel
from taut.matrix.lanes import prefetch
from taut.matrix.parallel import stop_if_cancelled

_LOOK_AHEAD = 8


class Run(NamedTuple):
    theta: np.ndarray  # Outputs × (columns + 1).
    mistakes: list[int]  # In each epoch.


@lean_kernel
def _visit(
    storage: Any,
    order: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    one: float,
    state: np.ndarray,
    time: int,
) -> int:
    """`state` holds θ and, if it is to be averaged, the sum of its changes each times when it was made."""
    theta, mistakes = state[0], 0
    for turn in range(len(order)):
        i = order[turn]
        coming = order[min(turn + _LOOK_AHEAD, len(order) - 1)]
        locate(storage, order[min(turn + 2 * _LOOK_AHEAD, len(order) - 1)])
        fetch(storage, coming)
        prefetch(codes, coming)
        if len(theta) == 1:
            own, rival, sign = 0, -1, 2.0 * codes[i] - 1.0
            margin = sign * (dot_row(storage, i, theta[0]) + theta[0, -1])
        else:
            own, rival, sign, margin, best = codes[i], -1, 1.0, 0.0, -np.inf
            for k in range(len(theta)):
                score = dot_row(storage, i, theta[k]) + theta[k, -1]
                if k == own:
                    margin = score
                elif score > best:
                    rival, best = k, score
            margin -= best
        if 0.0 < margin < np.inf:  # Anything not finite is let into θ, where it is noticed.
            continue
        mistakes += 1
        for copy in range(len(state)):
            amount = sign * (weights[i] if len(weights) else 1.0) * (time + turn if copy else 1.0)
            add_row(storage, i, amount, state[copy, own])
            state[copy, own, -1] += amount * one
            if rival >= 0:
                add_row(storage, i, -amount, state[copy, rival])
                state[copy, rival, -1] -= amount * one
    return mistakes


def run_perceptron(
    matrix: Matrix,
    codes: np.ndarray,
    outputs: int,
    weights: np.ndarray | None,
    intercept: bool,
    epochs: int,
    average: bool,
    rng: np.random.Generator | None,
) -> Run:
    """Stop after an epoch with no mistake. With `rng` the rows are shuffled, once."""
    order = np.arange(matrix.n_rows) if weights is None else np.flatnonzero(weights)
    if rng is not None:
        rng.shuffle(order)
    state = np.zeros((1 + average, outputs, matrix.n_columns + 1))
    storage, weights = matrix.by_rows(), np.empty(0) if weights is None else np.array(weights)
    chunk = matrix.sweep_rows() // outputs + 1
    mistakes: list[int] = []
    while len(mistakes) < epochs and mistakes[-1:] != [0]:
        count = 0
        for first in range(0, len(order), chunk):
            stop_if_cancelled()
            time = len(mistakes) * len(order) + first
            count += _visit(
                storage, order[first : first + chunk], codes, weights, float(intercept), state, time
            )
        mistakes.append(count)
    return Run(state[0] - state[1] / (len(mistakes) * len(order)) if average else state[0], mistakes)
