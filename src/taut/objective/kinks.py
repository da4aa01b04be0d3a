"""The objective of a piecewise loss, given the error of each of its terms."""

import math

import numpy as np

from taut.objective.bounds import EPSILON, data_blur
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
    """θ and its objective, without a gradient.

    A θ that separates the classes is scaled until no margin is short, if it must be or if that is better.
    """
    term, scaled = piece(problem), Point(theta, math.inf, theta, 0.0, 0.0)
    if term.low == term.width == 0.0 and problem.tilt is None:
        least = 1.0 - errors.max(
            initial=-math.inf, where=True if problem.weights is None else problem.weights > 0
        )
        least -= 4.0 * EPSILON
        if least > 0.0 and (is_hard(problem) or least < 1.0 + 1e-9):
            least -= min(data_blur(problem, theta), 0.5 * least)
            scaled = Point(theta / least, problem.penalty(theta / least), theta, 0.0, 0.0)
        if is_hard(problem):
            return scaled
    values, slopes, _ = term._replace(margin=False).evaluate(0.0, errors)
    if problem.weights is None:
        value, force = values.sum(), np.vdot(slopes, slopes)
    else:
        value, force = (values @ problem.weights).sum(), np.vdot(slopes * problem.weights, slopes)
    objective = problem.unit * value + problem.penalty(theta) + problem.constant
    objective += 0.0 if problem.tilt is None else np.vdot(problem.tilt, theta)
    if scaled.objective < (1.0 + 1e-11) * objective:
        return scaled
    return Point(theta, float(objective), theta, 0.0, float(force) * problem.unit / problem.mass)


def measure(problem: Problem, theta: np.ndarray) -> Point:
    """`assess` for any loss, by the quicker pass where θ is far from separating the classes."""
    term = term_of(problem.loss)
    if not is_hard(problem) and not (term and problem.matrix.sparse):  # There the gradient is half the cost.
        point = problem.evaluate(theta)
        if not (term and term.low == term.width == 0.0) or point.objective - problem.penalty(theta) > 1e-9:
            return point
    return assess(problem, theta, errors_at(problem, theta))
