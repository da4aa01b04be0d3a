"""Minimise a quadratic model plus an L1 penalty, given its Hessian."""

import numpy as np

from taut.matrix.parallel import stop_if_cancelled
from taut.solvers.factor import Factor
from taut.solvers.lasso_steps import sweep_gram
from taut.solvers.metrics import SINGLE_RCOND

_ROUNDS = 30
_SWEEPS, _BOUTS = 8, 6  # A factorisation costs about as many sweeps as their product.
_ROUNDING = 1e-15
# Of a singular Hessian: enough that its inverse keeps some digits as ranks are taken from it.
_DAMPING = 1e-9


class GramLasso:
    """Coordinate descent finds the signs, and Newton's method on the non-zeros does what it is slow at."""

    def __init__(self, hessian: np.ndarray, l1: np.ndarray, intercept: int, single: bool) -> None:
        """If the Hessian's products were `single`, float32 will do for its factors too."""
        self.hessian, self.l1, self.intercept, self._single = hessian, l1, intercept, single
        self._factored: tuple[np.ndarray, Factor] | None = None

    def minimise(self, slope: np.ndarray, start: np.ndarray, accuracy: float) -> np.ndarray:
        hessian, l1, x, slope = self.hessian, self.l1, start.copy(), slope.copy()
        gain = sweep_gram(hessian, slope, x, l1, self.intercept, 1, 0.0)
        enough = accuracy * gain
        for turn in range(_ROUNDS):
            before, gain = gain, self._sweep(slope, x, gain, enough)
            if gain <= enough or (turn > 1 and gain > 0.5 * before and self._is_factored(self._used(x))):
                break
            self._settle_signs(slope, x)
            # From here on, rounding alone would keep the coefficients in use moving by this much.
            blur = _ROUNDING * (l1 + hessian.diagonal() * np.abs(x))
            enough = max(enough, float(np.sum(blur * blur / hessian.diagonal(), where=x != 0.0)))
        return x

    def _sweep(self, slope: np.ndarray, x: np.ndarray, gain: float, enough: float) -> float:
        """Sweep while that changes many signs or will soon gain less than `enough`. Returns the last gain."""
        # While the factor still fits the non-zeros, a Newton step costs no more than a few sweeps.
        count = 1 if self._is_factored(self._used(x)) else _SWEEPS
        for left in reversed(range(_BOUTS if count > 1 else 1)):
            stop_if_cancelled()
            signs, before = np.sign(x), gain
            gain = sweep_gram(self.hessian, slope, x, self.l1, self.intercept, count, enough)
            settled = np.count_nonzero(np.sign(x) != signs) <= 0.01 * np.count_nonzero(signs)
            if gain <= enough or (settled and gain * (gain / max(before, gain)) ** left > enough):
                break
        return gain

    def tells_apart(self, x: np.ndarray) -> bool:
        """Whether float32 has left the Hessian right in every direction that x uses."""
        return self._factor(self._used(x)).rcond >= SINGLE_RCOND

    def _used(self, x: np.ndarray) -> np.ndarray:
        return np.flatnonzero((x != 0.0) | (self.l1 == 0.0))

    def _is_factored(self, used: np.ndarray) -> bool:
        return self._factored is not None and np.array_equal(used, self._factored[0])

    def _factor(self, used: np.ndarray) -> Factor:
        if self._factored is None or not self._is_factored(used):
            hessian = self.hessian if len(used) == len(self.l1) else self.hessian.take(used, 0).take(used, 1)
            least_rcond = SINGLE_RCOND if self._single else 0.0
            self._factored = used, Factor.of(hessian, least_rcond, 0.0, _DAMPING, self._single)
        return self._factored[1]

    def _settle_signs(self, slope: np.ndarray, x: np.ndarray) -> None:
        """Head for the minimiser with the present signs, holding each coefficient that reaches zero there."""
        used = self._used(x)
        factor, l1, moved = self._factor(used), self.l1[used], x[used]
        residual = slope[used] + l1 * np.sign(moved)
        step, signs = -factor.solve(residual[None])[0], np.sign(moved) * (l1 > 0.0)
        # Holding a coefficient takes one rank from the inverse Hessian, so one factorisation serves for all.
        lost = np.empty((len(used), len(used)))
        for held in range(len(used) + 1):
            reach = np.where(signs * step < 0.0, -moved / step, np.inf)
            if reach.min(initial=np.inf) >= 1.0:
                moved += step
                break
            j, unit = int(reach.argmin()), np.zeros((1, len(used)))
            moved += reach[j] * step
            moved[j], signs[j], unit[0, j] = 0.0, 0.0, 1.0
            column = factor.solve(unit)[0] - lost[:held, j] @ lost[:held]
            column[(signs == 0.0) & (l1 > 0.0) & (unit[0] == 0.0)] = 0.0
            if not column[j] > 0.0:
                break
            lost[held] = column / np.sqrt(column[j])
            step = (1.0 - reach[j]) * (step - column * (step[j] / column[j]))
            step[j] = 0.0
            stop_if_cancelled()
        change = np.zeros(len(x))
        change[used] = moved - x[used]
        size = np.abs(change).max(initial=0.0) or 1.0  # Brings the numbers within float32's range.
        bend = size * (self.hessian @ (change / size).astype(self.hessian.dtype)).astype(np.float64)
        if change[used] @ (residual + 0.5 * bend[used]) < 0.0:
            x[used] = moved
            slope += bend
