"""Following a textbook method: its history, its progress, and its best checkpoint."""

import math
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from taut import metrics
from taut.errors import DataError, UsageError
from taut.model import Model
from taut.solvers.textbook import Method
from taut.solvers.textbook.method import Iterate
from taut.training.lesson import Lesson
from taut.training.settings import Settings
from taut.training.start import theta_of

_SECONDS_BETWEEN_LINES = 0.5


class Record(NamedTuple):
    """One check. `validation` is the score on the validation rows, lower being better; None without them."""

    step: int
    passes: float
    seconds: float
    objective: float
    validation: float | None

    def __str__(self) -> str:
        line = f"step {self.step:,}  passes {self.passes:,.1f}  {self.seconds:.2f} s"
        line += f"  objective {self.objective:.8g}"
        return line if self.validation is None else f"{line}  validation {self.validation:.6g}"


class Validation:
    """Rows that score a model."""

    def __init__(self, rows: Any, lesson: Lesson, settings: Settings) -> None:
        if not isinstance(rows, tuple | list) or len(rows) not in (2, 3):
            raise UsageError("validation must be (X, y) or (X, y, sample_weight).")
        X, y, weights = (*rows, None)[:3]
        try:
            self.lesson = held = Lesson.on(X, y, settings, weights, lesson.names, lesson.classes)
        except DataError as error:
            raise DataError(f"In the validation rows: {error}") from None
        shapes = [(task.matrix.n_columns, *task.targets.shape[:-1]) for task in (held, lesson)]
        if shapes[0] != shapes[1]:
            raise DataError(
                "The validation rows must have as many features and outputs as the training rows."
            )
        self.weights = np.ones(held.matrix.n_rows) if held.weights is None else held.weights
        # Some pair of classes may have no rows here.
        self.scoring = settings.scoring or ("accuracy" if held.multiclass == "ovo" else "loss")
        self.problems = [part(0.0) for part in held.parts()] if self.scoring == "loss" else []

    def score(self, model: Model) -> float:
        held, weights, scoring = self.lesson, self.weights, self.scoring
        if scoring == "loss":
            thetas = np.split(theta_of(held, model.coef, model.intercept), len(self.problems))
            return sum(p.evaluate(theta).objective for p, theta in zip(self.problems, thetas, strict=True))
        scores = model.decision_function(held.X)
        if held.classes is None:
            pairs = zip(held.targets, scores.reshape(len(scores), -1).T, strict=True)
            found = [getattr(metrics, scoring)(*pair, weights) for pair in pairs]
        elif scoring == "accuracy":
            found = [metrics.accuracy(model.predictions_from(scores) == held.classes[held.targets], weights)]
        else:
            scores = model.log_probabilities_from(scores) if scoring == "log_loss" else scores
            found = [getattr(metrics, scoring)(held.targets, scores, weights)]
        if None in found:
            raise DataError(f"The validation targets are all the same, so {scoring!r} cannot score them.")
        return float(np.mean([one.value for one in found])) * (
            -1 if scoring in ("r2", "auc", "accuracy") else 1
        )


class Watch:
    """`kept` is the best checkpoint if there are validation rows, and otherwise the last."""

    def __init__(
        self,
        method: Method,
        model_of: Callable[[list[Iterate]], Model],
        validation: Validation | None,
        verbose: bool,
        earlier: Record | None = None,
    ) -> None:
        """Steps, passes and seconds are counted on from `earlier`."""
        if method.patience is not None and validation is None:
            raise UsageError("patience needs rows to watch. Pass fit(X, y, validation=(X_held, y_held)).")
        self.method, self.model_of, self.validation, self.verbose = method, model_of, validation, verbose
        self.history: list[Record] = []
        self.kept: list[Iterate] = []
        self.best = 0  # The place in the history of what is kept.
        self._earlier = earlier or Record(0, 0.0, 0.0, 0.0, None)
        self._began, self._shown = time.perf_counter() - self._earlier.seconds, -math.inf

    def check(self, iterates: list[Iterate]) -> bool:
        """Note where the parts of the model are, and say whether to stop."""
        callback, patience = self.method.callback, self.method.patience or math.inf
        model: Any = self.model_of(iterates) if callback or self.validation else None
        record = Record(
            self._earlier.step + max(iterate.step for iterate in iterates),
            self._earlier.passes + max(iterate.passes for iterate in iterates),
            time.perf_counter() - self._began,
            sum(iterate.objective for iterate in iterates),
            self.validation.score(model) if self.validation else None,
        )
        self.history.append(record)
        best_score: Any = self.history[self.best].validation
        if record.validation is None or not self.kept or record.validation < best_score:
            self.kept, self.best = iterates, len(self.history) - 1
        if self.verbose and record.seconds >= self._shown + _SECONDS_BETWEEN_LINES:
            self._shown = record.seconds
            print(record, file=sys.stderr, flush=True)
        return bool(callback and callback(record, model)) or len(self.history) - 1 - self.best >= patience
