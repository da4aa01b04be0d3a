"""Choosing the loss, the degree and alpha, and calibrating. No test row comes here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from taut.errors import DataError
from taut.evaluation import (
    FOLDS,
    Folds,
    Forecast,
    LearningCurve,
    Standing,
    Verdict,
    error_metric,
    judge,
    standings,
)
from taut.evaluation.curves import SHARES, trace_curve
from taut.matrix.parallel import using_threads
from taut.model import Model, Origin
from taut.study import choices
from taut.study.features import MAX_DEGREE, Features
from taut.training import Settings, Trained, train
from taut.training.calibration import calibrate, fit_rows, out_of_fold

# A degree may add nothing where the next one does, as for an odd function.
_PATIENCE = 2
_JUDGED_ROWS = 5000
# Past so many rows × classes, a learning curve of all folds is slow, and one fold will do.
_ONE_FOLD_SCORES = 100_000


@dataclass(frozen=True)
class Search:
    """What there is to choose from. `options` are those of `Settings`, and `kind` suits the features."""

    losses: Sequence[str]
    degree: int | str
    options: Mapping[str, Any]
    validation: Any
    progress: Callable[[str], None]
    kind: type["Candidate"]

    def settled_on(self, chosen: "Candidate") -> "Search":
        """A search that has nothing left to choose."""
        alpha = chosen.model.alpha if chosen.settings.tunes else chosen.settings.alpha
        options = {**self.options, "alpha": alpha, "beta": chosen.settings.beta}
        return Search([chosen.loss], chosen.degree, options, None, self.progress, self.kind)


@dataclass
class Candidate:
    """A loss fitted to `features`, with its alpha chosen on validation rows."""

    search: Search
    features: Features
    loss: str
    ranking: list[Standing] = field(default_factory=list)

    @cached_property
    def settings(self) -> Settings:
        return choices.settings_for(self.features, self.loss, self.search.options)

    @cached_property
    def pool(self) -> Features:
        """The rows that `folds` divide."""
        validation = self.search.validation
        return self.features.followed_by(validation) if validation else self.features

    @cached_property
    def folds(self) -> Sequence[tuple[np.ndarray, np.ndarray]]:
        """Those of the tuning, except that five stand in for leaving out each row."""
        y, layout, cv = self.features.y, self.features.layout, self.settings.cv
        if self.search.validation:
            return [(np.arange(len(y)), np.arange(len(y), len(self.pool.y)))]
        count = cv if isinstance(cv, int | np.integer) else len(y) if layout else FOLDS
        codes = np.unique(y, return_inverse=True)[1] if self.settings.classifies else None
        return Folds(len(y), int(count), codes, layout, self.settings.random_state)

    @cached_property
    def trained(self) -> Trained:
        features, settings, pool = self.features, self.settings, self.pool
        self.search.progress(f"Fitting {self.loss}" + f" of degree {self.degree}" * (self.degree > 1))
        if not settings.tunes:
            return _train(features, settings)
        if pool is not features:
            tuned = _train(pool, replace(settings, cv=self.splits))
            return replace(_train(features, replace(settings, alpha=tuned.model.alpha)), tuning=tuned.tuning)
        by_fold = None if settings.cv == "loo" and not features.layout else features.by_fold
        return _train(features, replace(settings, cv=self.splits), by_fold)

    @property
    def splits(self) -> Any:
        """The `cv` of the tuning."""
        layout = self.features.layout
        if self.search.validation or layout:
            return self.folds
        if self.settings.cv == "loo":
            return "loo"
        has_copies = layout.most_folds(self.features.n_rows)[0] < self.features.n_rows
        return self.folds if has_copies else len(self.folds)

    @property
    def degree(self) -> int:
        return self.features.polynomial.degree if self.features.polynomial else 1

    @cached_property
    def held_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows of the pool, and their scores by models that did not see them."""
        pool, model = self.pool, self.trained.model
        return out_of_fold(pool.X, pool.y, pool.weights, self.folds, self.settings, model, pool.by_fold)

    @cached_property
    def model(self) -> Model:
        features, settings, model, pool = self.features, self.settings, self.trained.model, self.pool
        if settings.classifies and not model.has_probabilities:
            rows, scores = self.held_out
            model = replace(
                model, calibration=calibrate(scores, pool.y[rows], pool.weights[rows], settings, model)
            )
        origin = Origin(
            n_rows=features.n_rows,
            baseline=features.baseline(model.classes, settings),
            spread=features.spread(),
            settings=choices.notable(settings),
            **features.origin,
        )
        return replace(model, encoding=features.encoding, polynomial=features.polynomial, origin=origin)

    def forecast(self, rows: np.ndarray, scores: np.ndarray | None = None) -> Forecast:
        """For rows of the pool, given their scores or else by the model's own."""
        scores = self.trained.model.decision_function(self.pool.X[rows]) if scores is None else scores
        return self.pool.truth(rows, self.model.classes).of_model(self.model, scores)

    def validated(self) -> Forecast | None:
        """What models that did not see them say of the pool's rows."""
        return self.forecast(*self.held_out) if len(self.held_out[0]) else None

    def verdict(self, test: Forecast, baseline: Forecast) -> Verdict | None:
        features, groups = self.features, self.features.layout.groups
        sample = np.sort(np.random.default_rng(0).permutation(len(features.y))[:_JUDGED_ROWS])
        n_groups = None if groups is None else len(np.unique(groups))
        with using_threads(1):  # Its products are too small to share.
            return judge(self.model, features.X[sample], self.forecast(sample), test, baseline, n_groups)

    def learning_curve(self) -> LearningCurve:
        """At the chosen alpha. For classes the error is the share of mistakes."""
        pool, settings, like = self.pool, self.settings, self.trained.model
        metric = "accuracy" if settings.classifies else error_metric(like)

        def errors(fitted: np.ndarray, held_out: np.ndarray) -> tuple[float, float] | None:
            try:
                model = fit_rows(pool.X, pool.y, pool.weights, fitted, settings, like)
            except DataError:  # So few rows may have no minimiser.
                return None

            def error(rows: np.ndarray, model: Model) -> float:
                truth = pool.truth(rows, model.classes)
                score = truth.of_model(model, model.decision_function(pool.X[rows])).score(
                    metric, settings.quantile
                )
                assert score is not None
                return 1 - score.value if settings.classifies else score.value

            return None if model is None else (error(fitted, model), error(held_out, model))

        one = len(pool.y) * len(like.coef) > _ONE_FOLD_SCORES or pool.layout.times is not None
        label = "error_rate" if settings.classifies else metric
        return trace_curve(
            errors, [self.folds[-1]] if one else self.folds, SHARES, label, settings.random_state
        )


def select(search: Search, features: Features) -> Candidate:
    """The best loss, each at its own best degree."""
    rivals = [_of_best_degree(search, features, loss) for loss in search.losses]
    if len(rivals) == 1:
        return rivals[0]
    return _chosen(rivals, _standings(rivals), tolerance=0.0)


def _of_best_degree(search: Search, features: Features, loss: str) -> Candidate:
    if isinstance(search.degree, int):
        return search.kind(search, features.with_degree(search.degree), loss)
    rivals = [best := search.kind(search, features, loss)]
    while len(rivals) < min(best.degree + _PATIENCE, MAX_DEGREE):
        try:
            rivals.append(search.kind(search, features.with_degree(len(rivals) + 1), loss))
            ranking = _standings(rivals)
        except DataError:  # Past a limit, or so flexible that it has no minimiser.
            break
        best = _chosen(rivals, ranking, tolerance=0.5)
    return best


def _chosen(rivals: list[Candidate], ranking: list[Standing], tolerance: float) -> Candidate:
    """The first that is behind by at most `tolerance` of its interval's reach. 0.5 is one standard error."""
    close = [s.behind.value <= tolerance * (s.behind.high - s.behind.value) for s in ranking]
    winner = rivals[close.index(True)]
    winner.ranking = sorted(ranking, key=lambda standing: standing.behind.value)
    return winner


def _standings(rivals: list[Candidate]) -> list[Standing]:
    settings = rivals[0].settings
    metric = error_metric(rivals[0].model) if settings.scoring in (None, "loss") else str(settings.scoring)
    forecasts = [forecast for rival in rivals if (forecast := rival.validated())]
    scores = [score for forecast in forecasts if (score := forecast.score(metric, settings.quantile))]
    if len(scores) < len(rivals):
        raise DataError(f"The validation rows are too few or too alike to compare models by {metric}.")
    return standings([rival.model for rival in rivals], scores, metric, forecasts[0].units)


def _train(features: Features, settings: Settings, by_fold: Any = None) -> Trained:
    X, y, weights, _ = features.fitted
    return train(X, y, settings, weights, names=features.names, fold_features=by_fold)
