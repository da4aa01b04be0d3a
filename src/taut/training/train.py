"""From arrays and settings to a model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.matrix.parallel import using_threads
from taut.model import Model
from taut.solvers.effort import Solution
from taut.training.diagnosis import warnings_for
from taut.training.fit import fit
from taut.training.margins import Support, settle_margins
from taut.training.settings import Settings
from taut.training.task import Task
from taut.training.tuning import Tuning, tune


@dataclass(frozen=True)
class Trained:
    model: Model
    warnings: list[str]
    passes: int
    tuning: Tuning | None
    support: Support | None


def train(
    X: Any,
    y: Any,
    settings: Settings,
    sample_weight: Any = None,
    *,
    names: Sequence[str] | None = None,
    start: Model | None = None,
    fold_features: Callable[[np.ndarray], Any] | None = None,
) -> Trained:
    """Fit X, dense or sparse, to y. `names` are the features', for messages; `start` is a model to begin from.

    Where features are learned from rows, `fold_features(training rows)` gives all of X as a fold would have it.
    """
    with using_threads(settings.n_jobs):
        task = Task.of(X, y, settings, sample_weight, names)
        tuning = tune(task, fold_features) if settings.tunes else None
        alpha = tuning.best if tuning else None if settings.alpha is None else float(settings.alpha)
        found = fit(task, alpha, settings.tol, start and _starts(task, start))
        support = settle_margins(found) if settings.loss in ("hinge", "hard_margin") else None
        model = found.model()
        assert model.certificate is not None
        return Trained(model, warnings_for(found, model.certificate), found.passes, tuning, support)


def _starts(task: Task, model: Model) -> list[Solution] | None:
    """The model in the solvers' units, if it has the right shape."""
    matrix, parts = task.matrix, task.parts()
    outputs = parts[0](None).outputs
    if model.coef.shape != (len(parts) * outputs, matrix.n_columns):
        return None
    theta = model.coef
    if matrix.intercept:
        centres = 0.0 if task.centres is None else task.centres
        theta = np.column_stack([theta, model.intercept + theta @ matrix.shift - centres])
    return [Solution(part, math.inf) for part in np.split(theta, len(parts))]
