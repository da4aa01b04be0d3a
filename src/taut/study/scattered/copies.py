"""Keeping a row and its copies together, wherever they are: a hash of what they hold is their number."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from taut.encoding import Cells, Column
from taut.encoding.cells import GAPS, as_cells, spelling
from taut.evaluation import Layout
from taut.evaluation.leaks import digests, mixed
from taut.partitions.draws import draws
from taut.study.examples import Examples
from taut.study.scattered.examples import SAMPLE_SEED, ScatteredExamples, gathered
from taut.tables import Table
from taut.tables.copies import Frequent, find_copies
from taut.tables.scattered import sample_size
from taut.tables.sources import joined

_PLAIN_ROWS = 1 << 16


def with_copies_tied(
    examples: ScatteredExamples, names: Sequence[str], identifies: Callable[[Table, int, str], bool]
) -> tuple[ScatteredExamples, Frequent | None, int]:
    """With an estimate of the number of copies. Nothing is tied if rows may agree in `names` by chance.

    That is judged as in memory, on a sample that takes or leaves all rows with the same inputs together.
    Frequent rows are found in a plain sample, and each copy of a usual one gets a number of its own.
    """
    size, chosen = sample_size(examples.row_bytes), examples.chosen
    share, plain_share = size / examples.n_rows, _PLAIN_ROWS / examples.n_rows

    def hashed(index: int, stored: tuple) -> tuple[np.ndarray, ...]:
        part = chosen(index, stored)
        table: Any = part.compact().source
        inputs = reduce(mixed, (_bits(table.column(name, ".")) for name in names))
        chances = draws(inputs, SAMPLE_SEED)
        drawn = np.flatnonzero(chances < share)
        numbers = (draws(mixed(inputs, _bits(part.y)), 0) * 2.0**53).astype(np.int64)
        plain = draws(part.first + part.rows, SAMPLE_SEED) < plain_share
        return numbers, drawn, chances[drawn], numbers[plain], part.y[plain]

    def lowest(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.sort(np.concatenate([left, right]), kind="stable")[: 2 * size + 1]

    both = examples.whole.kept(hashed, beside=True)
    seen, targets = map(np.concatenate, zip(*both.fold(lambda _, pair: [pair[1][3:]]), strict=True))
    frequent = Frequent.among(seen, targets, examples.n_rows)
    usual = frequent.numbers[frequent.usual]
    # One input may have any number of rows, so the sample ends before the one that would overfill it.
    cut = lowest(both.fold(lambda _, pair: pair[1][2], lowest), np.full(2 * size + 1, share))[-1]

    def sampled(index: int, pair: tuple) -> list[Examples]:
        stored, (numbers, drawn, chances, *_) = pair
        part = chosen(index, stored)[drawn[(chances < cut) & ~np.isin(numbers[drawn], frequent.numbers)]]
        return [replace(part, source=gathered(part.source, part.rows))]

    def tied(index: int, pair: tuple) -> tuple[Examples]:
        part, numbers = pair[0][0], pair[1][0]
        if len(usual):
            numbers = np.where(np.isin(numbers, usual), part.first + part.rows, numbers)
        return (replace(part, layout=Layout(copies=numbers)),)

    parts = both.fold(sampled)
    y = np.concatenate([part.y for part in parts])
    sample: Any = joined([part.source for part in parts], "the data")
    if len(y) and not len(frequent.numbers):
        # An identifier would have kept copies apart, and out of one sample.
        inputs = [name for name in names if not identifies(sample, examples.n_rows, name)]
        if 0 < len(inputs) < len(names):
            return with_copies_tied(examples, inputs, lambda *_: False)
    others, oversampled = 1 - frequent.shares.sum(), frequent.shares[~frequent.usual].sum()
    found = find_copies(sample, np.arange(len(y)), y, names, len(y) * oversampled / max(others, 1e-9))
    if found is None:
        return examples, None, 0
    blank = replace(examples.blank, layout=Layout(copies=np.empty(0, np.int64)))
    repeated = oversampled + others * (1 - len(np.unique(found[0])) / len(y))
    return (
        replace(examples, whole=both.viewed(tied), blank=blank),
        frequent,
        round(repeated * examples.n_rows),
    )


def _bits(column: Column) -> np.ndarray:
    """Numbers and gaps have the same bits as text, since one odd cell turns a partition's column to text."""
    if not isinstance(column, Cells) and column.dtype.kind in "biufM":
        numbers = np.where(np.isnan(column), np.nan, column.astype(float, copy=False))
        return np.add(numbers, 0.0, out=numbers).view(np.uint64)  # Adding turns −0 into 0.
    import polars as pl

    cells = as_cells(column)
    texts = pl.Series(list(map(spelling, cells.values)), dtype=pl.String)
    parsed = texts.cast(float, strict=False)
    words = parsed.is_null() & ~texts.str.to_lowercase().is_in(list(GAPS))
    bits = _bits(parsed.to_numpy())
    bits[words.to_numpy()] = digests(texts.filter(words).to_list()).view(np.uint64)
    return bits[cells.codes]
