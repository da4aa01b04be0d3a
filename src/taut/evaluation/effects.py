"""Which features move the prediction most."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.encoding import Category
from taut.model import Model

_BLOCK_CELLS = 1 << 20


@dataclass(frozen=True)
class Effect:
    """The change in score for one more unit of `feature`, and for one standard deviation of it.

    A category's level is compared with the average row. `label` is the class that the score speaks for.
    """

    feature: str
    per_unit: float
    per_deviation: float
    label: str | None


def feature_spread(X: Any) -> np.ndarray:
    """Each column's standard deviation, a block of rows at a time so that X is not copied."""
    n, width = X.shape
    sparse = hasattr(X, "tocsr")
    mean = np.asarray(X.sum(axis=0, dtype=float)).ravel() / n
    squares, stored = np.zeros(width), np.zeros(width)
    if not sparse:
        step = _BLOCK_CELLS // width + 1
        for start in range(0, n, step):
            squares += np.square(X[start : start + step] - mean).sum(axis=0)
        return np.sqrt(squares / n)
    for start in range(0, X.nnz, _BLOCK_CELLS):
        columns = X.indices[start : start + _BLOCK_CELLS]
        squares += np.bincount(
            columns, np.square(X.data[start : start + _BLOCK_CELLS] - mean[columns]), width
        )
        stored += np.bincount(columns, minlength=width)
    return np.sqrt(np.maximum(squares + (n - stored) * mean**2, 0) / n)


def largest_effects(model: Model, count: int = 10) -> list[Effect]:
    """Ranked by the effect of one standard deviation, or of one unit where that is not known."""
    coef = model.coef.copy()
    for encoder, span in model.encoding.spans if model.encoding else ():
        if isinstance(encoder, Category):
            coef[:, span] -= (coef[:, span] @ encoder.shares)[:, None]
    spread = np.ones(coef.shape[1]) if model.origin.spread is None else model.origin.spread
    sizes = np.abs(coef).max(axis=0) * spread
    labels, names, effects = model.score_labels, model.names, []
    for j in np.argsort(-sizes, kind="stable")[: min(count, np.count_nonzero(sizes))].tolist():
        k = int(np.abs(coef[:, j]).argmax())
        effects.append(Effect(names[j], float(coef[k, j]), float(coef[k, j] * spread[j]), labels[k]))
    return effects
