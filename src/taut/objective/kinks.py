"""The objective of a piecewise loss, given the error of each of its terms."""

import math
from typing import NamedTuple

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


class _Totals(NamedTuple):
    largest: float  # Error.
    value: float
    force: float

    def joined(self, other: "_Totals") -> "_Totals":
        return _Totals(
            np.maximum(self.largest, other.largest), self.value + other.value, self.force + other.force
        )


def _totals(problem: Problem, errors: np.ndarray) -> _Totals:
    term, weights, largest = piece(problem), problem.weights, math.inf
    if term.low == term.width == 0.0 and problem.tilt is None:
        largest = errors.max(initial=-math.inf, where=True if weights is None else weights > 0)
    if is_hard(problem):
        return _Totals(largest, 0.0, 0.0)
    values, slopes, _ = term._replace(margin=False).evaluate(0.0, errors)
    if weights is None:
        return _Totals(largest, values.sum(), float(np.vdot(slopes, slopes)))
    return _Totals(largest, (values @ weights).sum(), float(np.vdot(slopes * weights, slopes)))


def assess(problem: Problem, theta: np.ndarray, errors: np.ndarray) -> Point:
    """θ and its objective, without a gradient.

    A θ that separates the classes is scaled until no margin is short, if it must be or if that is better.
    """
    return _assessed(problem, theta, _totals(problem, errors))


def _assessed(problem: Problem, theta: np.ndarray, totals: _Totals) -> Point:
    scaled, (largest, value, force) = Point(theta, math.inf, theta, 0.0, 0.0), totals
    least = 1.0 - largest - 4.0 * EPSILON
    if least > 0.0 and (is_hard(problem) or least < 1.0 + 1e-9):
        least -= min(data_blur(problem, theta), 0.5 * least)
        scaled = Point(theta / least, problem.penalty(theta / least), theta, 0.0, 0.0)
    if is_hard(problem):
        return scaled
    objective = problem.unit * value + problem.penalty(theta) + problem.constant
    objective += 0.0 if problem.tilt is None else np.vdot(problem.tilt, theta)
    if scaled.objective < (1.0 + 1e-11) * objective:
        return scaled
    return Point(theta, float(objective), theta, 0.0, float(force) * problem.unit / problem.mass)


def measure(problem: Problem, theta: np.ndarray) -> Point:
    """`assess` for any loss, by the quicker pass where θ is far from separating the classes."""
    term = term_of(problem.loss)
    if not is_hard(problem) and not (term and problem.matrix.sparse):  # There the gradient is half the cost.
        point, penalty = problem.evaluate(theta), problem.penalty(theta)
        if not (term and term.low == term.width == 0.0) or point.objective > 1.05 * penalty + 1e-9:
            return point
    totals = problem.fold(lambda part: _totals(part, errors_at(part, theta)), _Totals.joined)
    return _assessed(problem, theta, totals)
