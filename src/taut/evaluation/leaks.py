"""Signs that a test score is better than new data will bear out."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b

import numpy as np

from taut.encoding import Cells, Column, Encoding, PartTally
from taut.encoding.cells import as_cells, spelling
from taut.encoding.measures import Measure
from taut.encoding.table import Fetch
from taut.evaluation.splits import Layout

_JUDGED_ROWS = 4000
_FEWEST_ROWS = 30


def find_giveaways(
    columns: Mapping[str, Column], y: np.ndarray, classifies: bool, copies: np.ndarray | None = None
) -> list[str]:
    """Warnings about columns that alone all but determine the target. A row's copies prove nothing."""
    rows = np.arange(0, len(y), len(y) // _JUDGED_ROWS + 1)
    if copies is not None:
        rows = rows[np.sort(np.unique(copies[rows], return_index=True)[1])]
    y = np.unique(y[rows], return_inverse=True)[1] if classifies else y[rows]
    if len(y) < _FEWEST_ROWS or y.min() == y.max():
        return []
    # Ties are shuffled, or a file sorted by its target would make every coarse column look telling.
    shuffle = np.random.default_rng(0).permutation(len(y))
    rows, y = rows[shuffle], y[shuffle]
    return [
        f"Column {name!r} alone gives the target away. If it is not known when predicting, --drop it."
        for name, column in columns.items()
        if _determines(column[rows], y, classifies)
    ]


def _determines(column: Column, y: np.ndarray, classifies: bool) -> bool:
    """Whether rows that are neighbours by the column have nearly the same target."""
    x = column.codes if isinstance(column, Cells) else column
    order = np.argsort(x, kind="stable")
    x, y = x[order], y[order]
    neighbours = x[1:] == x[:-1] if isinstance(column, Cells) else np.ones(len(x) - 1, dtype=bool)
    if neighbours.sum() < len(y) / 2:
        return False
    steps = np.diff(y)[neighbours]
    if not classifies:
        return bool(np.median(np.abs(steps)) < 4 * np.ptp(y) / len(y) and np.mean(steps**2) < y.var() / 200)
    by_chance = len(steps) * (1 - np.square(np.bincount(y) / len(y)).sum())
    boundaries = 0 if isinstance(column, Cells) else y.max()
    return bool(
        by_chance > 10 and np.count_nonzero(steps) <= min(boundaries + by_chance / 100, by_chance / 4)
    )


def hash_rows(encoding: Encoding, fetch: Fetch, y: np.ndarray) -> np.ndarray:
    """64 bits a row, the same for rows that agree in the target and in every column in use."""
    hashes = _bits(y.astype(float) if y.dtype.kind in "biuf" else as_cells(y))
    for encoder in encoding.encoders:
        column = fetch(encoder.column, encoder.mark)
        column = encoder.read(column, PartTally()) if isinstance(encoder, Measure) else as_cells(column)
        hashes = mixed(hashes, _bits(column))
    return hashes


def mixed(hashes: np.ndarray, bits: np.ndarray) -> np.ndarray:
    hashes = hashes * np.uint64(0x9E3779B97F4A7C15)
    hashes ^= hashes >> np.uint64(29)
    hashes += bits
    return hashes


def _bits(column: Column) -> np.ndarray:
    if isinstance(column, Cells):
        return digests(map(spelling, column.values)).view(np.uint64)[column.codes]
    return np.where(np.isnan(column), np.nan, column).view(np.uint64)  # NaN has many bit patterns.


def places_among(hashes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Of the hashes that are `known`, which is sorted. A table of bits turns most away before the search."""
    table, shift = np.zeros(1 << 20, dtype=bool), np.uint64(44)
    table[known >> shift] = True
    places = np.flatnonzero(table[hashes >> shift])
    return places[known.take(known.searchsorted(hashes[places]), mode="clip") == hashes[places]]


def digests(texts: Iterable[str]) -> np.ndarray:
    """A number for each text, which unlike Python's own hash is the same in every process."""
    hashed = (blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(hashed), "<i8")


def count_repeats(train: np.ndarray, test: np.ndarray) -> int:
    """How many `test` rows are also `train` rows, given their hashes."""
    seen = np.sort(train)
    return int(np.count_nonzero(seen.take(np.searchsorted(seen, test), mode="clip") == test))


def find_overlap(training: Layout, later: Layout, which: str) -> list[str]:
    """Warnings about given validation or test rows that break the rule of groups or of time."""
    return describe_overlap(*count_overlap(training, later), which)


def count_overlap(training: Layout, later: Layout) -> tuple[int, int]:
    """The `later` rows that are in a group of training, and those that are no later than it."""
    shared = early = 0
    if later.groups is not None and training.groups is not None:
        shared = int(np.isin(later.groups, training.groups).sum())
    if later.times is not None and training.times is not None:
        early = int((later.times <= training.times.max()).sum())
    return shared, early


def describe_overlap(shared: int, early: int, which: str, least: str = "") -> list[str]:
    faults = {
        f"{least}{shared:,} {which} rows are in groups that training has too": shared,
        f"{early:,} {which} rows are no later than the training rows": early,
    }
    return [f"{fault}, which flatters their score." for fault, count in faults.items() if count]
