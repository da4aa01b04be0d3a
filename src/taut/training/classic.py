"""Two classifiers that are linear but minimise nothing, and so have no certificate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from taut.errors import DataError
from taut.matrix.parallel import using_threads
from taut.model import Model
from taut.partitions import Partitions
from taut.training.scattered import ScatteredTask
from taut.training.settings import Settings
from taut.training.task import Task

# Without an intercept the matrix is not shifted, and both methods are defined on the user's own values.
_AS_GIVEN = Settings(loss="logistic", fit_intercept=False)


def train_perceptron(
    X: Any, y: Any, sample_weight: Any, names: Sequence[str] | None, **options: Any
) -> tuple[Model, list[int]]:
    """The model, and the mistakes of each epoch. `options` are `run_perceptron`'s."""
    from taut.solvers.perceptron import run_perceptron

    task = Task.of(X, y, _AS_GIVEN, sample_weight, names)
    assert task.classes is not None
    outputs = len(task.classes) if len(task.classes) > 2 else 1
    theta, mistakes = run_perceptron(task.matrix, task.targets, outputs, task.weights, **options)
    if not np.isfinite(theta).all():
        task.refuse_values()
    coef, intercept = theta[:, :-1].copy(), theta[:, -1].copy()
    model = Model(
        coef=coef, intercept=intercept, loss="perceptron", alpha=0.0, certificate=None, classes=task.classes
    )
    return model, mistakes


def train_naive_bayes(
    X: Any, y: Any, sample_weight: Any, names: Sequence[str] | None, bernoulli: bool, smoothing: float
) -> Model:
    from taut.solvers.counts import class_totals

    with using_threads(None):
        scattered = isinstance(X, Partitions)
        task = (
            ScatteredTask.of(X, _AS_GIVEN, names)
            if scattered
            else Task.of(X, y, _AS_GIVEN, sample_weight, names)
        )
        assert task.classes is not None
        count = len(task.classes)

        def counts(part: Task) -> tuple:
            by_feature = class_totals(part.matrix, part.targets, count, part.weights, bernoulli)
            return *by_feature, np.bincount(part.targets, part.weights, count)

        sums, negatives, totals = task.fold(counts)
        if not np.isfinite(negatives):
            task.refuse_values()
        if negatives and not bernoulli:
            raise DataError(
                "Negative values in data: multinomial naive Bayes needs counts. Use kind='bernoulli'."
            )
        intercept = np.log(totals / totals.sum())
        coef = np.log(sums + smoothing)
        if bernoulli:
            absent = np.log(np.maximum(totals[:, None] - sums, 0.0) + smoothing)
            intercept += absent.sum(axis=1) - sums.shape[1] * np.log(totals + 2.0 * smoothing)
            coef -= absent
        else:
            coef -= np.log(sums.sum(axis=1, keepdims=True) + smoothing * sums.shape[1])
    if len(coef) == 2:
        coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
    loss = "bernoulli_bayes" if bernoulli else "multinomial_bayes"
    return Model(
        coef=coef, intercept=intercept, loss=loss, alpha=smoothing, certificate=None, classes=task.classes
    )
