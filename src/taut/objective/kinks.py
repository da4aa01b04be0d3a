"""The objective of a piecewise loss, given the error of each of its terms."""

import math

import numpy as np

from taut.objective.bounds import fits_exactly, rounding_allowance
from taut.objective.losses import Piecewise, term_of
from taut.objective.problem import Point, Problem


def piece(problem: Problem) -> Piecewise:
    term = term_of(problem.loss)
    assert term is not None
    return term


def is_hard(problem: Problem) -> bool:
    """Whether the terms are constraints, with no limit on their multipliers."""
    term = term_of(problem.loss)
    return term is not None and term.width == 0.0 and term.high == math.inf


def errors_at(problem: Problem, theta: np.ndarray) -> np.ndarray:
    """Terms × rows."""
    return problem.loss.errors(problem.targets, problem.matrix.scores(theta))  # type: ignore[attr-defined]


def assess(problem: Problem, theta: np.ndarray, errors: np.ndarray) -> Point:
    """θ and its objective, without a gradient. Under a hard margin θ is scaled until its least margin is 1."""
    if is_hard(problem):
        least = 1.0 - errors.max(
            initial=-math.inf, where=True if problem.weights is None else problem.weights > 0
        )
        theta = theta / least if least > 0.0 else theta
        return Point(theta, problem.penalty(theta) if least > 0.0 else math.inf, theta, 0.0, 0.0)
    values, slopes, _ = piece(problem)._replace(margin=False).evaluate(0.0, errors)
    if problem.weights is None:
        value, force = values.sum(), np.vdot(slopes, slopes)
    else:
        value, force = (values @ problem.weights).sum(), np.vdot(slopes * problem.weights, slopes)
    objective = problem.unit * value + problem.penalty(theta) + problem.constant
    objective += 0.0 if problem.tilt is None else np.vdot(problem.tilt, theta)
    return Point(theta, float(objective), theta, 0.0, float(force) * problem.unit / problem.mass)


def allowing_for_rounding(problem: Problem, point: Point, lower: float) -> float:
    """The lower bound to report beside a point's objective."""
    if not math.isfinite(point.objective):
        return 0.0
    if fits_exactly(problem, point):
        return point.objective
    return max(min(lower, point.objective) - rounding_allowance(problem, point), 0.0)
