"""Random problems: loss × penalty × storage × weights × column scales."""

from typing import Any, NamedTuple

import numpy as np
from reference import REGRESSION, dense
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


def draw_wild(seed):
    """`draw` with scales from 1e-12 to 1e12, far offsets, tiny entries, every multiclass mode and more sizes.

    Three problems in a hundred are large enough for samples, working sets and compiled passes. The largest
    repeat their rows, so that the reference can merge them.
    """
    rng = np.random.default_rng([seed, 1])

    def pick(options):
        return options[rng.integers(len(options))]

    shapes = [{}, {"rows": (8, 30), "columns": (250,)}, {"rows": (4500,), "columns": (3, 8)}]
    shapes.append({"rows": (900,), "columns": (20,)})
    size = rng.choice(4, p=(0.94, 0.03, 0.015, 0.015))
    estimator, X, y, weights = draw(seed, decades=(0,), **shapes[size])
    X = dense(X).copy()
    n, d = X.shape
    if rng.random() < 0.15:
        X += (rng.random(d) < 0.5) * 10 ** rng.uniform(0, 8, d)
    reach = pick((0, 2, 6, 12))
    X *= 10 ** (rng.uniform(-reach, reach, d) if rng.random() < 0.8 else rng.uniform(-reach, reach))
    if d > 2 and rng.random() < 0.15:  # Exactly dependent, whatever the scales and offsets.
        X[:, -1] = pick((X[:, -2], -2 * X[:, -2], X[0, -1]))
    tiny = pick((1e-200, 1e-200, 1e-160, 1e-30))
    if rng.random() < 0.1:
        X[rng.random((n, d)) < pick((0.02, 0.3))] = tiny
    if rng.random() < 0.1:
        X[:, rng.integers(d)] *= tiny
    if estimator.loss not in REGRESSION:
        estimator.set_params(multiclass=pick(("joint", "joint", "ovr", "ovo")))
    if size == 3:
        rows = rng.permutation(100 * n) % n
        X, y, weights = X[rows], y[rows], None if weights is None else weights[rows]
    return Drawn(estimator, STORAGES[pick(list(STORAGES))](X), y, weights)
