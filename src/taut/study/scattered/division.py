"""Dividing rows in partitions into blocks, in a way that no partitioning changes."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from taut.errors import DataError
from taut.evaluation import Layout
from taut.evaluation.leaks import places_among
from taut.evaluation.splits import period_edges
from taut.partitions.draws import draws
from taut.study.examples import Examples

if TYPE_CHECKING:
    from taut.study.scattered.examples import ScatteredExamples

# Shared among the classes. Chance alone divides a class evenly enough if it has more rows than its part.
DEALT_ROWS = 1 << 16
# A group with a larger share of the rows keeps the place that balances the blocks.
_SMALL_GROUP = 0.01


@dataclass(frozen=True)
class Division:
    """Numbers the rows' blocks from 0: by time, or else at random by units, which stay whole.

    The units that are `dealt`, a sorted list, go to the blocks in `places`.
    """

    edges: np.ndarray
    seed: int
    dealt: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    places: np.ndarray = field(default_factory=lambda: np.empty(0, np.int16))

    def __len__(self) -> int:
        return len(self.edges) + 1

    def blocks(self, examples: Examples) -> np.ndarray:
        units = _units(examples.layout, examples.first + examples.rows)
        keys = draws(units, self.seed) if examples.layout.times is None else examples.layout.times
        blocks = sum((keys >= edge for edge in self.edges), np.zeros(len(keys), np.int16))
        if len(self.dealt):
            rows = places_among(units, self.dealt)
            blocks[rows] = self.places[self.dealt.searchsorted(units[rows])]
        return blocks

    def is_last(self, examples: Examples) -> np.ndarray:
        return self.blocks(examples) == len(self.edges)


def divide(examples: "ScatteredExamples", count: int, seed: int) -> Division:
    """Into up to `count` blocks of about as many rows, and without times of about as many of each class."""
    layout, edges = examples.layout, np.arange(1, count) / count
    if layout:
        edges = period_edges(draws(_units(layout), seed) if layout.times is None else layout.times, count)
        if not len(edges):
            units = "groups" if layout.times is None else "times after the first"
            raise DataError(f"There are too few {units} to hold any out. More are needed.")
    division = Division(edges, seed)
    return _stratified(division, examples) if examples.classifies and layout.times is None else division


def _stratified(division: Division, examples: "ScatteredExamples") -> Division:
    """Deals out the units of rare classes, as in memory. One with several classes counts as its rarest."""
    from taut.training.folds import fold_of_rows

    classes, sizes = examples.outcomes.values, examples.outcomes.counts
    is_rare = sizes <= DEALT_ROWS // len(classes)
    if not is_rare.any():
        return division

    def rare_rows(index: int, part: Examples) -> list[tuple[np.ndarray, np.ndarray]]:
        codes = classes.searchsorted(part.y)
        rows = np.flatnonzero(is_rare[codes])
        return [(_units(part.layout[rows], part.first + part.rows[rows]), codes[rows])]

    units, codes = map(np.concatenate, zip(*examples.parts.fold(rare_rows), strict=True))
    order = np.lexsort((codes, sizes[codes]))
    if examples.layout:
        groups, rows = np.unique(_units(examples.layout), return_counts=True)
        order = order[~np.isin(units[order], groups[rows > _SMALL_GROUP * rows.sum()])]
    units, firsts = np.unique(units[order], return_index=True)
    codes = codes[order][firsts]
    places = fold_of_rows(len(units), min(len(division), len(units)), codes, division.seed).astype(np.int16)
    places[np.bincount(codes)[codes] == 1] = 0  # The last block tests, and a class's only unit must train.
    return replace(division, dealt=units, places=places)


def _units(layout: Layout, numbers: np.ndarray | None = None) -> np.ndarray:
    """64 well-spread bits for each row's group, or for it and its copies, or else for its number."""
    units = next(part for part in (layout.groups, layout.copies, numbers) if part is not None)
    return units.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
