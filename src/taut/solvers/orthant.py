"""Steps under an L1 penalty that need only gradients: L-BFGS on the coefficients that keep their signs.

Where a Hessian would be too large they replace coordinate descent, if rows are dense or in partitions.
"""

from collections import deque

import numpy as np

from taut.objective.bounds import imbalance
from taut.objective.problem import Point, Problem
from taut.solvers.hessian import curvature_at
from taut.solvers.metrics import Diagonal
from taut.solvers.secants import Secants


class Orthant:
    def __init__(self, problem: Problem, point: Point) -> None:
        self._problem = problem
        self._points: deque[Point] = deque(maxlen=11)
        self._metric = Diagonal.of(problem, curvature_at(problem, point), 1e-3 * problem.loss.stiffness)

    def target(self, point: Point) -> np.ndarray:
        """A θ, in the direction of which the objective falls."""
        problem, theta, points = self._problem, point.theta, self._points
        if not points or points[-1] is not point:
            points.append(point)
        slope = imbalance(problem, theta, point.gradient)
        moving, secants = (theta != 0.0) | (slope != 0.0), Secants(theta.size, len(points))
        for before, after in zip(points, list(points)[1:], strict=False):
            secants.add((after.theta - before.theta) * moving, (after.gradient - before.gradient) * moving)
        step = -secants.solve(slope, lambda gradient: self._metric.divide(gradient) * moving, True)
        signs = np.sign(np.where(theta == 0.0, -slope, theta)) * (problem.l1 != 0.0)
        for _ in range(30):  # A short enough step takes no coefficient across zero, and so must descend.
            target = np.where((theta + step) * signs < 0.0, 0.0, theta + step)
            if np.vdot(slope, target - theta) < 0.0:
                break
            step *= 0.3
        if (
            problem.loss.joint
        ):  # Moving all classes together costs no loss, and the penalty is least at a median.
            ordered, count = np.sort(target, axis=0), len(target)
            target -= np.clip(0.0, ordered[(count - 1) // 2], ordered[count // 2]) * (
                (problem.l2 == 0.0) & ~problem.free
            )
        return target
