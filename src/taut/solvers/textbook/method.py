"""What the textbook methods share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from taut.errors import UsageError
from taut.objective.problem import Point, Problem

# The weighted mean and variance of each shifted column. They cost a pass, so they are asked for when needed.
Moments = Callable[[], tuple[np.ndarray, np.ndarray]]


class Iterate(NamedTuple):
    """What a method would return if it were stopped now."""

    step: int
    passes: float
    theta: np.ndarray
    objective: float


class Start(NamedTuple):
    """Where a run begins, and what it may draw on."""

    point: Point
    moments: Moments
    rng: np.random.Generator
    memory: Any = None  # What SGD keeps between the batches of a stream.


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """The options of every textbook method.

    Args:
        check_every: steps between checks. Each adds to `history_`, scores any validation rows and calls back.
        patience: stop after this many checks in a row without a better validation score.
        callback: called as `callback(record, model)` at each check. Returning True stops the fit.
    """

    check_every: int | None = None
    patience: int | None = None
    callback: Callable[..., Any] | None = None

    derivatives: ClassVar[int]  # How many of the loss's derivatives the method uses.
    length: ClassVar[str]  # The option that says how long it runs.

    def __post_init__(self) -> None:
        self._require_count(self.length)
        for name in ("check_every", "patience"):
            if getattr(self, name) is not None:
                self._require_count(name)
        self._require("callback", self.callback is None or callable(self.callback), "a function or None")

    @abstractmethod
    def steps_from(self, problem: Problem, start: Start) -> Iterator[Iterate]:
        """The iterates after the start. There is at least one."""

    def checks_from(self, problem: Problem, start: Start) -> Iterator[Iterate]:
        """The start, the iterates that are due for a check, and the last."""
        yield Iterate(0, 0.0, start.point.theta, start.point.objective)
        for iterate in self.steps_from(problem, start):
            if due := iterate.step % (self.check_every or 1) == 0:
                yield iterate
        if not due:
            yield iterate

    @property
    def has_fixed_rate(self) -> bool:
        return False

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            value = getattr(self, name)
            raise UsageError(f"{type(self).__name__}'s {name} must be {wanted}, but it is {value!r}.")

    def _require_count(self, name: str, least: int = 1) -> None:
        value = getattr(self, name)
        self._require(
            name, isinstance(value, Integral) and int(value) >= least, f"a whole number from {least} up"
        )


def is_between(value: Any, low: float, high: float = math.inf) -> bool:
    return isinstance(value, Real) and low < float(value) < high
