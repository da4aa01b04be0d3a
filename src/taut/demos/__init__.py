"""The classic experiments, computed with taut's public interface: `taut.demos.run("margin")`."""

import math
import warnings
from importlib import import_module
from numbers import Integral, Real
from typing import TYPE_CHECKING, NamedTuple

from taut.errors import ConvergenceWarning, UsageError

if TYPE_CHECKING:
    from taut.demos.result import Demo

__all__ = ["DEMOS", "run"]

_MOST_NOISE = 10.0


class Entry(NamedTuple):
    module: str
    size: int
    sizes: range
    noise: float


DEMOS = {
    "polynomial": Entry("fitting", 10, range(2, 10_001), 0.25),
    "bias-variance": Entry("fitting", 20, range(12, 101), 0.3),
    "double-descent": Entry("fitting", 30, range(10, 101), 0.5),
    "losses": Entry("optimising", 40, range(10, 10_001), 0.5),
    "optimizers": Entry("optimising", 200, range(20, 10_001), 1.0),
    "checkpoint": Entry("optimising", 60, range(10, 1001), 1.0),
    "margin": Entry("boundaries", 40, range(10, 1001), 0.6),
    "multiclass": Entry("boundaries", 200, range(20, 10_001), 0.7),
    "temperature": Entry("probabilities", 5, range(2, 11), 1.5),
    "naive-bayes": Entry("probabilities", 4000, range(100, 20_001), 0.3),
}


def run(name: str, size: int | None = None, noise: float | None = None, seed: int = 0) -> "Demo":
    """Compute an experiment. Print the result, read its `tables`, or `save` its picture.

    `size` is the number of training rows, or for "temperature" of classes.
    """
    import numpy as np

    if (name := str(name).lower().replace("_", "-")) not in DEMOS:
        raise UsageError(f"There is no demo {name!r}. Choose one of {', '.join(DEMOS)}.")
    entry = DEMOS[name]
    size, noise = entry.size if size is None else size, entry.noise if noise is None else noise
    if not isinstance(size, Integral) or size not in entry.sizes:
        raise UsageError(
            f"The size of {name} must be from {entry.sizes[0]} to {entry.sizes[-1]:,}, not {size!r}."
        )
    if not isinstance(noise, Real) or math.isnan(noise) or not 0.0 <= float(noise) <= _MOST_NOISE:
        raise UsageError(f"The noise must be from 0 to {_MOST_NOISE:g}, not {noise!r}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise UsageError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    experiment = getattr(import_module(f"taut.demos.{entry.module}"), name.replace("-", "_"))
    with warnings.catch_warnings(
        action="ignore", category=ConvergenceWarning
    ):  # Some runs stop short on purpose.
        return experiment(int(size), float(noise), np.random.default_rng(seed))
