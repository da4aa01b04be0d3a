"""Choosing alpha on rows in partitions. All folds and several alphas are fitted on the same passes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from taut.partitions import together
from taut.solvers.effort import Solution
from taut.training.fit import fit
from taut.training.grid import MOST_ALPHAS
from taut.training.held_out import HeldOut, scoring_of
from taut.training.pieces import NEVER_HELD_OUT, Piece
from taut.training.scattered import ScatteredTask

# A gain in the score, as a share of it, that is not worth more passes.
_NEGLIGIBLE = 1e-6


def fold_splits(task: ScatteredTask) -> Sequence[tuple[Any, Any]]:
    """(Training folds, held-out folds)."""
    cv: Any = task.settings.cv
    if not isinstance(cv, int | np.integer):
        return cv
    return [([NEVER_HELD_OUT, *(j for j in range(cv) if j != k)], [k]) for k in range(cv)]


class PassScorer:
    fold_weights = None

    def __init__(self, task: ScatteredTask) -> None:
        by_sums = scoring_of(task.settings) == "loss" and task.multiclass != "ovo"
        sample = task.drawn if by_sums else task.balanced_sample()
        self._folds = together(lambda split: _Fold(task, sample, *split), fold_splits(task))

    def results(self, alphas: list[float]) -> np.ndarray:
        """Folds × alphas × (score, loss)."""
        pairs = [(fold, alpha, fold.start_for(alpha)) for fold in self._folds for alpha in alphas]
        return np.reshape(together(lambda pair: _Fold.score(*pair), pairs), (len(self._folds), -1, 2))


class _Fold:
    def __init__(self, whole: ScatteredTask, sample: Piece, training: Any, held_out: Any) -> None:
        self._solved: dict[float, list[Solution]] = {}
        self._held_out: HeldOut | None = None
        if (task := whole.within(training)) is None:
            return
        present = None if task.subset.present is None else np.array(task.subset.present)
        if (unseen := whole.within(held_out, present)) is None:
            return
        self._task, unseen.penalty_weights = task, task.penalty_weights
        self._held_out = HeldOut(unseen, sample.within(unseen.subset))

    def start_for(self, alpha: float) -> list[Solution] | None:
        nearest = min(
            self._solved, key=lambda other: abs(other - alpha) / (other + alpha or 1.0), default=None
        )
        return None if nearest is None else self._solved[nearest]

    def score(self, alpha: float, starts: list[Solution] | None) -> tuple[float, float]:
        if self._held_out is None:
            return math.nan, math.nan
        found = fit(self._task, alpha, max(self._task.settings.tol, 1e-9), starts, proof=False)
        self._solved[alpha] = [replace(solution, progress=None) for solution in found.solutions]
        return self._held_out.score(found)


def search_around(
    task: ScatteredTask, scorer: PassScorer, sample_best: float, means_of: Callable[[np.ndarray], np.ndarray]
) -> tuple[list[float], np.ndarray]:
    """Begin where the sample's best alpha points, and go on to whichever side the scores improve."""
    # The best L2 penalty falls about as 1/n, and the best L1 penalty as its root.
    power = 0.5 if task.settings.l1_ratio else 1.0
    centre, ratio = sample_best * (task.sample.total_weight / task.total_weight) ** power, 10 ** (0.5 * power)
    alphas = [centre * ratio, centre, centre / ratio]
    results = scorer.results(alphas)
    while len(alphas) < MOST_ALPHAS:
        means = means_of(results)
        best = int(np.argmin(means))
        gain = means[2 if best == 0 else -3] - means[best]
        if 0 < best < len(alphas) - 1 or gain <= _NEGLIGIBLE * abs(means[best]):
            break
        if best == 0:
            more = [alphas[0] * ratio**2, alphas[0] * ratio]
            alphas, results = more + alphas, np.hstack([scorer.results(more), results])
        else:
            more = [alphas[-1] / ratio, alphas[-1] / ratio**2]
            alphas, results = alphas + more, np.hstack([results, scorer.results(more)])
    return alphas, results
