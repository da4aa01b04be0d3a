"""Powers and products of some features, which follow the others in a model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from math import comb

import numpy as np

_BLOCK_CELLS = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Polynomial:
    """Every product of 2 to `degree` of the `features`, each less its centre.

    Uncentred, the square of a year would be all but a multiple of the year.
    """

    degree: int
    features: Sequence[int]
    centres: Sequence[float]

    @property
    def width(self) -> int:
        return comb(len(self.features) + self.degree, self.degree) - len(self.features) - 1

    @cached_property
    def _products(self) -> list[tuple[int, ...]]:
        factors, degrees = range(len(self.features)), range(2, self.degree + 1)
        return [product for degree in degrees for product in combinations_with_replacement(factors, degree)]

    def names(self, feature_names: Sequence[str]) -> list[str]:
        factors = [
            f"({feature_names[j]} {'−' if centre > 0 else '+'} {abs(centre):.12g})"
            if centre
            else feature_names[j]
            for j, centre in zip(self.features, self.centres, strict=True)
        ]
        return [
            " × ".join(factors[i] + f"^{power}" * (power > 1) for i, power in Counter(product).items())
            for product in self._products
        ]

    def terms(self, values: np.ndarray) -> np.ndarray:
        """The products, given the `values` of `features`."""
        centred = np.asfortranarray(values - np.asarray(self.centres, dtype=float))
        terms = np.empty((len(values), self.width), order="F")
        known: dict[tuple[int, ...], np.ndarray] = {(i,): column for i, column in enumerate(centred.T)}
        for product, term in zip(self._products, terms.T, strict=True):
            known[product] = np.multiply(known[product[:-1]], known[product[-1:]], out=term)
        return terms

    def score(self, values: np.ndarray, coef: np.ndarray) -> np.ndarray:
        """The products' part of the scores, by blocks of rows. Their coefficients are the last of `coef`."""
        blocks = np.array_split(values, len(values) * self.width // _BLOCK_CELLS + 1)
        with np.errstate(invalid="ignore", over="ignore"):
            return np.concatenate([self.terms(block) @ coef[:, -self.width :].T for block in blocks])


def dense_columns(X: object, features: Sequence[int]) -> np.ndarray:
    """Some columns of a dense or sparse matrix, as floats."""
    columns = (X.tocsr() if hasattr(X, "tocsr") else np.asarray(X))[:, list(features)]
    return (columns.toarray() if hasattr(columns, "toarray") else columns).astype(float)
