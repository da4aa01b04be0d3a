"""The linear algebra of the interior point method: its terms, and its Newton systems."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from taut.matrix import Block
from taut.objective.kinks import piece
from taut.objective.problem import Problem
from taut.solvers.hessian import coupled_gram, output_grams
from taut.solvers.metrics import Factor, Gram
from taut.solvers.span import Span, span_of, upper_factor

# Above this many numbers, a Newton system that Cholesky cannot factorise is damped and not given to QR.
_QR_ENTRIES = 1 << 23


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
        weight = problem.mass / max(extra, 1)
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


class Systems:
    """Factorises the Newton system, given each term's curvature."""

    def __init__(self, terms: Terms) -> None:
        self.terms, self.problem = terms, terms.problem
        self.span: Span | None = None
        self.first_diagonal: Any = None

    def solver(self, curvatures: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        problem, terms, first = self.problem, self.terms, self.first_diagonal is None
        stiffness = float(terms.of_rows(curvatures).mean()) if first else 0.0
        if self.first_diagonal is None:
            self.first_diagonal = (
                stiffness * problem.mass * np.where(problem.scales > 0.0, problem.scales, 1.0) ** 2
            )
        # A trace of curvature keeps θ from wandering where nothing holds it.
        trace = 1e-15 * self.first_diagonal * problem.has_free_features
        ridge = np.tile(np.where(problem.free, trace, problem.l2), (problem.outputs, 1))
        ridge[:, terms.penalised] += terms.of_columns(curvatures * terms.weights) * terms.scales**2
        metric = self._gram(terms.of_rows(curvatures), ridge)
        if first and problem.l1 is None and metric.factors[0].rcond < 1e-7:
            self.span = span_of(problem, stiffness)
            metric = self._gram(terms.of_rows(curvatures), ridge)
        if metric.factors[0].rcond < 1e-13 and (terms.count + ridge.size) * ridge.size <= _QR_ENTRIES:
            metric.factors = [self._factor_by_qr(terms.of_rows(curvatures * terms.weights), ridge)]
        if not problem.loss.joint:
            return metric.solve
        loose = 1.0 if problem.l1 is None else problem.l1 == 0.0
        return lambda gradient: (step := metric.solve(gradient)) - loose * step.mean(axis=0)

    def _gram(self, curvatures: np.ndarray, ridge: np.ndarray) -> Gram:
        problem, joint = self.problem, self.problem.loss.joint
        by_output = self.terms.loss.from_terms(problem.targets, curvatures, 1.0) if joint else curvatures

        def curvature(part: Problem, block: Block) -> tuple[None, np.ndarray]:
            return None, by_output[:, block.rows]

        grams = (coupled_gram if joint else output_grams)(
            problem, curvature, basis=self.span and self.span.basis
        )
        return Gram(grams, problem, self.span, least_rcond=1e-13, ridge=ridge)

    def _factor_by_qr(self, curvatures: np.ndarray, ridge: np.ndarray) -> Factor:
        """Near the optimum curvatures span more orders of magnitude than their Gram matrix can hold."""
        problem, (count, n_rows) = self.problem, self.terms.shape
        basis = np.eye(problem.matrix.width) if self.span is None else self.span.basis
        design = problem.matrix.block(slice(0, n_rows)).design() @ basis
        parts = [np.diag(np.sqrt(ridge).ravel())]
        if self.span is not None:
            trace = 3e-8 * problem.has_free_features
            held = np.vstack([np.sqrt(problem.l2)[:, None] * basis, trace * np.eye(basis.shape[1])])
            parts = [np.kron(np.eye(problem.outputs), held)]
        if (
            problem.loss.joint
        ):  # Any curvature will serve for moving all classes together, which steps never do.
            gauge = np.sqrt(self.first_diagonal * (1.0 if problem.l1 is None else problem.l1 == 0.0))
            parts.append(
                np.tile(np.diag(gauge) if self.span is None else np.eye(basis.shape[1]), problem.outputs)
            )
        for chosen in np.eye(count):
            by_output = self.terms.loss.from_terms(problem.targets, chosen[:, None] * np.sqrt(curvatures))
            parts.append((by_output.T[:, :, None] * design[:, None]).reshape(n_rows, -1))
        rows = np.vstack(parts)
        upper = upper_factor(rows[np.argsort(-np.abs(rows).max(axis=1))])
        return Factor(upper.T, np.ones(len(upper)), 1.0)
