"""The training rows as a matrix, with all that was learned on the way to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from taut.encoding import Encoding, Tally, describe_tally
from taut.errors import DataError, UsageError
from taut.evaluation import find_giveaways, hash_rows
from taut.study.examples import Examples
from taut.tables import Reading, Table, learn_encoding
from taut.tables.options import MAX_COEFFICIENTS, MAX_FEATURES


@dataclass(frozen=True)
class Features:
    """`scaled` says which features to standardise. `origin` is their part of the model's `Origin`.

    `hashes` identify a table's rows, to find any that the test set repeats.
    """

    X: Any
    scaled: bool | np.ndarray
    encoding: Encoding | None = None
    origin: dict[str, Any] = field(default_factory=dict)
    hashes: np.ndarray | None = None


def learn_features(
    train: Examples, reading: Reading, roles: Mapping[str, str], n_scores: int, notes: list[str]
) -> Features:
    """`n_scores` is the number of classes, or 1 for regression."""
    source = train.source
    if not isinstance(source, Table):
        if roles:
            raise UsageError("--drop and --role name columns, but this data has no named columns.")
        _check_size(source.X.shape[1], n_scores)
        X = source.X if len(train.rows) == len(source) else source.X[train.rows]
        first = int(source.indexed and source.X.indices.min(initial=1) > 0)
        # Sparse features are counts or indicators, and scaling them would under-penalise the rare ones.
        return Features(X[:, first:] if first else X, not hasattr(X, "tocsr"), origin={"first_index": first})

    learned = learn_encoding(source, train.rows, reading, roles, train.reserved)
    encoding = learned.encoding
    _check_size(len(encoding.names), n_scores)
    notes += learned.notes + find_giveaways(learned.columns, train.y, n_scores > 1)
    notes += describe_tally(learned.tally)
    hashes = hash_rows(encoding, lambda name, _: learned.columns[name], train.y)
    X, scaled = encoding.matrix(lambda name, _: learned.columns.pop(name), len(train.rows), Tally())
    used = {encoder.column: encoder.role for encoder in encoding.encoders}
    chosen = {name: used.get(name, "ignored") for name in source.names if name not in train.reserved}
    return Features(X, scaled, encoding, {"roles": chosen, "ignored": learned.ignored}, hashes)


def _check_size(n_features: int, n_scores: int) -> None:
    if n_features > MAX_FEATURES or n_features * n_scores > MAX_COEFFICIENTS:
        raise DataError(
            f"The model would have {n_features:,} features and {n_features * n_scores:,} coefficients. "
            f"The limits are {MAX_FEATURES:,} and {MAX_COEFFICIENTS:,}. Drop the columns with most levels."
        )
