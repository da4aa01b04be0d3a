"""The losses that only the textbook methods can minimise: the count of mistakes, and a user's own."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from taut.errors import UsageError
from taut.objective.losses import own_class

_STEP = 1e-5


class ZeroOne(NamedTuple):
    """1 unless the row's own class scores strictly highest."""

    joint: bool = False
    stiffness: float = 1.0

    def evaluate(self, y: Any, z: Any) -> tuple[Any, Any, Any]:
        right = (z >= z.take(own_class(y))).sum(axis=0) == 1 if self.joint else y * z > 0.0
        return 1.0 - right, np.zeros_like(z), np.zeros_like(z)

    def conjugate(self, y: Any, u: Any) -> Any:
        return np.where(u == 0.0, 0.0, np.inf)


@dataclass(frozen=True)
class OwnLoss:
    """A user's loss as solvers see it. Only the first `derivatives` derivatives are computed; the rest are 0.

    The user's object has `value(y, z)` and `derivative(y, z)`, and may have `curvature(y, z)` and
    `conjugate(y, u)`. Each takes and returns arrays of one dimension.
    """

    given: Any
    classifies: bool
    derivatives: int = 2

    joint = False
    stiffness = 1.0

    @property
    def name(self) -> str:
        return type(self.given).__name__

    @property
    def is_convex(self) -> bool:
        """To give a conjugate is to say so."""
        return hasattr(self.given, "conjugate")

    def evaluate(self, y: Any, z: Any) -> tuple[Any, Any, Any]:
        slopes = self.call("derivative", y, z) if self.derivatives > 0 else np.zeros_like(z)
        curvatures = self._curvature(y, z) if self.derivatives > 1 else np.zeros_like(z)
        return self.call("value", y, z), slopes, curvatures

    def conjugate(self, y: Any, u: Any) -> Any:
        return self.call("conjugate", y, u)

    def _curvature(self, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        if hasattr(self.given, "curvature"):
            curvatures = self.call("curvature", y, z)
        else:
            step = _STEP * (np.abs(z) + np.abs(y).mean() + 1e-30)
            curvatures = (self.call("derivative", y, z + step) - self.call("derivative", y, z - step)) / (
                2 * step
            )
        return np.maximum(curvatures, 0.0)  # Where the loss is concave, Newton's step would lead uphill.

    def call(self, name: str, y: np.ndarray, at: np.ndarray) -> np.ndarray:
        if not callable(getattr(self.given, name, None)):
            raise UsageError(f"The loss {self.name} needs a method {name}(y, z).")
        # Copies, since the user's code may write to its arguments.
        result = np.asarray(getattr(self.given, name)(y.astype(np.float64).ravel(), at.flatten()), np.float64)
        if result.shape != (at.size,) and (result.ndim or name != "curvature"):
            raise UsageError(
                f"{self.name}.{name} must return one number for each of its {at.size} rows, "
                f"but the shape of its result is {result.shape}."
            )
        return np.broadcast_to(result, at.size).reshape(at.shape).copy()
