"""Whether a model underfits or overfits, and whether more rows would help. It costs no further fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.encoding.polynomial import Polynomial, dense_columns
from taut.evaluation.forecasts import HIGHER_IS_BETTER, Forecast, error_metric
from taut.metrics import Score, difference, log_loss, rmse
from taut.model import Model
from taut.model.probabilities import log_softmax

_MOST_PROBES, _RIDGE = 10, 10.0


@dataclass(frozen=True)
class Verdict:
    """`fit` is "underfitting", "overfitting" or "neither". The errors are in `metric`, or 1 − accuracy."""

    fit: str
    more_rows_help: bool
    beats_baseline: bool
    text: str
    metric: str
    training_error: float
    test_error: float
    baseline_error: float


def judge(
    model: Model, X: Any, training: Forecast, test: Forecast, baseline: Forecast, n_groups: int | None
) -> Verdict | None:
    """`X` holds the features of the rows of `training`, which may be a sample of those in `n_groups`."""
    if model.classes is not None and np.ptp(test.truth) == 0:
        return None  # Always naming that one class would seem perfect.
    metric, quantile = error_metric(model), model.origin.settings.get("quantile", 0.5)
    scores = [_as_error(side.score(metric, quantile), metric) for side in (training, test, baseline)]
    seen, new, trivial = scores
    if seen is None or new is None or trivial is None:
        return None
    lead = difference(trivial, new, test.units)
    # The gap closes from both sides as rows are added, so it shows what more of them can gain.
    gap = new.value - seen.value if seen.value < new.low and new.value > 0.01 * trivial.value else 0.0
    crowded = model.coef.shape[1] > model.origin.n_rows / 10 and new.value > 0.01 * trivial.value
    wide_gap = gap > max(0.2 * new.value, 0.05 * trivial.value)
    # Few features cannot learn many observations by heart, so then a gap is luck or a change in the data.
    observations = model.origin.n_rows if n_groups is None else n_groups
    if wide_gap and model.coef.shape[1] > observations / 25:
        fit, why = "overfitting", "It overfits: it does much better on its training rows than on new ones."
    elif seen.value > 0.05 * trivial.value and _leaves_pattern(model, X, training):
        fit = "underfitting"
        why = "It underfits: its errors follow a pattern, which a higher degree or a smaller alpha may catch."
    elif lead.low <= 0 and seen.value > 0.8 * trivial.value:
        fit, why = (
            "underfitting",
            "It underfits: it finds little in these columns, even in its training rows.",
        )
    elif wide_gap:
        fit, why = (
            "neither",
            "It has too few features to overfit, yet does worse on the test rows, which may differ.",
        )
    else:
        fit, why = "neither", "It shows no sign of underfitting or overfitting."
    helps = bool(crowded or (gap > 0.05 * new.value and model.coef.shape[1] > observations / 100))
    if lead.low > 0:
        gain = min(0.99, lead.value / trivial.value)
        standing = f"The model's error is {gain:.0%} below that of a guess that ignores the columns."
    else:
        how = "worse than" if lead.high < 0 else "not clearly better than"
        standing = f"The model is {how} a guess that ignores the columns."
    advice = "More rows would probably help." if helps else "More rows of the same kind would help little."
    text = f"{standing} {why} {advice}"
    return Verdict(fit, helps, lead.low > 0, text, metric, seen.value, new.value, trivial.value)


def _as_error(score: Score | None, metric: str) -> Score | None:
    if score is None or metric not in HIGHER_IS_BETTER:
        return score
    return Score(1 - score.value, 1 - score.high, 1 - score.low, -score.influence)


def _leaves_pattern(model: Model, X: Any, training: Forecast) -> bool:
    """Whether a Newton step in curves of the main features, taken on half the rows, helps the other half."""
    probes, (slopes, bends) = _probes(model, X), _derivatives(model, training)
    weights = training.weights / training.weights.mean()
    steps, even = np.zeros_like(slopes), np.arange(len(probes)) % 2 == 0
    for half in (even, ~even):
        seen, unseen = probes[half], probes[~half]
        for k, (slope, bend) in enumerate(zip(slopes[half].T, bends[half].T, strict=True)):
            hessian = seen.T * (weights[half] * bend) @ seen + _RIDGE * np.eye(seen.shape[1])
            steps[~half, k] = unseen @ np.linalg.solve(hessian, (weights[half] * slope) @ seen)
    if training.log_p is None:
        before, after = (
            rmse(np.linalg.norm(r, axis=1), np.zeros(len(r)), weights) for r in (slopes, slopes - steps)
        )
    else:  # The classes step at once, and so each takes less than a whole step.
        known, stepped = training.known, log_softmax(training.log_p + steps * (1 - 1 / steps.shape[1]))
        before, after = (
            log_loss(training.truth, np.where(known[:, None], p, 0), weights)
            for p in (training.log_p, stepped)
        )
    gain = difference(before, after, training.groups)
    return gain.low > 0 and gain.value > 0.03 * before.value


def _probes(model: Model, X: Any) -> np.ndarray:
    """The main features with their products and cubes, as many as the rows can bear."""
    spread, count = np.asarray(model.origin.spread), min(_MOST_PROBES, int(np.sqrt(X.shape[0] / 8)))
    sizes = np.where(spread > 0, np.abs(model.coef).max(axis=0) * spread, -1)
    values = dense_columns(X, np.argsort(-sizes, kind="stable")[:count].tolist())
    values = np.clip((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-300), -3, 3)
    width = values.shape[1]
    products = Polynomial(degree=2, features=range(width), centres=[0.0] * width).terms(values)
    return np.column_stack([np.ones(len(values)), values, products, values * values * values])


def _derivatives(model: Model, training: Forecast) -> tuple[np.ndarray, np.ndarray]:
    """The loss's downward slope in each score, which is noise if the form is right, and its curvature."""
    if training.ranking is not None:
        classes = np.arange(training.ranking.shape[1])
        chances = (
            1.0 * (training.predicted[:, None] == classes)
            if training.log_p is None
            else np.exp(training.log_p)
        )
        bends = np.ones_like(chances) if training.log_p is None else chances * (1 - chances)
        return (training.truth[:, None] == classes) - chances, bends
    errors, settings = (training.truth - training.predicted)[:, None], model.origin.settings
    if model.loss in ("absolute", "quantile"):
        return settings.get("quantile", 0.5) - (errors < 0), np.ones_like(errors)
    return np.clip(errors, -settings.get("beta", np.inf), settings.get("beta", np.inf)), np.ones_like(errors)
