"""A fitted linear model, and how its scores become predictions."""

import os
import warnings
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from taut.encoding import Encoding, Polynomial, Tally, describe_tally
from taut.errors import UsageError
from taut.model.origin import Origin
from taut.model.probabilities import Calibration, cooled, log_softmax
from taut.model.scoring import any_scores, feature_scores
from taut.objective.certificate import Certificate

# The losses whose scores are log odds as they are.
_LOG_ODDS = ("logistic", "bernoulli_bayes", "multinomial_bayes")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model:
    """Scores are `coef` (K × d) times a row's features, plus `intercept`.

    `rows` may be a matrix, a dataframe, a path, a list of dicts, or one row as a dict. The `columns`
    are found by name. The result always has one entry for each row.
    """

    coef: np.ndarray
    intercept: np.ndarray
    loss: str
    alpha: float
    certificate: Certificate | None
    classes: np.ndarray | None = None
    multiclass: str = "joint"
    encoding: Encoding | None = None
    polynomial: Polynomial | None = None
    calibration: Calibration | None = None
    origin: Origin = field(default_factory=Origin)

    def __repr__(self) -> str:
        classes = "" if self.classes is None else f", {len(self.classes)} classes"
        return f"<taut.Model: loss {self.loss}, {self.coef.shape[1]:,} features{classes}>"

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    @property
    def degree(self) -> int:
        return self.polynomial.degree if self.polynomial else 1

    @property
    def width(self) -> int:
        """The number of features before those of the polynomial."""
        return self.coef.shape[1] - (self.polynomial.width if self.polynomial else 0)

    @property
    def columns(self) -> list[str]:
        """The columns that a table must have. A model of a matrix has none."""
        return self.encoding.columns if self.encoding else list(self.origin.roles)

    @property
    def names(self) -> list[str]:
        """The features' names. Those of a matrix are x0, x1… or, from LIBSVM, follow its indices."""
        first = self.origin.first_index
        names = self.encoding.names if self.encoding else self.columns
        names = names or [f"x{first + j}" for j in range(self.width)]
        return names + self.polynomial.names(names) if self.polynomial else names

    @property
    def score_labels(self) -> list[Any]:
        """What each row of `coef` speaks for."""
        if self.classes is None:
            return [None] if len(self.coef) == 1 else [f"output {k + 1}" for k in range(len(self.coef))]
        classes = [str(label) for label in self.classes.tolist()]
        if len(self.coef) == 1:
            return classes[1:]
        return [f"{b} over {a}" for a, b in combinations(classes, 2)] if self.multiclass == "ovo" else classes

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model for `taut.load`. If that fails, a file already at `path` is left as it was."""
        from taut.model.file import save

        save(self, path)

    def decision_function(self, rows: Any, tally: Tally | None = None) -> np.ndarray:
        """Scores: one a row for one output or two classes, otherwise one a row and class.

        Odd values, such as unseen categories, are counted in `tally`, or without one are warned of.
        """
        if self.encoding is None and type(rows) is np.ndarray:
            scores = feature_scores(self, rows)
        else:
            oddities = Tally() if tally is None else tally
            scores = any_scores(self, rows, oddities)
            for message in describe_tally(oddities) if tally is None and oddities else ():
                warnings.warn(message, stacklevel=3)
        if scores.shape[1] == 1:
            return scores[:, 0]
        if self.classes is not None and self.multiclass == "ovo":
            return _votes(scores, len(self.classes))
        return scores

    def predict(self, rows: Any) -> np.ndarray:
        """The predicted value or class of each row."""
        return self.predictions_from(self.decision_function(rows))

    def predict_proba(self, rows: Any, temperature: float = 1.0) -> np.ndarray:
        """The probability of each class, in the order of `classes`. Log odds are divided by `temperature`."""
        return np.exp(self.log_probabilities_from(self.decision_function(rows), temperature))

    @property
    def has_probabilities(self) -> bool:
        own = self.loss in _LOG_ODDS and (self.multiclass != "ovo" or len(self.coef) == 1)
        return own or self.calibration is not None

    def predictions_from(self, scores: np.ndarray) -> np.ndarray:
        """`predict`, given the result of `decision_function`."""
        if self.classes is None:
            return scores
        scores = self.calibration(scores) if self.calibration else scores
        return self.classes.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def log_probabilities_from(self, scores: np.ndarray, temperature: float = 1.0) -> np.ndarray:
        """The logarithm of `predict_proba`, given the result of `decision_function`."""
        if not self.has_probabilities:
            raise UsageError(
                f"This model (loss {self.loss!r}) gives no probabilities. "
                "Any classifier from taut.fit or `taut fit` does."
            )
        scores = self.calibration(scores) if self.calibration else scores
        if scores.ndim == 1:
            return -np.logaddexp(0.0, np.multiply.outer(cooled(scores, temperature), (1.0, -1.0)))
        if self.multiclass == "ovr" and not self.calibration:
            scores = -np.logaddexp(0.0, -scores)
        return log_softmax(scores, temperature)


def _votes(pair_scores: np.ndarray, n_classes: int) -> np.ndarray:
    """Each class's wins, plus its summed score squeezed into (−1/3, 1/3) so that it only breaks ties."""
    wins = np.zeros((n_classes, len(pair_scores)))
    totals = np.zeros_like(wins)
    for score, i, j in zip(pair_scores.T, *np.triu_indices(n_classes, 1), strict=True):
        wins[i] += score <= 0
        wins[j] += score > 0
        totals[i] -= score
        totals[j] += score
    totals = totals.clip(-1e300, 1e300)
    return (wins + totals / (3 * (np.abs(totals) + 1))).T
