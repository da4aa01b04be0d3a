"""The estimators that minimise the objective and certify the result."""

import warnings
from collections.abc import Iterable
from dataclasses import fields
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from taut.errors import ConvergenceWarning, UsageError
from taut.estimators.base import Classifier, Estimator
from taut.model.scoring import matrix_scores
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
)


def _train(estimator: Any, X: Any, y: np.ndarray, sample_weight: Any, classifies: bool) -> Trained:
    state = vars(estimator)
    options = {name: state[name] for name in _SETTINGS if name in state}
    if hasattr(cv := options["cv"], "split") and not isinstance(cv, str):
        options["cv"] = list(cv.split(X, y))
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        options["cv"] = list(cv)
    settings = Settings(**options)
    if settings.classifies != classifies:
        suited = ", ".join(name for name, entry in LOSSES.items() if entry.classifies == classifies)
        raise UsageError(
            f"{type(estimator).__name__} takes one of the losses {suited}, not {settings.loss!r}."
        )
    start = state.get("model_") if estimator.warm_start else None
    trained = train(X, y, settings, sample_weight, names=estimator._names(), start=start)
    for name in _OF_SOME_FITS:
        state.pop(name, None)
    model = trained.model
    state.update(certificate_=model.certificate, alpha_=model.alpha, n_passes_=trained.passes)
    if trained.tuning is not None:
        state.update(alphas_=trained.tuning.alphas, cv_scores_=trained.tuning.scores)
    return trained


def _warn(trained: Trained) -> None:
    for message in trained.warnings:
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


class LinearRegressor(MultiOutputMixin, RegressorMixin, Estimator):
    """A linear model of one or several quantities, fitted to a proven optimum.

    It minimises the weighted mean loss plus alpha·(l1_ratio·‖W‖₁ + (1 − l1_ratio)/2·‖W‖²).

    Args:
        loss: "squared", "huber", "absolute" or "quantile".
        alpha: the penalty. None is 1 over the total weight. "auto" or a list chooses it by cross-validation.
        l1_ratio: the L1 share of the penalty; 1 is the lasso.
        beta: the residual at which "huber" turns from squared to absolute.
        quantile: the quantile that "quantile" fits.
        fit_intercept: whether there is an intercept. It is never penalised.
        standardize: penalise as if each feature had variance 1. `coef_` stays in the units of X.
        penalty_factor: a multiple of the penalty for each feature; 0 frees it.
        max_norm: a limit on the Euclidean norm of all of `coef_`.
        tol: the relative distance from the optimal objective to be proven.
        max_passes: the most passes over the data.
        cv: a number of folds, "loo", a scikit-learn splitter or a list of splits.
        scoring: "loss", "rmse", "mae" or "r2", for choosing alpha. The default is the held-out loss.
        alpha_rule: "best", or "1se" for the largest alpha within a standard error of the best score.
        warm_start: begin from the previous fit.
        random_state: the seed of the folds. Fits themselves always repeat.
        n_jobs: threads. None follows the BLAS library's limit.

    Attributes:
        coef_, intercept_: in scikit-learn's shapes.
        certificate_: the objective, the proven gap, and whether that is within `tol`.
        model_: a `taut.Model`, which can be saved.
        alpha_, n_passes_: the penalty and the passes that were used.
        alphas_, cv_scores_: after cross-validation, the alphas and each fold's scores, lower being better.
    """

    def __init__(
        self,
        loss: str = "squared",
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
    ) -> None:
        _store(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight of 2 is a repeated row, and 0 a removed one."""
        X, y = self._training_data(X, y)
        trained = _train(self, X, y, sample_weight, classifies=False)
        model = self.model_ = trained.model
        self.coef_, self.intercept_ = (
            (model.coef, model.intercept) if y.ndim > 1 else (model.coef[0], model.intercept[0])
        )
        _warn(trained)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's value, shaped as y was."""
        rows = self._rows(X)
        predictions = self.model_.predict(rows)
        return predictions.reshape(len(predictions), -1) if self.coef_.ndim == 2 else predictions


class LinearClassifier(Classifier):
    """A linear model of classes, fitted to a proven optimum.

    The arguments and attributes of `LinearRegressor` apply, with these differences.

    Args:
        loss: "logistic", "hinge", "squared_hinge" or "hard_margin".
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

    loss: str
    multiclass: str

    def __init__(
        self,
        loss: str = "logistic",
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
    ) -> None:
        _store(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight of 2 is a repeated row, and 0 a removed one."""
        X, y = self._training_data(X, y)
        trained = _train(self, X, y, sample_weight, classifies=True)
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

    def _has_probabilities(self) -> bool:
        if "model_" in vars(self):
            return self.model_.has_probabilities
        return self.loss == "logistic" and self.multiclass != "ovo"

    def _pairs(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The two classes on either side of each boundary, where a boundary is a difference of rows."""
        joint = self.model_.multiclass == "joint" and len(self.coef_) > 1
        return np.triu_indices(len(self.coef_), 1) if joint else None  # type: ignore[return-value]

    def _boundary_norms(self) -> np.ndarray:
        coef = self.coef_
        if self._pairs() is None:
            return np.linalg.norm(coef, axis=1)
        return np.concatenate(
            [np.linalg.norm(coef[first + 1 :] - coef[first], axis=1) for first in range(len(coef))]
        )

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
    vars(estimator).update((name, value) for name, value in arguments.items() if name != "self")
