"""The losses by name."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from taut.objective.losses import SQUARED, Logistic, Loss, Piecewise, Softmax, WestonWatkins


class Entry(NamedTuple):
    build: Callable[[Any], Loss]  # From the settings: the loss for one output, or two classes.
    joint: Loss | None = None  # The loss for more classes.

    @property
    def classifies(self) -> bool:
        return self.joint is not None


def _margin_loss(high: float, width: float) -> Entry:
    return Entry(
        lambda _: Piecewise(0.0, high, width, margin=True), WestonWatkins(Piecewise(0.0, high, width))
    )


LOSSES = {
    "squared": Entry(lambda _: SQUARED),
    "huber": Entry(lambda settings: Piecewise(-1.0, 1.0, float(settings.beta))),
    "absolute": Entry(lambda _: Piecewise(-1.0, 1.0, 0.0)),
    "quantile": Entry(
        lambda settings: Piecewise(-float(settings.quantile), 1.0 - float(settings.quantile), 0.0)
    ),
    "logistic": Entry(lambda _: Logistic(), Softmax()),
    "hinge": _margin_loss(1.0, 0.0),
    "squared_hinge": _margin_loss(math.inf, 0.5),
    "hard_margin": _margin_loss(math.inf, 0.0),
}
