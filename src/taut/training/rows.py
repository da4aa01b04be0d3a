"""What a partition of training data holds."""

from typing import Any, NamedTuple

import numpy as np


class Rows(NamedTuple):
    """X is a NumPy array or a SciPy sparse matrix, of the same kind and width in every partition.

    `folds` are small whole numbers. Where rows have them, `cv` lists (training folds, held-out folds).
    `groups` are the clusters of the standard errors, as integers that mean the same in every partition.
    """

    X: Any
    y: np.ndarray
    weights: np.ndarray | None = None
    folds: np.ndarray | None = None
    groups: np.ndarray | None = None
