"""Choosing alpha from 20 values by 5 folds, beside the peers: `python -m benchmarks.tuning [REGEX]`.

Everyone gets the same folds and grid and ends by refitting on all rows. Peers run at each of their likely
settings and at their default tolerance, and the fastest whose choice is taut's counts. Where the mean
held-out score is level to within 1e-5, alphas count as the same choice.
"""

import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.svm import LinearSVC

import taut
from benchmarks.data import Source

Peers = Iterator[tuple[str, Callable[[], float]]]


def ridge_peers(X: Any, y: np.ndarray, alphas: np.ndarray, folds: list) -> Peers:
    """RidgeCV is fastest at leave-one-out, so that counts whatever it chooses."""
    for mode in ("auto", "svd"):
        peer = linear_model.RidgeCV(alphas * len(y), gcv_mode=mode)
        yield f"RidgeCV leave-one-out {mode}", lambda peer=peer: peer.fit(X, y) and np.nan


def logistic_peers(X: Any, y: np.ndarray, alphas: np.ndarray, folds: list) -> Peers:
    rows = len(folds[0][0])
    for solver in ("lbfgs", "newton-cholesky"):
        for jobs in (1, -1):
            options = {"solver": solver, "n_jobs": jobs, "scoring": "neg_log_loss", "max_iter": 1000}
            peer = linear_model.LogisticRegressionCV(Cs=1 / (alphas * rows), cv=folds, **options)
            name = f"LogisticRegressionCV {solver}, n_jobs={jobs}"
            yield name, lambda peer=peer: 1 / (np.ravel(peer.fit(X, y).C_)[0] * rows)


def lasso_peers(X: Any, y: np.ndarray, alphas: np.ndarray, folds: list) -> Peers:
    by_columns = np.asfortranarray(X)
    for jobs in (1, -1):
        peer = linear_model.LassoCV(alphas=alphas, cv=folds, n_jobs=jobs)
        yield f"LassoCV, n_jobs={jobs}", lambda peer=peer: peer.fit(by_columns, y).alpha_
    if X.shape[1] > len(y):
        yield "celer_path on each fold", partial(celer_choice, X, y, alphas, folds)


def celer_choice(X: np.ndarray, y: np.ndarray, alphas: np.ndarray, folds: list) -> float:
    """celer's own LassoCV does not run on scikit-learn 1.9."""
    from celer import celer_path

    def path(rows: Any, alphas: np.ndarray) -> np.ndarray:
        centred = np.asfortranarray(X[rows] - X[rows].mean(axis=0))
        return celer_path(centred, y[rows] - y[rows].mean(), "lasso", alphas=alphas, tol=1e-4)[1]

    errors = np.zeros(len(alphas))
    for training, held_out in folds:
        predicted = (X[held_out] - X[training].mean(axis=0)) @ path(training, alphas) + y[training].mean()
        errors += np.mean((predicted - y[held_out, None]) ** 2, axis=0)
    path(slice(None), alphas[[errors.argmin()]])
    return alphas[errors.argmin()]


def hinge_peers(X: Any, y: np.ndarray, alphas: np.ndarray, folds: list) -> Peers:
    rows = len(folds[0][0])
    grid = {"C": 1 / (alphas * rows)}
    peer = GridSearchCV(LinearSVC(loss="hinge"), grid, scoring="roc_auc", cv=folds, n_jobs=-1)
    yield "GridSearchCV over LinearSVC, n_jobs=-1", lambda: 1 / (peer.fit(X, y).best_params_["C"] * rows)


RIDGE = (partial(taut.LinearRegressor), ridge_peers, (1e1, 1e-6))
LOGISTIC = (partial(taut.LinearClassifier), logistic_peers, (1e0, 1e-6))
LASSO = (partial(taut.LinearRegressor, l1_ratio=1.0), lasso_peers, (1e0, 1e-3))
WIDE_LASSO = (*LASSO[:2], (1e0, 1e-2))
HINGE = (partial(taut.LinearClassifier, "hinge"), hinge_peers, (1e-2, 2e-5))
ROWS = {
    ("ridge, tall", 10): {
        "100k x 200": (lambda s: s.regression(100_000, 200), RIDGE),
        "1M x 10": (lambda s: s.regression(1_000_000, 10), RIDGE),
        "flights": (lambda s: s.flights(), RIDGE),
    },
    ("logistic, dense", 10): {
        "100k x 50": (lambda s: s.classes(100_000, 50), LOGISTIC),
        "flights": (lambda s: s.flights(binary=True), LOGISTIC),
    },
    ("lasso", 3): {
        "100k x 200": (lambda s: s.regression(100_000, 200), LASSO),
        "riboflavin": (lambda s: s.table("riboflavin.csv.gz", "y"), WIDE_LASSO),
    },
    ("hinge, sparse text", 3): {
        "news20": (lambda s: s.news20(binary=True), HINGE),
        "zipf 30k": (lambda s: s.text(30_000, 50_000), HINGE),
    },
}


def timed(call: Callable[[], Any], tries: int) -> tuple[float, Any]:
    """The best time of a few, or of one if that takes seconds."""
    times: list[float] = []
    while len(times) < tries and sum(times[-1:]) < 2 + 30 * (tries > 2 and len(times) == 1):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def race(X: Any, y: np.ndarray, estimator: Any, peers: Callable[..., Peers], reach: tuple) -> tuple:
    alphas, folds = np.geomspace(*reach, 20), list(KFold(5, shuffle=True, random_state=0).split(y))
    ours, fitted = timed(lambda: estimator(alpha=alphas, cv=folds).fit(X, y), 3)
    means = fitted.cv_scores_.mean(axis=0)
    results = []
    for name, choose in peers(X, y, alphas, folds):
        with warnings.catch_warnings(action="ignore"):
            seconds, alpha = timed(choose, 2)
        excess = 0.0 if np.isnan(alpha) else means[np.argmin(np.abs(np.log(alphas / alpha)))] - means.min()
        results.append((excess > 1e-5 * abs(means.min()), seconds, name))
    differs, theirs, name = min(results)
    return ours, theirs, name + " (chose another alpha)" * int(differs)


def main(only: str = "") -> None:
    print("| problem | fastest peer | peer | taut | ratio |\n|---|---|--:|--:|--:|")
    for (title, target), inputs in ROWS.items():
        ratios = []
        for name, (make, method) in inputs.items():
            if re.search(only, f"{title} {name}"):
                ours, theirs, peer = race(*make(Source()), *method)
                ratios.append(theirs / ours)
                print(f"| {name} | {peer} | {theirs:.2f} s | {ours:.3f} s | {ratios[-1]:.1f} |", flush=True)
        if ratios:
            print(f"| **{title}**, target {target} | | | | **{np.exp(np.mean(np.log(ratios))):.1f}** |")


if __name__ == "__main__":
    main(*sys.argv[1:])
