"""Everything that a study found."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.evaluation.forecasts import HIGHER_IS_BETTER, Forecast
from taut.evaluation.verdict import Verdict
from taut.metrics import Groups, Score, difference
from taut.model import Model
from taut.objective.certificate import Certificate

if TYPE_CHECKING:
    from taut.training import Settings


@dataclass(frozen=True)
class Standing:
    """A model's validation `score` by `metric`, and by a paired interval how far it is `behind` the best."""

    loss: str
    degree: int
    alpha: float
    metric: str
    score: Score
    behind: Score


@dataclass(frozen=True, kw_only=True)
class Method:
    """How a study kept its rows apart.

    Attributes:
        test: "holdout", "given" or "nested".
        validation: "cross-validation", "leave-one-out" or "given".
        split: "random", "group", "time" or "group and time".
        saved: "scored" if the model is the one that was tested, or "refit" if it was fitted to all rows.
    """

    test: str
    validation: str
    split: str
    saved: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Results:
    """The outcome of a study.

    Attributes:
        rows: the counts of `train`, `test` and `dropped` rows, and of `validation` rows if they were given.
            After nested cross-validation, `nested` counts the training rows that were tested in turn.
        forecast, trivial: what the model and the baseline said of the test rows.
        tuning: the `alphas` tried and each fold's `scores`, if alpha was chosen.
        ranking: the losses or degrees that were compared, best first.
    """

    model: Model
    rows: dict[str, int]
    forecast: Forecast
    trivial: Forecast | None
    warnings: list[str]
    method: Method | None = None
    verdict: Verdict | None = None
    tuning: Any = None
    ranking: Sequence[Standing] = ()

    @cached_property
    def test(self) -> dict[str, Score]:
        return self.forecast.scores(self.model.origin.settings.get("quantile"))

    @cached_property
    def baseline(self) -> dict[str, Score]:
        scores = self.trivial.scores(self.model.origin.settings.get("quantile")) if self.trivial else {}
        return {name: score for name, score in scores.items() if name in self.test}

    @property
    def confusion(self) -> np.ndarray | None:
        """Test rows by true class (down) and predicted class (across), in the order of `model.classes`."""
        return self.forecast.confusion()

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


def standings(
    models: Sequence[Model], scores: Sequence[Score], metric: str, groups: Groups
) -> list[Standing]:
    """In the order given. The scores must be of the same rows."""
    higher = metric in HIGHER_IS_BETTER
    best = (max if higher else min)(scores, key=lambda score: score.value)
    gaps = [difference(best, s, groups) if higher else difference(s, best, groups) for s in scores]
    return [
        Standing(model.loss, model.degree, model.alpha, metric, score, behind)
        for model, score, behind in zip(models, scores, gaps, strict=True)
    ]


def baseline_quantile(settings: "Settings") -> float | None:
    return {"absolute": 0.5, "quantile": settings.quantile}.get(settings.loss)


def baseline_of(
    y: np.ndarray, weights: np.ndarray, classes: np.ndarray | None, settings: "Settings"
) -> list[float]:
    """The constant prediction that suits the loss: the classes' shares, a quantile or the mean."""
    if classes is not None:
        labels, codes = np.unique(y, return_inverse=True)
        totals = np.bincount(codes, weights)[np.isin(labels, classes)]  # A class of weight 0 is not fitted.
        return (totals / totals.sum()).tolist()
    if quantile := baseline_quantile(settings):
        return [float(np.quantile(y, quantile, weights=weights, method="inverted_cdf"))]
    return [float(np.average(y, weights=weights))]
