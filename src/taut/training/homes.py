"""Where the rows of a fit are, in memory or in partitions, and all that `train` does differently for that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from taut.matrix.caching import cached_property
from taut.partitions import Partitions
from taut.training import survey, units
from taut.training.fit import Fit
from taut.training.margins import Support, settle_margins
from taut.training.scattered import ScatteredTask, refuse_unscalable, task_of
from taut.training.settings import Settings
from taut.training.task import Task


@dataclass
class InMemory:
    X: Any
    y: Any
    settings: Settings
    weights: Any
    names: Sequence[str] | None

    def exponents(self) -> np.ndarray | None:
        """The powers of two that tiny columns need, if any do."""
        return units.exponents_for(self.X, self.settings, self.weights)

    def enlarged(self, exponents: np.ndarray) -> "InMemory":
        return replace(self, X=units.scaled(self.X, exponents))

    def task(self) -> Task:
        return Task.of(self.X, self.y, self.settings, self.weights, self.names)

    def settle_margins(self, found: Fit) -> Support | None:
        return settle_margins(found)

    def passes(self, found: Fit) -> int:
        return found.passes


class InPartitions:
    def __init__(self, partitions: Partitions, settings: Settings, names: Sequence[str] | None) -> None:
        refuse_unscalable(settings)
        self._partitions, self._settings, self._names = partitions, settings, names
        self._rounds_before = partitions.traffic.rounds

    @cached_property
    def _census(self) -> list[survey.Census]:
        return survey.survey(self._partitions, self._settings)

    def exponents(self) -> np.ndarray | None:
        return survey.exponents_for(self._partitions, self._settings, self._census)

    def enlarged(self, exponents: np.ndarray) -> "InPartitions":
        return InPartitions(survey.enlarged(self._partitions, exponents), self._settings, self._names)

    def task(self) -> Task:
        return task_of(self._partitions, self._settings, self._names, self._census)

    def settle_margins(self, found: Fit) -> Support | None:
        """Rows few enough to be gathered have their intercept centred, but none are kept as support."""
        if not isinstance(found.task, ScatteredTask):
            settle_margins(found)
        return None

    def passes(self, found: Fit) -> int:
        return self._partitions.traffic.rounds - self._rounds_before


def home_of(
    X: Any, y: Any, settings: Settings, weights: Any, names: Sequence[str] | None
) -> InMemory | InPartitions:
    if isinstance(X, Partitions):
        return InPartitions(X, settings, names)
    return InMemory(X, y, settings, weights, names)
