"""What a model said of some rows, beside the truth; and the scores that follow."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from taut import metrics
from taut.encoding.cells import listed
from taut.errors import DataError
from taut.metrics import Groups, Score
from taut.model import Model

HIGHER_IS_BETTER = ("r2", "accuracy", "auc")


@dataclass(frozen=True)
class Forecast:
    """Classes are given by their place among a study's classes, and -1 is one that training never saw.

    `log_p` and `ranking` have a column for each class. `ranking` is net of the classes' shares in training,
    so that the forecasts of several models can be pooled.
    """

    truth: np.ndarray
    weights: np.ndarray
    groups: Groups
    predicted: np.ndarray
    ranking: np.ndarray | None = None
    log_p: np.ndarray | None = None

    @classmethod
    def pooled(cls, parts: Sequence["Forecast"]) -> "Forecast":
        columns = [[getattr(part, field.name) for part in parts] for field in fields(cls)]
        joined: list[Any] = [None if any(x is None for x in c) else np.concatenate(c) for c in columns]
        return cls(*joined)

    @property
    def n_rows(self) -> int:
        return len(self.truth)

    @property
    def units(self) -> Groups:
        """The groups of the entries of a score's `influence`."""
        return self.groups

    @property
    def in_one_group(self) -> bool:
        return self.groups is not None and np.ptp(self.groups) == 0

    @property
    def known(self) -> np.ndarray:
        """Which rows are of a class that the model knew."""
        assert self.ranking is not None
        return (self.truth >= 0) & (self.ranking[np.arange(len(self.truth)), self.truth] > -np.inf)

    def score(self, name: str, quantile: float = 0.5) -> Score | None:
        """None where the metric is undefined."""
        if self.ranking is None:
            level = {"quantile": quantile} if name == "pinball" else {}
            return getattr(metrics, name)(
                self.truth, self.predicted, self.weights, groups=self.groups, **level
            )
        if name == "accuracy":
            return metrics.accuracy(self.predicted == self.truth, self.weights, self.groups)
        known, values = self.known, self.log_p if name == "log_loss" else self.ranking
        if values is None or not known.any():
            return None
        if name == "auc" and values.shape[1] == 2:
            values = values[:, 1] - values[:, 0]
        groups = None if self.groups is None else self.groups[known]
        if (
            score := getattr(metrics, name)(self.truth[known], values[known], self.weights[known], groups)
        ) is None:
            return None
        return replace(score, influence=np.bincount(np.flatnonzero(known), score.influence, len(known)))

    def scores(self, quantile: float | None = None) -> dict[str, Score]:
        names = ["rmse", "mae", "r2"] if self.ranking is None else ["accuracy", "log_loss", "auc"]
        found = {name: self.score(name, quantile or 0.5) for name in names + ["pinball"] * bool(quantile)}
        return {name: score for name, score in found.items() if score}

    def confusion(self) -> np.ndarray | None:
        """The rows of each true class (down) by predicted class (across)."""
        if self.ranking is None:
            return None
        count, seen = self.ranking.shape[1], self.truth >= 0
        cells = self.truth[seen] * count + self.predicted[seen]
        return np.bincount(cells, minlength=count * count).reshape(count, count)


@dataclass(frozen=True)
class Truth:
    """The true values of some rows, against which any model of these `classes` can be judged."""

    y: np.ndarray
    weights: np.ndarray
    groups: Groups
    classes: np.ndarray | None

    def of_model(self, model: Model, scores: np.ndarray) -> Forecast:
        """Given the result of the model's `decision_function`."""
        if model.classes is None:
            if self.y.dtype.kind not in "biuf" or scores.shape != self.y.shape:
                raise DataError("The test rows need one number each as their target.")
            return Forecast(self.y.astype(float), self.weights, self.groups, scores)
        predicted = model.predictions_from(scores)
        if model.has_probabilities:
            log_p = model.log_probabilities_from(scores)
            return self._of_classes(
                model.classes, predicted, log_p - np.log(model.origin.baseline or 1), log_p
            )
        ranking = np.multiply.outer(scores, (0.0, 1.0)) if scores.ndim == 1 else scores
        return self._of_classes(model.classes, predicted, ranking, None)

    def of_constant(self, baseline: Sequence[float], classes: np.ndarray | None) -> Forecast:
        """Given one value, or the share of each of `classes`."""
        if classes is None:
            return Forecast(
                self.y.astype(float), self.weights, self.groups, np.full(len(self.y), baseline[0])
            )
        log_p = np.broadcast_to(np.log(baseline), (len(self.y), len(classes)))
        return self._of_classes(classes, classes[log_p.argmax(axis=1)], np.zeros(log_p.shape), log_p)

    def _of_classes(
        self, known: np.ndarray, predicted: np.ndarray, ranking: np.ndarray, log_p: np.ndarray | None
    ) -> Forecast:
        def widened(values: np.ndarray) -> np.ndarray:
            columns = np.full((len(values), np.size(self.classes)), -np.inf)  # type: ignore[arg-type]
            columns[:, self._codes(known)] = values
            return columns

        chances = None if log_p is None else widened(log_p)
        codes = self._codes(self.y)
        return Forecast(codes, self.weights, self.groups, self._codes(predicted), widened(ranking), chances)

    def _codes(self, labels: np.ndarray) -> np.ndarray:
        places = {label: place for place, label in enumerate(np.asarray(self.classes).tolist())}
        distinct, inverse = np.unique(labels, return_inverse=True)
        return np.array([places.get(label, -1) for label in distinct.tolist()], dtype=np.intp)[inverse]


class Attendance(NamedTuple):
    """Test rows by class, the last being those of no class; and those that the model did not know."""

    by_class: np.ndarray
    unknown: int
    example: Any

    @classmethod
    def of(cls, forecast: Forecast, y: np.ndarray, n_classes: int) -> "Attendance":
        """`y` holds the rows' labels."""
        unknown = y[~forecast.known]
        by_class = np.bincount(forecast.truth % (n_classes + 1), minlength=n_classes + 1)
        return cls(by_class, len(unknown), unknown[:1].tolist())

    def joined(self, other: "Attendance") -> "Attendance":
        example = self.example or other.example
        return Attendance(self.by_class + other.by_class, self.unknown + other.unknown, example)

    def notes(self, classes: np.ndarray) -> list[str]:
        """What the test rows cannot show."""
        notes = []
        if self.unknown:
            example = self.example[0]
            problem = (
                f"{self.unknown:,} test rows are of a class that training never saw, such as {example!r}."
            )
            if self.by_class[-1] > self.by_class.sum() / 2:
                known = ", ".join(map(repr, classes[:10].tolist()))
                raise DataError(f"{problem} Spell the classes as in training: {known}.")
            notes.append(
                f"{problem} They count as errors in the accuracy, and are left out of the other scores."
            )
        if absent := classes[self.by_class[:-1] == 0].tolist():
            notes.append(f"The scores say nothing of classes that no test row has: {listed(absent, 8)}.")
        return notes


def error_metric(model: Model) -> str:
    """The metric that is nearest to what the model's loss minimises."""
    if model.classes is not None:
        return "log_loss" if model.has_probabilities else "accuracy"
    return {"squared": "rmse", "quantile": "pinball"}.get(model.loss, "mae")
