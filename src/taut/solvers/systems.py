"""The interior point method's Newton systems, with an unknown for each coefficient or for each row.

Both find changes in the multipliers and in θ that satisfy

    du / curvatures − change(step) = strain,        pull(du) + l2·step = −residual.

Each meets one of these to rounding however its factor errs, and refines the other.
"""

import math
from typing import Any

import numpy as np

from taut.matrix import Block
from taut.objective.problem import Problem
from taut.solvers.barrier import Terms
from taut.solvers.factor import Factor
from taut.solvers.hessian import coupled_gram, output_grams
from taut.solvers.metrics import Gram
from taut.solvers.row_system import RowSystem, has_few_free_columns
from taut.solvers.span import Span, span_of, upper_factor

LARGEST_ORDER = 10_000
# Above this many numbers, a Newton system that Cholesky cannot factorise is damped and not given to QR.
_QR_ENTRIES = 1 << 23
_LEAST_SINGLE_RCOND, _LEAST_RCOND = 2e-7, 1e-13
# Below this order Python is most of the cost, so the steadiest arithmetic is as quick as any.
_SMALL_ORDER = 200

Move = tuple[np.ndarray, np.ndarray]  # du and step.


def suits_rows(problem: Problem, width: int) -> bool:
    """Whether the system on `width` of the columns is better solved with an unknown for each row."""
    most = width if problem.l1 is not None else 1.7 * width  # Without L1, a step needs no products.
    fewer = width > _SMALL_ORDER and problem.live_rows <= min(most, LARGEST_ORDER)
    return fewer and problem.outputs == 1 and has_few_free_columns(problem)


def system_cost(problem: Problem, width: int) -> float:
    """Rough nanoseconds to build and factorise one system on `width` of the columns."""
    matrix, order = (
        problem.matrix,
        problem.live_rows if suits_rows(problem, width) else width * problem.outputs,
    )
    if order > LARGEST_ORDER:
        return math.inf
    products = matrix.n_rows * width * problem.outputs * min(matrix.n_rows, width) / 60
    return order**2 * (order / 180 + 10) + min(products, matrix.gram_cost() if matrix.sparse else math.inf)


def first_systems(terms: Terms, curvatures: np.ndarray, careful: bool) -> "Systems":
    """Prepared for a first step. Rows' products lose the small columns beside far larger ones."""
    problem, width = terms.problem, terms.problem.matrix.width
    only_rows = width > LARGEST_ORDER
    if suits_rows(problem, width) and (only_rows or not careful):
        (by_rows := ByRows(terms)).prepare(curvatures)
        if only_rows or by_rows.system.is_sound():
            return by_rows
    (systems := ByCoefficients(terms)).prepare(curvatures)
    return systems


class Systems:
    """`prepare` takes each term's curvature, and `solve` may then be called many times."""

    def __init__(self, terms: Terms) -> None:
        self.terms, self.problem = terms, terms.problem

    def prepare(self, curvatures: np.ndarray) -> None:
        raise NotImplementedError

    def solve(self, strain: Any, residual: Any, guess: Move | None = None) -> Move:
        raise NotImplementedError

    def _ridge(self, curvatures: np.ndarray, of_free: Any) -> np.ndarray:
        """The penalty's curvature in each coefficient."""
        problem, terms = self.problem, self.terms
        ridge = np.tile(np.where(problem.free, of_free, problem.l2), (problem.outputs, 1))
        ridge[:, terms.penalised] += terms.of_columns(curvatures) * (terms.column_weight * terms.scales**2)
        return ridge


class ByRows(Systems):
    """Under an L2 penalty alone the rows' products never change, so a step costs only a factorisation."""

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms)
        self.system, self._weights = RowSystem(self.problem), terms.of_rows(terms.weights)
        if self.problem.l1 is None:
            self.system.set_leeway(1.0 / self.problem.l2)

    def prepare(self, curvatures: np.ndarray) -> None:
        if self.problem.l1 is not None:
            self.system.set_leeway(1.0 / self._ridge(curvatures, np.inf)[0])
        self.system.set_give(1.0 / (self.terms.of_rows(curvatures) * self._weights)[0])
        self._curvatures = curvatures

    def solve(self, strain: Any, residual: Any, guess: Move | None = None) -> Move:
        problem, terms = self.problem, self.terms
        if guess is not None:
            du, step = guess
            more = self.solve(
                strain + terms.change(step) - du / self._curvatures,
                residual + terms.pull(du) + problem.l2 * step,
            )
            return du + more[0], step + more[1]
        du, excess = self._curvatures * strain, problem.zeros() + residual
        excess[:, terms.penalised] += terms.of_columns(du) * (terms.column_weight * terms.scales)
        wanted = terms.loss.from_terms(problem.targets, terms.of_rows(strain))
        forces, step = self.system.solve(wanted, excess)
        terms.of_rows(du)[:] = terms.loss.to_terms(problem.targets, forces) / self._weights
        terms.of_columns(du)[:] += (
            terms.of_columns(self._curvatures) * step[:, terms.penalised] * terms.scales
        )
        return du, step


class ByCoefficients(Systems):
    def __init__(self, terms: Terms) -> None:
        super().__init__(terms)
        self.span: Span | None = None
        self.first_diagonal: Any = None
        # Early systems are well conditioned, and float32 then serves at half the cost.
        self._single = self.problem.outputs * self.problem.matrix.width > 2 * _SMALL_ORDER

    def prepare(self, curvatures: np.ndarray) -> None:
        problem, terms, first = self.problem, self.terms, self.first_diagonal is None
        self._curvatures = curvatures
        stiffness = float(terms.of_rows(curvatures).mean()) if first else 0.0
        if self.first_diagonal is None:
            self.first_diagonal = (
                stiffness * problem.mass * np.where(problem.scales > 0.0, problem.scales, 1.0) ** 2
            )
        # A trace of curvature keeps θ from wandering where nothing holds it.
        ridge = self._ridge(curvatures, 1e-15 * self.first_diagonal * problem.has_free_features)
        self._metric: Any = None  # Freed before the next is built.
        if self._single:
            self._metric = self._gram(terms.of_rows(curvatures), ridge)
            rcond = self._metric.factors[0].rcond
            self._single = rcond > 3.0 * _LEAST_SINGLE_RCOND
            if rcond >= _LEAST_SINGLE_RCOND:
                return
        metric = self._gram(terms.of_rows(curvatures), ridge)
        if first and problem.l1 is None and metric.factors[0].rcond < 1e-7:
            self.span = span_of(problem, stiffness)
            metric = self._gram(terms.of_rows(curvatures), ridge)
        if metric.factors[0].rcond < _LEAST_RCOND and (terms.count + ridge.size) * ridge.size <= _QR_ENTRIES:
            metric.factors = [self._factor_by_qr(terms.of_rows(curvatures * terms.weights), ridge)]
        self._metric = metric

    def solve(self, strain: Any, residual: Any, guess: Move | None = None) -> Move:
        problem, terms = self.problem, self.terms
        du, step = guess or (self._curvatures * strain, 0.0)
        correction = -self._metric.solve(residual + terms.pull(du) + problem.l2 * step)
        if problem.loss.joint:
            correction -= (1.0 if problem.l1 is None else problem.l1 == 0.0) * correction.mean(axis=0)
        return du + self._curvatures * terms.change(correction), step + correction

    def _gram(self, curvatures: np.ndarray, ridge: np.ndarray) -> Gram:
        problem, joint, single = self.problem, self.problem.loss.joint, self._single
        by_output = self.terms.loss.from_terms(problem.targets, curvatures, 1.0) if joint else curvatures

        def curvature(part: Problem, block: Block) -> tuple[None, np.ndarray]:
            return None, by_output[:, block.rows]

        grams = (coupled_gram if joint else output_grams)(
            problem, curvature, single=single, basis=self.span and self.span.basis
        )
        least = _LEAST_SINGLE_RCOND if single else _LEAST_RCOND
        return Gram(grams, problem, self.span, least_rcond=least, ridge=ridge, single=single)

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
