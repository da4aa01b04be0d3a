"""From files or a Dask collection to examples in partitions. The source is read once, and set aside."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from taut.encoding import PartTally, Tally, Target, describe_tally, require_readable
from taut.errors import DataError
from taut.partitions import Partitions, add, join
from taut.partitions.collections import is_collection
from taut.partitions.draws import draws
from taut.study.examples import (
    Asides,
    Examples,
    Expected,
    LeftOut,
    checked_matrix,
    expected_target,
    given_values,
    learn_asides,
    table_for,
    with_asides,
)
from taut.study.scattered.examples import SAMPLE_SEED, Outcomes, ScatteredExamples, gathered
from taut.tables import Arrays, Reading, Table
from taut.tables.home import Home
from taut.tables.options import MAX_CLASSES
from taut.tables.scattered import sample_size
from taut.tables.sources import joined, require_same_columns
from taut.tables.stored import as_polars, copied, stored
from taut.tables.targets import checked_codes, learn_target

# Spellings of a target's labels that are sought out, so that none is missed for being rare.
_MOST_SPELLINGS = 4 * MAX_CLASSES


class _Shape(NamedTuple):
    """Of one partition. `blank` has its columns, and no rows."""

    n_rows: int
    nbytes: int
    first_index: int
    blank: Table | Arrays
    notes: list[str]


class _Labelling(NamedTuple):
    """How every partition is to be read. `labels` are the spellings of the target's classes."""

    target: Target | None
    labels: Sequence[Any]
    asides: Asides
    reading: Reading
    firsts: Sequence[int]

    def apply(
        self, index: int, part: tuple[Any, Mapping[str, Any]]
    ) -> tuple[Examples, LeftOut, Tally, Tally]:
        """The tallies are of the target, and of the weights and times."""
        (source, beside), tally, other_tally = part, PartTally(), PartTally()
        if self.target:
            rows, y = self.target.read(source.column, self.labels, tally)
        else:
            rows, y = given_values(source, beside.get("y"), self.reading)
        asides = self.asides._replace(**{name: beside[name] for name in beside if name != "y"})
        examples, left_out = with_asides(
            source, rows, y, self.target, asides, self.reading, other_tally, self.firsts[index]
        )
        return replace(examples, source=None), left_out, tally, other_tally  # type: ignore[arg-type]


def scattered_examples(
    home: Home,
    data: Any,
    target: Any,
    asides: Asides,
    reading: Reading,
    notes: list[str],
    task: str | None = None,
    like: Expected | None = None,
    apart: Collection[str] = (),
) -> ScatteredExamples:
    """Training rows for `task`, or rows `like` those of training. Columns `apart` have a role by request."""
    if _is_column_of(data, target):
        target = str(target.name)
    elif isinstance(target, int):  # pandas numbers unnamed columns.
        target = str(target)
    by_name = target is None or isinstance(target, str)
    column = expected_target(like.target, target, reading) if like and like.target and by_name else None
    wanted = {"y": column.column if column else target, **asides._asdict()}
    named = [value for value in wanted.values() if isinstance(value, str)]
    beside = {name: value for name, value in wanted.items() if not isinstance(value, str | None)}
    expected = [*(like.encoding.columns if like and like.encoding else ()), *named]
    parts, files = home.open(data, beside, reading, expected)
    parts = parts.kept(partial(_stored, [*named, *apart], reading.decimal == ","))

    shapes: list[_Shape] = parts.collect(lambda _, part: _shape(part[0]))
    blank = _common_blank(shapes, files, data)
    *firsts, n_rows = accumulate((shape.n_rows for shape in shapes), initial=0)
    if not n_rows:
        raise DataError("The data has no rows.")
    notes += dict.fromkeys(note for shape in shapes for note in shape.notes)
    asides, labels = asides.named(), [] if like is None or like.classes is None else like.classes.tolist()
    sample, rows = blank, np.arange(0)
    if column:
        blank = table_for(column, blank)
        if like and asides.group is None and "group" not in beside and like.group in blank.names:
            asides = asides._replace(group=like.group)
    if isinstance(blank, Table):
        names = blank.names
        parts = parts.viewed(lambda _, part: (part[0].with_names(names), part[1]))
        judged = [None if column else target, asides.weight, asides.time]
        if judged := list(dict.fromkeys(blank.find(name) for name in judged if isinstance(name, str))):
            sample = _sample(parts, judged, firsts, sample_size(0) / n_rows)
            rows = np.arange(len(sample))
        if column is None and isinstance(target, str):
            assert isinstance(sample, Table)
            sample = _with_all_labels(sample, parts, name := blank.find(target))
            column, rows, y = learn_target(sample, name, reading, task, notes, PartTally())
            labels = np.unique(y).tolist()
    if column is None and "y" not in beside:
        given_values(blank, target, reading)  # It says what is wrong, without naming a partition.
    labelling = _Labelling(column, labels, learn_asides(sample, rows, asides, reading), reading, firsts)
    parts = parts.kept(labelling.apply, beside=True)

    ((unlabelled, untimed), tally, other_tally, dropped), outcomes, example = parts.fold(_account, _accounts)
    require_readable(tally, n_rows)
    require_readable(other_tally, n_rows - unlabelled)
    left_out = LeftOut(unlabelled, untimed)
    left_out.require_rows(outcomes.n_rows if outcomes else 0, dropped)
    column = checked_codes(column, outcomes.values, reading, outcomes.counts)
    notes += describe_tally(tally) + left_out.notes(column)
    return ScatteredExamples(
        home,
        parts.viewed(lambda _, part: (replace(part[1][0], source=part[0][0]),)),
        replace(example, source=blank, target=column),
        outcomes,
        dropped,
        sum(shape.nbytes for shape in shapes) / n_rows,
        min(shape.first_index for shape in shapes),
        bool(like and like.classes is not None and outcomes.counts.sum() == outcomes.n_rows),
    )


def _is_column_of(data: Any, values: Any) -> bool:
    """As in `fit(frame, frame["price"])`, where the target must not be an input as well."""
    if not (is_collection(values) and getattr(values, "name", None) in list(getattr(data, "columns", ()))):
        return False
    from dask.base import tokenize

    return tokenize(values) == tokenize(data[values.name])


def _stored(apart: Collection[str], comma: bool, index: int, part: tuple[Any, Any]) -> tuple[Any, Any]:
    source, beside = part
    if isinstance(source, Table):
        for name in apart if index == 0 else ():  # A mistyped name need not wait for all the reading.
            source.find(name)
        return stored(source, apart, comma), beside
    return replace(source, X=checked_matrix(source.X)), beside


def _shape(source: Any) -> _Shape:
    blank = gathered(source, np.arange(0))
    if isinstance(source, Table):
        return _Shape(len(source), source.frame.nbytes, 0, blank, source.notes)
    nbytes = 12 * source.X.nnz if hasattr(source.X, "nnz") else source.X.nbytes
    return _Shape(len(source), nbytes, source.first_index, blank, source.notes)


def _common_blank(shapes: Sequence[_Shape], files: Sequence[str], data: Any) -> Table | Arrays:
    """No rows, with the columns of all the partitions. Those of the files must agree."""
    heads = {file: shape.blank for file, shape in zip(files[::-1], shapes[::-1], strict=True)}
    for file in dict.fromkeys(files):
        if isinstance(head := heads[file], Table) and isinstance(first := shapes[0].blank, Table):
            require_same_columns(first.names, head.names, file)
    return joined([shape.blank for shape in shapes], data)


def _sample(parts: Partitions, names: list[str], firsts: Sequence[int], share: float) -> Table | Arrays:
    def drawn(index: int, part: tuple[Table, Any]) -> Table:
        chances = draws(firsts[index] + np.arange(len(part[0])), SAMPLE_SEED)
        return copied(part[0], np.flatnonzero(chances < share), names)

    return joined(parts.collect(drawn), "the data")


def _with_all_labels(sample: Table, parts: Partitions, name: str) -> Table:
    """With a row for each spelling of the target that the sample lacks, unless there are too many."""
    import polars as pl

    if not sample.holds_text(name):
        return sample

    def distinct(*frames: Any) -> Any:
        return pl.concat(frames, how="vertical_relaxed").unique(maintain_order=True).head(_MOST_SPELLINGS)

    def spellings(index: int, part: tuple[Table, Any]) -> Any:
        column = as_polars(part[0], [name])
        return copied(column, column.frame.to_series().arg_unique().to_numpy()[:_MOST_SPELLINGS]).frame

    found = parts.fold(spellings, distinct)
    if len(found) == _MOST_SPELLINGS:
        return sample
    unseen = found.join(sample.frame.select(pl.selectors.by_name(name)), on=found.columns, how="anti")
    return replace(sample, frame=pl.concat([sample.frame, unseen], how="diagonal_relaxed"))


def _account(index: int, part: tuple[Any, tuple]) -> tuple:
    examples, *counts = part[1]
    return (*counts, examples.dropped), Outcomes.of(examples.y, examples.weights), examples[np.arange(0)]


def _accounts(left: tuple, right: tuple) -> tuple:
    return add(left[0], right[0]), join(add, left[1], right[1]), left[2]
