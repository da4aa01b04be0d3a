"""Two classic linear classifiers. They minimise nothing, so they have no certificate."""

import math
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from taut.errors import UsageError
from taut.estimators.base import Classifier
from taut.estimators.lazy import refuse_collection
from taut.training.classic import train_naive_bayes, train_perceptron


class Perceptron(Classifier):
    """Rosenblatt's perceptron. With more than two classes a mistake also counts against the best rival.

    Args:
        average: return the mean of the coefficients over all visits, which is steadier on inseparable data.
        max_passes: the most epochs. It stops sooner after one with no mistake.
        shuffle: visit the rows in one random order, not as given.
        fit_intercept: whether there is an intercept.
        random_state: the seed of that order.

    Attributes:
        mistakes_, mistakes_by_epoch_: the number of updates, in all and in each epoch.
        separated_: whether the last epoch made no mistake, which proves the classes separable.
        coef_, intercept_, classes_, model_, n_passes_: as for `LinearClassifier`.
    """

    def __init__(
        self,
        average: bool = False,
        max_passes: int = 1000,
        *,
        shuffle: bool = True,
        fit_intercept: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.average, self.max_passes, self.shuffle = average, max_passes, shuffle
        self.fit_intercept, self.random_state = fit_intercept, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row's weight scales its updates."""
        if not isinstance(self.max_passes, Integral) or self.max_passes < 1:
            raise UsageError(f"max_passes must be a whole number from 1 up, but it is {self.max_passes!r}.")
        refuse_collection(X, "Perceptron", "Use LinearClassifier(loss='hinge'), or pass X.compute().")
        X, y = self._training_data(X, y)
        rng = np.random.default_rng(self.random_state) if self.shuffle else None
        options = {
            "intercept": bool(self.fit_intercept),
            "average": bool(self.average),
            "epochs": self.max_passes,
        }
        model, mistakes = train_perceptron(X, y, sample_weight, self._names(), rng=rng, **options)
        self._keep(model)
        self.mistakes_by_epoch_, self.mistakes_ = np.array(mistakes), sum(mistakes)
        self.separated_, self.n_passes_ = mistakes[-1] == 0, len(mistakes)
        return self


class NaiveBayes(Classifier):
    """Naive Bayes as a linear model: the softmax of its scores is the posterior.

    Args:
        smoothing: the count added to every outcome; 1 is Laplace's rule.
        kind: "bernoulli" asks only whether each feature is above zero. "multinomial" takes counts.

    Attributes:
        coef_, intercept_, classes_, model_: as for `LinearClassifier`. Two classes give log odds.
    """

    def __init__(self, smoothing: float = 1.0, kind: str = "bernoulli") -> None:
        self.smoothing, self.kind = smoothing, kind

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        tags.input_tags.positive_only = self.kind == "multinomial"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight of 2 is a repeated row, and 0 a removed one."""
        if not (isinstance(self.smoothing, Real) and 0 < self.smoothing < math.inf):
            raise UsageError(f"smoothing must be a positive number, but it is {self.smoothing!r}.")
        if self.kind not in ("bernoulli", "multinomial"):
            raise UsageError(f"kind must be 'bernoulli' or 'multinomial', but it is {self.kind!r}.")
        X, y, sample_weight = self._examples(X, y, sample_weight)
        bernoulli = self.kind == "bernoulli"
        self._keep(train_naive_bayes(X, y, sample_weight, self._names(), bernoulli, float(self.smoothing)))
        return self

    def _has_probabilities(self) -> bool:
        return True
