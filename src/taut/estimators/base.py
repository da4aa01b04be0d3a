"""What every estimator shares: scikit-learn's conventions around a `taut.Model`."""

import sys
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from taut.encoding import Encoding, Tally
from taut.errors import DataError
from taut.estimators import lazy
from taut.estimators.lazy import by_partitions
from taut.model import Model, Origin
from taut.partitions.collections import is_collection
from taut.tables import Reading, Table, is_frame, learn_encoding, read

if TYPE_CHECKING:
    import polars as pl

# The engine finds NaN and infinity during a pass that it makes anyway, and says where they are.
_CHECKS: dict[str, Any] = {"accept_sparse": ["csr", "csc"], "ensure_all_finite": False}


def _is_plain(X: Any) -> bool:
    """Whether scikit-learn's validation, which costs as much as a small fit, would have nothing to do."""
    usable = type(X) is np.ndarray or (issparse(X) and X.format in _CHECKS["accept_sparse"])
    return usable and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


def _unwrapped(X: Any) -> tuple[Any, list[str] | None]:
    """The array and the names of a pandas frame of plain numbers, which likewise needs no validation."""
    pandas = sys.modules.get("pandas")
    if pandas is None or type(X) is not pandas.DataFrame:
        return X, None
    names, types = X.columns.tolist(), set(X.dtypes.tolist())
    named = all(type(name) is str for name in names) and len(set(names)) == len(names)
    if X.size and named and all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in types):
        return X.to_numpy(), names
    return X, None


def _mixed_table(X: Any) -> Table | None:
    """X as a table, if it is a dataframe with more than numbers and booleans."""
    if not is_frame(X) or not isinstance(table := read(X, Reading()), Table) or not len(table):
        return None
    others = (table.sample(name, np.arange(1))[0] for name in table.names if table.holds_text(name))
    mixed = any(map(table.is_categorical, table.names)) or not all(isinstance(cell, bool) for cell in others)
    return table if mixed else None


class Estimator(BaseEstimator):
    model_: Model
    _encoding: Encoding | None = None
    _classifies = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    @available_if(lambda self: hasattr(self, "loss"))
    def summary(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, robust: bool = False
    ) -> "pl.DataFrame":
        """The coefficients that these rows give, with standard errors, 95% intervals and p-values.

        Errors are classical, or `robust`, or clustered by `groups`. For a penalised model they are those of
        an unpenalised refit. Where none would be valid they are null, and the column `note` says why.
        """
        from taut.training import Settings
        from taut.training.inference import OBJECTIVE, summarise

        if is_collection(X):
            rows, y, sample_weight, groups = (
                lazy.further_rows(self, X, y, sample_weight, groups),
                None,
                None,
                None,
            )
        else:
            rows = self._rows(X)
        model = self.model_
        settings = Settings(**{name: value for name, value in vars(self).items() if name in OBJECTIVE})
        names = self._names() or [f"x{j}" for j in range(self.n_features_in_)]
        return summarise(self._with_encoding(model), settings, rows, y, sample_weight, groups, robust, names)

    def _require_target(self, y: Any) -> None:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")

    def _examples(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        """X, y and the weights for `train`. Partitions hold all three."""
        if is_collection(X):
            return lazy.training_rows(self, X, y, sample_weight), None, None
        return *self._training_data(X, y), sample_weight

    def _training_data(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        self._require_target(y)
        state = self.__dict__
        state.pop("_encoding", None)
        X, names = _unwrapped(X)
        if _is_plain(X):
            self.n_features_in_ = X.shape[1]
            state.pop("feature_names_in_", None)
            if names:
                self.feature_names_in_ = np.array(names, dtype=object)
        elif (table := _mixed_table(X)) is None:
            X = validate_data(self, X, **_CHECKS)
        else:
            numbers = {
                n: "number" for n in table.names if not (table.holds_text(n) or table.is_categorical(n))
            }
            self._encoding = learn_encoding(table, np.arange(len(table)), Reading(), numbers, []).encoding
            self.n_features_in_, self.feature_names_in_ = (
                len(table.names),
                np.array(table.names, dtype=object),
            )
            X, self._scaled = self._encoding.matrix(table.column, len(table), Tally())
        return X, np.asarray(y)

    def _rows(self, X: Any) -> Any:
        if "model_" not in vars(self):
            check_is_fitted(self)
        return self._features(X)

    def _features(self, X: Any) -> Any:
        """Further rows as a matrix like that of training."""
        if self._encoding:
            if not isinstance(table := read(X, Reading()), Table):
                raise DataError("The model was fitted on a dataframe with categories, and needs one like it.")
            X = self._encoding.matrix(table.column, len(table), tally := Tally())[0]
            for column in dict.fromkeys(column for column, _ in +tally):
                warnings.warn(f"Column {column!r} holds values that the first fit did not see.", stacklevel=3)
            return X
        values, names = _unwrapped(X)
        if _is_plain(values) and values.shape[1] == self.n_features_in_ and names == self._names():
            return values
        return validate_data(self, X, reset=False, **_CHECKS)

    def _scores(self, X: Any) -> np.ndarray:
        rows = X if self._encoding and "model_" in vars(self) else self._rows(X)
        return self.model_.decision_function(rows)

    def _names(self) -> list[str] | None:
        if self._encoding:
            return self._encoding.names
        return self.feature_names_in_.tolist() if "feature_names_in_" in vars(self) else None

    def _standardized(self, asked: Any) -> Any:
        """A frame's indicators and words are never scaled: that would under-penalise the rare ones."""
        return self._scaled if self._encoding and asked is True else asked

    def _with_encoding(self, model: Model) -> Model:
        """The model of a dataframe finds its columns by name."""
        if self._encoding:
            return replace(model, encoding=self._encoding)
        names = self._names()
        return replace(model, origin=Origin(roles=dict.fromkeys(names, "number"))) if names else model


class Classifier(ClassifierMixin, Estimator):
    _classifies = True

    def _training_data(self, X: Any, y: Any) -> tuple[Any, np.ndarray]:
        X, y = super()._training_data(X, y)
        return X, y if y.ndim == 1 else column_or_1d(y, warn=True)

    def _keep(self, model: Model) -> None:
        self.model_, self.classes_ = self._with_encoding(model), model.classes
        self.coef_, self.intercept_ = model.coef, model.intercept

    def _has_probabilities(self) -> bool:
        return False

    @by_partitions
    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's score for the second class, or its score for each of more classes."""
        return self._scores(X)

    @by_partitions
    def predict(self, X: Any) -> np.ndarray:
        """Each row's class."""
        scores = self.decision_function(X)
        return self.model_.predictions_from(scores)

    @available_if(lambda self: self._has_probabilities())
    @by_partitions
    def predict_log_proba(self, X: Any, temperature: float = 1.0) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        scores = self.decision_function(X)
        return self.model_.log_probabilities_from(scores, temperature)

    @available_if(lambda self: self._has_probabilities())
    @by_partitions
    def predict_proba(self, X: Any, temperature: float = 1.0) -> np.ndarray:
        """Each class's probability, in the order of `classes_`. Log odds are divided by `temperature`."""
        return np.exp(self.predict_log_proba(X, temperature))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted."""
        if is_collection(X):
            return lazy.accuracy(self, X, y, sample_weight)
        return super().score(X, y, sample_weight)
