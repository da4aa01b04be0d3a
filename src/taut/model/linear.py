"""A fitted linear model, and how its scores become predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.errors import UsageError
from taut.model.scoring import matrix_scores
from taut.objective.certificate import Certificate


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model:
    coef: np.ndarray
    intercept: np.ndarray
    loss: str
    alpha: float
    certificate: Certificate | None
    classes: np.ndarray | None = None
    multiclass: str = "joint"

    def decision_function(self, rows: Any) -> np.ndarray:
        """Scores: one a row for one output or two classes, otherwise one a row and class."""
        scores = matrix_scores(rows, self.coef, self.intercept)
        if scores.shape[1] == 1:
            return scores[:, 0]
        if self.classes is not None and self.multiclass == "ovo":
            return _votes(scores, len(self.classes))
        return scores

    def predict(self, rows: Any) -> np.ndarray:
        """The predicted value or class of each row."""
        return self.predictions_from(self.decision_function(rows))

    def predict_proba(self, rows: Any) -> np.ndarray:
        """The probability of each class, in the order of `classes`."""
        return np.exp(self.log_probabilities_from(self.decision_function(rows)))

    @property
    def has_probabilities(self) -> bool:
        return self.loss == "logistic" and (self.multiclass != "ovo" or len(self.coef) == 1)

    def predictions_from(self, scores: np.ndarray) -> np.ndarray:
        """`predict`, given the result of `decision_function`."""
        if self.classes is None:
            return scores
        return self.classes.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def log_probabilities_from(self, scores: np.ndarray) -> np.ndarray:
        """The logarithm of `predict_proba`, given the result of `decision_function`."""
        if not self.has_probabilities:
            raise UsageError(
                f"This model (loss {self.loss!r}, multiclass {self.multiclass!r}) gives no probabilities. "
                "Fit a classifier with loss 'logistic' and multiclass 'joint' or 'ovr'."
            )
        if scores.ndim == 1:
            return -np.logaddexp(0.0, np.multiply.outer(scores, (1.0, -1.0)))
        if self.multiclass == "ovr":
            scores = -np.logaddexp(0.0, -scores)
        shifted = scores - scores.max(axis=1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def _votes(pair_scores: np.ndarray, n_classes: int) -> np.ndarray:
    """Each class's wins, plus its summed score squeezed into (−1/3, 1/3) so that it only breaks ties."""
    wins = np.zeros((n_classes, len(pair_scores)))
    totals = np.zeros_like(wins)
    for score, i, j in zip(pair_scores.T, *np.triu_indices(n_classes, 1), strict=True):
        wins[i] += score <= 0
        wins[j] += score > 0
        totals[i] -= score
        totals[j] += score
    return (wins + totals / (3 * (np.abs(totals) + 1))).T
