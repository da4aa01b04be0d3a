"""The terms that the interior point method holds between walls."""

import math
from typing import Any

import numpy as np

from taut.objective.kinks import piece
from taut.objective.problem import Problem


class Terms:
    """The loss's terms and the L1 penalty's, as one vector of errors that is affine in θ."""

    def __init__(self, problem: Problem) -> None:
        self.problem, term = problem, piece(problem)
        loss: Any = problem.loss
        self.loss = loss
        self.shape = (problem.outputs - problem.loss.joint, problem.matrix.n_rows)
        self.count = self.shape[0] * self.shape[1]
        self.penalised = np.flatnonzero(0.0 if problem.l1 is None else problem.l1)
        # In units of the scores, the penalty's errors are like the loss's.
        self.scales = np.where(problem.scales > 0.0, problem.scales, 1.0)[self.penalised]
        extra = problem.outputs * len(self.penalised)
        self.column_weight = weight = problem.mass / max(extra, 1)
        # No multiplier of the loss can pull a column harder than this, so a higher wall would change nothing.
        strongest = 8.0 * problem.outputs * problem.mass if problem.tilt is None else math.inf
        l1 = np.zeros(0) if problem.l1 is None else problem.l1[self.penalised]
        walls = np.tile(np.minimum(l1 / self.scales, strongest), problem.outputs) / weight
        by_row = problem.row_weights(problem.matrix.block(slice(0, self.shape[1])))
        self.weights = np.concatenate([np.tile(by_row, self.shape[0]), np.full(extra, weight)])
        self.low = np.concatenate([np.full(self.count, term.low), -walls])
        self.high = np.concatenate([np.full(self.count, term.high), walls])
        self.widths = (
            np.concatenate([np.full(self.count, term.width), np.zeros(extra)]) if term.width else 0.0
        )
        at_zero = loss.errors(problem.targets, np.zeros((problem.outputs, self.shape[1])))
        self.at_zero = np.concatenate([at_zero.ravel(), np.zeros(extra)])

    def of_rows(self, vector: np.ndarray) -> np.ndarray:
        return vector[: self.count].reshape(self.shape)

    def of_columns(self, vector: np.ndarray) -> np.ndarray:
        return vector[self.count :].reshape(self.problem.outputs, -1)

    def change(self, step: np.ndarray) -> np.ndarray:
        change = self.loss.to_terms(self.problem.targets, self.problem.matrix.scores(step)).ravel()
        return (
            np.concatenate([change, (step[:, self.penalised] * self.scales).ravel()])
            if len(self.scales)
            else change
        )

    def pull(self, multipliers: np.ndarray) -> np.ndarray:
        weighted = multipliers * self.weights
        pulled = self.problem.matrix.pull(self.loss.from_terms(self.problem.targets, self.of_rows(weighted)))
        if len(self.scales):
            pulled[:, self.penalised] += self.of_columns(weighted) * self.scales
        return pulled
