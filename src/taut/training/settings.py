"""Everything that a user can ask of a fit, checked in one place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Settings:
    """The estimators' parameters, with the same names and meanings.

    `standardize` may also be one flag a column, since a table scales only its numbers.
    `cv` is a count of folds or a list of (training rows, held-out rows).
    """

    loss: str
    alpha: float | str | Sequence[float] | None = None
    l1_ratio: float = 0.0
    beta: float = 1.0
    quantile: float = 0.5
    multiclass: str = "joint"
    class_weight: Mapping[Any, float] | str | None = None
    fit_intercept: bool = True
    standardize: bool | np.ndarray = False
    tol: float = 1e-6
    max_passes: int = 10_000
    cv: int | Sequence[tuple[np.ndarray, np.ndarray]] = 5
    random_state: int | None = 0
    n_jobs: int | None = None
