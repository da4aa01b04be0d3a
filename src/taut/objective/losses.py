"""The losses. A loss sees targets and scores, never X.

Targets and scores hold one output a row. Two classes are coded ±1 in one output; K classes are coded
0…K−1 against K rows of scores. The formulas of the one-output losses serve NumPy arrays and, compiled,
single numbers, which is why they are named tuples and use no `np.where`.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np


class Loss(Protocol):
    @property
    def stiffness(self) -> float:
        """The largest curvature."""

    @property
    def joint(self) -> bool:
        """Whether the outputs are classes that compete, so that only differences of scores matter."""

    def evaluate(self, y: Any, z: Any) -> tuple[Any, Any, Any]:
        """The value, the derivative in z, and the curvature (its diagonal, for a joint loss)."""

    def conjugate(self, y: Any, u: Any) -> Any:
        """The largest u·z − loss(y, z), for u in the range of the derivative."""


def exp_negative(x: Any) -> Any:
    """e^x for x ≤ 0. The narrow range lets the compiled version run in vector lanes."""
    return np.exp(x)


def log1p_fraction(x: Any) -> Any:
    """log(1 + x) for 0 ≤ x ≤ 1, likewise."""
    return np.log1p(x)


def _x_log_x(x: np.ndarray) -> np.ndarray:
    return x * np.log(np.maximum(x, np.finfo(np.float64).tiny))


class Piecewise(NamedTuple):
    """The largest u·e − width·u²/2 over low ≤ u ≤ high, where e is the error z − y.

    This is quadratic near e = 0 and linear beyond, and it covers every loss but the logistic ones.
    With `margin` the error is 1 − y·z instead. At width 0 the loss has a kink. `offset` adds to the error.
    """

    low: float
    high: float
    width: float
    margin: bool = False
    offset: float = 0.0

    @property
    def stiffness(self) -> float:
        return 1.0 / self.width if self.width else np.inf

    @property
    def joint(self) -> bool:
        return False

    def evaluate(self, y: Any, z: Any) -> tuple[Any, Any, Any]:
        sign = -1.0 * y if self.margin else 1.0
        error = sign * (z - y) + self.offset
        stiffness = 1.0 / max(self.width, 1e-300)
        unclipped = error * stiffness
        slope = np.minimum(np.maximum(unclipped, self.low), self.high)
        return slope * (error - 0.5 * self.width * slope), sign * slope, (slope == unclipped) * stiffness

    def conjugate(self, y: Any, u: Any) -> Any:
        return u * (y + 0.5 * self.width * u)

    def errors(self, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The error of each term, of which a row has one for each output."""
        return 1.0 - y * z if self.margin else z - y

    def to_terms(self, y: np.ndarray, change: np.ndarray) -> np.ndarray:
        """The change in each term's error, given that in the scores."""
        return -y * change if self.margin else change

    def from_terms(self, y: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """The derivative in the scores, given that in each term's error."""
        return -y * slopes if self.margin else slopes


class WestonWatkins(NamedTuple):
    """The sum of `term` over the errors 1 − (z_y − z_j) of a row's K − 1 rival classes."""

    term: Piecewise
    joint: bool = True

    @property
    def stiffness(self) -> float:
        return self.term.stiffness

    def evaluate(self, y: Any, z: Any) -> tuple[Any, Any, Any]:
        own = own_class(y)
        values, slopes, curvatures = self.term.evaluate(-1.0, z - z.take(own))
        for by_class in (values, slopes, curvatures):
            by_class.put(own, 0.0)  # A class is not its own rival.
        slopes.put(own, -slopes.sum(axis=0))
        curvatures.put(own, curvatures.sum(axis=0))
        return values.sum(axis=0), slopes, curvatures

    def conjugate(self, y: Any, u: Any) -> Any:
        return self.term.conjugate(-1.0, np.maximum(u, 0.0)).sum(axis=0)

    def coupling(self, y: Any, derivative: np.ndarray, curvature: np.ndarray) -> tuple[Any, Any]:
        rivals, own = curvature.copy(), np.zeros_like(curvature)
        rivals.put(own_class(y), 0.0)
        own.put(own_class(y), 2.0)
        return rivals, own

    def errors(self, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return 1.0 + self.to_terms(y, z)

    def to_terms(self, y: np.ndarray, change: np.ndarray) -> np.ndarray:
        rivals = np.where(_before_own(y, len(change)), change[:-1], change[1:])
        return np.subtract(rivals, change.take(own_class(y)), out=rivals)

    def from_terms(self, y: np.ndarray, slopes: np.ndarray, own_sign: float = -1.0) -> np.ndarray:
        by_class = np.empty((len(slopes) + 1, y.shape[1]))
        by_class[1:] = slopes
        np.copyto(by_class[:-1], slopes, where=_before_own(y, len(by_class)))
        by_class.put(own_class(y), own_sign * slopes.sum(axis=0))
        return by_class


class Logistic(NamedTuple):
    """log(1 + e^−m) of the margin m = y·z."""

    stiffness: float = 0.25
    joint: bool = False

    def evaluate(self, y: Any, z: Any) -> tuple[Any, Any, Any]:
        margin = y * z
        odds = exp_negative(-np.abs(margin))
        likelier = 1.0 / (1.0 + odds)
        wrong = np.maximum(odds, margin < 0.0) * likelier
        return log1p_fraction(odds) - np.minimum(margin, 0.0), -y * wrong, odds * likelier * likelier

    def conjugate(self, y: Any, u: Any) -> Any:
        wrong = np.abs(u)
        return _x_log_x(wrong) + (1.0 - wrong) * np.log1p(-np.minimum(wrong, 1.0 - 1e-16))


class Softmax(NamedTuple):
    """Cross-entropy, log Σ e^z − z_y."""

    stiffness: float = 0.25
    joint: bool = True

    def evaluate(self, y: Any, z: Any) -> tuple[Any, Any, Any]:
        own = own_class(y)
        relative = z - z.max(axis=0)
        own_relative = relative.take(own)
        chances = np.exp(relative, out=relative)
        own_chance = chances.take(own)
        # Summing the other classes apart keeps the digits of a loss near zero.
        chances.put(own, 0.0)
        others = chances.sum(axis=0)
        total = others + own_chance
        chances *= 1.0 / total
        wrong = others / total
        curvature = chances - chances * chances
        curvature.put(own, wrong * own_chance / total)
        chances.put(own, -wrong)
        return np.log1p(others + (own_chance - 1.0)) - own_relative, chances, curvature

    def coupling(self, y: Any, derivative: np.ndarray, curvature: np.ndarray) -> tuple[Any, Any]:
        """Factors f and g such that the curvature between classes k ≠ l is −(f_k·g_l + f_l·g_k)/2."""
        chances = derivative.copy()
        chances.reshape(-1)[own_class(y)] += 1.0
        return chances, chances

    def conjugate(self, y: Any, u: Any) -> Any:
        terms, own = _x_log_x(np.maximum(u, 0.0)), own_class(y)
        wrong = -u.take(own)
        return terms.sum(axis=0) + (1.0 - wrong) * np.log1p(-np.minimum(wrong, 1.0 - 1e-16))


def own_class(y: np.ndarray) -> np.ndarray:
    """Where each row's own class lies in a flattened K × rows array."""
    count = y.shape[1]
    return y[0].astype(np.intp) * count + np.arange(count)


def _before_own(y: np.ndarray, n_classes: int) -> np.ndarray:
    """Whether each term's rival is the class at the term's place, and not the next one."""
    return np.arange(n_classes - 1, dtype=y.dtype)[:, None] < y


def term_of(loss: Loss) -> Piecewise | None:
    """The piecewise quadratic that a loss is made of, if it is."""
    return loss.term if isinstance(loss, WestonWatkins) else loss if isinstance(loss, Piecewise) else None


def with_term(loss: Loss, term: Piecewise) -> Loss:
    return WestonWatkins(term) if loss.joint else term


SQUARED = Piecewise(-np.inf, np.inf, 1.0)
