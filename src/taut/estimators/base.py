"""What every estimator shares: scikit-learn's conventions around a `taut.Model`."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from taut.model import Model

# The engine finds NaN and infinity during a pass that it makes anyway, and says where they are.
_CHECKS: dict[str, Any] = {"accept_sparse": ["csr", "csc"], "ensure_all_finite": False}


def _is_plain(X: Any) -> bool:
    """Whether scikit-learn's validation, which costs as much as a small fit, would have nothing to do."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


class Estimator(BaseEstimator):
    model_: Model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def _training_data(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if _is_plain(X):
            self.n_features_in_ = X.shape[1]
            vars(self).pop("feature_names_in_", None)
        else:
            X = validate_data(self, X, **_CHECKS)
        return X, np.asarray(y)

    def _rows(self, X: Any) -> Any:
        if "model_" not in vars(self):
            check_is_fitted(self)
        if _is_plain(X) and X.shape[1] == self.n_features_in_ and "feature_names_in_" not in vars(self):
            return X
        return validate_data(self, X, reset=False, **_CHECKS)

    def _names(self) -> list[str] | None:
        return self.feature_names_in_.tolist() if "feature_names_in_" in vars(self) else None


class Classifier(ClassifierMixin, Estimator):
    def _training_data(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        X, y = super()._training_data(X, y)
        return X, y if y.ndim == 1 else column_or_1d(y, warn=True)

    def _keep(self, model: Model) -> None:
        self.model_, self.classes_ = model, model.classes
        self.coef_, self.intercept_ = model.coef, model.intercept

    def _has_probabilities(self) -> bool:
        return False

    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's score for the second class, or its score for each of more classes."""
        rows = self._rows(X)
        return self.model_.decision_function(rows)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class."""
        scores = self.decision_function(X)
        return self.model_.predictions_from(scores)

    @available_if(lambda self: self._has_probabilities())
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        scores = self.decision_function(X)
        return self.model_.log_probabilities_from(scores)

    @available_if(lambda self: self._has_probabilities())
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each class, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))
