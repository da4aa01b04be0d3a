"""The minimiser of a small quadratic plus an L1 penalty, by a search for its signs."""

import numpy as np
from scipy.linalg import lapack

_BOLD_TURNS, _MOST_TURNS = 5, 300


def lasso_step(
    hessian: np.ndarray, gradient: np.ndarray, theta: np.ndarray, l1: np.ndarray, rank: int
) -> np.ndarray | None:
    """What to take from θ.

    Each turn heads for the minimiser with the present signs, and drops the coefficients that first reach
    zero. On arrival all that want to move are let in. The value never rises, so signs do not recur.
    While the coefficients are fewer than the Hessian's greatest possible `rank`, the first few turns instead
    go all the way and change every wrong sign. That is quicker, but may cycle.
    """
    x, slope, signs, arrived = theta.copy(), gradient, np.sign(theta), True
    bar = (1.0 + 1e-13) * l1
    for turn in range(_MOST_TURNS):
        if arrived and not _admit(signs, slope, bar) and turn:
            return theta - x
        used, pulls = signs.nonzero()[0], l1 * signs
        if not len(used):
            arrived = True
            continue
        part = hessian.take(used, 0).take(used, 1)
        _, step, failed = lapack.dposv(part.T, (slope + pulls)[used], lower=True, overwrite_a=True)
        if failed:
            return None
        now = x[used]
        crossing = ((now - step) * pulls[used] < 0.0).nonzero()[0]
        if arrived := not len(crossing):
            x[used] = now - step
        elif turn < _BOLD_TURNS and len(used) < 0.9 * rank:
            x[used] = now - step
            _admit(signs, gradient + hessian.dot(x - theta), bar)
            x[used[crossing]] = signs[used[crossing]] = 0.0
        else:
            reach = now[crossing] / step[crossing]
            length = reach[reach.argmin()]
            dropped = used[crossing[reach <= length]]
            signs[dropped] = 0.0
            if not length:
                continue
            x[used] = now - length * step
            x[dropped] = 0.0
        slope = gradient + hessian.dot(x - theta)
    return None


def _admit(signs: np.ndarray, slope: np.ndarray, bar: np.ndarray) -> int:
    """Give signs to the coefficients at zero that want to move, and count them."""
    wanting = ((np.abs(slope) > bar) > (signs != 0.0)).nonzero()[0]
    if len(wanting):
        signs[wanting] = -np.sign(slope[wanting])
    return len(wanting)
