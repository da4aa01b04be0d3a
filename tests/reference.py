"""The objective and its optimum, written without any of taut's code."""

import warnings

import cvxpy as cp
import numpy as np
from scipy import sparse

REGRESSION = ("squared", "huber", "absolute", "quantile")


def dense(X):
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


def penalty_weights(estimator, X, weights):
    """Each column's L1 and L2 weight."""
    alpha = 1 / weights.sum() if estimator.alpha is None else estimator.alpha
    factors = (
        np.ones(X.shape[1]) if estimator.penalty_factor is None else np.asarray(estimator.penalty_factor)
    )
    spread = np.ones(X.shape[1])
    if estimator.standardize:
        live = X[weights > 0]
        variance = np.average((X - np.average(X, axis=0, weights=weights)) ** 2, axis=0, weights=weights)
        spread = np.where(np.ptp(live, axis=0) > 0, np.sqrt(variance), 1.0)
    if estimator.loss == "hard_margin":
        return 0 * spread, spread**2
    return alpha * estimator.l1_ratio * factors * spread, alpha * (
        1 - estimator.l1_ratio
    ) * factors * spread**2


def objective(estimator, X, y, weights=None, coef=None, intercept=None):
    """The objective of a joint model in extended precision, at its own coefficients unless given others."""
    X, y = dense(X), np.asarray(y)
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, dtype=np.float64)
    l1, l2 = penalty_weights(estimator, X, weights)
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    W = np.atleast_2d(estimator.coef_ if coef is None else coef).astype(np.longdouble)
    z = X @ W.T + (estimator.intercept_ if intercept is None else intercept)
    penalty = (np.abs(W) @ l1).sum() + (W**2 @ l2).sum() / 2
    loss = estimator.loss
    if loss in REGRESSION:
        r, beta, q = y.reshape(z.shape) - z, estimator.beta, estimator.quantile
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
        if loss == "hard_margin":
            return float(penalty / margins.min() ** 2) if margins.min() > 0 else np.inf
        if loss == "logistic":
            terms = np.logaddexp(0, np.logaddexp.reduce(-margins, axis=1, keepdims=True))
        else:
            terms = np.maximum(0, 1 - margins) ** (2 if loss == "squared_hinge" else 1)
    return float(weights @ terms.sum(axis=1) / weights.sum() + penalty)


def optimum(estimator, X, y, weights=None):
    """The objective at CVXPY's solution: never below the optimum, and usually within 1e-7 of it."""
    given = X, y, weights
    X, y = dense(X), np.asarray(y)
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, dtype=np.float64)
    l1, l2 = penalty_weights(estimator, X, weights)
    X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    loss, regression = estimator.loss, estimator.loss in REGRESSION
    centre = X.mean(axis=0) * estimator.fit_intercept
    scale = np.sqrt(((X - centre) ** 2).mean(axis=0) + l2 + l1**2)
    scale[scale <= 1e-14 * np.abs(centre)] = np.inf
    count = y.reshape(len(y), -1).shape[1] if regression else len(np.unique(y))
    V = cp.Variable((1 if count == 2 and not regression else count, X.shape[1]))
    b = cp.Variable((1, V.shape[0]))
    z = ((X - centre) / scale) @ V.T + estimator.fit_intercept * np.ones((len(X), 1)) @ b
    penalty = cp.sum(cp.abs(V) @ (l1 / scale)) + cp.sum(cp.square(V) @ (l2 / scale**2)) / 2
    constraints = []
    if estimator.max_norm is not None:
        constraints.append(cp.norm(V @ np.diag(1 / scale), "fro") <= estimator.max_norm)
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
    problem = cp.Problem(cp.Minimize(cp.sum(weights @ terms) / weights.sum() + penalty), constraints)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            problem.solve(cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-11, tol_feas=1e-11)
        except cp.SolverError:
            return np.inf
    if V.value is None:
        return np.inf
    coef = V.value / scale
    if estimator.max_norm is not None:
        coef *= min(1, estimator.max_norm / max(np.linalg.norm(coef), 1e-300))
    return objective(estimator, *given, coef, estimator.fit_intercept * b.value[0] - coef @ centre)
