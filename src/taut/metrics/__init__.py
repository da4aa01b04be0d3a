"""Scores of predictions, each with a 95% interval."""

from taut.metrics.intervals import Groups, Score, difference
from taut.metrics.scores import accuracy, auc, log_loss, mae, pinball, r2, rmse

__all__ = ["Groups", "Score", "accuracy", "auc", "difference", "log_loss", "mae", "pinball", "r2", "rmse"]
