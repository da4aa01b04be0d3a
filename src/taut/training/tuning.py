"""Choosing alpha by cross-validation. Folds are weights on the one matrix, and each follows a warm path."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from taut.errors import DataError, UsageError
from taut.matrix import as_matrix
from taut.matrix.parallel import spread
from taut.solvers.effort import NotFinite, Solution
from taut.training.fit import fit
from taut.training.folds import CheckedSplits, Partition, Split, fold_of_rows
from taut.training.grid import Grid
from taut.training.held_out import HeldOut, scoring_of
from taut.training.scattered import ScatteredTask
from taut.training.shared_passes import PassScorer, fold_splits, search_around
from taut.training.shortcuts import LeftOut, condensed, condensed_in_passes
from taut.training.task import Task

MOST_REFITTED_ROWS = 5000
# Folds that go first, to find how far the grid must reach.
_SCOUTS = 2
_ROUND = 3

FoldFeatures = Callable[[np.ndarray], Any]


@dataclass(frozen=True)
class Tuning:
    """The alphas tried, falling; each fold's held-out score for each, lower being better; and the choice."""

    alphas: np.ndarray
    scores: np.ndarray
    best: float


def tune(task: Task, fold_features: FoldFeatures | None = None) -> Tuning:
    settings = task.settings
    try:
        if settings.cv == "loo" and LeftOut.suits(task):
            scorer: Any = _LeftOutScorer(task)
        elif isinstance(task, ScatteredTask):
            small = condensed_in_passes(task, fold_splits(task))
            task, scorer = (small[0], _FoldScorer(*small, None)) if small else (task, PassScorer(task))
        else:
            splits = _splits(task)
            task, splits = (task, splits) if fold_features else condensed(task, splits)
            scorer = _FoldScorer(task, splits, fold_features)
    except NotFinite:
        task.refuse_values()
    if isinstance(settings.alpha, str) and isinstance(task, ScatteredTask):
        alphas, results = search_around(
            task, scorer, _best_of_sample(task), lambda found: _usable(found)[..., 0].mean(axis=0)
        )
    elif isinstance(settings.alpha, str):
        alphas, results = _search(scorer, Grid.for_task(task))
    else:
        alphas = sorted(set(map(float, settings.alpha)), reverse=True)
        results = scorer.results(alphas)
    scores, losses = _usable(results).transpose(2, 0, 1)
    weights = scorer.fold_weights
    means = np.average(scores, axis=0, weights=weights)
    if isinstance(settings.alpha, str) and settings.scoring is None and scoring_of(settings) == "auc":
        # A model shrunk to nothing can still rank the rows well, but it puts them all in one class.
        losses = losses.mean(axis=0)
        means = (
            np.where(losses <= losses.min() + 0.2 * (losses[0] - losses.min()), means, np.inf)
            if losses[0] > 1.01 * losses.min()
            else means
        )
    best = int(np.argmin(means))
    if settings.alpha_rule == "1se" and len(scores) > 1:
        best = int(np.argmax(means <= means[best] + scores[:, best].std(ddof=1) / math.sqrt(len(scores))))
    return Tuning(np.array(alphas), scores, alphas[best])


def _best_of_sample(task: ScatteredTask) -> float:
    sample = replace(task.sample, settings=replace(task.settings, cv=3))
    try:
        return tune(sample).best
    except DataError:  # It may lack a class, or hold a value whose place only a pass can name.
        return 1.0 / sample.total_weight


def _usable(results: np.ndarray) -> np.ndarray:
    """The folds that have a score. If none has, as when each holds out one class, the loss stands in."""
    if np.isnan(results[..., 0]).all():
        results = results[..., [1, 1]]
    usable = ~np.isnan(results).any(axis=(1, 2))
    if not usable.any():
        raise DataError(
            "No fold can be scored: each lacks rows or classes on one side. "
            "Use fewer folds or more rows, or give alpha a value."
        )
    return results if usable.all() else results[usable]


def _search(scorer: Any, grid: Grid) -> tuple[list[float], np.ndarray]:
    """Go down the grid until the scores are past their best, and further up if the best is at the top."""
    count = scorer.scout(grid)
    alphas = grid.alphas(0, count)
    results = scorer.results(alphas)

    def means() -> np.ndarray:
        return np.average(_usable(results)[..., 0], axis=0, weights=scorer.fold_weights)

    # Under L1 the scores dip and recover as columns enter, so all folds must agree with the scouts.
    while not grid.is_past_the_best(means()) and (
        grid.l1 or count <= _ROUND or not 0 < np.argmin(means()) < len(alphas) - 1
    ):
        more = grid.alphas(len(alphas), len(alphas) + _ROUND)
        alphas, results = alphas + more, np.hstack([results, scorer.results(more)])
    if not grid.l1 and np.argmin(means()) == 0 and grid.floor < math.inf:
        more = [1000.0 * grid.top, 100.0 * grid.top, 10.0 * grid.top]
        alphas, results = more + alphas, np.hstack([scorer.results(more), results])
    return alphas, results


def _splits(task: Task) -> Sequence[Split]:
    cv, n_rows = task.settings.cv, task.matrix.n_rows
    if not isinstance(cv, int | np.integer | str):
        return CheckedSplits(cv, n_rows)
    live = np.arange(n_rows) if task.weights is None else np.flatnonzero(task.weights)
    if cv == "loo" and len(live) > MOST_REFITTED_ROWS:
        raise UsageError(
            f"Leave-one-out would refit {len(live):,} times, and the limit is {MOST_REFITTED_ROWS:,}. "
            "Use a number of folds."
        )
    count, folds = len(live) if cv == "loo" else int(cv), np.zeros(n_rows, np.int32)
    codes = None if task.classes is None else task.targets[live]
    folds[live] = fold_of_rows(len(live), count, codes, task.settings.random_state)
    return Partition(folds, count)


class _LeftOutScorer:
    def __init__(self, task: Task) -> None:
        self._left_out = LeftOut(task)
        self._live = slice(None) if task.weights is None else task.weights > 0.0
        self.fold_weights = None if task.weights is None else task.weights[self._live]

    def scout(self, grid: Grid) -> int:
        return _ROUND

    def results(self, alphas: list[float]) -> np.ndarray:
        return self._left_out.scores(alphas)[self._live, :, None].repeat(2, axis=2)


class _FoldScorer:
    fold_weights = None

    def __init__(self, task: Task, splits: Sequence[Split], fold_features: FoldFeatures | None) -> None:
        self._new_path = lambda index: _Path(task, splits[index], fold_features)
        self._count = len(splits)
        # Folds take turns if each has its own copy of X, or if fits are so small as to be mostly Python.
        together = task.matrix.compiled and fold_features is None
        self._each: Any = spread if together else lambda task, items: [*map(task, items)]
        self._n_scouts = min(1 if fold_features else _SCOUTS, self._count)
        self._scouted: list[dict[float, tuple[float, float]]] = []

    def scout(self, grid: Grid) -> int:
        """How many of the grid's alphas the first folds take to get past their best."""
        scouts = self._each(self._new_path, range(self._n_scouts))
        count = _ROUND
        while True:
            alphas = grid.alphas(0, count)
            results = self._each(partial(_Path.results, alphas=alphas), scouts)
            scores = np.array(results)[..., 0]
            if np.isnan(scores).all() or grid.is_past_the_best(np.nanmean(scores, axis=0)):
                self._scouted = [dict(zip(alphas, found, strict=True)) for found in results]
                return count
            count += 1

    def results(self, alphas: list[float]) -> np.ndarray:
        """Folds × alphas × (score, loss)."""

        def follow(index: int) -> list:
            if index < len(self._scouted) and alphas[0] in self._scouted[index]:
                return [self._scouted[index][alpha] for alpha in alphas]
            return self._new_path(index).results(alphas)

        return np.array(self._each(follow, range(self._count)))


class _Path:
    """One fold's fits, each started from the one before."""

    def __init__(self, whole: Task, split: Split, fold_features: FoldFeatures | None) -> None:
        self._known: dict[float, tuple[float, float]] = {}
        self._starts: list[Solution] | None = None
        self._held_out: HeldOut | None = None
        training, rows = split
        weights = np.bincount(training, minlength=whole.matrix.n_rows) * (
            1.0 if whole.weights is None else whole.weights
        )
        try:
            self._task = task = whole.weighted(weights)
        except DataError:
            return
        if whole.weights is not None:
            rows = rows[whole.weights[rows] > 0.0]
        if (
            whole.classes is not None and task.classes is not whole.classes
        ):  # Only classes that were fitted count.
            rows = rows[np.isin(whole.classes, task.classes)[whole.targets[rows]]]  # type: ignore[arg-type]
        if len(rows) and weights.any():
            if fold_features is not None:
                task.X = fold_features(training)
                task.matrix = as_matrix(
                    task.X, whole.matrix.intercept, weights, l1=whole.settings.l1_ratio > 0.0
                )
            self._held_out = HeldOut.of_rows(
                task, rows, None if whole.weights is None else whole.weights[rows]
            )

    def results(self, alphas: list[float]) -> list[tuple[float, float]]:
        if self._held_out is None:
            return [(math.nan, math.nan)] * len(alphas)
        for alpha in alphas:
            if alpha not in self._known:
                found = fit(self._task, alpha, max(self._task.settings.tol, 1e-9), self._starts, proof=False)
                self._starts, self._known[alpha] = found.solutions, self._held_out.score(found)
        return [self._known[alpha] for alpha in alphas]
