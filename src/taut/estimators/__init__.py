"""The scikit-learn estimators."""

from taut.estimators.classic import NaiveBayes, Perceptron
from taut.estimators.linear import LinearClassifier, LinearRegressor

__all__ = ["LinearClassifier", "LinearRegressor", "NaiveBayes", "Perceptron"]
