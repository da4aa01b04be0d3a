"""Validation for features in partitions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from taut.evaluation import Forecast, Truth
from taut.evaluation.scattered import ScatteredForecast
from taut.model import Model
from taut.partitions import together
from taut.study.scattered.features import live
from taut.study.selection import Candidate
from taut.training.calibration import FOLD_TOL, for_classes
from taut.training.fit import fit
from taut.training.rows import Rows
from taut.training.scattered import ScatteredTask
from taut.training.train import starting_solutions


@dataclass
class ScatteredCandidate(Candidate):
    """Every fit is of all its rows, but for those of the learning curve. Row numbers are the sample's."""

    @property
    def splits(self) -> Any:
        return self.pool.splits  # type: ignore[attr-defined]

    @cached_property
    def folds(self) -> Sequence[tuple[np.ndarray, np.ndarray]]:
        blocks = self.pool.blocks  # type: ignore[attr-defined]
        return [(_rows(blocks, fitted), _rows(blocks, held_out)) for fitted, held_out in self.splits]

    @cached_property
    def fold_models(self) -> list[Model | None]:
        """Each split's, fitted on shared passes."""
        like = self.trained.model
        alpha = None if self.loss == "hard_margin" else like.alpha
        settings = replace(self.settings, alpha=alpha, tol=max(self.settings.tol, FOLD_TOL))
        whole = ScatteredTask.of(self.pool.fitted[0], settings, self.pool.names)

        def fitted(split: tuple[list[int], list[int]]) -> Model | None:
            if (task := whole.within(split[0])) is None:
                return None
            return fit(task, settings.alpha, settings.tol, starting_solutions(task, like)).model()

        return together(fitted, self.splits)

    @cached_property
    def held_out(self) -> tuple[np.ndarray, np.ndarray]:
        pool: Any = self.pool
        return _held_out(
            Rows(pool.X, pool.y, None, pool.blocks), self.splits, self.fold_models, self.trained.model
        )

    def validated(self) -> Forecast | None:
        if not len(self.held_out[0]):
            return None
        splits, models, like, model = self.splits, self.fold_models, self.trained.model, self.model

        def forecast(index: int, part: Any) -> Forecast | None:
            rows, scores = _held_out(part := live(part), splits, models, like)
            truth = Truth(part.y[rows], part.weights[rows], _at(part.groups, rows), model.classes)
            return truth.of_model(model, scores) if len(rows) else None

        return ScatteredForecast.of(self.pool.fitted[0].kept(forecast))


def _at(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if values is None else values[rows]


def _rows(blocks: Any, folds: Sequence[int]) -> np.ndarray:
    return np.flatnonzero(np.isin(blocks, folds))


def _held_out(
    part: Rows, splits: Any, models: list[Model | None], like: Model
) -> tuple[np.ndarray, np.ndarray]:
    rows, scores = [np.arange(0)], [like.decision_function(part.X[:0])]
    for (_, folds), model in zip(splits, models, strict=True):
        if model is not None:
            rows.append(_rows(part.folds, folds))
            scores.append(for_classes(model.decision_function(part.X[rows[-1]]), model, like.classes))
    return np.concatenate(rows), np.concatenate(scores)
