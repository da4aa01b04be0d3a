"""95% intervals from each row's influence on a statistic: one pass, and no resampling."""

from dataclasses import dataclass, field
from math import exp, sqrt
from typing import TypeAlias

import numpy as np

Z = 1.959963984540054
# A label for each row. Rows that share one may be dependent, so they count as one observation.
Groups: TypeAlias = np.ndarray | None


@dataclass(frozen=True)
class Score:
    """A value and its 95% interval. Its error is about the sum of the rows' `influence`."""

    value: float
    low: float
    high: float
    influence: np.ndarray = field(default_factory=lambda: np.zeros(1), compare=False, repr=False)


def by_group(values: np.ndarray, groups: Groups) -> np.ndarray:
    """Each group's sum. One group alone shows no variation between groups, so its rows stay apart."""
    if groups is None or groups.min() == groups.max():
        return values
    return np.bincount(np.unique(groups, return_inverse=True)[1], values)


def half_width(influence: np.ndarray, groups: Groups = None, weights: np.ndarray | None = None) -> float:
    """Student's t, with Satterthwaite's degrees of freedom: it widens where a few rows hold the variance."""
    if groups is not None:
        # The jackknife: how far the score moves without each group. Few or uneven groups widen it.
        sizes = by_group(np.ones(len(groups)) if weights is None else weights, groups)
        rest = 1 - sizes / sizes.sum()
        influence = by_group(influence, groups) / np.where(rest > 0, rest, 1)
    n, largest = len(influence), float(np.abs(influence).max())
    if n < 2 or largest == 0:
        return 0.0
    squares = np.square(influence / largest)
    total = squares.sum()
    freedom = np.clip(2 / max(squares @ squares / total**2 - 1 / n, 1e-12), 1, n - 1)
    # Cornish–Fisher's expansion of the quantile, since importing SciPy's takes longer than a small study.
    t = Z + 2.3723 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3 + 1.5895 / freedom**4
    return float(t * largest * sqrt(total * n / (n - 1)))


def positive(value: float, influence: np.ndarray, groups: Groups, weights: np.ndarray) -> Score:
    """An interval that is symmetric in the logarithm, as suits a mean of skewed losses."""
    factor = exp(min(half_width(influence, groups, weights) / value, 50)) if value > 0 else 1.0
    return Score(value, value / factor, value * factor, influence)


def proportion(value: float, influence: np.ndarray, n: float) -> Score:
    """Wilson's interval for a share of `n` trials."""
    pull = Z**2 / n
    centre = (value + pull / 2) / (1 + pull)
    half = sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    return Score(value, max(0.0, min(value, centre - half)), min(1.0, max(value, centre + half)), influence)


def difference(first: Score, second: Score, groups: Groups = None) -> Score:
    """One score less another on the same rows. Pairing removes the luck that they share."""
    value, influence = first.value - second.value, first.influence - second.influence
    half = half_width(influence, groups)
    return Score(value, value - half, value + half, influence)
