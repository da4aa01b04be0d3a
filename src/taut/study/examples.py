"""Rows with their true values and weights, from a file, a dataframe or arrays."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from taut.encoding import Encoding, Number, Tally, Target, describe_tally
from taut.encoding.cells import as_cells, level_key, listed, spelling
from taut.encoding.measures import Measure
from taut.errors import DataError, UsageError
from taut.evaluation import Layout, Truth
from taut.evaluation.leaks import digests
from taut.tables import Arrays, Reading, Table, read
from taut.tables.styles import Styles
from taut.tables.targets import checked_codes, learn_target


@dataclass(frozen=True)
class Examples:
    """`y`, `weights` and `layout` belong to `rows` of `source`. `reserved` columns are no inputs.

    Where `source` is one partition of many, `first` is the number of its first row among them all.
    """

    source: Table | Arrays
    rows: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    layout: Layout
    target: Target | None = None
    group: str | None = None
    reserved: list[str] = field(default_factory=list)
    dropped: int = 0
    first: int = 0

    @property
    def n_rows(self) -> int:
        return len(self.y)

    def __getitem__(self, part: np.ndarray) -> "Examples":
        return replace(
            self, rows=self.rows[part], y=self.y[part], weights=self.weights[part], layout=self.layout[part]
        )

    def truth(self, classes: np.ndarray | None) -> Truth:
        return Truth(self.y, self.weights, self.layout.units, classes)

    def compact(self) -> "Examples":
        """The same examples, with a source that holds no other rows."""
        if len(self.rows) == len(self.source):
            return self
        return replace(self, source=self.source.take(self.rows), rows=np.arange(len(self.rows)))


class Asides(NamedTuple):
    """What rows have beside inputs and a target: each is the name of a column, or the values, or None."""

    weight: Any = None
    group: Any = None
    time: Any = None

    def named(self) -> "Asides":
        """Those that other rows can have too."""
        return Asides(*(aside if isinstance(aside, str) else None for aside in self))


class Expected(NamedTuple):
    """What training leads us to expect of test rows."""

    target: Target | None
    encoding: Encoding | None
    classes: np.ndarray | None
    group: str | None = None


class LeftOut(NamedTuple):
    unlabelled: int
    untimed: int

    def notes(self, target: Target | None) -> list[str]:
        marked = " (NA counts as none; --not-missing NA keeps it)" * bool(target and "NA" in target.missing)
        counts = {f"target{marked}": self.unlabelled, "time": self.untimed}
        return [f"Rows with no {what}, left out: {count:,}." for what, count in counts.items() if count]

    def require_rows(self, n_rows: int, dropped: int) -> None:
        if not n_rows:
            labelled = dropped > self.unlabelled
            raise DataError(
                "No row has both a target and a weight above 0." if labelled else "No row has a target."
            )


def training_examples(
    data: Any, target: Any, asides: Asides, reading: Reading, task: str | None, notes: list[str]
) -> Examples:
    target = str(target) if isinstance(target, int) else target  # pandas numbers unnamed columns.
    source = _read(data, reading, [name for name in (target, *asides) if isinstance(name, str)], notes)
    if target is None and isinstance(data, str) and data.startswith("sample:"):
        target = "target"
    if isinstance(source, Table) and _is_column_of(data, target):
        target = str(target.name)
    column, tally = None, Tally()
    if isinstance(source, Table) and isinstance(target, str):
        column, rows, y = learn_target(source, source.find(target), reading, task, notes, tally)
    else:
        rows, y = given_values(source, target, reading)
    notes += describe_tally(tally)
    return _examples(source, rows, y, column, asides, reading, notes)


def _is_column_of(data: Any, values: Any) -> bool:
    """As in `fit(frame, frame["price"])`, where the target must not be an input as well."""
    named = hasattr(values, "equals") and getattr(values, "name", None) in list(getattr(data, "columns", ()))
    return named and type(values) is type(column := data[values.name]) and bool(values.equals(column))


def testing_examples(
    data: Any, target: Any, asides: Asides, reading: Reading, like: Expected, notes: list[str]
) -> Examples:
    """Read as the training rows were. `target` overrides their target column."""
    column = like.target
    if column is None or not (target is None or isinstance(target, str)):
        task = "regression" if like.classes is None else "classification"
        return training_examples(data, target, asides, reading, task, notes).compact()
    column = expected_target(column, target, reading)
    source = _read(data, reading, [*(like.encoding.columns if like.encoding else ()), column.column], notes)
    source, tally = table_for(column, source), Tally()
    if asides.group is None and like.group in source.names:
        asides = asides._replace(group=like.group)
    rows, y = column.read(source.column, () if like.classes is None else like.classes.tolist(), tally)
    notes += describe_tally(tally)
    return _examples(source, rows, y, column, asides, reading, notes).compact()


def expected_target(column: Target, name: str | None, reading: Reading) -> Target:
    """The target of training, under another `name` if one is given, and with further marks of gaps."""
    name, number = name or column.column, column.number
    return Target(
        column=name,
        number=number and replace(number, column=name, missing=(*number.missing, *reading.missing)),
        missing=(*column.missing, *reading.missing),
    )


def table_for(target: Target, source: Table | Arrays) -> Table:
    if not isinstance(source, Table):
        raise DataError(f"The model was fitted on a table, and needs one with the column {target.column!r}.")
    return source


def _read(data: Any, reading: Reading, expected: list[str], notes: list[str]) -> Table | Arrays:
    source = read(data, reading, expected)
    notes += source.notes
    if isinstance(source, Arrays):
        source = replace(source, X=checked_matrix(source.X))
    if not len(source):
        raise DataError("The data has no rows.")
    return source


def checked_matrix(X: Any) -> Any:
    try:
        X = X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)
        X = (
            X
            if X.dtype.kind in "biuf"
            else X.astype(float, casting="same_kind" if X.dtype.kind == "c" else "unsafe")
        )
    except (TypeError, ValueError) as error:
        raise DataError(f"X must be a matrix of numbers, or a dataframe: {error}.") from None
    if X.ndim != 2 or not X.shape[1]:
        raise DataError(f"X must have rows and columns, but has shape {X.shape}.")
    values = X.data if hasattr(X, "tocsr") else X
    # Checked before the split, which would renumber the rows. A sum needs no copy.
    with np.errstate(invalid="ignore", over="ignore"):
        if not np.isfinite(values.sum(dtype=float)) and not np.isfinite(values).all():
            row = np.argmin(np.isfinite(X @ np.zeros(X.shape[1])))
            raise DataError(
                f"Row {row} of X (counting from 0) holds NaN or infinity. Pass a dataframe to fill gaps."
            )
    return X


def given_values(source: Table | Arrays, values: Any, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a value, and their values, where these come beside the data."""
    if isinstance(source, Arrays) and (values is None or (isinstance(values, str) and source.y is not None)):
        values = source.y
    if values is None or isinstance(values, str):
        if isinstance(source, Table):
            names = listed(source.names)
            raise UsageError(f"Name the column to predict with --target. The columns are {names}.")
        raise UsageError("A matrix has no named columns. Pass the values to predict, as in taut.fit(X, y).")
    y = _one_a_row(np.asarray(values), len(source), "y")
    if y.dtype != object:
        rows = np.flatnonzero(y == y)
    else:
        rows = np.flatnonzero([isinstance(v, str) or str(v) not in ("None", "nan", "<NA>") for v in y])
    y = np.array(y[rows].tolist()) if y.dtype == object else y[rows]
    if y.dtype.kind == "f" and np.isinf(y).any():
        raise DataError(
            f"Row {rows[np.isinf(y).argmax()]} of y (counting from 0) is infinite. Correct or remove it."
        )
    if y.dtype.kind not in "iuf":
        known = ~np.isin(y.astype(str), ["", *reading.missing])
    else:
        known = ~np.isnan(Number(column="y", missing=reading.missing).read(y.astype(float), Tally()))
    return rows[known], y[known]


def _one_a_row(values: np.ndarray, n_rows: int, name: str) -> np.ndarray:
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise DataError(
            f"{name} must hold one value for each of {n_rows:,} rows, but has shape {values.shape}."
        )
    return values.ravel()


def _examples(
    source: Table | Arrays,
    rows: np.ndarray,
    y: np.ndarray,
    target: Target | None,
    asides: Asides,
    reading: Reading,
    notes: list[str],
) -> Examples:
    target, asides = checked_codes(target, y, reading), learn_asides(source, rows, asides, reading)
    examples, left_out = with_asides(source, rows, y, target, asides, reading, Tally())
    left_out.require_rows(examples.n_rows, examples.dropped)
    notes += left_out.notes(target)
    return examples


def learn_asides(source: Table | Arrays, rows: np.ndarray, asides: Asides, reading: Reading) -> Asides:
    """With a `Measure` that reads the column in place of the name of the weights, and of the times."""
    if isinstance(asides.weight, str):
        styles = Styles(_table(source, "--weight"), rows, reading)
        name = styles.table.find(asides.weight)
        if (number := styles.number(name, styles.column(name), forced=True)) is None:
            raise DataError(f"Weights must be numbers, 0 or more, but column {name!r} holds dates.")
        asides = asides._replace(weight=number)
    if isinstance(asides.time, str):
        styles = Styles(_table(source, "--time"), rows, reading)
        column = styles.column(name := styles.table.find(asides.time))
        time = styles.number(name, column) or styles.date(name, column) or styles.number(name, column, True)
        if time is None or (len(rows) and np.isnan(time.read(column, Tally())).all()):
            raise DataError(f"The time column {name!r} must hold dates or numbers.")
        asides = asides._replace(time=time)
    return asides


def with_asides(
    source: Table | Arrays,
    rows: np.ndarray,
    y: np.ndarray,
    target: Target | None,
    asides: Asides,
    reading: Reading,
    tally: Tally,
    first: int = 0,
) -> tuple[Examples, LeftOut]:
    """Add the result of `learn_asides`, and leave out the rows that have no weight or no time."""
    weight = asides.weight
    reserved = [aside.column for aside in (target, weight) if isinstance(aside, Target | Measure)]
    unlabelled = len(source) - len(rows)
    if unlabelled and isinstance(source, Table):
        unlabelled -= source.count_empty(np.setdiff1d(np.arange(len(source)), rows, assume_unique=True))
    if isinstance(weight, Measure):
        weights = _measured(weight, source, rows, tally)
    else:
        given = np.ones(len(source)) if weight is None else np.asarray(weight, dtype=float)
        weights = _one_a_row(given, len(source), "weight")[rows]
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise DataError(
            f"Weights must be numbers, 0 or more, but that of data row {first + rows[bad.argmax()] + 1:,} is "
            f"{weights[bad.argmax()]}. Correct or remove it."
        )
    layout = Layout(_groups(source, asides.group, rows), _times(source, asides.time, rows, reading, tally))
    untimed = np.zeros(len(rows), dtype=bool) if layout.times is None else np.isnan(layout.times)
    kept = (weights > 0) & ~untimed
    group = _table(source, "--group").find(asides.group) if isinstance(asides.group, str) else None
    dropped = unlabelled + int(np.count_nonzero(~kept))
    examples = Examples(source, rows, y, weights, layout, target, group, reserved, dropped, first)
    return examples if kept.all() else examples[kept], LeftOut(unlabelled, int(untimed.sum()))


def _measured(measure: Measure, source: Any, rows: np.ndarray, tally: Tally) -> np.ndarray:
    return measure.read(source.column(measure.column, measure.mark)[rows], tally)


def _table(source: Table | Arrays, option: str) -> Table:
    if not isinstance(source, Table):
        raise UsageError(f"{option} names a column, but this data has no named columns.")
    return source


def _groups(source: Table | Arrays, group: Any, rows: np.ndarray) -> np.ndarray | None:
    """A number for each row's group, the same in any file. Rows with no group are one group."""
    if group is None:
        return None
    if isinstance(group, str):
        cells = as_cells(_table(source, "--group").column(group)[rows])
    else:
        cells = as_cells(_one_a_row(np.asarray(group), len(source), "group")[rows].astype(str))
    return digests(level_key(spelling(cell)) for cell in cells.values)[cells.codes]


def _times(
    source: Table | Arrays, time: Any, rows: np.ndarray, reading: Reading, tally: Tally
) -> np.ndarray | None:
    """A number for each row's time, or NaN."""
    if time is None:
        return None
    if not isinstance(time, Measure):
        source = read({"time": _one_a_row(np.asarray(time), len(source), "time")}, reading)
        time = learn_asides(source, rows, Asides(time="time"), reading).time
    return _measured(time, source, rows, tally)
