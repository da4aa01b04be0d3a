"""The fitted model: predict, save. Scoring an array or a dict needs NumPy alone."""

from taut.model.linear import Model

__all__ = ["Model"]
