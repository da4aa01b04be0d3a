"""Encoders for columns whose cells are looked up: categories and free text."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat
from typing import Any, ClassVar

import numpy as np

from taut.encoding.cells import GAPS, Column, Tally, as_cells, level_keys, spelling

_UNSEEN = "a category not seen in training, given the average effect"
_WORD = re.compile(r"\w\w+")
_WEIGHED_CELLS = 1000


@dataclass(frozen=True, kw_only=True)
class Category:
    """An indicator for each of `levels` ("" is the missing one), and one that all `rare` levels share.

    `counts` holds the training rows of each indicator.
    """

    role: ClassVar[str] = "category"
    mark: ClassVar[str] = ""
    column: str
    levels: Sequence[str]
    counts: Sequence[int]
    rare: Sequence[str] = ()
    missing: Sequence[str] = ()

    @cached_property
    def names(self) -> list[str]:
        names = [
            f"{self.column} = {level}" if level else f"{self.column} is missing" for level in self.levels
        ]
        return names + [f"{self.column} is rare"] * bool(self.rare)

    @cached_property
    def _key(self) -> Callable[[str], str]:
        return level_keys(map(spelling, chain(self.levels, self.rare)))

    @cached_property
    def _index(self) -> dict[str, int]:
        places = chain(enumerate(self.levels), ((len(self.levels), level) for level in self.rare))
        index = {self._key(spelling(level)): place for place, level in places}
        # One reader's "NA" is another's empty cell.
        for seen, unseen in (("", "NA"), ("NA", "")):
            if seen in index:
                index.setdefault(unseen, index[seen])
        return index

    @cached_property
    def shares(self) -> np.ndarray:
        return np.divide(self.counts, sum(self.counts))

    def code(self, cell: Any) -> int:
        """The cell's indicator, or -1 for a level that training never saw."""
        text = spelling(cell)
        return self._index.get("" if text in self.missing else self._key(text), -1)

    def read(self, column: Column, tally: Tally) -> np.ndarray:
        cells = as_cells(column)
        codes = np.array([self.code(cell) for cell in cells.values], dtype=np.intp)
        if (codes < 0).any():
            tally[self.column, _UNSEEN] += int(cells.counts()[codes < 0].sum())
        return codes.take(cells.codes)

    def score(self, cell: Any, weights: np.ndarray, tally: Tally) -> np.ndarray:
        code = self.code(cell)
        if code >= 0:
            return weights[code]
        tally[self.column, _UNSEEN] += 1
        return self.shares @ weights

    def add_scores(self, column: Column, weights: np.ndarray, scores: np.ndarray, tally: Tally) -> None:
        scores += np.vstack([weights, self.shares @ weights]).take(self.read(column, tally), axis=0)

    def entries(self, column: Column, tally: Tally) -> Iterator[tuple[np.ndarray, Any, np.ndarray]]:
        codes = self.read(column, tally)
        seen = codes >= 0
        yield seen, codes[seen], seen[seen]


@dataclass(frozen=True, kw_only=True)
class Text:
    """TF-IDF: (1 + log count) · idf for each of `words`, scaled so that a row has length one."""

    role: ClassVar[str] = "text"
    mark: ClassVar[str] = ""
    column: str
    words: Sequence[str]
    idf: Sequence[float]

    @cached_property
    def names(self) -> list[str]:
        return [f"{self.column} has {word}" for word in self.words]

    @cached_property
    def _index(self) -> dict[str, int]:
        return {word: i for i, word in enumerate(self.words)}

    @cached_property
    def _idf(self) -> np.ndarray:
        return np.array(self.idf, dtype=float)

    def weigh(self, cells: Sequence[Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """How many known words each cell has, the words by ascending index, and their weights."""
        found = [list(map(self._index.get, words_in(cell), repeat(-1))) for cell in cells]
        words = np.fromiter(chain.from_iterable(found), np.int64)
        owners = np.repeat(np.arange(len(cells)), list(map(len, found)))
        pairs, counts = np.unique((owners * len(self.words) + words)[words >= 0], return_counts=True)
        owners, words = np.divmod(pairs, len(self.words))
        values = (1 + np.log(counts)) * self._idf[words]
        lengths = np.sqrt(np.bincount(owners, values * values))
        return np.bincount(owners, minlength=len(cells)), words, values / lengths[owners]

    def score(self, cell: Any, weights: np.ndarray, tally: Tally) -> np.ndarray:
        _, indices, values = self.weigh([cell])
        return np.dot(values, weights[indices])

    def add_scores(self, column: Column, weights: np.ndarray, scores: np.ndarray, tally: Tally) -> None:
        for counts, indices, values in self.entries(column, tally):
            rows = np.repeat(np.arange(len(counts)), counts)
            for k, weight in enumerate(weights.T):
                scores[:, k] += np.bincount(rows, values * weight[indices], len(counts))

    def entries(self, column: Column, tally: Tally) -> Iterator[tuple[np.ndarray, Any, np.ndarray]]:
        cells = as_cells(column)
        starts = range(0, len(cells.values) or 1, _WEIGHED_CELLS)
        parts = (self.weigh(cells.values[start : start + _WEIGHED_CELLS]) for start in starts)
        sizes, indices, values = map(np.concatenate, zip(*parts, strict=True))
        counts = sizes[cells.codes]
        places = np.repeat(np.cumsum(sizes)[cells.codes] - np.cumsum(counts), counts) + np.arange(
            counts.sum()
        )
        yield counts, indices[places], values[places]


def words_in(cell: Any) -> list[str]:
    text = spelling(cell).casefold()
    return [] if text in GAPS else _WORD.findall(text)
