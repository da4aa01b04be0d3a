"""Scores of predictions, each with a 95% interval."""

from taut.metrics.intervals import Score
from taut.metrics.scores import accuracy, auc, log_loss, mae, pinball, r2, rmse

__all__ = ["Score", "accuracy", "auc", "log_loss", "mae", "pinball", "r2", "rmse"]
