"""The first look at partitions: their shapes, their classes and their weights. X is hardly read."""

from typing import Any, NamedTuple

import numpy as np

from taut.errors import DataError
from taut.partitions import Partitions
from taut.training import inputs, units
from taut.training.rows import Rows
from taut.training.settings import Settings


class Census(NamedTuple):
    """Of one partition. `counts` and `totals` are the rows with some weight, and their weight, by class."""

    number: int
    n_rows: int
    n_columns: int
    size: int  # Of X, in bytes.
    form: str
    classes: np.ndarray
    counts: np.ndarray
    totals: np.ndarray
    tiny: bool  # Whether a column may need larger units.


def checked(rows: Rows, classifies: bool) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray | None]:
    """X, the classes (for regression, one), the targets and the weights."""
    X = inputs.checked_features(rows.X)
    weights = inputs.checked_weights(rows.weights, X.shape[0], all_rows=False)
    if classifies:
        return X, *inputs.checked_labels(rows.y, X.shape[0]), weights
    return X, np.zeros(1), inputs.checked_values(rows.y, X.shape[0]), weights


def survey(partitions: Partitions, settings: Settings) -> list[Census]:
    """Of the partitions that have rows, which must be alike."""
    classifies, enlarges = settings.classifies, units.may_enlarge(settings)

    def count(index: int, rows: Rows) -> list[Census] | None:
        if not (rows.X.shape[0] or len(rows.y)):
            return None
        X, classes, targets, weights = checked(rows, classifies)
        counts, totals = count_by_code(targets if classifies else None, weights, X.shape[0], len(classes))
        dense = isinstance(X, np.ndarray)
        kind = (
            "text" if classes.dtype.kind in "OSU" else "numbers" if classifies else f"{len(targets)} outputs"
        )
        form = f"{X.shape[1]:,} {'dense' if dense else 'sparse'} columns, and y of {kind}"
        size = X.nbytes if dense else X.data.nbytes + X.indices.nbytes
        tiny = enlarges and len(units.tiny_columns(X, np.arange(X.shape[1]), weights)[0]) > 0
        return [Census(index, X.shape[0], X.shape[1], size, form, classes, counts, totals, tiny)]

    found: list[Census] = partitions.fold(count) or []
    if not found:
        raise DataError("X is empty. A fit needs at least one row and one feature.")
    for census in found:
        if census.form != found[0].form:
            raise DataError(
                f"The partitions differ: {partitions.names[census.number]} has {census.form}, but "
                f"{partitions.names[found[0].number]} has {found[0].form}. Make them alike."
            )
    inputs.require_some_weight(any(census.counts.any() for census in found))
    return found


def exponents_for(partitions: Partitions, settings: Settings, found: list[Census]) -> np.ndarray | None:
    """As in `units`, which needs no more of the rows than each column's least and greatest value."""

    def ends(X: Any) -> np.ndarray:
        both = X.min(axis=0), X.max(axis=0)
        return np.vstack([end.toarray() if hasattr(end, "toarray") else end for end in both])

    def of_part(index: int, rows: Rows) -> np.ndarray | None:
        live = np.arange(rows.X.shape[0]) if rows.weights is None else np.flatnonzero(rows.weights)
        return ends(inputs.checked_features(rows.X)[live]) if len(live) else None

    if not any(census.tiny for census in found):
        return None
    return units.exponents_for(partitions.fold(of_part, lambda *two: ends(np.vstack(two))), settings, None)


def enlarged(partitions: Partitions, exponents: np.ndarray) -> Partitions:
    return partitions.kept(
        lambda _, rows: rows._replace(X=units.scaled(rows.X, exponents)) if len(rows.y) else rows
    )


def count_by_code(codes: np.ndarray | None, weights: np.ndarray | None, n_rows: int, count: int) -> tuple:
    """The rows that have some weight, and their weight, for each class."""
    if count > 2:
        assert codes is not None
        live = codes if weights is None else codes[weights > 0.0]
        return np.bincount(live, minlength=count), np.bincount(codes, weights, count).astype(float)
    # With so few classes, masks are several times quicker.
    masks = [np.ones(n_rows, bool)] if codes is None else [codes == code for code in range(count)]
    counts = np.array([np.count_nonzero(m if weights is None else m & (weights > 0.0)) for m in masks])
    return counts, 1.0 * counts if weights is None else np.array([weights @ mask for mask in masks])


def by_class(found: list[Census]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All the classes, each one's rows in each partition, and each one's weight."""
    classes = np.unique(np.concatenate([census.classes for census in found]))
    inputs.require_few_classes(classes)
    counts, totals = np.zeros((len(found), len(classes)), np.int64), np.zeros(len(classes))
    for row, census in zip(counts, found, strict=True):
        places = classes.searchsorted(census.classes)
        row[places] = census.counts
        totals[places] += census.totals
    return classes, counts, totals
