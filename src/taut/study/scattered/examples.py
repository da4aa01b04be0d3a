"""Examples in partitions, with what is known of them all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add, getitem
from typing import Any

import numpy as np

from taut.evaluation import Layout
from taut.evaluation.splits import PERIODS, period_edges
from taut.partitions import Partitions
from taut.partitions.draws import draws
from taut.study.examples import Examples
from taut.study.scattered.division import Division
from taut.tables import Arrays, Table
from taut.tables.home import Home
from taut.tables.options import MAX_CLASSES
from taut.tables.scattered import sample_size, sampling_rates
from taut.tables.sources import joined
from taut.tables.stored import copied

# Splits use the study's seed and the next one. A sample must not share their draws.
SAMPLE_SEED = 1 << 40


@dataclass(frozen=True)
class Outcomes:
    """The target's distinct `values`, with their rows and weight; of too many for classes, both ends.

    `total` is the weighted sum of a target of numbers.
    """

    n_rows: int
    mass: float
    total: float
    values: np.ndarray
    counts: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, weights: np.ndarray) -> "Outcomes | None":
        if not len(y):
            return None
        total = float(weights @ y) if y.dtype.kind in "biuf" else 0.0
        values, counts = np.unique(y, return_counts=True)
        # Weights matter for classes alone.
        uneven = len(values) <= MAX_CLASSES and (weights != 1).any()
        by_value = np.bincount(values.searchsorted(y), weights) if uneven else counts.astype(float)
        return cls(len(y), float(weights.sum()), total, *_ends(values, counts, by_value))

    def __add__(self, other: "Outcomes") -> "Outcomes":
        values, places = np.unique(np.concatenate([self.values, other.values]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([self.counts, other.counts])).astype(np.int64)
        weights = np.bincount(places, np.concatenate([self.weights, other.weights]))
        sums = self.n_rows + other.n_rows, self.mass + other.mass, self.total + other.total
        return Outcomes(*sums, *_ends(values, counts, weights))


def _ends(*columns: np.ndarray) -> list[np.ndarray]:
    many = len(columns[0]) > 2 * MAX_CLASSES
    return [np.concatenate([c[:MAX_CLASSES], c[-MAX_CLASSES:]]) if many else c for c in columns]


@dataclass(frozen=True)
class ScatteredExamples:
    """Each of the `whole` partitions is `Examples`, followed by the rows that each choice among them kept.

    `blank` is like them, but has no rows. `first_index` is that of LIBSVM files.
    `classifies` gives rare values their place in samples.
    """

    home: Home
    whole: Partitions
    blank: Examples
    outcomes: Outcomes
    dropped: int
    row_bytes: float
    first_index: int
    classifies: bool = False
    dtype: np.dtype | None = None  # Of the target, once the task is known.

    @property
    def n_rows(self) -> int:
        return self.outcomes.n_rows

    @property
    def target(self) -> Any:
        return self.blank.target

    @property
    def chosen(self) -> Callable[[int, tuple], Examples]:
        return partial(_chosen, self.dtype)

    @property
    def parts(self) -> Partitions:
        return self.whole.viewed(self.chosen)

    def where(self, keep: Callable[[Examples], np.ndarray]) -> "ScatteredExamples | None":
        """None if no row is left."""
        chosen = self.chosen
        kept = self.whole.kept(lambda index, part: np.flatnonzero(keep(chosen(index, part))), beside=True)
        some = replace(self, whole=kept.viewed(lambda _, pair: (*pair[0], pair[1])))
        outcomes = some.parts.fold(lambda _, part: Outcomes.of(part.y, part.weights))
        return outcomes and replace(some, outcomes=outcomes)

    @cached_property
    def layout(self) -> Layout:
        """That of an even sample of the rows."""
        if not self.blank.layout:
            return Layout()
        share = sample_size(0) / self.n_rows
        return self.parts.fold(
            lambda _, part: part.layout[draws(part.first + part.rows, SAMPLE_SEED) < share]
        )

    @cached_property
    def clustered(self) -> Callable[[Examples], Examples]:
        """Gives some of these examples the units that intervals take as independent, as their groups."""
        if self.layout.groups is not None or self.layout.times is None:
            return _without_times
        return partial(_in_periods, Division(period_edges(self.layout.times, PERIODS), 0))

    @property
    def sample(self) -> Examples:
        """In memory, and in order. Its weights make up for the chances of being drawn."""
        return self._numbered_sample[0]

    def sampled(self, by_row: Callable[[Examples], np.ndarray]) -> np.ndarray:
        """What `by_row` gives the sample's rows in their partitions, where they have other numbers."""
        sample, numbers = self._numbered_sample
        return by_row(replace(sample, rows=numbers, first=0))

    @cached_property
    def _numbered_sample(self) -> tuple[Examples, np.ndarray]:
        outcomes, size = self.outcomes, sample_size(self.row_bytes)
        values = outcomes.values if self.classifies else None
        rates = sampling_rates(outcomes.counts if self.classifies else np.array([self.n_rows]), size)
        parts = self.parts.fold(lambda _, part: [_drawn(part, values, rates)] if part.n_rows else None)
        y, weights = (np.concatenate([getattr(part, name) for part in parts]) for name in ("y", "weights"))
        source = joined([self.blank.source, *(part.source for part in parts)], "the data")
        layout = reduce(add, (part.layout for part in parts))
        sample = replace(
            self.blank, source=source, rows=np.arange(len(y)), y=y, weights=weights, layout=layout
        )
        return sample, np.concatenate([part.first + part.rows for part in parts])


def gathered(source: Table | Arrays, rows: np.ndarray) -> Table | Arrays:
    """A copy of some rows, which holds on to no others."""
    return copied(source, rows) if isinstance(source, Table) else source.take(rows)


def _chosen(dtype: np.dtype | None, index: int, stored: tuple) -> Examples:
    part = reduce(getitem, stored)
    return part if dtype is None else replace(part, y=part.y.astype(dtype, copy=False))


def _drawn(part: Examples, classes: np.ndarray | None, rates: np.ndarray) -> Examples:
    chances = rates[np.zeros(part.n_rows, np.intp) if classes is None else classes.searchsorted(part.y)]
    drawn = np.flatnonzero(draws(part.first + part.rows, SAMPLE_SEED) < chances)
    part = part[drawn]
    return replace(part, source=gathered(part.source, part.rows), weights=part.weights / chances[drawn])


def _without_times(part: Examples) -> Examples:
    return replace(part, layout=replace(part.layout, times=None))


def _in_periods(periods: Division, part: Examples) -> Examples:
    return replace(part, layout=Layout(periods.blocks(part)))
