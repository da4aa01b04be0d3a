"""The metrics. `weights` are positive, one a row, and classes are given as codes from 0."""

from math import sqrt

import numpy as np

from taut.metrics.intervals import Groups, Score, Z, by_group, half_width, positive, proportion


def rmse(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray, groups: Groups = None) -> Score:
    mse = positive(*_mean(np.square(y - predicted), weights), groups)
    return Score(sqrt(mse.value), sqrt(mse.low), sqrt(mse.high), mse.influence / (2 * sqrt(mse.value) or 1))


def mae(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray, groups: Groups = None) -> Score:
    return positive(*_mean(np.abs(y - predicted), weights), groups)


def pinball(
    y: np.ndarray, predicted: np.ndarray, weights: np.ndarray, quantile: float, groups: Groups = None
) -> Score:
    residuals = y - predicted
    return positive(*_mean(np.maximum(quantile * residuals, (quantile - 1) * residuals), weights), groups)


def r2(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray, groups: Groups = None) -> Score | None:
    """None if `y` is constant."""
    if y.min() == y.max():
        return None
    error, on_error = _mean(np.square(y - predicted), weights)
    variance, on_variance = _mean(np.square(y - np.average(y, weights=weights)), weights)
    left = positive(error / variance, (on_error - error / variance * on_variance) / variance, groups)
    return Score(1 - left.value, 1 - left.high, 1 - left.low, -left.influence)


def accuracy(correct: np.ndarray, weights: np.ndarray, groups: Groups = None) -> Score:
    value, influence = _mean(correct, weights)
    trials = _effective_count(weights, groups)
    if groups is not None and (half := half_width(influence, groups)) > 1e-12:
        # As many independent trials as would be this precise (Korn and Graubard).
        trials = min(_effective_count(weights, None), value * (1 - value) * (Z / half) ** 2)
    return proportion(min(1.0, value), influence, trials)


def log_loss(
    codes: np.ndarray, log_probabilities: np.ndarray, weights: np.ndarray, groups: Groups = None
) -> Score:
    return positive(*_mean(-log_probabilities[np.arange(len(codes)), codes], weights), groups)


def auc(codes: np.ndarray, scores: np.ndarray, weights: np.ndarray, groups: Groups = None) -> Score | None:
    """With a score for each class, the mean of each against the rest. None if only one class is present."""
    present = np.unique(codes)
    if len(present) < 2:
        return None
    pairs = [(codes == 1, scores)] if scores.ndim == 1 else [(codes == k, scores[:, k]) for k in present]
    value, influence = 0.0, np.zeros(len(codes))
    for is_positive, score in pairs:
        part, on_part = _binary_auc(is_positive, score, weights)
        value += part / len(pairs)
        influence += on_part / len(pairs)
    value, half = min(1.0, value), half_width(influence, groups)
    if half < 1e-12:
        if 1e-12 < value < 1 - 1e-12:  # All scores tie.
            return Score(value, value, value, influence)
        # A perfect ranking shows no variance, so take the smallest class as so many trials.
        trials = min(_effective_count(weights * (codes == k), groups) for k in present)
        return proportion(value, influence, trials)
    factor = float(np.exp(min(half / (value * (1 - value)), 50)))  # Symmetric in the log odds.
    low, high = (value / (value + (1 - value) * f) for f in (factor, 1 / factor))
    return Score(value, low, high, influence)


def _binary_auc(is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """DeLong's placements: the share of the other class that each row is rightly ranked against."""
    _, ranks = np.unique(scores, return_inverse=True)
    shares = [side * weights / weights[side].sum() for side in (is_positive, ~is_positive)]
    at_rank = [np.bincount(ranks, share) for share in shares]
    positives_below, negatives_below = ((np.cumsum(mass) - mass / 2)[ranks] for mass in at_rank)
    value = float(shares[0] @ negatives_below)
    return value, shares[0] * (negatives_below - value) + shares[1] * (1 - positives_below - value)


def _mean(values: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    shares = weights / weights.sum()
    mean = float(np.average(values, weights=weights))
    return mean, shares * (values - mean)


def _effective_count(weights: np.ndarray, groups: Groups) -> float:
    weights = by_group(weights, groups)
    return float(weights.sum() ** 2 / (weights @ weights))
