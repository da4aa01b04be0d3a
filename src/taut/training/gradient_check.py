"""`taut.check_gradient`."""

from typing import Any

import numpy as np

from taut.errors import UsageError
from taut.objective.check import GradientCheck, check_function, check_loss
from taut.objective.custom import OwnLoss, ZeroOne
from taut.training.catalog import LOSSES
from taut.training.settings import Settings

_ROWS, _CLASSES = 60, 4


def check_gradient(
    subject: Any, gradient: Any = None, x: Any = None, *, y: Any = None, tol: float = 1e-6
) -> GradientCheck:
    """Compare derivatives with central differences, and name the coordinate where they differ most.

    `check_gradient(function, gradient, x)` checks any function that returns a number, at the array `x`.
    `check_gradient(loss)` checks a loss by name, or your own with its curvature and conjugate if it has them.

    Args:
        x, y: for a loss, the scores and targets to check at. By default they are drawn: targets are ±1 if
            the loss has `classifies = True`, and otherwise positive.
        tol: the largest relative error that passes.
    """
    with np.errstate(all="ignore"):
        if gradient is not None and x is not None and callable(subject) and callable(gradient):
            return check_function(subject, gradient, x, tol)
        if gradient is not None or not (isinstance(subject, str) or hasattr(subject, "value")):
            raise UsageError(
                "check_gradient takes a loss, or else a function, its gradient function and a point."
            )
        return _check_loss(subject() if isinstance(subject, type) else subject, x, y, tol)


def _check_loss(subject: Any, x: Any, y: Any, tol: float) -> GradientCheck:
    settings = Settings(subject, solver="annealing" if subject == "zero_one" else "auto")
    rng, count = (
        np.random.default_rng(0),
        next((np.size(given) for given in (x, y) if given is not None), _ROWS),
    )
    if y is None:
        y = rng.choice([-1.0, 1.0], count) if settings.classifies else rng.uniform(0.1, 3.0, count)
    y, z = (
        np.array(given, np.float64).reshape(1, -1)
        for given in (y, rng.normal(0, 2, count) if x is None else x)
    )
    if y.shape != z.shape:
        raise UsageError(f"x has {z.size} scores and y has {y.size} targets. Give as many of each.")
    if not isinstance(subject, str):
        parts = [name for name in ("curvature", "conjugate") if hasattr(subject, name)]
        return check_loss(OwnLoss(subject, settings.classifies, derivatives=1), y, z, parts, tol)
    if subject not in LOSSES:
        return check_loss(ZeroOne(), y, z, [], tol)
    entry, parts = LOSSES[subject], ["curvature", "conjugate"]
    loss, joint = entry.build(settings), entry.joint
    if subject == "hard_margin":  # It is finite, and zero, only beyond the margin.
        z, joint = y * (1.5 + np.abs(z)), None
    check = check_loss(loss, y, z, parts, tol)
    if check and joint is not None:
        check = check_loss(
            joint, rng.integers(_CLASSES, size=(1, _ROWS)), rng.normal(0, 2, (_CLASSES, _ROWS)), parts, tol
        )
    return check
