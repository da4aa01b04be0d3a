"""Scores for rows that a model has not seen, and the probabilities that they justify."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from taut.model import Model
from taut.model.probabilities import Calibration, log_softmax
from taut.training.folds import Split
from taut.training.inputs import with_class_weights
from taut.training.settings import Settings
from taut.training.train import train

# Such a model is only scored, and sampling noise in its score is far above this.
FOLD_TOL = 1e-5


def fit_rows(
    X: Any, y: np.ndarray, weights: np.ndarray, rows: np.ndarray, settings: Settings, like: Model
) -> Model | None:
    """A model of `rows` alone, with the alpha of `like`. None if they hold a single class."""
    if settings.classifies and (y[rows] == y[rows[0]]).all():
        return None
    alpha = None if settings.loss == "hard_margin" else like.alpha
    settings = replace(settings, alpha=alpha, tol=max(settings.tol, FOLD_TOL))
    return train(X, y, settings, weights * np.bincount(rows, minlength=len(y)), start=like).model


def out_of_fold(
    X: Any,
    y: np.ndarray,
    weights: np.ndarray,
    folds: Iterable[Split],
    settings: Settings,
    like: Model,
    fold_features: Callable[[np.ndarray], Any] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The held-out rows, and their scores in the shape of those of `like`."""
    rows, scores = [np.arange(0)], [like.decision_function(X[:0])]
    for fitted, held_out in folds:
        features = fold_features(fitted) if fold_features else X
        if (model := fit_rows(features, y, weights, fitted, settings, like)) is not None:
            rows.append(held_out)
            scores.append(for_classes(model.decision_function(features[held_out]), model, like.classes))
    return np.concatenate(rows), np.concatenate(scores)


def for_classes(scores: np.ndarray, model: Model, classes: np.ndarray | None) -> np.ndarray:
    """A class that the model lacks gets each row's lowest score."""
    if classes is None or model.classes is None or len(classes) == len(model.classes):
        return scores
    scores = np.multiply.outer(scores, (-0.5, 0.5)) if scores.ndim == 1 else scores
    widened = np.repeat(scores.min(axis=1, keepdims=True), len(classes), axis=1)
    widened[:, np.searchsorted(classes, model.classes)] = scores
    return widened


def calibrate(
    scores: np.ndarray, y: np.ndarray, weights: np.ndarray, settings: Settings, model: Model
) -> Calibration | None:
    """Platt's scaling, for any number of classes: one slope from 0 up, and an offset for each class.

    Class weights apply, so that they still move the predictions. Votes get no offsets, so that they decide.
    """
    from scipy.optimize import minimize

    classes, known = model.classes, np.isin(y, np.asarray(model.classes))
    if classes is None or not known.any():
        return None
    codes, count, binary = np.searchsorted(classes, y[known]), len(classes), scores.ndim == 1
    labels, places = np.unique(np.concatenate([y, classes]), return_inverse=True)
    shares = np.asarray(with_class_weights(weights, settings.class_weight, labels, places[: len(y)]))[known]
    shares = (shares / shares.sum())[:, None]
    # Targets short of certainty keep the slope finite where the scores separate the classes.
    doubt = 1 / (np.bincount(codes)[codes, None] + 2)
    targets = np.where(codes[:, None] == np.arange(count), 1 - doubt, doubt / (count - 1))
    z = np.multiply.outer(scores[known], (0.0, 1.0)) if binary else scores[known]
    votes = model.multiclass == "ovo"
    centres = np.zeros(count) if votes else z.mean(axis=0)
    spread = float((z - centres).std()) or 1.0
    z = (z - centres) / spread

    def cross_entropy(theta: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(theta[0] * z + theta[1:])
        errors = shares * (np.exp(log_p) - targets)
        return -float((shares * targets * log_p).sum()), np.r_[(errors * z).sum(), errors.sum(axis=0)]

    bounds = [(0, None), *[(0, 0) if votes else (None, None)] * count]
    theta = minimize(cross_entropy, np.zeros(count + 1), jac=True, bounds=bounds, tol=1e-12).x
    scale = float(theta[0] / spread)
    offsets = theta[1:] - scale * centres
    return Calibration(scale, (np.diff(offsets) if binary else offsets).tolist())
