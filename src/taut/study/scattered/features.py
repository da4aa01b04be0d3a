"""The training rows as matrices in partitions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.encoding import Encoding, Number, PartTally
from taut.evaluation import feature_spread, hash_rows
from taut.evaluation.leaks import places_among
from taut.evaluation.results import baseline_quantile
from taut.partitions import Partitions
from taut.study.examples import Examples
from taut.study.features import Features, TooManyTerms, expanded, learn_features
from taut.study.scattered.division import Division
from taut.study.scattered.examples import ScatteredExamples
from taut.tables import Reading, Table
from taut.tables.census import Extent, Moments
from taut.tables.roles import Learned
from taut.tables.scattered import learn_from_all
from taut.training.rows import Rows

if TYPE_CHECKING:
    from taut.training import Settings

# Of one partition's products, in the room that a sample may take.
_PRODUCT_ROOMS = 2
# Rows are compared in full only if they agree in the target and in so many columns.
_SCREENED_COLUMNS = 2


@dataclass(frozen=True, kw_only=True)
class ScatteredFeatures(Features):
    """Its own rows are a sample of the `examples`, all of which are in `parts`, as `Rows`.

    `splits` lists the folds that are fitted and held out, and `blocks` has the fold of each sampled row.
    """

    examples: list[ScatteredExamples]
    parts: Partitions
    splits: list[tuple[list[int], list[int]]]
    blocks: np.ndarray
    deviations: np.ndarray | None = field(default=None, repr=False)

    @property
    def n_rows(self) -> int:
        return sum(examples.n_rows for examples in self.examples)

    @property
    def fitted(self) -> tuple[Any, Any, Any, Any]:
        return self.parts, None, None, None

    @property
    def by_fold(self) -> None:
        """Among so many rows, a fold's own means would differ by next to nothing."""
        return None

    def spread(self) -> np.ndarray:
        return self.parts.fold(_moments).deviation if self.deviations is None else self.deviations

    def baseline(self, classes: np.ndarray | None, settings: "Settings") -> list[float]:
        outcomes = sum((examples.outcomes for examples in self.examples[1:]), self.examples[0].outcomes)
        if classes is not None:
            return replace(self.blank(), y=outcomes.values, weights=outcomes.weights).baseline(
                classes, settings
            )
        return (
            super().baseline(None, settings)
            if baseline_quantile(settings)
            else [outcomes.total / outcomes.mass]
        )

    def repeats_in(self, other: Examples) -> int:
        """`other` is in memory."""
        if self.encoding is None or not isinstance(other.source, Table):
            return 0
        encodings = Encoding(self.encoding.encoders[:_SCREENED_COLUMNS]), self.encoding
        wanted = [hash_rows(encoding, other.source.column, other.y) for encoding in encodings]
        found = self.examples[0].parts.fold(
            partial(_matches, encodings, [*map(np.unique, wanted)]), np.union1d
        )
        return 0 if found is None else int((np.isin(wanted[1], found) & ~self.is_usual(wanted[1])).sum())

    def followed_by(self, other: ScatteredExamples) -> "ScatteredFeatures":
        """The further rows are a fold of their own, the only one to be held out."""
        fold = max(self.splits[-1][0] + self.splits[-1][1]) + 1
        grouped = bool(self.layout) and bool(other.layout)
        further = _as_rows(other, self.blank(), partial(_in_fold, fold), False)[0]
        parts = self.parts.followed_by(further)
        return replace(
            super().followed_by(other.sample),
            examples=[*self.examples, other],
            parts=parts if grouped else parts.viewed(lambda _, rows: rows._replace(groups=None)),
            splits=[(list(range(fold)), [fold])],
            blocks=np.concatenate([self.blocks, _in_fold(fold, other.sample)]),
            deviations=None,
        )

    def with_degree(self, degree: int) -> Features:
        curved: Any = super().with_degree(degree)
        if (polynomial := curved.polynomial) is None:
            return self
        longest = self.parts.fold(lambda _, rows: np.count_nonzero(rows.weights), max)
        check_room(polynomial.width, longest, self.parts.room)
        parts = self.parts.kept(lambda _, rows: (rows := live(rows))._replace(X=expanded(rows.X, polynomial)))
        return replace(curved, parts=parts, deviations=None)


def check_room(width: int, n_rows: int, room: int) -> None:
    """For the products of one partition."""
    if 8 * width * n_rows > _PRODUCT_ROOMS * room:
        raise TooManyTerms(
            f"--degree would add {width:,} terms, and streamed in partitions of {n_rows:,} rows or more "
            f"the limit is {_PRODUCT_ROOMS * room // (8 * n_rows):,}. Lower it, or drop columns."
        )


def learn_scattered_features(
    train: ScatteredExamples,
    reading: Reading,
    roles: Mapping[str, str],
    classes: np.ndarray | None,
    notes: list[str] | None,
    folds: Division,
) -> ScatteredFeatures:
    extents: dict[str, Extent] = {}

    def learn(sample: Table, rows: Any, reading: Reading, roles: Any, reserved: list[str]) -> Learned:
        tables = train.parts.viewed(lambda _, part: part.compact().source)
        learned, found = learn_from_all(tables, sample, train.n_rows, reading, roles, reserved)
        extents.update(found)
        return learned

    sampled = learn_features(train.sample, reading, roles, classes, notes, learn, train.first_index)
    # Where each feature is a column as it was stored, nothing need be written again, nor measured.
    encoders = sampled.encoding.encoders if sampled.encoding else ()
    plain = all(
        isinstance(e, Number) and len(e.names) == 1 and e.mark == "." and not e.missing for e in encoders
    )
    parts, scaled = _as_rows(train, sampled.blank(), folds.blocks, plain)
    known: dict[str, Any] = {"scaled": scaled() if encoders and not plain else sampled.scaled}
    if plain and encoders:
        columns = [extents[encoder.column] for encoder in encoders]
        known["scaled"] = np.array([not extent.flag for extent in columns])
        known["deviations"] = np.array([extent.known.deviation for extent in columns])
    every = list(range(len(folds)))
    if train.layout.times is None:
        splits = [(every[:fold] + every[fold + 1 :], [fold]) for fold in every]
    else:
        splits = [(every[:fold], [fold]) for fold in every[1:]]
    own = {f.name: getattr(sampled, f.name) for f in fields(sampled)} | known
    return ScatteredFeatures(
        **own, examples=[train], parts=parts, splits=splits, blocks=train.sampled(folds.blocks)
    )


def live(rows: Rows) -> Rows:
    """Without the rows of weight 0."""
    kept = np.flatnonzero(np.asarray(rows.weights))
    return rows if len(kept) == len(rows.y) else Rows._make(c if c is None else c[kept] for c in rows)


def _as_rows(
    examples: ScatteredExamples, blank: Features, blocks: Callable[[Examples], np.ndarray], plain: bool
) -> tuple[Partitions, Callable[[], np.ndarray]]:
    """Partitions of `Rows`, and a function that finds which features they would have scaled."""
    clustered, chosen = examples.clustered, examples.chosen

    def encoded(index: int, stored: tuple) -> tuple[Rows, np.ndarray | None]:
        part = chosen(index, stored)
        columns = part.y if part.n_rows else blank.y, part.weights, blocks(part).astype(np.int16)
        groups = clustered(part).layout.groups
        if not part.n_rows:
            return Rows(blank.X, *columns, groups), None
        if not plain or _stored_matrix(part, blank) is None:
            X, scaled = blank.matrix_of(part.compact(), PartTally())
            return Rows(X, *columns, groups), scaled
        # The other rows stay where they are, and weigh nothing.
        places = np.zeros(len(part.source), np.intp)
        places[part.rows] = np.arange(part.n_rows)
        y, weights, folds = (column[places] for column in columns)
        weights *= np.bincount(part.rows, minlength=len(places))
        return Rows(None, y, weights, folds, None if groups is None else groups[places]), None

    def completed(index: int, pair: tuple[tuple, tuple[Rows, Any]]) -> Rows:
        (part, *_), (rows, _) = pair
        return rows._replace(X=_stored_matrix(part, blank)) if rows.X is None else rows

    if plain:
        return examples.whole.kept(encoded, beside=True).viewed(completed), lambda: blank.scaled
    kept = examples.whole.kept(encoded)
    return kept.viewed(lambda _, pair: pair[0]), lambda: kept.fold(lambda _, pair: pair[1], np.logical_or)


def _stored_matrix(part: Examples, blank: Features) -> Any:
    source: Any = part.source
    if blank.encoding:
        return source.matrix(blank.encoding.columns)
    return None if source.indexed else source.X


def _in_fold(fold: int, part: Examples) -> np.ndarray:
    return np.full(part.n_rows, fold)


def _moments(index: int, rows: Rows) -> Moments | None:
    X = live(rows).X
    if not (count := X.shape[0]):
        return None
    return Moments(
        count, np.asarray(X.sum(axis=0, dtype=float)).ravel() / count, feature_spread(X) ** 2 * count
    )


def _matches(encodings: Any, wanted: list[np.ndarray], index: int, part: Examples) -> np.ndarray | None:
    """Those of the last of the `wanted` hashes that rows of the partition have."""
    for encoding, known in zip(encodings, wanted, strict=True):
        if not part.n_rows:
            return None
        hashes = hash_rows(encoding, part.compact().source.column, part.y)  # type: ignore[union-attr]
        found = places_among(hashes, known)
        part = part[found]
    return np.unique(hashes[found])
