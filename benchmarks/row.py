"""One row of the table of targets."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.contestant import Solver
from benchmarks.data import Source
from benchmarks.problem import Problem

Inputs = dict[str, Callable[[Source], Problem]]


@dataclass(frozen=True)
class Row:
    """A family of inputs, on which taut aims to be `target` times as fast as the fastest of `peers`."""

    title: str
    target: float
    peers: Callable[[Problem], list[Solver]]
    inputs: Inputs
