"""A task as a textbook method gets it: with any loss, and with rows that need not hold every class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from taut.errors import DataError
from taut.objective.custom import OwnLoss, ZeroOne
from taut.objective.losses import Loss
from taut.objective.problem import Problem
from taut.training import inputs
from taut.training.catalog import LOSSES
from taut.training.settings import Settings
from taut.training.task import Task


@dataclass(eq=False)
class Lesson(Task):
    """Where the loss is not in the catalog, `settings` names one that is, and `loss` takes its place."""

    loss: OwnLoss | ZeroOne | None = None

    @classmethod
    def on(
        cls,
        X: Any,
        y: Any,
        settings: Settings,
        sample_weight: Any,
        names: Sequence[str] | None,
        classes: np.ndarray | None = None,
    ) -> "Lesson":
        """Given `classes`, y may hold any of them."""
        loss, settings = _with_stand_in(settings)
        if settings.classifies and classes is None:
            lesson: Any = cls.of(X, y, settings, sample_weight, names)
        elif classes is None:
            # Targets keep their place: a user's loss need not depend on the residual alone.
            lesson = cls.of(X, y, settings, sample_weight, names)
            lesson.targets, lesson.centres = inputs.checked_values(y, lesson.matrix.n_rows), None
        else:
            X = inputs.checked_features(X)
            codes = _codes(y, X.shape[0], classes)
            weights = inputs.checked_weights(sample_weight, len(codes))
            weights = inputs.with_class_weights(weights, settings.class_weight, classes, codes)
            plain = Settings("absolute", fit_intercept=settings.fit_intercept)
            lesson = cls.of(X, codes, plain, weights, names)
            lesson.targets, lesson.centres, lesson.classes, lesson.settings = codes, None, classes, settings
        lesson.loss = loss
        return lesson

    @property
    def loss_name(self) -> str:
        if self.loss is None:
            return self.settings.loss
        return self.loss.name if isinstance(self.loss, OwnLoss) else "zero_one"

    def _problem(self, loss: Loss, *arguments: Any, **options: Any) -> Problem:
        own = ZeroOne(loss.joint) if isinstance(self.loss, ZeroOne) else self.loss or loss
        problem = super()._problem(own, *arguments, **options)
        if self.loss is not None:  # Only the catalog's losses are compiled.
            problem.matrix.compiled = False
        return problem


def _with_stand_in(settings: Settings) -> tuple[OwnLoss | ZeroOne | None, Settings]:
    loss = settings.loss
    if isinstance(loss, str):
        return (None, settings) if loss in LOSSES else (ZeroOne(), replace(settings, loss="hinge"))
    given = loss.given if isinstance(loss, OwnLoss) else loss
    own = OwnLoss(given, settings.classifies, settings.method().derivatives)
    # It sees one score, so more classes are taken one against the rest.
    multiclass = "ovr" if settings.multiclass == "joint" else settings.multiclass
    return own, replace(settings, loss="hinge" if own.classifies else "absolute", multiclass=multiclass)


def _codes(y: Any, n_rows: int, classes: np.ndarray) -> np.ndarray:
    present, codes = inputs.checked_labels(y, n_rows)
    places = {label: place for place, label in enumerate(classes.tolist())}
    if unknown := [label for label in present.tolist() if label not in places]:
        raise DataError(f"y holds {unknown[0]!r}, which is not among the classes {list(places)[:20]}.")
    return np.array([places[label] for label in present.tolist()], np.int16)[codes]
