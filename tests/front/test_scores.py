"""Metrics against scikit-learn's, and their intervals against simulation."""

import numpy as np
import pytest
from scipy.special import log_softmax
from scipy.stats import binomtest, norm
from sklearn import metrics as reference

from taut import metrics


@pytest.mark.parametrize("seed", range(5))
def test_values_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    y, z, w = rng.normal(size=80), rng.normal(size=80).round(1), rng.uniform(0.1, 3, 80)
    codes, log_p = rng.integers(0, 3, 80), log_softmax(rng.normal(size=(80, 3)), axis=1)
    weighted = {"sample_weight": w}
    for ours, theirs in [
        (metrics.rmse(y, z, w), reference.root_mean_squared_error(y, z, **weighted)),
        (metrics.mae(y, z, w), reference.mean_absolute_error(y, z, **weighted)),
        (metrics.r2(y, z, w), reference.r2_score(y, z, **weighted)),
        (metrics.pinball(y, z, w, 0.8), reference.mean_pinball_loss(y, z, alpha=0.8, **weighted)),
        (metrics.accuracy((y > 0) == (z > 0), w), reference.accuracy_score(y > 0, z > 0, **weighted)),
        (metrics.log_loss(codes, log_p, w), reference.log_loss(codes, np.exp(log_p), **weighted)),
        (metrics.auc(codes % 2, z, w), reference.roc_auc_score(codes % 2, z, **weighted)),
        (
            metrics.auc(codes, log_p, w),
            reference.roc_auc_score(codes, np.exp(log_p), multi_class="ovr", **weighted),
        ),
    ]:
        assert ours.value == pytest.approx(theirs)
        assert ours.low < ours.value < ours.high


def test_accuracy_has_wilsons_interval():
    score = metrics.accuracy(np.arange(40) < 37, np.ones(40))
    assert (score.low, score.high) == pytest.approx(binomtest(37, 40).proportion_ci(method="wilson"))


@pytest.mark.parametrize("n", [40, 400])
def test_intervals_cover(n):
    rng, hits = np.random.default_rng(0), []
    for _ in range(500):
        signal, noise, w = rng.normal(size=n), rng.laplace(size=n), rng.uniform(0.5, 2, n)
        codes = np.arange(n) % 2
        truths = [
            (metrics.rmse(signal + noise, signal, w), np.sqrt(2)),
            (metrics.mae(signal + noise, signal, w), 1),
            (metrics.r2(signal + noise, signal, w), 1 / 3),
            (metrics.accuracy(signal < 1, w), norm.cdf(1)),
            (metrics.auc(codes, signal + codes, w), norm.cdf(np.sqrt(0.5))),
        ]
        hits.append([score.low <= truth <= score.high for score, truth in truths])
    assert np.mean(hits, axis=0) == pytest.approx(0.95, abs=0.035)


@pytest.mark.parametrize("shared", [0.5, 0.9])
def test_the_rmse_of_a_dozen_uneven_groups_is_covered(shared):
    rng, hits = np.random.default_rng(0), []
    for _ in range(3000):
        groups = np.repeat(np.arange(12), rng.integers(5, 40, 12))
        errors = shared**0.5 * rng.normal(size=12)[groups] + rng.normal(0, (1 - shared) ** 0.5, len(groups))
        score = metrics.rmse(errors, 0, np.ones(len(groups)), groups)
        hits.append(score.low <= 1 <= score.high)
    assert 0.935 < np.mean(hits) < 0.97


def test_degenerate_scores():
    ones, codes = np.ones(10), np.arange(10) % 2
    assert metrics.r2(ones, ones, ones) is None
    assert metrics.auc(codes * 0, ones, ones) is None
    assert metrics.rmse(ones, ones, ones) == metrics.Score(0, 0, 0)
    assert metrics.auc(codes, codes * 1.0, ones).low < 0.6


@pytest.mark.parametrize("n_groups", [12, 60])
def test_intervals_cover_with_groups_only_if_told_of_them(n_groups):
    rng, hits = np.random.default_rng(0), []
    for _ in range(300):
        groups = np.repeat(np.arange(n_groups), rng.integers(5, 40, n_groups))
        signal, noise = (
            rng.normal(size=(2, n_groups))[:, groups] + rng.normal(size=(2, len(groups)))
        ) / 2**0.5
        codes, w = groups % 2, np.ones(len(groups))
        for told in (groups, None):
            truths = [
                (metrics.rmse(signal + noise, signal, w, told), 1),
                (metrics.mae(signal + noise, signal, w, told), np.sqrt(2 / np.pi)),
                (metrics.r2(signal + noise, signal, w, told), 0.5),
                (metrics.accuracy(signal < 1, w, told), norm.cdf(1)),
                (metrics.auc(codes, signal + codes, w, told), norm.cdf(np.sqrt(0.5))),
                (metrics.difference(*(metrics.mae(e, 0, w) for e in (signal, noise)), told), 0),
            ]
            hits.append([score.low <= truth <= score.high for score, truth in truths])
    assert np.mean(hits[::2], axis=0) == pytest.approx(0.955, abs=0.035)
    assert np.mean(hits[1::2], axis=0).max() < 0.7
