"""The whole job: split, encode, tune, test once."""

from taut.study.job import compare, evaluate, fit
from taut.study.outcome import Study

__all__ = ["Study", "compare", "evaluate", "fit"]
