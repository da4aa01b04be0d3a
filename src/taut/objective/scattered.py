"""A problem whose rows are in partitions. Solvers reach them through `fold` and `sample` alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from taut.matrix.caching import cached_property
from taut.objective.problem import Job, Problem
from taut.partitions.base import Combine, add


@dataclass(eq=False, kw_only=True)
class ScatteredProblem(Problem):
    """It has no `targets` or `weights` of its own, and its matrix is an outline."""

    scattered: ClassVar[bool] = True

    visit: Callable[[Job, Combine], Any]  # Folds over the partitions' problems, which know only their rows.
    drawn: Problem  # The same for a random share of the rows, in memory.
    count: int  # The rows that have some weight, and its total.
    total_weight: float
    room: int  # The rows that a working set may hold.

    def fold(self, job: Job, combine: Combine = add) -> Any:
        loss, unit = self.loss, self.unit
        return self.visit(lambda part: job(replace(part, loss=loss, unit=unit)), combine)

    @cached_property
    def live_rows(self) -> int:
        return self.count

    @cached_property
    def mass(self) -> float:
        return self.unit * self.total_weight

    @cached_property
    def typical_scales(self) -> np.ndarray:
        return self.held_down(self.drawn.usual_sizes) if self.sample_rows else self.scales

    @property
    def sample_rows(self) -> int:
        return self.drawn.live_rows

    def sample(self) -> Problem:
        return replace(self.drawn, loss=self.loss, unit=self.mass / self.drawn.mass, l2=self.l2, l1=self.l1)

    def take_columns(self, features: np.ndarray, taken: Any = None) -> tuple[Problem, np.ndarray]:
        narrow, columns = super().take_columns(features)

        def visit(job: Job, combine: Combine) -> Any:
            return self.visit(lambda part: job(part.take_columns(features)[0]), combine)

        assert isinstance(narrow, ScatteredProblem)
        return replace(narrow, visit=visit, drawn=self.drawn.take_columns(features)[0]), columns
