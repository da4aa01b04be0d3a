"""The scikit-learn estimators."""

from taut.estimators.linear import LinearClassifier, LinearRegressor

__all__ = ["LinearClassifier", "LinearRegressor"]
