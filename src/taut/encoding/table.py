"""All the encoders of a table, side by side."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np

from taut.encoding.cells import Column, PartTally, Tally, find_column
from taut.encoding.levels import Category, Text
from taut.encoding.measures import Date, Measure, Number

Encoder: TypeAlias = Number | Date | Category | Text
ENCODERS: dict[str, type[Encoder]] = {kind.role: kind for kind in (Number, Date, Category, Text)}
# Gives a column by name; an encoder's `mark` asks for an array where the text is all plain.
Fetch: TypeAlias = Callable[[str, str], Column]


@dataclass(frozen=True)
class Encoding:
    """Features are those of each encoder in turn.

    Only fitting builds the matrix of features. Scores are summed a column at a time, which needs no SciPy
    and lets an unseen category take the average of any number of levels.
    """

    encoders: Sequence[Encoder]

    @property
    def columns(self) -> list[str]:
        return [encoder.column for encoder in self.encoders]

    @cached_property
    def names(self) -> list[str]:
        return [name for encoder in self.encoders for name in encoder.names]

    @cached_property
    def spans(self) -> list[tuple[Encoder, slice]]:
        """Each encoder, with the place of its features."""
        edges = accumulate((len(encoder.names) for encoder in self.encoders), initial=0)
        return [(e, slice(*ends)) for e, ends in zip(self.encoders, pairwise(edges), strict=True)]

    @property
    def contrasts(self) -> list[tuple[int, slice]]:
        """The reference of each set of indicators, its commonest level or Monday, and the set."""
        found = []
        for encoder, span in self.spans:
            if isinstance(encoder, Category):
                found.append((span.start + int(np.argmax(encoder.counts[: len(encoder.levels)])), span))
            elif isinstance(encoder, Date) and "week" in encoder.seasons:
                monday = span.start + encoder.names.index(f"{encoder.column} is a Monday")
                # A gap is no weekday, so its indicator completes the set.
                found.append((monday, slice(span.stop - 7 - encoder.gaps, span.stop)))
        return found

    def score_row(self, row: Mapping[str, Any], coef: np.ndarray, tally: Tally) -> np.ndarray:
        """The K scores of one row, less the intercept."""
        weights, scores = coef.T, np.zeros(len(coef))
        for encoder, span in self.spans:
            scores += encoder.score(cell_of(row, encoder.column), weights[span], tally)
        return scores

    def score(self, fetch: Fetch, n_rows: int, coef: np.ndarray, tally: Tally) -> np.ndarray:
        """The n × K scores of a table, less the intercept."""
        scores = np.zeros((n_rows, len(coef)))
        for encoder, span in self.spans:
            encoder.add_scores(fetch(encoder.column, encoder.mark), coef.T[span], scores, tally)
        return scores

    def numbers(self, fetch: Fetch, features: Sequence[int]) -> np.ndarray:
        """Some features, each the value of a number column. Scoring has already counted their oddities."""
        chosen = [e for e, span in self.spans if span.start in features and isinstance(e, Number)]
        values = (e.terms(e.read(fetch(e.column, e.mark), PartTally()))[0] for e in chosen)
        return np.column_stack(list(values))

    def matrix(self, fetch: Fetch, n_rows: int, tally: Tally) -> tuple[Any, np.ndarray]:
        """The features (CSR if there are categories or text), and which of them deserve standardising."""
        scaled = np.zeros(len(self.names), dtype=bool)
        measures = [(encoder, span) for encoder, span in self.spans if isinstance(encoder, Measure)]
        if len(measures) == len(self.encoders):
            X = np.empty((n_rows, len(scaled)), order="F")
            for measure, span in measures:
                x = measure.read(fetch(measure.column, measure.mark), tally)
                for index, term in enumerate(measure.terms(x), span.start):
                    X[:, index] = term
            return X, ((X != 0) & (X != 1)).any(axis=0)
        # Each part: how many entries each row has, their features, their values.
        parts = []
        for encoder, span in self.spans:
            column = fetch(encoder.column, encoder.mark)
            for counts, indices, values in encoder.entries(column, tally):
                parts.append((counts, span.start + indices, values))
                if isinstance(encoder, Measure):
                    # Scaling an indicator would under-penalise it where it is rare.
                    scaled[span.start + indices] = (values != 1).any()
        return _interleave(parts, n_rows, len(scaled)), scaled


def cell_of(row: Mapping[str, Any], name: str) -> Any:
    if name in row:
        return row[name]
    keys = {str(key): key for key in row}
    return row[keys[find_column(name, keys)]]


def _interleave(parts: list[tuple[np.ndarray, Any, np.ndarray]], n_rows: int, width: int) -> Any:
    """Write the parts straight into one CSR matrix: stacking matrices would hold three copies at once."""
    from scipy.sparse import csr_array

    size = sum(len(values) for *_, values in parts)
    index_type = np.int32 if size < 2**31 else np.int64
    starts = np.zeros(n_rows + 1, dtype=index_type)
    np.cumsum(sum(counts for counts, *_ in parts), out=starts[1:])
    data, features = np.empty(size), np.empty(size, dtype=index_type)
    cursor = starts[:-1].astype(np.intp)
    for counts, indices, values in parts:
        if counts.dtype == bool:
            places = cursor[counts]
        else:
            places = np.repeat(cursor - np.cumsum(counts) + counts, counts) + np.arange(len(values))
        data[places], features[places] = values, indices
        cursor += counts
    return csr_array((data, features, starts), shape=(n_rows, width))
