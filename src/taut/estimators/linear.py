"""The estimators that minimise the objective and certify the result."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import fields
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy.linalg.blas import dnrm2
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import column_or_1d

from taut import solvers
from taut.errors import ConvergenceWarning, UsageError
from taut.estimators import lazy
from taut.estimators.base import Classifier, Estimator
from taut.estimators.lazy import by_partitions, refuse_collection
from taut.model import Model
from taut.model.scoring import matrix_scores
from taut.partitions.collections import is_collection
from taut.training import LOSSES, Settings, Trained, train

_SETTINGS = [field.name for field in fields(Settings)]
_OF_SOME_FITS = (
    "alphas_",
    "cv_scores_",
    "support_",
    "support_vectors_",
    "dual_coef_",
    "slack_",
    "margin_width_",
    "history_",
    "best_step_",
    "_stream",
)


def _settings(estimator: Any, X: Any, y: Any) -> Settings:
    state, classifies = vars(estimator), estimator._classifies
    options = {name: state[name] for name in _SETTINGS if name in state}
    if hasattr(cv := options["cv"], "split") and not isinstance(cv, str):
        options["cv"] = list(cv.split(X, y))
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        options["cv"] = list(cv)
    if hasattr(loss := options["loss"], "value") and not isinstance(loss, type):
        from taut.objective.custom import OwnLoss

        options["loss"] = OwnLoss(loss, getattr(loss, "classifies", classifies))
    options["standardize"] = estimator._standardized(options["standardize"])
    settings = Settings(**options)
    if settings.classifies != classifies:
        suited = ", ".join(name for name, entry in LOSSES.items() if entry.classifies == classifies)
        raise UsageError(f"{type(estimator).__name__} takes one of the losses {suited}, not {loss!r}.")
    return settings


def _refuse_unscalable(estimator: Any, X: Any, validation: Any) -> None:
    from taut.training.scattered import refuse_unscalable

    if not isinstance(cv := estimator.cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable)):
        refuse_collection(X, "cv, as a splitter or a list of splits,", "Give cv a number of folds.")
    refuse_unscalable(_settings(estimator, X, None))
    if validation is not None:
        refuse_collection(X, "validation", "Choose the penalty with alpha='auto'.")


def _train(
    estimator: Any, X: Any, y: Any, sample_weight: Any, coef: Any, intercept: Any, validation: Any
) -> Trained:
    if is_collection(X):
        _refuse_unscalable(estimator, X, validation)
    X, y, sample_weight = estimator._examples(X, y, sample_weight)
    settings, names = _settings(estimator, X, y), estimator._names()
    start = vars(estimator).get("model_") if estimator.warm_start else None
    if coef is not None or intercept is not None:
        from taut.training.start import Initial

        start = Initial(coef, intercept)
    if isinstance(validation, tuple | list) and validation:
        validation = (estimator._features(validation[0]), *validation[1:])
    trained = train(X, y, settings, sample_weight, names=names, start=start, validation=validation)
    _note(estimator, trained)
    return trained


def _train_on_batch(estimator: Any, X: Any, y: Any, sample_weight: Any, classes: Any) -> Trained:
    from taut.training.stream import Stream

    refuse_collection(X, "partial_fit", "Call fit with solver='auto', or pass one computed batch at a time.")
    state = vars(estimator)
    model, history = state.get("model_"), state.get("history_", [])
    X, y = estimator._training_data(X, y) if model is None else (estimator._rows(X), np.asarray(y))
    if classes is not None and y.ndim != 1:
        y = column_or_1d(y, warn=True)
    settings, names = _settings(estimator, X, y), estimator._names()
    stream = state.get("_stream") or Stream(np.random.default_rng(settings.random_state))
    last = history[-1] if history else None
    stream, trained = stream.learn(X, y, settings, sample_weight, names, classes, model, last)
    _note(estimator, trained)
    history += state["history_"]
    state.update(_stream=stream, history_=history, n_passes_=math.ceil(history[-1].passes))
    return trained


def _streams(estimator: Any) -> bool:
    solver = estimator.solver
    if not (solver.lower() == "sgd" if isinstance(solver, str) else isinstance(solver, solvers.SGD)):
        raise AttributeError("partial_fit needs solver='sgd' or solver=taut.solvers.SGD().")
    return True


def _note(estimator: Any, trained: Trained) -> None:
    state, model = vars(estimator), trained.model
    for name in _OF_SOME_FITS:
        state.pop(name, None)
    state.update(certificate_=model.certificate, alpha_=model.alpha, n_passes_=trained.passes)
    if trained.tuning is not None:
        state.update(alphas_=trained.tuning.alphas, cv_scores_=trained.tuning.scores)
    if trained.history is not None:
        state.update(history_=trained.history, best_step_=trained.step)


def _warn(trained: Trained) -> None:
    for message in trained.warnings:
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


class LinearRegressor(MultiOutputMixin, RegressorMixin, Estimator):
    """A linear model of one or several quantities, fitted to a proven optimum.

    It minimises the weighted mean loss plus alpha·(l1_ratio·‖W‖₁ + (1 − l1_ratio)/2·‖W‖²).

    Args:
        loss: "squared", "huber", "absolute", "quantile", or your own: an object with `value(y, z)` and
            `derivative(y, z)`, and optionally `curvature(y, z)` and `conjugate(y, u)`.
        alpha: the penalty. None is 1 over the total weight. "auto" or a list chooses it by cross-validation.
        l1_ratio: the L1 share of the penalty; 1 is the lasso.
        beta: the residual at which "huber" turns from squared to absolute.
        quantile: the quantile that "quantile" fits.
        fit_intercept: whether there is an intercept. It is never penalised.
        standardize: penalise as if each feature had variance 1. `coef_` stays in the units of X.
        penalty_factor: a multiple of the penalty for each feature; 0 frees it.
        max_norm: a limit on the Euclidean norm of all of `coef_`.
        tol: the relative distance from the optimal objective to be proven.
        max_passes: the most passes over the data. A textbook method has its own count of steps instead.
        cv: a number of folds, "loo", a scikit-learn splitter or a list of splits.
        scoring: "loss", "rmse", "mae" or "r2", for choosing alpha. The default is the held-out loss.
        alpha_rule: "best", or "1se" for the largest alpha within a standard error of the best score.
        warm_start: begin from the previous fit.
        random_state: the seed of the folds and of the random textbook methods.
        n_jobs: threads. None follows the BLAS library's limit.
        solver: "auto", a textbook method from `taut.solvers`, or the name of one: "gd", "sgd", "newton",
            "annealing" or "genetic".
        verbose: print progress on standard error.

    Attributes:
        coef_, intercept_: in scikit-learn's shapes.
        certificate_: the objective, the proven gap, and whether that is within `tol`.
        model_: a `taut.Model`, which can be saved.
        alpha_, n_passes_: the penalty and the passes that were used.
        alphas_, cv_scores_: after cross-validation, the alphas and each fold's scores, lower being better.
        history_, best_step_: after a textbook method, a record of each check, and the step that was kept.
    """

    def __init__(
        self,
        loss: Any = "squared",
        alpha: Any = 0.0,
        l1_ratio: float = 0.0,
        beta: float = 1.0,
        quantile: float = 0.5,
        *,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        max_norm: float | None = None,
        tol: float = 1e-6,
        max_passes: int = 10_000,
        cv: Any = 5,
        scoring: str | None = None,
        alpha_rule: str = "best",
        warm_start: bool = False,
        random_state: int | None = 0,
        n_jobs: int | None = None,
        solver: Any = "auto",
        verbose: int = False,
    ) -> None:
        _store(self, locals())

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
        validation: Any = None,
    ) -> Self:
        """A weight of 2 is a repeated row, and 0 a removed one.

        `coef_init` and `intercept_init` say where to start. Given `validation=(X, y)`, a textbook method
        returns the checkpoint that scores best on those rows.
        """
        trained = _train(self, X, y, sample_weight, coef_init, intercept_init, validation)
        self._keep(trained.model, (y if hasattr(y, "ndim") else np.asarray(y)).ndim)
        _warn(trained)
        return self

    @available_if(_streams)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One epoch of SGD on these rows, going on from the model so far."""
        self._keep(_train_on_batch(self, X, y, sample_weight, None).model, np.asarray(y).ndim)
        return self

    def _keep(self, model: Model, y_dimensions: int) -> None:
        rows = slice(None) if y_dimensions > 1 else 0
        self.model_ = self._with_encoding(model)
        self.coef_, self.intercept_ = model.coef[rows], model.intercept[rows]

    @by_partitions
    def predict(self, X: Any) -> np.ndarray:
        """Each row's value, shaped as y was."""
        predictions = self._scores(X)
        return predictions.reshape(len(predictions), -1) if self.coef_.ndim == 2 else predictions

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R²; with several outputs, the mean of theirs."""
        return lazy.r2(self, X, y, sample_weight) if is_collection(X) else super().score(X, y, sample_weight)


class LinearClassifier(Classifier):
    """A linear model of classes, fitted to a proven optimum.

    The arguments and attributes of `LinearRegressor` apply, with these differences.

    Args:
        loss: "logistic", "hinge", "squared_hinge", "hard_margin", "zero_one", or your own, with y = ±1.
        alpha: the default, None, is scikit-learn's C=1.
        multiclass: "joint" (softmax, or Weston–Watkins for the hinges), "ovr" or "ovo". Under "ovo" the
            class with the most wins is predicted; a tie goes to the greater sum of scores, then to the first.
        class_weight: a dict of weights by class, or "balanced".
        scoring: "loss", "log_loss", "auc" or "accuracy". The default is the log loss, or else AUC.

    Attributes:
        classes_: the classes that have some weight, sorted.
        margin_width_: for "hinge" and "hard_margin", 2/‖w‖; with more classes, one for each boundary.
        support_, support_vectors_, dual_coef_, slack_: for the same losses, except under "ovo": the rows that
            hold the model up, their multipliers, and how far each training row falls short of the margin.
            Under a plain L2 penalty `coef_` is `dual_coef_ @ support_vectors_`.
    """

    loss: Any
    multiclass: str

    def __init__(
        self,
        loss: Any = "logistic",
        alpha: Any = None,
        l1_ratio: float = 0.0,
        multiclass: str = "joint",
        class_weight: Any = None,
        *,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        max_norm: float | None = None,
        tol: float = 1e-6,
        max_passes: int = 10_000,
        cv: Any = 5,
        scoring: str | None = None,
        alpha_rule: str = "best",
        warm_start: bool = False,
        random_state: int | None = 0,
        n_jobs: int | None = None,
        solver: Any = "auto",
        verbose: int = False,
    ) -> None:
        _store(self, locals())

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
        validation: Any = None,
    ) -> Self:
        """A weight of 2 is a repeated row, and 0 a removed one.

        `coef_init` and `intercept_init` say where to start. Given `validation=(X, y)`, a textbook method
        returns the checkpoint that scores best on those rows.
        """
        trained = _train(self, X, y, sample_weight, coef_init, intercept_init, validation)
        self._keep(trained.model)
        if self.loss in ("hinge", "hard_margin"):
            with np.errstate(divide="ignore"):
                widths = 2.0 / self._boundary_norms()
            self.margin_width_ = widths[0] if len(widths) == 1 else widths
        if (support := trained.support) is not None:
            self.support_, self.dual_coef_, self.slack_ = support.rows, support.dual_coef, support.slack
            self.support_vectors_ = support.vectors
        _warn(trained)
        return self

    @available_if(_streams)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One epoch of SGD on these rows, going on from the last. The first call names all `classes`."""
        known = vars(self).get("classes_")
        classes = known if classes is None else np.unique(classes)
        if classes is None or len(classes) < 2:
            raise UsageError(
                "The first call of partial_fit needs classes=, a list of all classes: two or more."
            )
        if known is not None and not np.array_equal(classes, known):
            raise UsageError(f"classes={classes.tolist()} is not the same as before, {known.tolist()}.")
        self._keep(_train_on_batch(self, X, y, sample_weight, classes).model)
        return self

    def _has_probabilities(self) -> bool:
        if "model_" in vars(self):
            return self.model_.has_probabilities
        return self.loss == "logistic" and self.multiclass != "ovo"

    def _pairs(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The two classes on either side of each boundary, where a boundary is a difference of rows."""
        joint = self.model_.multiclass == "joint" and len(self.coef_) > 1
        return np.triu_indices(len(self.coef_), 1) if joint else None

    def _boundary_norms(self) -> np.ndarray:
        coef = self.coef_
        normals = coef if self._pairs() is None else (later - first for first, later in combinations(coef, 2))
        return np.array([dnrm2(normal) for normal in normals])  # It neither overflows nor underflows.

    @by_partitions
    def signed_distance(self, X: Any) -> np.ndarray:
        """Each row's Euclidean distance from the boundary, positive on the side of the second class.

        With more classes there is a column for each boundary: each class against the rest under "ovr", and
        otherwise each pair (0, 1), (0, 2), …, (1, 2), ….
        """
        scores = matrix_scores(self._rows(X), self.coef_, self.intercept_)
        if (pairs := self._pairs()) is not None:
            scores = scores[:, pairs[1]] - scores[:, pairs[0]]
        with np.errstate(divide="ignore", invalid="ignore"):
            distances = scores / self._boundary_norms()
        return distances[:, 0] if distances.shape[1] == 1 else distances


def _store(estimator: Estimator, arguments: dict[str, Any]) -> None:
    estimator.__dict__.update((name, value) for name, value in arguments.items() if name != "self")
