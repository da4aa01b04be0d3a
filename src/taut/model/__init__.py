"""The fitted model: predict, save, load. Scoring an array or a dict needs NumPy alone."""

from taut.model.file import load
from taut.model.linear import Model
from taut.model.origin import Origin

__all__ = ["Model", "Origin", "load"]
