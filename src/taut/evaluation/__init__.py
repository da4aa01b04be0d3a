"""The results of a study: test scores beside a baseline, a verdict, effects and curves."""

from taut.evaluation.curves import BiasVariance, LearningCurve, bias_variance, learning_curve
from taut.evaluation.effects import Effect, feature_spread, largest_effects
from taut.evaluation.forecasts import Attendance, Forecast, Truth, error_metric
from taut.evaluation.leaks import count_repeats, find_giveaways, find_overlap, hash_rows
from taut.evaluation.results import Method, Results, Standing, baseline_of, standings
from taut.evaluation.splits import FOLDS, Folds, Layout, hold_out
from taut.evaluation.verdict import Verdict, judge

__all__ = [
    "FOLDS",
    "Attendance",
    "BiasVariance",
    "Effect",
    "Folds",
    "Forecast",
    "Layout",
    "LearningCurve",
    "Method",
    "Results",
    "Standing",
    "Truth",
    "Verdict",
    "baseline_of",
    "bias_variance",
    "count_repeats",
    "error_metric",
    "feature_spread",
    "find_giveaways",
    "find_overlap",
    "hash_rows",
    "hold_out",
    "judge",
    "largest_effects",
    "learning_curve",
    "standings",
]
