"""The objective and its optimum, written without any of taut's code."""

import warnings
from itertools import combinations
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse

REGRESSION = ("squared", "huber", "absolute", "quantile")
TOLERANCES = {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}


def dense(X):
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


class Part(NamedTuple):
    """One problem of a fit: rows that count, and each column's L1 and L2 weight, in extended precision."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    l1: np.ndarray
    l2: np.ndarray


def parts(estimator, X, y, weights=None):
    """One part, or under "ovr" and "ovo" one for each row of the coefficients."""
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, dtype=np.float64)
    live = weights > 0
    X, y, weights = _merged(dense(X)[live], np.asarray(y)[live], weights[live])
    X = X.astype(np.longdouble)
    spread = np.ones(X.shape[1])
    if estimator.standardize:
        variance = np.average((X - np.average(X, axis=0, weights=weights)) ** 2, axis=0, weights=weights)
        spread = np.where(np.ptp(X, axis=0) > 0, np.sqrt(variance), 1.0)
    factors = 1.0 if estimator.penalty_factor is None else np.asarray(estimator.penalty_factor)

    def part(targets, rows=slice(None)):
        alpha = 1 / weights[rows].sum() if estimator.alpha is None else estimator.alpha
        l1, l2 = alpha * estimator.l1_ratio, alpha * (1 - estimator.l1_ratio)
        l1, l2 = (0, 1) if estimator.loss == "hard_margin" else (l1, l2)
        return Part(X[rows], targets[rows], weights[rows], l1 * factors * spread, l2 * factors * spread**2)

    classes = np.unique(y)
    if estimator.loss in REGRESSION or len(classes) <= 2 or estimator.multiclass == "joint":
        return [part(y)]
    if estimator.multiclass == "ovr":
        return [part(y == own) for own in classes]
    return [part(y == own, (y == own) | (y == rival)) for rival, own in combinations(classes, 2)]


def _merged(X, y, weights):
    """Repeated rows as one, of their total weight."""
    codes = np.unique(y, return_inverse=True)[1].reshape(y.shape)
    places = pd.factorize(np.array([row.tobytes() for row in np.column_stack([X, codes])], dtype=object))[0]
    first = np.unique(places, return_index=True)[1]
    return X[first], y[first], np.bincount(places, weights)


def objective(estimator, X, y, weights=None, coef=None, intercept=None, blur=0.0):
    """The objective in extended precision, at the estimator's own coefficients unless given others.

    `blur` worsens each score by that share of its terms, or if negative improves it.
    """
    W = np.atleast_2d(estimator.coef_ if coef is None else coef).astype(np.longdouble)
    b = np.broadcast_to(estimator.intercept_ if intercept is None else intercept, len(W))
    problems = parts(estimator, X, y, weights)
    models = zip(problems, np.split(W, len(problems)), np.split(b, len(problems)), strict=True)
    return float(min(sum(_value(estimator, *model, blur) for model in models), np.inf))


def _value(estimator, part, W, b, blur):
    X, y, weights, l1, l2 = part
    sizes = np.maximum(np.abs(X), np.sqrt(weights @ X**2 / weights.sum()))
    z, blur = X @ W.T + b, blur * (sizes @ np.abs(W.T) + np.abs(b))
    penalty = (np.abs(W) @ l1).sum() + (W**2 @ l2).sum() / 2
    loss = estimator.loss
    if loss in REGRESSION:
        r, beta, q = y.reshape(z.shape) - z, estimator.beta, estimator.quantile
        r = np.copysign(np.maximum(np.abs(r) + blur, 0), r)
        terms = {
            "squared": r**2 / 2,
            "huber": np.where(np.abs(r) < beta, r**2 / (2 * beta), np.abs(r) - beta / 2),
            "absolute": np.abs(r),
            "quantile": np.maximum(q * r, (q - 1) * r),
        }[loss]
    else:
        own = y[:, None] == np.unique(y)
        z = z if len(W) > 1 else np.column_stack([0 * z, z])
        margins = (z[own][:, None] - z)[~own].reshape(len(z), -1)
        margins -= np.take_along_axis(blur, np.abs(blur).argmax(axis=1, keepdims=True), axis=1)
        if loss == "hard_margin":
            return penalty / min(margins.min(), 1) ** 2 if margins.min() > 0 else np.inf
        if loss == "logistic":
            terms = np.logaddexp(0, np.logaddexp.reduce(-margins, axis=1, keepdims=True))
        else:
            terms = np.maximum(0, 1 - margins) ** (2 if loss == "squared_hinge" else 1)
    return weights @ terms.sum(axis=1) / weights.sum() + penalty


def optimum(estimator, X, y, weights=None, blur=0.0):
    """The objective at CVXPY's solution: never below the optimum, and usually within 1e-7 of it."""
    found = solution(estimator, X, y, weights)
    return objective(estimator, X, y, weights, *found, blur) if found else np.inf


def solution(estimator, X, y, weights=None):
    """CVXPY's coefficients and intercepts in extended precision, or None."""
    programs = [_program(estimator, part) for part in parts(estimator, X, y, weights)]
    constraints = [constraint for program in programs for constraint in program.constraints]
    if estimator.max_norm is not None:
        coef = cp.vstack([program.V @ np.diag(1 / program.scale).astype(float) for program in programs])
        constraints.append(cp.norm(coef, "fro") <= estimator.max_norm)
    problem = cp.Problem(cp.Minimize(sum(program.cost for program in programs)), constraints)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            # The default backend takes memory in the square of the rows.
            problem.solve(cp.CLARABEL, canon_backend="CPP", max_threads=1, **TOLERANCES)
        except cp.SolverError:
            return None
    if programs[0].V.value is None:
        return None
    coefs = [program.V.value / program.scale for program in programs]
    shrink = min(1, (estimator.max_norm or np.inf) / max(np.linalg.norm(np.vstack(coefs)), 1e-300))
    intercepts = [
        estimator.fit_intercept * program.b.value[0] - shrink * coef @ program.centre
        for program, coef in zip(programs, coefs, strict=True)
    ]
    return shrink * np.vstack(coefs), np.concatenate(intercepts)


class _Program(NamedTuple):
    """A part's cost in the coefficients V and intercepts b of its centred and scaled columns."""

    cost: cp.Expression
    constraints: list
    V: cp.Variable
    b: cp.Variable
    centre: np.ndarray
    scale: np.ndarray


def _program(estimator, part):
    X, y, weights, l1, l2 = part
    loss, regression = estimator.loss, estimator.loss in REGRESSION
    centre = X.mean(axis=0) * estimator.fit_intercept
    scale = np.sqrt(
        ((X - centre) ** 2).mean(axis=0) + l2 + l1**2 + 1e-4 / (estimator.max_norm or np.inf) ** 2
    )
    scale[scale <= 1e-14 * np.abs(centre)] = np.inf
    X, l1, l2 = (values.astype(float) for values in ((X - centre) / scale, l1 / scale, l2 / scale**2))
    count = y.reshape(len(y), -1).shape[1] if regression else len(np.unique(y))
    V = cp.Variable((1 if count == 2 and not regression else count, X.shape[1]))
    b = cp.Variable((1, V.shape[0]))
    z = X @ V.T + estimator.fit_intercept * np.ones((len(X), 1)) @ b
    penalty = cp.sum(cp.abs(V) @ l1) + cp.sum(cp.square(V) @ l2) / 2
    constraints = []
    if regression:
        r, beta, q = y.reshape(len(y), -1) - z, estimator.beta, estimator.quantile
        terms = {
            "squared": cp.square(r) / 2,
            "huber": cp.huber(r, beta) / (2 * beta),
            "absolute": cp.abs(r),
            "quantile": cp.maximum(q * r, (q - 1) * r),
        }[loss]
    else:
        own = (y[:, None] == np.unique(y)).astype(float)
        z = z if count > 2 else z @ np.array([[0.0, 1.0]])
        margins = cp.sum(cp.multiply(own, z), axis=1, keepdims=True) @ np.ones((1, count)) - z
        shortfalls = 1 - own - margins
        if loss == "logistic":
            terms = cp.log_sum_exp(-margins, axis=1, keepdims=True)
        elif loss == "hard_margin":
            terms = np.zeros((len(X), 1))
            constraints.append(shortfalls <= 0)
        else:
            terms = cp.square(cp.pos(shortfalls)) if loss == "squared_hinge" else cp.pos(shortfalls)
    return _Program(cp.sum(weights @ terms) / weights.sum() + penalty, constraints, V, b, centre, scale)
