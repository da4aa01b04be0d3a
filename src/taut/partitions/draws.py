"""Random choices that do not depend on how rows are partitioned."""

import numpy as np


def draws(numbers: np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) for each integer, as good as random. The mixing constants are SplitMix64's."""
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed += np.random.SeedSequence(seed).generate_state(1, np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return (mixed >> np.uint64(11)) * 2.0**-53


def one_of_each_run(first: int, count: int, run: int, seed: int) -> np.ndarray:
    """A random integer from each `run` of them: the places of those among the `count` from `first`."""
    runs = np.arange(first // run, (first + count) // run + 1)
    places = runs * run + (draws(runs, seed) * run).astype(np.int64) - first
    return places[(places >= 0) & (places < count)]
