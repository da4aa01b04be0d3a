"""Fit a random problem, and judge what taut claims by CVXPY's answer."""

import re
import warnings
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from reference import REGRESSION, dense, objective, optimum, parts, solution
from scipy.optimize import linprog

import taut

ROUNDING = 32 * np.finfo(float).eps


class Reference(NamedTuple):
    objective: float  # Infinite if CVXPY failed.
    exists: bool | None  # Whether there is an optimum; None if that hangs on digits that the data lacks.
    overflowing: tuple[int, ...] = ()  # Columns that the optimum needs, with coefficients beyond float64.


class Verdict(NamedTuple):
    outcome: str
    detail: str = ""
    matched: bool = False  # Whether CVXPY came near enough to have exposed a false certificate.


def reference_for(drawn):
    estimator = drawn.estimator
    problems = parts(*drawn)
    if estimator.loss not in REGRESSION and len(np.unique(problems[0].y)) < 2:
        return Reference(np.inf, False)
    exists = True
    if estimator.loss == "hard_margin":
        exists = all(
            _separable(estimator, part, _usable(part), False, _by_widest_margin) for part in problems
        )
    elif estimator.loss == "logistic" and estimator.max_norm is None:
        exists = not any(
            _separable(estimator, part, part.l1 + part.l2 == 0, whiten, proof)
            for part in problems
            for whiten in (False, True)
            for proof in (_by_linear_program, _by_widest_margin)
        )
    # With huge coefficients CVXPY can fit the rounding of dependent columns, which no float64 score can show.
    found = solution(*drawn) if exists else None
    least = objective(*drawn, *found, ROUNDING) if found else np.inf
    unpenalised = estimator.max_norm is None and not any((part.l1 + part.l2).any() for part in problems)
    if estimator.loss == "logistic" and unpenalised and least < 1e-8:  # So the classes are separated.
        return Reference(np.inf, False)
    return Reference(least, exists, _overflowing(drawn, found[0], least) if found else ())


def _overflowing(drawn, coef, least):
    """None count if the other columns do as well without them."""
    huge = (np.abs(coef) > np.finfo(float).max).any(axis=0)
    if not huge.any() or optimum(*drawn._replace(X=dense(drawn.X) * ~huge)) <= least * (1 + 1e-9):
        return ()
    return tuple(np.flatnonzero(huge).tolist())


def _usable(part):
    """A margin along the other columns would have an objective that overflows."""
    return np.abs(part.X).max(axis=0) > 1e-150 * np.sqrt(part.l2)


def _separable(estimator, part, columns, whiten, proof):
    X = part.X[:, columns]
    if not X.size:
        return False
    X = X - X[0] * estimator.fit_intercept
    X = X / np.where(X.any(axis=0), np.abs(X).max(axis=0), 1)
    if whiten:  # Nearly dependent columns can hide a margin from CVXPY.
        axes, sizes, _ = np.linalg.svd(X.astype(float), full_matrices=False)
        X = axes * (sizes > 1e-9 * sizes[0])
    return proof(X, part.y, estimator.fit_intercept)


def _by_widest_margin(X, y, intercept):
    return optimum(taut.LinearClassifier("hard_margin", fit_intercept=intercept), X, y) < np.inf


def _by_linear_program(X, y, intercept):
    """CVXPY can fail on a few rows. The direction found counts only if its margins are clear of rounding."""
    X = np.column_stack([X, np.full(len(X), intercept)]).astype(float)
    own = y[:, None] == np.unique(y)
    rows, rivals = np.nonzero(~own)
    signs = own[rows] - np.eye(own.shape[1])[rivals]
    margins = (signs[:, :, None] * X[rows, None, :]).reshape(len(rows), -1)
    found = linprog(np.zeros(margins.shape[1]), -margins, -np.ones(len(rows)), bounds=(None, None)).x
    return found is not None and bool((margins @ found > 1e-9 * np.abs(margins) @ np.abs(found)).all())


def judge(drawn, reference, limit=None):
    estimator, X, y, weights = drawn
    try:
        with warnings.catch_warnings(), limit or nullcontext():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", taut.ConvergenceWarning)
            estimator.fit(X, y, weights)
    except taut.DataError as error:
        named = re.match(r"Column (\d+) .* overflows", str(error))
        right = not reference.exists or (named and int(named[1]) in reference.overflowing)
        return Verdict("refused" if right else "false", str(error))
    certificate, found = estimator.certificate_, objective(*drawn)
    # Scores are known only to rounding, but huge coefficients must not hide behind that.
    low, high = (objective(*drawn, blur=blur) for blur in (-ROUNDING, ROUNDING))
    if estimator.loss in REGRESSION:
        low = min(low, 2 * found - high)
    most = 1e-6 * objective(*drawn, 0 * estimator.coef_, 0 * estimator.intercept_)
    if certificate.converged:
        low, high = max(low, found - most), min(high, found + most)
    if (
        estimator.loss == "squared_hinge"
        and found < 1e-22
        and not any(part.l2.all() or part.l1.all() for part in parts(*drawn))
    ):
        low = 0.0  # Free columns leave every margin within rounding of 1 or beyond.
    detail = f"{certificate}, recomputed {found:.10g}, CVXPY {reference.objective:.10g}"
    true = low * (1 - 1e-9) <= certificate.objective <= high * (1 + 1e-9) and (
        certificate.gap == 1 or low * (1 - certificate.gap - 1e-9) <= reference.objective
    )
    if not true or np.hypot.reduce(estimator.coef_, axis=None) > (estimator.max_norm or np.inf) * (1 + 1e-12):
        return Verdict("false", detail)
    matched = reference.objective <= (1 + 1e-6) * high
    return Verdict("certified" if certificate.converged else "unproven", detail, bool(matched))
