"""From scores to probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from taut.errors import DataError, UsageError


@dataclass(frozen=True)
class Calibration:
    """`scale` × scores + `offsets` are log odds. There is an offset for each score."""

    scale: float
    offsets: Sequence[float]

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self.scale * scores + self.offsets


def softmax(scores: Any, temperature: float = 1.0) -> np.ndarray:
    """exp(scores / temperature), scaled to sum to 1 along the last axis. No score is too large.

    A temperature above 1 evens the probabilities out, and one below 1 sharpens them.
    """
    scores = np.asarray(scores, dtype=float)
    if not scores.ndim or not scores.shape[-1] or np.isnan(scores).any():
        raise DataError("softmax needs a score for each class along the last axis, none of them NaN.")
    return np.exp(log_softmax(scores, temperature))


def log_softmax(scores: np.ndarray, temperature: float = 1.0) -> np.ndarray:
    top = scores.max(axis=-1, keepdims=True)
    with np.errstate(over="ignore"):
        behind = np.subtract(scores, top, out=np.zeros_like(scores), where=scores != top)
    behind = cooled(behind, temperature)
    return behind - np.log(np.exp(behind).sum(axis=-1, keepdims=True))


def cooled(scores: np.ndarray, temperature: float) -> np.ndarray:
    if not 0 < temperature < inf:
        raise UsageError(f"The temperature must be a positive number, but it is {temperature!r}.")
    if temperature == 1:
        return scores
    with np.errstate(over="ignore"):
        return scores / temperature
