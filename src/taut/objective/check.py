"""Checking derivatives against central differences."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.errors import UsageError

# No one step suits every function: a long one may span a kink or a bend, and a short one drowns in rounding.
_STEPS = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-9)
_ROUNDING = 4 * float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class GradientCheck:
    """The verdict, and the coordinate where the two figures differ most. It is true if the check passed.

    Attributes:
        passed: whether `error` is within the tolerance.
        error: the difference at the worst coordinate, relative to the figures and to their uncertainty.
        worst: that coordinate's index.
        given, measured: the figure under test there, and the one computed from values.
        what: "gradient"; or for a loss, "derivative", "curvature" or "conjugate".
        where: the worst coordinate in words.
    """

    passed: bool
    error: float
    worst: int | tuple[int, ...]
    given: float
    measured: float
    what: str
    where: str

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return (
            f"{'Passed' if self.passed else 'FAILED'}. The worst is the {self.what} at {self.where}: given "
            f"{self.given:.8g}, measured {self.measured:.8g}, relative error {self.error:.1e}."
        )


def check_function(
    function: Callable[[np.ndarray], Any], gradient: Callable[[np.ndarray], Any], x: Any, tol: float
) -> GradientCheck:
    x = np.array(x, dtype=np.float64, ndmin=1)
    given = np.array(gradient(x.copy()), dtype=np.float64, ndmin=1)
    if given.shape != x.shape or not x.size:
        raise UsageError(f"The gradient must have the shape of x, {x.shape}, but its shape is {given.shape}.")
    if np.size(function(x.copy())) != 1:
        raise UsageError("The function must return one number.")

    def values_at(moved: np.ndarray) -> np.ndarray:
        """The function with each coordinate in turn taken from `moved`."""
        places = np.arange(x.size).reshape(x.shape)
        return np.reshape([function(np.where(places == place, moved, x)) for place in range(x.size)], x.shape)

    return _verdict("gradient", given, *_differences(values_at, x), tol, lambda at: f"coordinate {at}")


def check_loss(loss: Any, y: np.ndarray, z: np.ndarray, parts: list[str], tol: float) -> GradientCheck:
    """Check these parts of a loss at targets and scores, outputs × rows. The first failure is the verdict."""
    values, slopes, curvatures = loss.evaluate(y, z)

    def where(at: Any) -> str:
        return f"y={y[0, at[1]]:.6g}, z={z[at]:.6g}"

    def moving(term: int) -> Callable[[np.ndarray], np.ndarray]:
        """The loss's value or derivative, with each output in turn taken from the argument."""
        outputs = np.arange(len(z))[:, None]
        return lambda moved: np.array(
            [
                np.broadcast_to(loss.evaluate(y, np.where(outputs == k, moved, z))[term], z.shape)[k]
                for k in range(len(z))
            ]
        )

    checks = [_verdict("derivative", slopes, *_differences(moving(0), z), tol, where)]
    if "curvature" in parts:
        given = loss.call("curvature", y, z) if hasattr(loss, "call") else curvatures
        checks.append(_verdict("curvature", given, *_differences(moving(1), z), tol, where))
    if "conjugate" in parts:  # At u = loss′(z) it equals u·z − loss(z).
        given, products = np.atleast_2d(loss.conjugate(y, slopes)), (slopes * z).sum(axis=0, keepdims=True)
        blur = 16 * _ROUNDING * (np.abs(products) + np.abs(values) + 1.0)
        checks.append(_verdict("conjugate", given, products - values, blur, tol, where))
    return next((check for check in checks if not check), max(checks, key=lambda check: check.error))


def _differences(
    values_at: Callable[[np.ndarray], np.ndarray], x: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each coordinate, the central difference that is most to be trusted, and how far off it may be."""
    slopes, blurs, middle = [], [], values_at(x)
    for step in _STEPS:
        up, down = x + step * (np.abs(x) + 1.0), x - step * (np.abs(x) + 1.0)
        above, below = values_at(up), values_at(down)
        slopes.append((above - below) / (up - down))
        # Rounding blurs the values, and also the middle of the step.
        sizes = np.abs(above) + np.abs(below) + np.abs(above + below - 2.0 * middle) / step
        blurs.append(_ROUNDING * sizes / (up - down))
    # A difference is in doubt by its rounding, and by how much it changes at the next step.
    measured, doubts = np.array(slopes[1:]), np.abs(np.diff(slopes, axis=0)) + blurs[1:]
    best = np.argmin(np.where(np.isfinite(doubts), doubts, np.inf), axis=0)[None]
    measured, doubt = (np.take_along_axis(array, best, axis=0)[0] for array in (measured, doubts))
    return measured, np.minimum(doubt, 1e-3 * np.abs(slopes[0]).max() + 1e-8)


def _verdict(
    what: str,
    given: np.ndarray,
    measured: np.ndarray,
    doubt: np.ndarray,
    tol: float,
    where: Callable[[Any], str],
) -> GradientCheck:
    sizes = np.maximum(np.abs(given), np.abs(measured)) + doubt / tol + 1e-300
    errors = np.nan_to_num(np.abs(given - measured) / sizes, nan=np.inf)
    at = tuple(map(int, np.unravel_index(np.argmax(errors), errors.shape)))
    worst, error = at[0] if len(at) == 1 else at, float(errors[at])
    return GradientCheck(
        error <= tol, error, worst, float(given[at]), float(measured[at]), what, where(worst)
    )
