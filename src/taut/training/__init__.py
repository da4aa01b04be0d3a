"""From arrays and settings to a model: validation, penalties, folds and multiclass reductions."""

from taut.training.catalog import LOSSES
from taut.training.folds import split_folds
from taut.training.settings import Settings
from taut.training.train import Trained, train

__all__ = ["LOSSES", "Settings", "Trained", "split_folds", "train"]
