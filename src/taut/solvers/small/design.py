"""A small problem as plain arrays, and the proof of an answer to it."""

import numpy as np

from taut.objective.bounds import CANCELLED, EPSILON, Plane, lower_bound
from taut.objective.problem import Problem
from taut.solvers.effort import Effort, Solution
from taut.solvers.factor import Factor

LARGEST_ORDER = 150
_GAP = 1e-12
_LEAST_RCOND = 1e-8
# The share of an L1 weight by which rounding may make a slope exceed it.
_L1_NOISE = 1e-9


class Design:
    """`columns` is Aᵀ, and `weights` include the unit. The penalties are those of θ flattened."""

    def __init__(self, problem: Problem, effort: Effort, tol: float = 0.0) -> None:
        matrix, outputs = problem.matrix, problem.outputs
        self.problem, self.effort, self._gap = problem, effort, max(tol, _GAP)
        self.block = matrix.block(slice(0, matrix.n_rows))
        self.columns = self.block.design().T
        self.targets = problem.targets if outputs > 1 else problem.targets.astype(np.float64)
        self.weights = np.empty(matrix.n_rows)
        self.weights[:] = problem.unit if problem.weights is None else problem.unit * problem.weights
        self.l2, self.l1 = problem.l2, problem.l1
        if outputs > 1:
            self.l2 = np.concatenate([self.l2] * outputs)
            self.l1 = None if self.l1 is None else np.concatenate([self.l1] * outputs)

    def is_determined(self) -> bool:
        """A slope at the level of rounding proves little if unpenalised columns are nearly dependent."""
        if not self.problem.has_free_features:
            return True
        free = self.columns[self.problem.free]
        if len(free) > len(self.weights):
            return False
        return Factor.of((free * self.weights).dot(free.T), _LEAST_RCOND).rcond >= _LEAST_RCOND

    def proven(
        self, theta: np.ndarray, objective: float, height: float, multipliers: np.ndarray
    ) -> Solution | None:
        """θ, if the plane of these multipliers, which has this height there, shows it to be optimal."""
        problem, pulls = self.problem, multipliers * self.weights
        terms = np.abs(pulls).dot(np.abs(self.columns.T))
        slope = pulls.dot(self.columns.T)
        if problem.tilt is not None:
            height += problem.constant + float(np.vdot(problem.tilt, theta))
            slope, terms = slope + problem.tilt, terms + np.abs(problem.tilt)
        noise = terms * (CANCELLED * problem.free)
        if problem.l1 is not None:
            noise += _L1_NOISE * problem.l1
        lower = lower_bound(problem, Plane(theta, height, slope, noise))
        lower = min(lower, objective) - EPSILON * (64.0 * objective + float(np.vdot(np.abs(theta), terms)))
        return Solution(theta, objective, lower) if objective - lower < self._gap * objective else None
