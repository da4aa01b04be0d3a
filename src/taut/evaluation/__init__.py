"""The results of a study: test scores beside a baseline, effects, and signs that a score flatters."""

from taut.evaluation.effects import Effect, feature_spread, largest_effects
from taut.evaluation.leaks import find_giveaways, find_repeats, hash_rows
from taut.evaluation.results import Results, baseline_of, score_test

__all__ = [
    "Effect",
    "Results",
    "baseline_of",
    "feature_spread",
    "find_giveaways",
    "find_repeats",
    "hash_rows",
    "largest_effects",
    "score_test",
]
