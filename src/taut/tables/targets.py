"""What a target column holds, and which task it implies."""

from dataclasses import replace

import numpy as np

from taut.encoding import Cells, Number, Tally, Target
from taut.encoding.cells import as_cells, level_key, listed, spelling
from taut.encoding.target import bounds_in
from taut.errors import DataError
from taut.tables.census import count_levels, rows_by_value
from taut.tables.options import Reading
from taut.tables.styles import Styles, stand_ins
from taut.tables.table import Table

_FEW_LABELS = 10


def learn_target(
    table: Table, name: str, reading: Reading, task: str | None, notes: list[str], tally: Tally
) -> tuple[Target, np.ndarray, np.ndarray]:
    """How to read the target, the rows that have one, and their values."""
    styles = Styles(table, np.arange(len(table)), reading)
    column = styles.column(name)
    if not isinstance(column, Cells) and column.dtype.kind == "M":
        raise DataError(
            f"The target {name!r} holds dates. Turn them into numbers, such as days since a start."
        )
    number = styles.number(name, column, forced=task == "regression")
    bounds = bounds_in(column, styles.missing)
    if number and (task == "regression" or not ((task and bounds) or _has_worded_class(number, column))):
        number = replace(number, missing=tuple(text for text in number.missing if text not in bounds))
        rows, y = Target(column=name, number=number).read(lambda *_: column, (), tally)
        target = Target(column=name, number=number)
        notes += styles.notes_on(number)
    else:
        cells = as_cells(column)
        target = _label_target(name, cells, styles.missing, reading)
        classes: list[object] = list(filter(None, count_levels(rows_by_value(cells), target.missing)))
        spellings = {text for text in map(spelling, cells.values) if level_key(text)} - set(target.missing)
        if variants := sorted(spellings.difference(map(spelling, classes))):
            notes.append(f"Labels of {name!r} that differ only in case, like {variants[0]!r}, are one class.")
        if all(isinstance(cell, bool | np.bool_ | None) for cell in cells.values):
            classes = [False, True]
        rows, y = target.read(lambda *_: cells, classes, tally)
    return target, rows, y


def checked_codes(
    target: Target | None, y: np.ndarray, reading: Reading, counts: np.ndarray | None = None
) -> Target | None:
    """The target with the codes that the user has called real, which holds for later rows too.

    Any other code among the numbers `y` is refused. They may be distinct values, with their `counts`.
    """
    if y.dtype.kind not in "iuf" or (target and not target.number):
        return target
    number = target.number if target else None
    real = [*reading.not_missing, *map(spelling, number.codes if number else ())]
    values = y.astype(float) if counts is None else np.repeat(y.astype(float), np.minimum(counts, 2))
    for code in stand_ins(values, real):
        count = np.count_nonzero(y == code) if counts is None else counts[y == code].sum()
        raise DataError(
            f"The target {target.column if target else 'y'!r} is {code:g} in {count:,} rows, which looks "
            f"like a code for a missing value. Give --missing={code:g} to leave those rows out, or "
            f"--not-missing={code:g} to keep the value."
        )
    return (
        replace(target, number=replace(number, codes=stand_ins(values, ()))) if target and number else target
    )


def infer_task(values: np.ndarray, counts: np.ndarray, most_classes: int) -> str:
    """Numbers are classes if there are two, or if they count up from 0 or 1 and none is very rare.

    `values` are the target's, in order, and `counts` their rows.
    """
    if values.dtype.kind not in "iuf":
        return "classification"
    numbered = values[0] in (-1, 0, 1) and (np.diff(values) == 1).all() and len(values) <= most_classes
    even = counts.min() >= max(2, counts.max() / 20) or len(values) == 3
    return "classification" if len(values) == 2 or (numbered and even) else "regression"


def notes_on_strays(values: np.ndarray, counts: np.ndarray, task: str) -> list[str]:
    """A mistyped label adds a class, or turns two classes into a regression. It may also be a rare case."""
    rare = counts <= max(5, counts.sum() / 1000)
    n_rows, usual = counts[rare].sum(), counts[~rare]
    if not n_rows or len(usual) < 2 or usual.min() < 10 * n_rows or (task == "regression" and len(usual) > 2):
        return []
    strays = [repr(spelling(value)) for value in values[rare].tolist()]
    return [
        f"The target has {len(usual)} usual values, but is {listed(strays, 8)} in {n_rows:,} of "
        f"{counts.sum():,} rows. If that is a mistake, correct it or give --missing={strays[0]}."
    ]


def _has_worded_class(number: Number, column: Cells | np.ndarray) -> bool:
    """Whether the column is a few labels such as 1, 2 and "3+", where no class must be lost as a stray."""
    few = isinstance(column, Cells) and len(column.values) <= _FEW_LABELS
    return few and any(number.value(cell) is None for cell in as_cells(column).values)


def _label_target(name: str, cells: Cells, missing: tuple[str, ...], reading: Reading) -> Target:
    """NA is a class among codes such as EU and APAC, and a gap where it is rare among words."""
    target = Target(column=name, missing=missing)
    rows = count_levels(rows_by_value(cells), missing)
    others = [level for level in rows if level not in ("", "NA")]
    codes = all(o.isupper() and len(o) > 1 and o not in ("TRUE", "FALSE", "YES", "NO") for o in others)
    if "NA" not in rows or "NA" in reading.not_missing or codes:
        return target
    if rows["NA"] > len(cells) / 10 or "" in rows:
        raise DataError(
            f"The target {name!r} is NA in {rows['NA']:,} rows, which could be a class or a gap. "
            "Give --missing NA to leave those rows out, or --not-missing NA to keep the class."
        )
    return replace(target, missing=(*missing, "NA"))
