"""One input of the race, and the judge of every answer to it. The judge shares no code with taut."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logsumexp

Order = Literal["C", "F", "frame"]

# Functions of the residual, at taut's default beta = 1.
REGRESSION_LOSSES: dict[str, Callable] = {
    "squared": lambda r: r**2 / 2,
    "huber": lambda r: np.where(np.abs(r) < 1, r**2 / 2, np.abs(r) - 0.5),
    "absolute": np.abs,
}
MARGIN_LOSSES = {
    "logistic": lambda m: np.logaddexp(0, -m),
    "hinge": lambda m: np.maximum(0, 1 - m),
    "squared_hinge": lambda m: np.maximum(0, 1 - m) ** 2,
}
EPOCHS = 5


@dataclass(eq=False)
class Problem:
    """Data and an objective, in taut's terms. Classes are numbered from 0, and `alpha=None` is 1/n."""

    X: Any
    y: np.ndarray
    loss: str
    alpha: Any = None
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    multiclass: str = "joint"
    quantile: float = 0.5
    storage: tuple[Order, str] = ("C", "float64")  # How taut gets X. Each peer gets it as it likes.
    _layouts: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.alpha is None:
            self.alpha = 1 / len(self.y)

    @property
    def is_regression(self) -> bool:
        return self.loss in (*REGRESSION_LOSSES, "quantile")

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.X)

    @cached_property
    def n_classes(self) -> int:
        return 0 if self.is_regression else int(self.y.max()) + 1

    @property
    def C(self) -> float:
        """The weight of the summed loss against a penalty of weight 1, as in scikit-learn."""
        return 1 / (self.alpha * len(self.y))

    @property
    def accuracy(self) -> float:
        return 1e-4 if self.loss in ("hinge", "hard_margin") else 1e-6

    @property
    def shape(self) -> str:
        size = "{:,} × {:,}".format(*self.X.shape)
        non_zeros = f", {self.X.nnz:,} non-zeros" if self.is_sparse else ""
        return size + non_zeros + (f", {self.n_classes} classes" if self.n_classes > 2 else "")

    def estimator(self, tol: float | None = None) -> Any:
        """The unfitted taut estimator for this problem."""
        import taut

        options: dict[str, Any] = {
            "loss": self.loss,
            "fit_intercept": self.fit_intercept,
            "tol": tol or self.accuracy,
        }
        if self.loss != "hard_margin":
            options |= {"alpha": self.alpha, "l1_ratio": self.l1_ratio}
        if self.loss == "quantile":
            options["quantile"] = self.quantile
        if self.is_regression:
            return taut.LinearRegressor(**options)
        return taut.LinearClassifier(multiclass=self.multiclass, **options)

    def is_certified(self, model: Any) -> bool:
        return model.certificate_.converged

    def arranged(self, order: Order, dtype: str) -> Self:
        """The same problem stored by rows ("C") or by columns ("F"). Each copy of X is made once."""
        if (key := order + dtype) not in self._layouts:
            if self.is_sparse:
                X = self.X.asformat("csr" if order == "C" else "csc").astype(dtype, copy=False)
            elif order == "frame":
                X = pd.DataFrame(self.X, dtype=dtype).add_prefix("x")
            else:
                X = np.asarray(self.X, dtype=dtype, order=order)
            self._layouts[key] = replace(self, X=X)
        return self._layouts[key]

    def miniature(self) -> Self:
        """A tiny, separable problem of the same kind, to warm a solver up."""
        rng = np.random.default_rng(0)
        groups = np.arange(100) % max(self.n_classes, 2)
        X = np.abs(rng.normal(size=(100, 8))[groups] + 0.1 * rng.normal(size=(100, 8)))
        y = groups + rng.normal(size=100) if self.is_regression else groups
        return replace(self, X=sparse.csr_matrix(X) if self.is_sparse else X, y=y, alpha=self.alpha and 0.01)

    def objective(self, model: Any) -> float:
        """The objective at a fitted model's `coef_` and `intercept_`."""
        W = np.asarray(model.coef_, dtype=np.float64).reshape(-1, self.X.shape[1])
        scores = self.X @ W.T + (np.ravel(model.intercept_) if self.fit_intercept else 0)
        if self.loss == "hard_margin":
            # Rescaling makes any separating answer feasible.
            smallest = self._margins(scores).min()
            return float(np.sum(W**2) / 2 / smallest**2) if smallest > 0 else np.inf
        penalty = self.l1_ratio * np.abs(W).sum() + (1 - self.l1_ratio) / 2 * np.sum(W**2)
        return float(self._losses(scores).sum() / len(self.y) + self.alpha * penalty)

    def _losses(self, scores: np.ndarray) -> np.ndarray:
        if self.is_regression:
            r = self.y - scores[:, 0]
            if self.loss == "quantile":
                return np.maximum(self.quantile * r, (self.quantile - 1) * r)
            return REGRESSION_LOSSES[self.loss](r)
        if self.loss == "logistic" and self.n_classes > 2 and self.multiclass == "joint":
            return logsumexp(scores, axis=1) - scores[np.arange(len(scores)), self.y]
        return MARGIN_LOSSES[self.loss](self._margins(scores))

    def _margins(self, scores: np.ndarray) -> np.ndarray:
        if self.n_classes == 2:
            return (2 * self.y - 1) * scores[:, 0]
        is_true = self.y[:, None] == np.arange(self.n_classes)
        if self.multiclass == "ovr":
            return np.where(is_true, scores, -scores)
        return (scores[is_true][:, None] - scores)[~is_true]


class Procedure(Problem):
    """A fit that minimises nothing. `loss` is "perceptron", or naive Bayes' "bernoulli" or "multinomial"."""

    @property
    def accuracy(self) -> float:
        # Naive Bayes has one answer, but a perceptron's last weights depend on the order of the rows.
        return 0.1 if self.loss == "perceptron" else 1e-3

    def estimator(self, tol: float | None = None) -> Any:
        import taut

        if self.loss == "perceptron":
            return taut.Perceptron(max_passes=EPOCHS, shuffle=self.is_sparse)  # news20 is sorted by class.
        return taut.NaiveBayes(smoothing=1.0, kind=self.loss)

    def is_certified(self, model: Any) -> bool:
        return True

    def objective(self, model: Any) -> float:
        """One plus the training error, so that `accuracy` is roughly a difference in error rates."""
        return 1 + float(np.mean(model.predict(self.X) != self.y))


def sparse_regression(X: np.ndarray, y: np.ndarray, share: float, l1_ratio: float = 1.0) -> Problem:
    """Least squares at this share of the smallest alpha that makes every coefficient zero."""
    largest = np.abs((y - y.mean()) @ X).max() / len(y) / l1_ratio
    return Problem(X, y, "squared", share * largest, l1_ratio)
