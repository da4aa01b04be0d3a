"""Coefficients to begin from, in the solvers' units."""

from typing import Any, NamedTuple

import numpy as np

from taut.errors import UsageError
from taut.model import Model
from taut.training.task import Task


class Initial(NamedTuple):
    """What the user gave as `coef_init` and `intercept_init`. None is zero."""

    coef: Any
    intercept: Any


def theta_of(task: Task, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    if not task.matrix.intercept:
        return coef.copy()
    centres = 0.0 if task.centres is None else task.centres
    return np.column_stack([coef, intercept + coef @ task.matrix.shift - centres])


def starting_thetas(task: Task, start: Model | Initial) -> list[np.ndarray] | None:
    """One for each part. An earlier model of another shape gives none."""
    parts = task.parts()
    shape = (len(parts) * parts[0](None).outputs, task.matrix.n_columns)
    if isinstance(start, Initial):
        start = Initial(
            _checked(start.coef, "coef_init", shape), _checked(start.intercept, "intercept_init", shape[:1])
        )
        if start.intercept.any() and not task.matrix.intercept:
            raise UsageError("intercept_init has no meaning without an intercept. Set fit_intercept=True.")
    return (
        np.split(theta_of(task, start.coef, start.intercept), len(parts))
        if start.coef.shape == shape
        else None
    )


def _checked(given: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    try:
        values = np.zeros(shape) if given is None else np.array(given, dtype=np.float64, ndmin=len(shape))
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape != shape or not np.isfinite(values).all():
        raise UsageError(f"{name} must be finite numbers in the shape {shape}.")
    return values
