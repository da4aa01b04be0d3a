"""The metrics. `weights` are positive, one a row, and classes are given as codes from 0.

Each is a weighted mean or follows from some, so a "row" may also be the mean of many, with their weight.
"""

from collections.abc import Callable
from math import sqrt

import numpy as np

from taut.metrics.intervals import Groups, Score, Z, by_group, half_width, positive, proportion

_LONE = 1.5  # An effective count that is nearer to one than to two.


def mean_loss(losses: np.ndarray, weights: np.ndarray, groups: Groups = None) -> Score:
    return positive(*_mean(losses, weights), groups, weights)


def rmse(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray, groups: Groups = None) -> Score:
    return root_mean(np.square(y - predicted), weights, groups)


def root_mean(squares: np.ndarray, weights: np.ndarray, groups: Groups = None) -> Score:
    """A few squares that miss the large ones are low and also seem precise.

    So the interval's upper half is stretched by n/(n − z), Bonett's factor for the variance of n numbers.
    """
    mse, n = mean_loss(squares, weights, groups), max(effective_count(weights, groups), 3)
    value = sqrt(mse.value)
    high = value and value * sqrt(mse.high / mse.value) ** (n / (n - Z))
    return Score(value, sqrt(mse.low), high, mse.influence / (2 * value or 1))


def mae(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray, groups: Groups = None) -> Score:
    return mean_loss(np.abs(y - predicted), weights, groups)


def pinball(
    y: np.ndarray, predicted: np.ndarray, weights: np.ndarray, quantile: float, groups: Groups = None
) -> Score:
    return mean_loss(pinball_losses(y - predicted, quantile), weights, groups)


def pinball_losses(residuals: np.ndarray, quantile: float) -> np.ndarray:
    return np.maximum(quantile * residuals, (quantile - 1) * residuals)


def r2(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray, groups: Groups = None) -> Score | None:
    """None if `y` is constant."""
    if y.min() == y.max():
        return None
    return explained(np.square(y - predicted), np.square(y - np.average(y, weights=weights)), weights, groups)


def explained(
    errors: np.ndarray, deviations: np.ndarray, weights: np.ndarray, groups: Groups = None
) -> Score:
    """R², given the squares of the errors and of the distances from the mean."""
    error, on_error = _mean(errors, weights)
    variance, on_variance = _mean(deviations, weights)
    left = positive(error / variance, (on_error - error / variance * on_variance) / variance, groups, weights)
    return Score(1 - left.value, 1 - left.high, 1 - left.low, -left.influence)


def accuracy(correct: np.ndarray, weights: np.ndarray, groups: Groups = None, rows: float = 0.0) -> Score:
    """Where each of `correct` is the mean of many rows, `rows` is the effective count of them all."""
    value, influence = _mean(correct, weights)
    rows = rows or effective_count(weights, None)
    trials = rows if groups is None else effective_count(weights, groups)
    if groups is not None and (half := half_width(influence, groups, weights)) > 1e-12:
        # As many independent trials as would be this precise (Korn and Graubard).
        trials = min(rows, value * (1 - value) * (Z / half) ** 2)
    return proportion(min(1.0, value), influence, trials)


def log_loss(
    codes: np.ndarray, log_probabilities: np.ndarray, weights: np.ndarray, groups: Groups = None
) -> Score:
    return mean_loss(-log_probabilities[np.arange(len(codes)), codes], weights, groups)


def auc(codes: np.ndarray, scores: np.ndarray, weights: np.ndarray, groups: Groups = None) -> Score | None:
    """With a score for each class, the mean of each against the rest. None if only one class is present."""
    present = np.unique(codes)
    if len(present) < 2:
        return None
    pairs = [(codes == 1, scores)] if scores.ndim == 1 else [(codes == k, scores[:, k]) for k in present]
    value, influence = 0.0, np.zeros(len(codes))
    for is_positive, score in pairs:
        distinct, ranks = np.unique(score, return_inverse=True)
        masses = rank_masses(is_positive, ranks, weights, len(distinct))
        value += area(masses) / len(pairs)
        influence += placements(is_positive, ranks, weights, masses) / len(pairs)

    def fewest() -> float:
        return min(effective_count(weights * (codes == k), groups) for k in present)

    return area_score(value, influence, groups, weights, fewest, len(present))


def area_score(
    value: float,
    influence: np.ndarray,
    groups: Groups,
    weights: np.ndarray,
    fewest: Callable[[], float],
    n_classes: int,
) -> Score:
    """An AUC with its interval. `fewest` gives the effective count of the smallest class."""
    value, half = min(1.0, value), half_width(influence, groups, weights)
    if half < 1e-12 < value < 1 - 1e-12:  # All scores tie.
        return Score(value, value, value, influence)
    if half < 1e-12 or (n_classes == 2 and fewest() < _LONE):
        # A perfect ranking or a lone observation shows no variance, so the smallest class counts the trials.
        return proportion(value, influence, fewest())
    factor = float(np.exp(min(half / (value * (1 - value)), 50)))  # Symmetric in the log odds.
    low, high = (value / (value + (1 - value) * f) for f in (factor, 1 / factor))
    return Score(value, low, high, influence)


def rank_masses(is_positive: np.ndarray, ranks: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """The weight of the negatives, and of the positives, at each of `count` ranks."""
    return np.bincount(ranks + count * is_positive, weights, 2 * count).reshape(2, count)


def area(masses: np.ndarray) -> float:
    return float(masses[1] @ _shares_below(masses)[0] / masses[1].sum())


def placements(
    is_positive: np.ndarray, ranks: np.ndarray, weights: np.ndarray, masses: np.ndarray
) -> np.ndarray:
    """DeLong's influences, from the share of the other class that each row is rightly ranked against."""
    negatives_below, positives_below = _shares_below(masses)
    excess = (np.array([1 - positives_below, negatives_below]) - area(masses)) / masses.sum(axis=1)[:, None]
    return weights * excess[is_positive.astype(np.intp), ranks]


def _shares_below(masses: np.ndarray) -> np.ndarray:
    return (masses.cumsum(axis=1) - masses / 2) / masses.sum(axis=1)[:, None]


def _mean(values: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    shares = weights / weights.sum()
    mean = float(np.average(values, weights=weights))
    return mean, shares * (values - mean)


def effective_count(weights: np.ndarray, groups: Groups) -> float:
    weights = by_group(weights, groups)
    return float(weights.sum() ** 2 / (weights @ weights))
