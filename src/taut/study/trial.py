"""Testing: one model on its test rows, or the whole procedure on each fold in turn."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from taut.encoding import Tally, describe_tally
from taut.evaluation import Attendance, Folds, Forecast
from taut.model import Model
from taut.study.examples import Examples
from taut.study.features import Features

if TYPE_CHECKING:
    from taut.study.selection import Search


@dataclass
class Trial:
    """What one model, or one for each outer fold, says of its test rows."""

    classes: np.ndarray | None
    forecasts: list[Forecast] = field(default_factory=list)
    baselines: list[Forecast] = field(default_factory=list)
    attendance: list[Attendance] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    repeats: int = 0
    estimated: bool = False  # Whether the repeats were counted in a sample.

    def add(self, model: Model, testing: Examples, training: Features | None = None) -> None:
        truth = testing.truth(self.classes)
        self.forecasts.append(truth.of_model(model, model.decision_function(testing.source, self.tally)))
        if model.origin.baseline:
            self.baselines.append(truth.of_constant(model.origin.baseline, model.classes))
        self._attend(testing.y)
        self.repeats += training.repeats_in(testing) if training else 0

    def add_one_class(self, label: np.ndarray, testing: Examples) -> None:
        """Training rows of a single class can only predict that class."""
        self.forecasts.append(testing.truth(self.classes).of_constant([1.0], label))
        self.baselines.append(self.forecasts[-1])
        self._attend(testing.y)

    def pooled(self) -> tuple[Forecast, Forecast | None]:
        return Forecast.pooled(self.forecasts), Forecast.pooled(self.baselines) if self.baselines else None

    def close(self, notes: list[str]) -> tuple[Forecast, Forecast | None]:
        forecast, trivial = self.pooled()
        if self.classes is not None:
            notes += reduce(Attendance.joined, self.attendance).notes(self.classes)
        if self.repeats:
            notes.append(
                f"{'About ' * self.estimated}{self.repeats:,} of {forecast.n_rows:,} test rows also occur "
                "among the training rows. If they are copies, remove them: they flatter the test score."
            )
        if forecast.in_one_group:
            notes.append("The test rows are all of one group or time, and the intervals speak for it alone.")
        notes += describe_tally(self.tally, "Test rows")
        return forecast, trivial

    def _attend(self, y: np.ndarray) -> None:
        if self.classes is not None:
            self.attendance.append(Attendance.of(self.forecasts[-1], y, len(self.classes)))


def nest(
    trial: Trial, examples: Examples, folds: Folds, encode: Callable[..., Features], search: "Search"
) -> None:
    """Repeat all the learning without each fold in turn, and test on that fold."""
    from taut.study.selection import select

    for number, (kept, held_out) in enumerate(folds, 1):
        search.progress(f"Testing on fold {number} of {len(folds)}")
        training, testing = examples[kept], examples[held_out].compact()
        if trial.classes is not None and len(present := np.unique(training.y)) == 1:
            trial.add_one_class(present, testing)
        else:
            features = encode(training)
            trial.add(select(replace(search, progress=lambda _: None), features).model, testing, features)
