"""The whole job: split, encode, tune, test once."""

from taut.study.job import Study, evaluate, fit

__all__ = ["Study", "evaluate", "fit"]
