"""The fitted model: predict, save, load. Scoring an array or a dict needs NumPy alone."""

from taut.model.file import load
from taut.model.linear import Model
from taut.model.origin import Origin
from taut.model.probabilities import softmax

__all__ = ["Model", "Origin", "load", "softmax"]
