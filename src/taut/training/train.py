"""From arrays and settings to a model."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from taut.errors import UsageError
from taut.matrix.parallel import using_threads
from taut.model import Model
from taut.solvers.effort import Solution
from taut.training import units
from taut.training.diagnosis import warnings_for
from taut.training.fit import fit
from taut.training.homes import InMemory, InPartitions, home_of
from taut.training.margins import Support
from taut.training.settings import Settings
from taut.training.task import Task
from taut.training.tuning import FoldFeatures, Tuning, tune

if TYPE_CHECKING:
    from taut.training.start import Initial


@dataclass(frozen=True)
class Trained:
    model: Model
    warnings: list[str]
    passes: int
    tuning: Tuning | None
    support: Support | None
    history: list[Any] | None = None  # A textbook method's checks, and the step whose model this is.
    step: int | None = None


def train(
    X: Any,
    y: Any,
    settings: Settings,
    sample_weight: Any = None,
    *,
    names: Sequence[str] | None = None,
    start: "Model | Initial | None" = None,
    validation: Any = None,
    fold_features: FoldFeatures | None = None,
) -> Trained:
    """Fit X, dense or sparse, to y. `names` are the features', for messages; `start` is where to begin.

    X may instead be `Partitions` of `Rows`, which hold y and the weights.

    Where features are learned from rows, `fold_features(training rows)` gives all of X as a fold has it.
    """
    with using_threads(settings.n_jobs):
        home = home_of(X, y, settings, sample_weight, names)
        if settings.stepwise:
            from taut.training.lesson import Lesson
            from taut.training.stepwise import train_stepwise

            lesson = Lesson.on(X, y, settings, sample_weight, names)
            # The best alpha is the objective's, whichever method minimises it. No penalty changes a 0-1 loss.
            tuning = tune(lesson, fold_features) if settings.tunes and lesson.loss is None else None
            alpha = tuning.best if tuning else 0.0 if settings.tunes else settings.alpha
            return replace(train_stepwise(lesson, settings, alpha, start, validation), tuning=tuning)
        if validation is not None:
            raise UsageError(
                "validation chooses among a textbook method's steps, and solver='auto' has only its optimum. "
                "Pass a solver such as 'sgd', or choose the penalty with alpha='auto'."
            )
        if (exponents := home.exponents()) is None:
            return _optimum(home, settings, start, fold_features)
        start = start if isinstance(start, Model) and start.coef.shape[1] == len(exponents) else None
        start = start and replace(start, coef=np.ldexp(start.coef, -exponents))
        trained = _optimum(home.enlarged(exponents), settings, start, fold_features)
        return _in_original_units(trained, exponents)


def _optimum(
    home: InMemory | InPartitions,
    settings: Settings,
    start: "Model | Initial | None",
    fold_features: FoldFeatures | None,
) -> Trained:
    task = home.task()
    tuning = tune(task, fold_features) if settings.tunes else None
    alpha = tuning.best if tuning else None if settings.alpha is None else float(settings.alpha)
    found = fit(task, alpha, settings.tol, None if start is None else starting_solutions(task, start))
    support = home.settle_margins(found) if settings.loss in ("hinge", "hard_margin") else None
    model = found.model()
    assert model.certificate is not None
    warnings, passes = warnings_for(found, model.certificate), home.passes(found)
    if settings.verbose:
        objective, gap = model.certificate.objective, model.certificate.gap
        print(f"passes {passes:,}  objective {objective:.8g}  gap {gap:.2g}", file=sys.stderr)
    return Trained(model, warnings, passes, tuning, support)


def _in_original_units(trained: Trained, exponents: np.ndarray) -> Trained:
    model = replace(trained.model, coef=units.coefficients_for_user(trained.model.coef, exponents))
    if support := trained.support:
        vectors = units.scaled(support.vectors, -exponents) if len(support.rows) else support.vectors
        support = replace(support, vectors=vectors)
    return replace(trained, model=model, support=support)


def starting_solutions(task: Task, start: "Model | Initial") -> list[Solution] | None:
    from taut.training.start import starting_thetas

    return [Solution(theta, math.inf) for theta in starting_thetas(task, start) or []] or None
