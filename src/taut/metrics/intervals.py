"""95% intervals from each row's influence on a statistic: one pass, and no resampling."""

from dataclasses import dataclass
from math import exp, sqrt

import numpy as np

_Z = 1.959963984540054


@dataclass(frozen=True)
class Score:
    value: float
    low: float
    high: float


def half_width(influence: np.ndarray) -> float:
    """For a statistic whose error is about the sum of the rows' `influence`.

    Student's t has Satterthwaite's degrees of freedom, so that it widens where a few rows hold the variance.
    """
    n, largest = len(influence), float(np.abs(influence).max())
    if n < 2 or largest == 0:
        return 0.0
    squares = np.square(influence / largest)
    total = squares.sum()
    freedom = np.clip(2 / max(squares @ squares / total**2 - 1 / n, 1e-12), 1, n - 1)
    # Cornish–Fisher's expansion of the quantile, since importing SciPy's takes longer than a small study.
    t = _Z + 2.3723 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3 + 1.5895 / freedom**4
    return float(t * largest * sqrt(total * n / (n - 1)))


def positive(value: float, influence: np.ndarray) -> Score:
    """An interval that is symmetric in the logarithm, as suits a mean of skewed losses."""
    factor = exp(min(half_width(influence) / value, 50)) if value > 0 else 1.0
    return Score(value, value / factor, value * factor)


def proportion(value: float, n: float) -> Score:
    """Wilson's interval for a share of `n` trials."""
    pull = _Z**2 / n
    centre = (value + pull / 2) / (1 + pull)
    half = sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    return Score(value, max(0.0, min(value, centre - half)), min(1.0, max(value, centre + half)))
