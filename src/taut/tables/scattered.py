"""An encoding for a table in partitions: roles and styles from a sample, and all else from all the rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from taut.encoding import Encoder, Number, PartTally, Tally, require_readable
from taut.encoding.cells import GAPS
from taut.encoding.measures import Measure
from taut.errors import DataError
from taut.partitions import Partitions
from taut.partitions.draws import draws
from taut.tables.census import Extent, census_of
from taut.tables.options import Reading
from taut.tables.roles import Draft, Learned, draft_encoders, settle_encoders
from taut.tables.sources import joined, read
from taut.tables.stored import as_polars, copied
from taut.tables.styles import Styles, spelt_like_code, stand_ins
from taut.tables.table import Table

SAMPLE_ROWS = 50_000
_SAMPLE_BYTES, _FEWEST_SAMPLED = 24 << 20, 1000
# A column is judged on at least so many values, if it has them.
_ENOUGH_VALUES = 50
_FEWEST_OF_A_CLASS = 500


def sample_size(row_bytes: float) -> int:
    return min(SAMPLE_ROWS, max(_FEWEST_SAMPLED, int(_SAMPLE_BYTES / max(row_bytes, 1))))


def sampling_rates(counts: np.ndarray, size: int) -> np.ndarray:
    """Each class's chance of being in a sample of about `size`. A rare one has more than its share."""
    fewest = min(_FEWEST_OF_A_CLASS, size / len(counts))
    return np.minimum(np.maximum(size / counts.sum(), fewest / np.maximum(counts, 1)), 1.0)


def learn_scattered_encoding(
    frames: Partitions, reading: Reading, roles: Mapping[str, str], reserved: Collection[str] = ()
) -> Learned:
    """As `learn_encoding` does for all the rows of one table. Each partition is a dataframe or a `Table`."""
    tables = frames.viewed(lambda _, frame: read(frame, reading))
    shapes = tables.collect(lambda _, table: (len(table), len(table.names)))
    *firsts, n_rows = accumulate((length for length, _ in shapes), initial=0)
    share = min(1.0, sample_size(8 * shapes[0][1]) / n_rows)

    def drawn(index: int, table: Any) -> Table:
        chances = draws(firsts[index] + np.arange(len(table)), 0)
        return copied(table, np.flatnonzero(chances < share))

    sample = joined(tables.collect(drawn), "the dataframe")
    assert isinstance(sample, Table)
    return learn_from_all(tables, sample, n_rows, reading, roles, reserved)[0]


def learn_from_all(
    tables: Partitions,
    sample: Table,
    n_rows: int,
    reading: Reading,
    roles: Mapping[str, str],
    reserved: Collection[str],
) -> tuple[Learned, dict[str, Extent]]:
    """Also gives each measure's extent. The `columns` that are learned are those of the sample."""
    n_sampled, thinning = len(sample), n_rows / len(sample)
    if thinning > 1 and (thin := _thin_columns(sample, reserved)):
        sample = _with_filled_rows(sample, tables, thin)
    styles = Styles(sample, np.arange(len(sample)), reading, thinning)
    try:
        drafts = list(draft_encoders(styles, roles, reserved, PartTally()))
        counts, tally = _count(tables, drafts)
        require_readable(tally, n_rows)
    except DataError as error:
        named = [name for name in sample.names if str(error).startswith(f"Column {name!r}")]
        raise DataError(f"{error}{_first_unlike(tables, named[0]) if named else ''}") from None
    recoded = {draft.name: draft for draft in _with_rare_codes(tables, drafts, counts, reading)}
    if recoded:
        counts |= _count(tables, list(recoded.values()))[0]
    drafts = [recoded.get(draft.name, draft) for draft in drafts]
    learned = settle_encoders(((draft, counts.get(draft.name)) for draft in drafts), styles, tally)
    learned.columns = {name: column[np.arange(n_sampled)] for name, column in learned.columns.items()}
    return learned, {name: count for name, count in counts.items() if isinstance(count, Extent)}


def _first_unlike(tables: Partitions, name: str) -> str:
    """Where a column stops being plain numbers, if it is that anywhere."""
    plain = tables.collect(
        lambda _, table: isinstance(table.column(name, "."), np.ndarray) if table else None
    )
    return (
        f" Values that are no plain numbers begin in {tables.names[plain.index(False)]}."
        if {True, False} <= set(plain)
        else ""
    )


def _count(tables: Partitions, drafts: Sequence[Draft]) -> tuple[dict[str, Any], Tally]:
    encoders = [draft.encoder for draft in drafts if not isinstance(draft.encoder, str)]
    tally, *counts = tables.fold(partial(_count_part, encoders)) or [Tally()]
    return {encoder.column: count for encoder, count in zip(encoders, counts, strict=True)}, tally


def _count_part(encoders: Sequence[Encoder], index: int, table: Table) -> tuple | None:
    if not len(table):
        return None
    tally, counts = PartTally(), []
    for encoder in encoders:
        column = table.column(encoder.column, encoder.mark)
        counts.append(
            census_of(encoder, encoder.read(column, tally) if isinstance(encoder, Measure) else column)
        )
    return tally, *counts


def _with_rare_codes(
    tables: Partitions, drafts: Sequence[Draft], counts: Mapping[str, Any], reading: Reading
) -> list[Draft]:
    """The drafts that change once codes such as -999 are known that the sample lacked."""
    suspects = [
        (draft, end)
        for draft in drafts
        if isinstance(draft.encoder, Number)
        for end in (counts[draft.name].low, counts[draft.name].high)
        if spelt_like_code(end, reading.not_missing) and np.count_nonzero(draft.column == end) < 2
    ]
    wanted: list[Any] = [(draft.encoder, end) for draft, end in suspects]

    def count(index: int, table: Table) -> tuple:
        columns = (e.read(table.column(e.column, e.mark), PartTally()) == end for e, end in wanted)
        return tuple(map(np.count_nonzero, columns))

    changed: dict[str, Draft] = {}
    for (draft, end), rows in zip(suspects, tables.fold(count) if suspects else (), strict=True):
        draft = changed.get(draft.name, draft)
        assert isinstance(draft.encoder, Number) and isinstance(draft.column, np.ndarray)
        column = np.append(draft.column, [end, end])
        if rows > 1 and end in (codes := stand_ins(column, reading.not_missing)):
            changed[draft.name] = draft._replace(encoder=replace(draft.encoder, codes=codes), column=column)
    return list(changed.values())


def _is_filled(series: Any) -> np.ndarray:
    import polars as pl

    if series.dtype == pl.String:
        return (~series.str.strip_chars().str.to_lowercase().is_in(list(GAPS))).fill_null(False).to_numpy()
    return series.is_not_null().to_numpy()


def _thin_columns(sample: Table, reserved: Collection[str]) -> list[str]:
    """Those that are written out, and too seldom filled for the sample to show how."""
    names = [name for name in sample.names if name not in reserved and sample.holds_text(name)]
    return [name for name in names if _is_filled(sample.frame[name]).sum() < _ENOUGH_VALUES]


def _with_filled_rows(sample: Table, tables: Partitions, names: Sequence[str]) -> Table:
    def filled(index: int, table: Table) -> list[Table]:
        columns = as_polars(table, names)
        rows = [np.flatnonzero(_is_filled(columns.frame[name]))[:_ENOUGH_VALUES] for name in names]
        return [copied(table, chosen, [name]) for chosen, name in zip(rows, names, strict=True)]

    def first(left: list[Table], right: list[Table]) -> list[Any]:
        return [
            a if len(a) >= _ENOUGH_VALUES else joined([a, b], "") for a, b in zip(left, right, strict=True)
        ]

    import polars as pl

    found = [table.frame for table in tables.fold(filled, first)]
    # The other columns of these rows are empty, which has no bearing on their styles.
    return replace(sample, frame=pl.concat([sample.frame, *found], how="diagonal_relaxed"))
