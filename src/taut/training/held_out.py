"""Scoring a fold's fits on the rows that it held out. Lower is better; NaN means they cannot tell."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from taut import metrics
from taut.matrix.caching import cached_property
from taut.training.fit import Fit
from taut.training.settings import Settings
from taut.training.task import Task


def scoring_of(settings: Settings) -> str:
    by_margin = settings.classifies and (settings.loss != "logistic" or settings.multiclass == "ovo")
    return settings.scoring or ("auc" if by_margin and settings.cv != "loo" else "loss")


class HeldOut:
    def __init__(self, task: Task, scored: Task | None, rows: Any = slice(None)) -> None:
        """`task` is of the held-out rows. Metrics are taken on `scored`, whose X has them at `rows`."""
        self._task, self._scored, self._rows = task, scored, rows

    @classmethod
    def of_rows(cls, task: Task, rows: np.ndarray, weights: np.ndarray | None) -> "HeldOut":
        """`task` is the fold's, and `weights` are those of these rows."""
        unseen = replace(
            task, matrix=task.matrix.take(rows), targets=task.targets[..., rows], weights=weights
        )
        unseen.penalty_weights = task.penalty_weights
        return cls(unseen, unseen, rows)

    @cached_property
    def _X(self) -> Any:
        assert self._scored is not None
        return self._scored.X[self._rows]

    @cached_property
    def _problems(self) -> list[Any]:
        return [part(0.0) for part in self._task.parts()]

    def score(self, fit: Fit) -> tuple[float, float]:
        """The score that was asked for, and the loss."""
        if self._task.multiclass == "ovo":  # A pair may have no rows here, so errors stand in for its loss.
            loss = 1.0 + self._metric(fit, "accuracy")
        else:
            pairs = zip(self._problems, fit.solutions, strict=True)
            loss = sum(problem.evaluate(solution.theta).objective for problem, solution in pairs)
        scoring = scoring_of(self._task.settings)
        return loss if scoring == "loss" else self._metric(fit, scoring), loss

    def _metric(self, fit: Fit, name: str) -> float:
        if (task := self._scored) is None:
            return math.nan
        weights, model = np.ones(task.matrix.n_rows) if task.weights is None else task.weights, fit.model()
        scores = model.decision_function(self._X)
        if task.classes is None:
            values = task.targets + (0.0 if task.centres is None else task.centres[:, None])
            predictions = scores.reshape(len(weights), -1).T
            found = [getattr(metrics, name)(*pair, weights) for pair in zip(values, predictions, strict=True)]
        elif name == "accuracy":
            found = [metrics.accuracy(model.predictions_from(scores) == task.classes[task.targets], weights)]
        elif name == "auc":
            found = [metrics.auc(task.targets, scores, weights)]
        else:
            found = [metrics.log_loss(task.targets, model.log_probabilities_from(scores), weights)]
        mean = float(np.mean([math.nan if score is None else score.value for score in found]))
        return -mean if name in ("accuracy", "auc", "r2") else mean
