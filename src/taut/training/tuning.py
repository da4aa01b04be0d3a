"""Choosing alpha by cross-validation. Folds are weights on the one matrix, and each follows a warm path."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from taut import metrics
from taut.errors import DataError
from taut.matrix.parallel import spread
from taut.model import Model
from taut.solvers.effort import Solution
from taut.training.catalog import LOSSES
from taut.training.fit import fit
from taut.training.folds import Split, fold_of_rows
from taut.training.task import Task

# Alphas tried between looks at the scores, and their greatest number.
_ROUND, _MOST_ALPHAS = 3, 60
# A fold's model is only scored, and sampling noise in its score is far above this.
_FOLD_TOL = 1e-5


@dataclass(frozen=True)
class Tuning:
    """The alphas tried, falling, and each fold's held-out score for each. Lower is better."""

    alphas: np.ndarray
    scores: np.ndarray

    @property
    def best(self) -> float:
        return float(self.alphas[np.argmin(self.scores.mean(axis=0))])


def tune(task: Task, fold_features: Any = None) -> Tuning:
    settings = task.settings
    folds = [_Fold(task, split) for split in _splits(task)]
    automatic = isinstance(settings.alpha, str)
    grid, floor = (
        _grid(task) if automatic else (iter(sorted(set(map(float, settings.alpha)), reverse=True)), 0.0)
    )
    alphas: list[float] = []
    scores = np.empty((len(folds), 0))
    while batch := list(islice(grid, _ROUND if automatic else None)):
        alphas += batch
        scores = np.hstack([scores, spread(partial(_Fold.score, alphas=batch), folds)])
        usable = ~np.isnan(scores).any(axis=1)
        if not usable.any():
            raise DataError(
                "No fold can be scored: each lacks rows or classes on one side. "
                "Use fewer folds or more rows, or give alpha a value."
            )
        if automatic and _past_the_best(scores[usable].mean(axis=0), alphas[-1] <= floor):
            break
    return Tuning(np.array(alphas), scores[usable])


def _past_the_best(means: np.ndarray, below_floor: bool) -> bool:
    """Above the floor some columns are still held back, so a level stretch there may yet fall again."""
    best, scale = int(np.argmin(means)), float(np.ptp(means))
    recent = means[-_ROUND:]
    rising = (
        best < len(means) - 2 and (np.diff(recent) > 0.0).all() and recent[-1] - means[best] > 0.01 * scale
    )
    return bool(rising and (best > 0 or below_floor)) or (below_floor and np.ptp(recent) <= 1e-4 * scale)


def _splits(task: Task) -> list[Callable[[], Split]]:
    """Each is a function, so that only the folds at work hold their rows."""
    cv, n_rows = task.settings.cv, task.matrix.n_rows
    if not isinstance(cv, int | np.integer | str):
        return [partial(tuple, split) for split in cv]  # type: ignore[misc]
    live = np.arange(n_rows) if task.weights is None else np.flatnonzero(task.weights)
    count = len(live) if cv == "loo" else int(cv)
    codes = None if task.classes is None else task.targets[live]
    folds = fold_of_rows(len(live), count, codes, task.settings.random_state)
    return [partial(lambda fold: (live[folds != fold], live[folds == fold]), fold) for fold in range(count)]


def _grid(task: Task) -> tuple[Iterator[float], float]:
    """Alphas falling from one that leaves almost no model, and the floor, below which all columns are in play."""
    l1_weights, l2_weights = (weights[: task.matrix.n_columns] for weights in task.penalty_weights)
    means, variances = task.moments
    variances = variances if task.matrix.intercept else variances + means**2
    counted = (variances > 0.0) & (l2_weights > 0.0)
    problem = task.parts()[0](1.0)
    origin = problem.evaluate(problem.zeros())
    if not counted.any() or not 0.0 < origin.objective < math.inf:
        return iter([1.0 / task.total_weight]), math.inf
    # The curvature of a parabola with the loss's height and slope, which a kinked loss has too.
    reach = origin.force / (2.0 * origin.objective) * variances[counted] / l2_weights[counted]
    top, floor = 10.0 * reach.max(), 0.1 * max(reach.min(), 1e-24 * reach.max())
    if share := task.settings.l1_ratio:
        slopes = origin.gradient[:, : len(means)] - task.matrix.intercept * origin.gradient[:, -1:] * means
        pulls = np.abs(slopes).max(axis=0)[counted] / l1_weights[counted]
        spreads = np.sqrt(origin.force * variances[counted]) / l1_weights[counted]
        top = min((pulls.max() or spreads.max()) / share, top / max(1.0 - share, 1e-300))
        floor = min(0.01 * spreads.min() / share, floor / max(1.0 - share, 1e-300))
    ratio = max(10 ** (0.15 if share else 0.4), (top / floor) ** (1 / 30))
    return (float(top / ratio**step) for step in range(_MOST_ALPHAS)), floor


class _Fold:
    def __init__(self, whole: Task, split: Callable[[], Split]) -> None:
        self.whole, self.split = whole, split
        self.starts: list[Solution] | None = None
        self.moments: tuple[np.ndarray, np.ndarray] | None = None

    def score(self, alphas: list[float]) -> list[float]:
        """The held-out score at each alpha; NaN if the fold has nothing to learn from or to score."""
        whole = self.whole
        training, held_out = self.split()
        weights = np.bincount(np.arange(whole.matrix.n_rows)[training], minlength=whole.matrix.n_rows).astype(
            np.float64
        )
        weights = weights if whole.weights is None else weights * whole.weights
        try:
            task = whole.weighted(weights)
        except DataError:
            return [math.nan] * len(alphas)
        held_out = np.arange(whole.matrix.n_rows)[held_out]
        if whole.weights is not None:
            held_out = held_out[whole.weights[held_out] > 0.0]
        if (
            whole.classes is not None and task.classes is not None
        ):  # Only the classes that were fitted are scored.
            held_out = held_out[np.isin(whole.classes, task.classes)[whole.targets[held_out]]]
        if not len(held_out) or not weights.any():
            return [math.nan] * len(alphas)
        if self.moments is not None:
            task.moments = self.moments
        rows, scores = whole.X[held_out], []
        for alpha in alphas:
            found = fit(task, alpha, max(whole.settings.tol, _FOLD_TOL), self.starts)
            self.starts = found.solutions
            model = found.model()
            scores.append(
                _held_out_score(task, model, model.decision_function(rows), held_out, whole.weights)
            )
        self.moments = vars(task).get("moments")
        if whole.settings.cv == "loo":  # One for each row would be too much to keep.
            self.starts = [replace(start, multipliers=None, metric=None) for start in self.starts or []]
        return scores


def _held_out_score(
    task: Task, model: Model, scores: np.ndarray, rows: np.ndarray, weights: np.ndarray | None
) -> float:
    settings = task.settings
    weights = np.ones(len(rows)) if weights is None else weights[rows]
    loss = LOSSES[settings.loss].build(settings)
    scoring = settings.scoring or ("loss" if task.classes is None or model.has_probabilities else "auc")
    if task.classes is None:
        y = task.targets[:, rows] + (0.0 if task.centres is None else task.centres[:, None])
        predicted = scores.reshape(len(rows), -1).T
        if scoring == "loss":
            return float((loss.evaluate(y, predicted)[0] @ weights).sum() / weights.sum())
        found = [getattr(metrics, scoring)(*pair, weights) for pair in zip(y, predicted, strict=True)]
        return float(
            np.mean([math.nan if s is None else -s.value if scoring == "r2" else s.value for s in found])
        )
    codes = task.targets[rows]
    if scoring == "log_loss" or (scoring == "loss" and model.has_probabilities):
        return metrics.log_loss(codes, model.log_probabilities_from(scores), weights).value
    if scoring == "auc" and (auc := metrics.auc(codes, scores, weights)) is not None:
        return -auc.value
    if scoring == "accuracy" or model.multiclass == "ovo":
        return -float(np.average(model.predictions_from(scores) == task.classes[codes], weights=weights))
    if scoring == "auc" and settings.cv != "loo":
        return math.nan
    if scores.ndim == 2 and model.multiclass == "joint":
        values = LOSSES[settings.loss].joint.evaluate(codes[None], np.ascontiguousarray(scores.T))[0]  # type: ignore[union-attr]
    else:
        signs = 2.0 * (codes == (1 if scores.ndim == 1 else np.arange(scores.shape[1])[:, None])) - 1.0
        values = np.atleast_2d(loss.evaluate(signs, scores.T)[0]).sum(axis=0)
    return float(np.average(values, weights=weights))
