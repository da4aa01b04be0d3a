"""Scoring a model, and the trivial model beside it, on rows that it has not seen."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from taut import metrics
from taut.encoding.cells import listed
from taut.errors import DataError
from taut.metrics import Score
from taut.model import Model
from taut.objective.certificate import Certificate

if TYPE_CHECKING:
    from taut.training import Settings


@dataclass(frozen=True, kw_only=True, repr=False)
class Results:
    """`rows` counts those of `train`, `test` and `dropped`. `tuning` holds the cross-validation, if any."""

    model: Model
    rows: dict[str, int]
    test: dict[str, Score]
    baseline: dict[str, Score]
    warnings: list[str]
    tuning: Any = None

    @property
    def task(self) -> str:
        return self.model.task

    @property
    def alpha(self) -> float:
        return self.model.alpha

    @property
    def certificate(self) -> Certificate | None:
        return self.model.certificate

    @property
    def columns(self) -> dict[str, str]:
        return dict(self.model.origin.roles)


def baseline_of(
    y: np.ndarray, weights: np.ndarray, classes: np.ndarray | None, settings: "Settings"
) -> list[float]:
    """The constant prediction that suits the loss: the classes' shares, a quantile or the mean."""
    if classes is not None:
        labels, codes = np.unique(y, return_inverse=True)
        totals = np.bincount(codes, weights)[np.isin(labels, classes)]  # A class of weight 0 is not fitted.
        return (totals / totals.sum()).tolist()
    if quantile := {"absolute": 0.5, "quantile": settings.quantile}.get(settings.loss):
        return [float(np.quantile(y, quantile, weights=weights, method="inverted_cdf"))]
    return [float(np.average(y, weights=weights))]


def score_test(
    model: Model, scores: np.ndarray, y: np.ndarray, weights: np.ndarray, notes: list[str]
) -> tuple[dict[str, Score], dict[str, Score]]:
    """The metrics of the model, whose `decision_function` gave `scores`, and of its baseline."""
    trivial = np.asarray(model.origin.baseline)
    if model.classes is None:
        if y.dtype.kind not in "biuf" or scores.shape != y.shape:
            raise DataError("The test rows need one number each as their target.")
        sides = [_regression(model, y, z, weights) for z in [scores, *trivial]]
    else:
        codes = _class_codes(model.classes, y, notes)
        log_p = model.log_probabilities_from(scores) if model.has_probabilities else None
        sides = [_classification(codes, scores, log_p, weights)]
        if len(trivial):
            log_p = np.broadcast_to(np.log(trivial), (len(y), len(trivial)))
            sides.append(_classification(codes, log_p, log_p, weights))
    test, baseline = ({name: s for name, s in side.items() if s} for side in [*sides, {}][:2])
    return test, {name: score for name, score in baseline.items() if name in test}


def _regression(model: Model, y: np.ndarray, predicted: Any, weights: np.ndarray) -> dict[str, Score | None]:
    y = y.astype(float)
    scores = {
        metric.__name__: metric(y, predicted, weights) for metric in (metrics.rmse, metrics.mae, metrics.r2)
    }
    if quantile := model.origin.settings.get("quantile"):
        scores["pinball"] = metrics.pinball(y, predicted, weights, quantile)
    return scores


def _classification(
    codes: np.ndarray, scores: np.ndarray, log_p: np.ndarray | None, weights: np.ndarray
) -> dict[str, Score | None]:
    predicted = scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)
    known = codes >= 0
    ranking = scores if log_p is None or scores.ndim == 1 else log_p
    return {
        "accuracy": metrics.accuracy(predicted == codes, weights),
        "log_loss": None if log_p is None else metrics.log_loss(codes[known], log_p[known], weights[known]),
        "auc": metrics.auc(codes[known], ranking[known], weights[known]),
    }


def _class_codes(classes: np.ndarray, y: np.ndarray, notes: list[str]) -> np.ndarray:
    """-1 for a class that training never saw."""
    labels, inverse = np.unique(y, return_inverse=True)
    places = {label: place for place, label in enumerate(classes.tolist())}
    codes = np.array([places.get(label, -1) for label in labels.tolist()])[inverse]
    if unseen := int(np.count_nonzero(codes < 0)):
        example = y[codes < 0][:1].tolist()[0]
        problem = f"{unseen:,} test rows are of a class that training never saw, such as {example!r}."
        if unseen > len(y) / 2:
            known = ", ".join(map(repr, classes[:10].tolist()))
            raise DataError(f"{problem} Spell the classes as in training: {known}.")
        notes.append(f"{problem} They count as errors in the accuracy, and are left out of the other scores.")
    if absent := np.delete(classes, codes[codes >= 0]).tolist():
        notes.append(f"The scores say nothing of classes that no test row has: {listed(absent, 8)}.")
    return codes
