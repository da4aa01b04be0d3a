"""The training rows as a matrix, with all that was learned on the way to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from taut.encoding import Encoding, Number, Polynomial, Tally, describe_tally
from taut.encoding.measures import Measure
from taut.encoding.polynomial import dense_columns
from taut.errors import DataError, UsageError
from taut.evaluation import (
    Layout,
    Truth,
    baseline_of,
    count_repeats,
    feature_spread,
    find_giveaways,
    hash_rows,
)
from taut.model.scoring import as_matrix
from taut.study.examples import Examples
from taut.tables import Reading, Table, learn_encoding
from taut.tables.copies import Frequent
from taut.tables.options import MAX_COEFFICIENTS, MAX_FEATURES
from taut.tables.roles import Learned

if TYPE_CHECKING:
    from taut.training import Settings

MAX_DEGREE, MAX_PRODUCTS, MAX_PRODUCT_CELLS = 10, 5_000, 100_000_000


class TooManyTerms(DataError):
    """The degree is past a limit."""


@dataclass(frozen=True)
class Features:
    """`scaled` says which features to standardise. `origin` is their part of the model's `Origin`.

    `hashes` identify a table's rows, to find any that the test set repeats.
    """

    X: Any
    y: np.ndarray
    weights: np.ndarray
    layout: Layout
    scaled: np.ndarray
    encoding: Encoding | None = None
    origin: dict[str, Any] = field(default_factory=dict)
    hashes: np.ndarray | None = None
    polynomial: Polynomial | None = None

    @property
    def names(self) -> list[str] | None:
        if self.encoding is None:
            return None
        return self.encoding.names + (self.polynomial.names(self.encoding.names) if self.polynomial else [])

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def fitted(self) -> tuple[Any, Any, Any, Any]:
        """X, y, the weights and the clusters, as `training` takes them."""
        return self.X, self.y, None if (self.weights == 1).all() else self.weights, self.layout.clusters

    def spread(self) -> np.ndarray:
        return feature_spread(self.X)

    def baseline(self, classes: np.ndarray | None, settings: "Settings") -> list[float]:
        return baseline_of(self.y, self.weights, classes, settings)

    def truth(self, rows: np.ndarray, classes: np.ndarray | None) -> Truth:
        return Truth(self.y[rows], self.weights[rows], self.layout[rows].units, classes)

    def repeats_in(self, other: Examples) -> int:
        if self.encoding is None or self.hashes is None or not isinstance(other.source, Table):
            return 0
        hashes = hash_rows(self.encoding, other.source.column, other.y)
        return count_repeats(self.hashes, hashes[~self.is_usual(hashes)])

    def is_usual(self, hashes: np.ndarray) -> np.ndarray:
        """Whether rows are a usual case among these, and so belong in training and test alike."""
        assert self.hashes is not None
        # Four times the rows halve the bar, which a row that only just cleared it before the split may miss.
        frequent = Frequent.among(self.hashes, self.y, 4 * self.n_rows)
        return np.isin(hashes, frequent.numbers[frequent.usual])

    def blank(self) -> "Features":
        """Without rows, and so small enough to send anywhere."""
        none = np.arange(0)
        rows = self.X[none], self.y[none], self.weights[none], self.layout[none]
        return Features(*rows, self.scaled, self.encoding, self.origin, None, self.polynomial)

    def matrix_of(self, other: Examples, tally: Tally) -> tuple[Any, np.ndarray]:
        """The features of all the rows of another source, and which of them these rows would have scaled."""
        width = self.X.shape[1] - (self.polynomial.width if self.polynomial else 0)
        if self.encoding and isinstance(other.source, Table):
            X, scaled = self.encoding.matrix(other.source.column, len(other.y), tally)
        else:
            X, scaled = (
                as_matrix(other.source, self.origin.get("first_index", 0), width, tally),
                self.scaled,
            )
        if X.shape[1] != width:
            raise DataError(f"The training rows have {width:,} features, but the others have {X.shape[1]:,}.")
        return expanded(X, self.polynomial) if self.polynomial else X, scaled

    def followed_by(self, other: Any) -> Self:
        """With further examples, from which nothing is learned about the columns."""
        return replace(
            self,
            X=_stacked("vstack", self.X, self.matrix_of(other, Tally())[0]),
            y=np.concatenate([self.y, other.y]),
            weights=np.concatenate([self.weights, other.weights]),
            layout=self.layout + other.layout,
        )

    def with_degree(self, degree: int) -> "Features":
        if degree == 1:
            return self
        polynomial = self.products(degree)
        scaled = np.concatenate([self.scaled, np.ones(polynomial.width, dtype=bool)])
        return replace(self, X=expanded(self.X, polynomial), scaled=scaled, polynomial=polynomial)

    def products(self, degree: int) -> Polynomial:
        """Those of up to `degree` numbers. A column of two values has no curve, and stays out."""
        spans = self.encoding.spans if self.encoding else None
        numbers = [s.start for e, s in spans if isinstance(e, Number)] if spans else range(self.X.shape[1])
        check_products(len(numbers), len(self.y))
        values = dense_columns(self.X, numbers)
        varied = ((values > values.min(axis=0)) & (values < values.max(axis=0))).any(axis=0)
        if not varied.any():
            raise DataError("--degree needs a number column with more than two values, and there is none.")
        # Rounded, so that the terms' names can give them exactly.
        centres = [round(float(x.mean()), 1 - int(np.floor(np.log10(x.std())))) for x in values.T[varied]]
        polynomial = Polynomial(degree=degree, features=np.array(numbers)[varied].tolist(), centres=centres)
        check_products(polynomial.width, len(self.y))
        return polynomial

    @property
    def by_fold(self) -> Callable[[np.ndarray], Any] | None:
        """Gives X with its gaps filled by the means of some rows alone. None if it has no gaps."""
        filled = []
        for encoder, span in self.encoding.spans if self.encoding else ():
            if isinstance(encoder, Measure) and (count := encoder.gaps + len(getattr(encoder, "codes", ()))):
                filled.append((span.start, range(span.stop - count, span.stop), encoder.terms(np.nan)[0]))

        def refilled(rows: np.ndarray) -> Any:
            from scipy.sparse import coo_array

            sums, moves = np.bincount(rows, minlength=len(self.y)) @ self.X, []
            for feature, flags, fill in filled:
                known = len(rows) - sums[flags].sum()
                move = (sums[feature] - len(rows) * fill) / known if known else 0.0
                moves += [(move, flag, feature) for flag in flags]
            sizes, *places = zip(*moves, strict=True)
            return self.X + self.X @ coo_array((sizes, tuple(places)), shape=(len(sums), len(sums))).tocsr()

        return refilled if filled else None


def learn_features(
    train: Examples,
    reading: Reading,
    roles: Mapping[str, str],
    classes: np.ndarray | None,
    notes: list[str] | None = None,
    learn: Callable[..., Learned] = learn_encoding,
    first: int | None = None,
) -> Features:
    """What the user should know of the columns goes to `notes`, if it is wanted.

    Where the examples are a sample, `learn` and the `first` index speak for all the rows.
    """
    n_scores = 1 if classes is None else len(classes)
    source, rows = train.source, (train.y, train.weights, train.layout)
    if not isinstance(source, Table):
        if roles:
            raise UsageError("--drop and --role name columns, but this data has no named columns.")
        _check_size(source.X.shape[1], n_scores)
        X = source.X if len(train.rows) == len(source) else source.X[train.rows]
        first = source.first_index if first is None else first
        # Sparse features are counts or indicators, and scaling them would under-penalise the rare ones.
        scaled = np.full(X.shape[1] - first, not hasattr(X, "tocsr"))
        return Features(X[:, first:] if first else X, *rows, scaled, origin={"first_index": first})

    # Groups in the test are new ones, so which group a row is in can tell nothing.
    unused = [train.group] if train.group and train.group not in map(source.find, roles) else []
    learned = learn(source, train.rows, reading, roles, train.reserved + unused)
    encoding = learned.encoding
    _check_size(len(encoding.names), n_scores)
    if notes is not None:
        notes += learned.notes + find_giveaways(learned.columns, train.y, n_scores > 1, train.layout.copies)
        notes += describe_tally(learned.tally)
    hashes = hash_rows(encoding, lambda name, _: learned.columns[name], train.y)
    X, scaled = encoding.matrix(lambda name, _: learned.columns.pop(name), len(train.rows), Tally())
    used = {encoder.column: encoder.role for encoder in encoding.encoders}
    origin = {
        "target": train.target,
        "group": train.group,
        "roles": {name: used.get(name, "ignored") for name in source.names if name not in train.reserved},
        "ignored": learned.ignored | dict.fromkeys(unused, "the groups"),
    }
    return Features(X, *rows, scaled, encoding, origin, hashes)


def expanded(X: Any, polynomial: Polynomial) -> Any:
    return _stacked("hstack", X, polynomial.terms(dense_columns(X, polynomial.features)))


def _stacked(how: str, first: Any, second: Any) -> Any:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return getattr(np, how)([first, second])
    from scipy import sparse

    return getattr(sparse, how)([sparse.csr_array(first), sparse.csr_array(second)], format="csr")


def check_products(count: int, n_rows: int) -> None:
    if count > MAX_PRODUCTS or count * n_rows > MAX_PRODUCT_CELLS:
        raise TooManyTerms(
            f"--degree would add at least {count:,} terms to {n_rows:,} rows or more. The limits are "
            f"{MAX_PRODUCTS:,} terms and {MAX_PRODUCT_CELLS:,} terms × rows. Lower it, or drop columns."
        )


def _check_size(n_features: int, n_scores: int) -> None:
    if n_features > MAX_FEATURES or n_features * n_scores > MAX_COEFFICIENTS:
        raise DataError(
            f"The model would have {n_features:,} features and {n_features * n_scores:,} coefficients. "
            f"The limits are {MAX_FEATURES:,} and {MAX_COEFFICIENTS:,}. Drop the columns with most levels."
        )
