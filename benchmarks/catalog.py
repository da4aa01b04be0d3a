"""All the rows of the race, by suite."""

from benchmarks import corners, nonsmooth, smooth
from benchmarks.data import Source
from benchmarks.problem import Problem

SUITES = {"smooth": smooth.ROWS, "nonsmooth": nonsmooth.ROWS, "corners": corners.ROWS}


def load(name: str, source: Source | None = None) -> Problem:
    """The input of this name, as `python -m benchmarks --list` prints it."""
    inputs = {name: make for rows in SUITES.values() for row in rows for name, make in row.inputs.items()}
    return inputs[name](source or Source())
