"""What the training rows of a support vector machine say about it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from taut.matrix.parallel import spread
from taut.objective.kinks import errors_at
from taut.objective.problem import Problem
from taut.solvers.effort import Solution
from taut.training.fit import Fit

_BESIDE = 1e-9  # Of the margin: further than rounding leaves a row from its kink.


@dataclass(frozen=True)
class Support:
    """`dual_coef` has a row for each row of the coefficients, and a column for each of `rows`."""

    rows: np.ndarray
    vectors: Any
    dual_coef: np.ndarray
    slack: np.ndarray


def settle_margins(fit: Fit) -> Support | None:
    """Centre each hinge's intercept, in place, and find the support vectors. Under "ovo" there are none."""
    parts = fit.task.parts()

    def settle(index: int) -> tuple[np.ndarray, np.ndarray] | None:
        problem, solution = parts[index](fit.alpha), fit.solutions[index]
        errors = errors_at(problem, solution.theta) if solution.errors is None else solution.errors
        if fit.task.settings.loss == "hinge" and problem.matrix.intercept and problem.outputs == 1:
            fit.solutions[index], errors = _at_midpoint(problem, solution, errors)
        if fit.task.multiclass == "ovo":
            return None
        return _dual_coefficients(problem, solution, errors, fit), np.maximum(errors, 0.0).sum(axis=0)

    found = spread(settle, range(len(parts)))
    if fit.task.multiclass == "ovo":
        return None
    duals, slacks = zip(*found, strict=True)
    dual = np.concatenate(duals)
    rows = np.flatnonzero(dual.any(axis=0))
    matrix, X = fit.task.matrix, fit.task.X
    vectors = X[rows] if matrix.sparse or not matrix.compiled else matrix.take(rows).values  # type: ignore[attr-defined]
    return Support(
        rows, vectors, dual.take(rows, axis=1), slacks[0] if len(slacks) == 1 else np.column_stack(slacks)
    )


def _at_midpoint(problem: Problem, solution: Solution, errors: np.ndarray) -> tuple[Solution, np.ndarray]:
    """Each kink that the intercept passes adds its row's weight to the slope, which may then be zero."""
    y, weights = problem.targets[0], problem.weights
    kinks = errors[0] * y
    # A solver may stop at either end of that stretch, so look on both sides.
    for side in (-_BESIDE, _BESIDE):
        passed = kinks < side
        pulls = np.subtract(passed, y > 0.0, dtype=np.int8)
        if abs(pulls.sum(dtype=np.int64) if weights is None else pulls @ weights) * problem.unit <= 1e-13:
            break
    else:
        return solution, errors
    live = True if weights is None else weights > 0.0
    move = 0.5 * (
        kinks.max(initial=-np.inf, where=passed & live) + kinks.min(initial=np.inf, where=~passed & live)
    )
    if not np.isfinite(move):
        return solution, errors
    theta = solution.theta.copy()
    theta[0, -1] += move
    return replace(solution, theta=theta), errors - move * y


def _dual_coefficients(problem: Problem, solution: Solution, errors: np.ndarray, fit: Fit) -> np.ndarray:
    """Scaled so that, under a plain L2 penalty, the coefficients are these times the rows."""
    assert solution.multipliers is not None
    loss, y = problem.loss, problem.targets
    sizes = np.abs(solution.multipliers)
    if loss.joint:
        sizes = loss.to_terms(y, np.maximum(solution.multipliers, 0.0))  # type: ignore[attr-defined]
    # An interior point leaves a trace on every row. It is real only where it exceeds the room to the margin.
    sizes *= sizes > -errors * sizes.max()
    hard = fit.task.settings.loss == "hard_margin"
    scale = 1.0 if hard or fit.alpha is None else problem.unit / (fit.alpha or 1.0)
    sizes *= -scale if problem.weights is None else -scale * problem.weights
    return loss.from_terms(y, sizes)  # type: ignore[attr-defined]
