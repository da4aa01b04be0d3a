"""Random problems: loss × penalty × storage × weights × column scales."""

from typing import Any, NamedTuple

import numpy as np
from reference import REGRESSION
from scipy import sparse

import taut

LOSSES = (*REGRESSION, "logistic", "hinge", "squared_hinge", "hard_margin")
STORAGES = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "CSR": sparse.csr_array,
    "CSC": sparse.csc_matrix,
}


class Drawn(NamedTuple):
    estimator: Any
    X: Any
    y: np.ndarray
    weights: np.ndarray | None


def draw(seed, losses=LOSSES, rows=(8, 30, 80), columns=(1, 3, 8, 40), decades=(0, 0, 2, 6)):
    rng = np.random.default_rng(seed)

    def pick(options):
        return options[rng.integers(len(options))]

    loss, n, d = pick(losses), pick(rows), pick(columns)
    X = rng.normal(size=(n, d)) + rng.normal(size=(n, 1)) * pick((0, 2))
    X = X * (rng.random((n, d)) < pick((1, 1, 0.3)))
    X = np.round(X) if rng.random() < 0.2 else X
    scores = X @ rng.normal(size=(d, pick((2, 2, 3, 4)))) / np.sqrt(d)
    if loss in REGRESSION:
        y = (scores + rng.standard_t(2, scores.shape))[:, : pick((1, 1, 2))] * pick((1, 1, 1e-3, 1e4))
        y = y[:, 0] if y.shape[1] == 1 else y
    else:
        scores -= scores.mean(axis=0)
        y = np.argmax(
            scores + (loss != "hard_margin") * pick((0.1, 1)) * rng.gumbel(size=scores.shape), axis=1
        )
    if d > 2 and rng.random() < 0.3 and loss != "hard_margin":
        X[:, 0] = pick((X[:, 1], 1.0, 0.0, X[:, 1] + X[:, 2]))
    reach = pick(decades)
    X = (X + pick((0, 0, 0, 1e3)) * rng.normal(size=d)) * 10 ** rng.uniform(-reach, reach, d)
    weights = pick((None, None, rng.integers(0, 4, n).astype(float), rng.lognormal(0, 2, n)))
    options = {"standardize": rng.random() < 0.2}
    if loss != "hard_margin":
        options |= {"alpha": pick((0.0, None, 1e-6, 1e-2, 1.0)), "l1_ratio": pick((0, 0, 0.5, 1))}
        options["fit_intercept"] = rng.random() < 0.8
        if rng.random() < 0.15:
            options["penalty_factor"] = rng.choice([0, 0.5, 1, 3], d)
        if not options["l1_ratio"] and rng.random() < 0.15:
            options["max_norm"] = pick((0.1, 1.0, 100.0))
    if loss in REGRESSION:
        estimator = taut.LinearRegressor(loss, beta=pick((1.0, 0.01)), quantile=pick((0.1, 0.75)), **options)
    else:
        estimator = taut.LinearClassifier(loss, **options)
    return Drawn(estimator, STORAGES[pick(list(STORAGES))](X), y, weights)
