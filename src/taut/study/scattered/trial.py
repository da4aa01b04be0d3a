"""Testing a model on rows in partitions."""

from dataclasses import dataclass
from typing import Any

from taut.encoding import PartTally, require_readable
from taut.evaluation import Forecast
from taut.evaluation.scattered import ScatteredForecast
from taut.model import Model
from taut.study.examples import Examples
from taut.study.trial import Trial


@dataclass
class ScatteredTrial(Trial):
    """Each partition has a trial of its own. Repeated rows are sought for a sample of the test rows."""

    def add(self, model: Model, testing: Any, training: Any = None) -> None:
        classes, clustered = self.classes, testing.clustered

        def tried(index: int, part: Examples) -> Trial | None:
            if not part.n_rows:
                return None
            (trial := Trial(classes, tally=PartTally())).add(model, clustered(part).compact())
            return trial

        trials, quantile = testing.parts.kept(tried), model.origin.settings.get("quantile")
        self.tally, self.attendance = trials.fold(lambda _, trial: trial and (trial.tally, trial.attendance))
        require_readable(self.tally, testing.n_rows)
        forecasts = trials.viewed(lambda _, trial: trial and trial.forecasts[0])
        self.forecasts = [ScatteredForecast.of(forecasts).settled(quantile)]
        if model.origin.baseline:
            baselines = trials.viewed(lambda _, trial: trial and trial.baselines[0])
            self.baselines = [ScatteredForecast.of(baselines).settled(quantile)]
        if training and training.encoding:
            sample = testing.sample
            self.repeats = round(training.repeats_in(sample) * testing.n_rows / sample.n_rows)
            self.estimated = sample.n_rows < testing.n_rows

    def pooled(self) -> tuple[Forecast, Forecast | None]:
        return self.forecasts[0], self.baselines[0] if self.baselines else None
