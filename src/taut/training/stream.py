"""SGD on rows that arrive in batches."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from taut.errors import DataError, UsageError
from taut.matrix.parallel import using_threads
from taut.model import Model
from taut.solvers.textbook.sgd_epochs import Memory
from taut.training.lesson import Lesson
from taut.training.settings import Settings
from taut.training.stepwise import Run
from taut.training.train import Trained
from taut.training.watch import Record, Watch

# A batch may be a single row, so its objective says less about divergence than that of all rows would.
_DIVERGED = 100.0


@dataclass
class Stream:
    """What is known of the rows so far: their weight, and each column's mean and variance."""

    rng: np.random.Generator
    weight: float = 0.0
    means: Any = 0.0
    variances: Any = 0.0
    height: float = 0.0
    memories: list[Memory] = field(default_factory=list)

    def learn(
        self,
        X: Any,
        y: Any,
        settings: Settings,
        sample_weight: Any,
        names: Sequence[str] | None,
        classes: np.ndarray | None,
        model: Model | None,
        last: Record | None,
    ) -> tuple["Stream", Trained]:
        """One epoch on a batch, going on from `model` and `last`. A batch that is refused changes nothing."""
        if settings.tunes or settings.class_weight == "balanced" or settings.multiclass == "ovo":
            raise UsageError(
                "Choosing alpha, class_weight='balanced' and multiclass='ovo' need all the rows at once. "
                "Do without them, or use fit."
            )
        with using_threads(settings.n_jobs):
            lesson = Lesson.on(X, y, settings, sample_weight, names, classes)
            if model is not None and classes is None and len(lesson.targets) != len(model.coef):
                raise DataError(
                    f"y has {len(lesson.targets)} outputs, but earlier batches had {len(model.coef)}."
                )
            stream, method = self._with_rows_of(lesson), settings.method()
            run = Run(
                lesson, method, 1.0 / stream.weight if settings.alpha is None else settings.alpha, model
            )
            stream.memories = stream.memories or [Memory() for _ in run.problems]
            if method.has_fixed_rate:  # The height at zero, which a diverging model cannot raise.
                at_zero = sum(abs(problem.evaluate(problem.zeros()).objective) for problem in run.problems)
                stream.height = run.height = max(self.height, at_zero)
            watch = Watch(replace(method, patience=None), run.model, None, bool(settings.verbose), last)
            *_, iterates = run.checks(stream.rng, stream.memories)
            run.refuse_above(iterates, _DIVERGED * stream.height)
            watch.check(iterates)
            return stream, Trained(
                run.model(iterates), [], 1, None, None, watch.history, watch.history[0].step
            )

    def _with_rows_of(self, lesson: Lesson) -> "Stream":
        """The stream after a batch, whose own moments are replaced by the stream's."""
        stream, (means, variances), shift = deepcopy(self), lesson.moments, lesson.matrix.shift
        stream.weight += lesson.total_weight
        share, step = lesson.total_weight / stream.weight, means + shift - self.means
        stream.means = self.means + share * step
        stream.variances = (1.0 - share) * (self.variances + share * step**2) + share * variances
        lesson.moments = stream.means - shift, stream.variances
        return stream
