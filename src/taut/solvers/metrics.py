"""Approximate inverse Hessians, from a diagonal to the exact one, and the choice of the best affordable."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from taut.matrix import Block
from taut.matrix.parallel import spread
from taut.objective.problem import Problem
from taut.solvers.absorbed import Absorbed, absorbing_cost, may_absorb
from taut.solvers.factor import Factor
from taut.solvers.hessian import Curvature, coupled_gram, output_grams
from taut.solvers.span import Span, span_of

# The most numbers that a Hessian may hold.
LARGEST_HESSIAN = 6000**2
# The least reciprocal condition numbers at which rounding leaves a Gram matrix right to a few per cent.
SINGLE_RCOND, _DOUBLE_RCOND = 1e-5, 1e-12
# Down to this one a float32 matrix, if it proves nothing, still points the way.
_STEERING_RCOND = 3e-7
# Nanoseconds that Python spends on a pass, however small.
OVERHEAD = 30_000.0


@dataclass
class Diagonal:
    """The Hessian's diagonal once the columns are centred, with a full block for any crowded columns."""

    squares: np.ndarray
    centres: np.ndarray | None
    blocks: np.ndarray | None  # For each output.
    problem: Problem
    exact = trusted = steers = False
    share = 0.0
    span = None

    def __post_init__(self) -> None:
        l2, crowded = self.problem.l2, self.problem.matrix.crowded
        self._inverse = np.where(self.squares + l2 > 0.0, 1.0 / (self.squares + l2), 0.0)
        self._factors = []
        if self.blocks is not None and crowded is not None:
            self._crowded = crowded
            self._factors = [Factor.of(block + np.diag(l2[crowded]), 1e-10) for block in self.blocks]

    @classmethod
    def of(cls, problem: Problem, curvature: Curvature, floor: float, with_blocks: bool = True) -> "Diagonal":
        matrix, centres = problem.matrix, None
        # Steps that treat all features alike stay in the span of the rows, and so end at the least norm.
        alike = problem.quadratic and not problem.l2.any()
        crowded = matrix.crowded if with_blocks and not alike and problem.outputs <= 30 else None

        def task(part: Problem, block: Block) -> tuple:
            weights = (curvature(part, block)[1] + floor) * part.row_weights(block)
            grams = []
            if crowded is not None:
                narrow = part.matrix.take(np.arange(block.rows.start, block.rows.stop)).take_columns(crowded)
                grams = [narrow.block(slice(0, block.n_rows)).gram(row) for row in weights]
            return block.squares(weights), block.pull(weights), np.array(grams)

        squares, sums, blocks = problem.reduce(task, matrix.block_rows(4 * problem.outputs))
        if matrix.intercept:
            centres = sums / sums[:, -1:]
            centres[:, -1] = 0.0
            squares = np.maximum(squares - centres * sums, 1e-8 * squares)
            if crowded is not None:
                blocks = blocks[:, :-1, :-1] - blocks[:, :-1, -1:] * centres[:, None, crowded]
        if alike:
            squares[:, : matrix.n_columns] = squares[:, : matrix.n_columns].mean()
        return cls(squares, centres, None if crowded is None else blocks, problem)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        step = self.divide(gradient)
        return step - step.mean(axis=0) if self.problem.loss.joint else step

    def divide(self, gradient: np.ndarray) -> np.ndarray:
        """`solve`, with the classes free to move together."""
        centred = gradient if self.centres is None else gradient - self.centres * gradient[:, -1:]
        step = centred * self._inverse
        for output, factor in enumerate(self._factors):
            outputs = slice(None) if len(self._factors) == 1 else slice(output, output + 1)
            step[outputs, self._crowded] = factor.solve(centred[outputs, self._crowded])
        if self.centres is not None:
            step[:, -1] -= (self.centres * step).sum(axis=1)
        return step

    def adapted(self, problem: Problem, weight: float = 1.0) -> "Diagonal":
        blocks = self.blocks if self.blocks is not None and problem.matrix is self.problem.matrix else None
        return Diagonal(
            weight * self.squares, self.centres, None if blocks is None else weight * blocks, problem
        )


@dataclass
class Gram:
    """The factorised Hessian: one block for each output, one for all alike, or one that couples them."""

    grams: np.ndarray
    problem: Problem
    span: Span | None = None
    share: float = 1.0  # The Hessian is at least this multiple of `grams`, where the curvature is constant.
    least_rcond: float = _DOUBLE_RCOND
    ridge: np.ndarray | None = None  # Curvature of the penalty for each output, if not the problem's L2.
    single: bool = False  # Whether float32 will do for the factors.

    def __post_init__(self) -> None:
        joint = self.problem.loss.joint
        self._coupled = joint and len(self.grams) == 1
        self.exact = self.share == 1.0 and (self._coupled or not joint)
        self.factors = spread(self._factor, list(self.grams))
        self.rcond = min(factor.rcond for factor in self.factors)
        # Whether it needed no damping; and whether, besides, no direction has been blurred by rounding.
        self.steers = self.span is not None or self.rcond >= self.least_rcond
        self.trusted = self.steers and not (self.single and self.rcond < SINGLE_RCOND)

    def _factor(self, gram: np.ndarray) -> Factor:
        problem, span = self.problem, self.span
        copies = problem.outputs if self._coupled else 1
        width = len(gram) // copies
        if span is not None:
            gram = gram + np.kron(np.eye(copies), span.basis.T * problem.l2 @ span.basis)
            # A penalty, however slight, holds its direction, and a floor would drown it.
            added = np.full(len(gram), 1e-14 * problem.has_free_features)
        else:
            added = np.tile(problem.l2, copies) if self.ridge is None else self.ridge.ravel()
        if self._coupled:
            # Moving all classes together costs no loss. Steps never do, so any curvature there will serve.
            gauge = (gram.diagonal() + added).reshape(copies, width).sum(axis=0) / copies**2
            gauge = gauge if problem.l1 is None else gauge * (problem.l1 == 0.0)
            gram, columns = gram.copy(), np.arange(width)
            gram.reshape(copies, width, copies, width)[:, columns, :, columns] += gauge[:, None, None]
        return Factor.of(gram, self.least_rcond, added, single=self.single)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        rows = gradient if self.span is None else gradient @ self.span.basis
        if self._coupled:
            step = self.factors[0].solve(rows.reshape(1, -1)).reshape(rows.shape)
        elif len(self.factors) == 1:
            step = self.factors[0].solve(rows)
        else:
            step = np.vstack(
                [factor.solve(row[None]) for factor, row in zip(self.factors, rows, strict=True)]
            )
            step = step - step.mean(axis=0) if self.problem.loss.joint else step
        return step if self.span is None else step @ self.span.basis.T

    def adapted(self, problem: Problem, weight: float = 1.0) -> "Gram":
        """This curvature for another problem, whose data term has `weight` times as much."""
        return replace(self, grams=weight * self.grams, problem=problem, share=0.0)


Metric = Diagonal | Gram | Absorbed


class Plan(NamedTuple):
    """How to build a metric, and at what cost in nanoseconds."""

    build: Any  # None for the diagonal.
    keep: float  # The share of the rows in a Gram matrix, or in the diagonal's block of crowded columns.
    cost: float


def pass_cost(problem: Problem) -> float:
    matrix, outputs = problem.matrix, problem.outputs
    by_row = (2.0 if problem.fused else 12.0) * outputs
    return OVERHEAD + matrix.pass_cost(outputs) + by_row * matrix.n_rows + 20.0 * outputs * matrix.width


def plan_metric(problem: Problem, budget: float) -> Plan:
    """The best metric that costs no more than `budget`."""
    matrix, outputs = problem.matrix, problem.outputs
    if may_absorb(problem) and (cost := absorbing_cost(matrix)) <= budget and matrix.levels:
        return Plan(Absorbed.of, 1.0, cost)
    count = 1 if problem.quadratic else outputs
    options = [(output_grams, count, matrix.width, count * matrix.gram_cost())]
    if problem.loss.joint:
        size = outputs * matrix.width
        options.insert(0, (coupled_gram, 1, size, matrix.n_rows * size * (size / 150 + 1)))
    for build, blocks, size, gram_cost in options:
        rows_each = 10 if build is coupled_gram else 6  # Fewer for each coefficient would give mostly noise.
        factor_cost = blocks * size**2 * (size / 250 + (8 if size < 150 else 4 if size < 2500 else 20))
        keep = min((budget - factor_cost) / gram_cost, 1.0)
        if blocks * size**2 <= LARGEST_HESSIAN and keep >= min(rows_each * size / problem.live_rows, 1.0):
            keep = 1.0 if keep > 0.5 else keep
            return Plan(build, keep, factor_cost + keep * gram_cost)
    diagonal = 2.0 * pass_cost(problem)
    if matrix.sparse and budget > 2.0 * diagonal and (crowded := matrix.crowded) is not None:
        block = count * min(matrix.gram_cost(), matrix.n_rows * len(crowded) ** 2 / 50)
        if 2.0 * diagonal + block <= budget:
            return Plan(None, 1.0, 2.0 * diagonal + block)
    return Plan(None, 0.0, diagonal)


def build_metric(
    problem: Problem,
    curvature: Curvature,
    plan: Plan,
    stiffness: float,
    earlier: Metric | None,
    rough: bool = False,
    careful: bool = False,
) -> Metric:
    """Follow `plan`, turning to more precision, all rows and at last a QR basis while the result is singular.

    A `rough` metric, for a starting point only, is damped instead. A `careful` one is fit for a proof.
    """
    if plan.build is None:
        return Diagonal.of(problem, curvature, 1e-8 * stiffness, with_blocks=plan.keep > 0.0)
    if plan.build == Absorbed.of:
        return Absorbed.of(problem, curvature, 1e-8 * stiffness * (not problem.quadratic))
    if (span := earlier.span if earlier else None) is None:
        single = plan.build is coupled_gram or not problem.matrix.gram_is_double
        least_single = SINGLE_RCOND if careful or problem.has_free_features else _STEERING_RCOND
        if isinstance(earlier, Gram):  # What was too much for float32 will be again.
            single = single and earlier.rcond >= (least_single if earlier.single else 3.0 * least_single)
        attempts = [(plan.keep, True)] if single and plan.cost > 10 * OVERHEAD else []
        attempts += [(plan.keep, False)] if plan.keep < 1.0 else []
        for keep, single in [*attempts, (1.0, False)]:
            grams = plan.build(problem, curvature, keep, single)
            least = least_single if single else _DOUBLE_RCOND
            metric = Gram(grams, problem, None, 1.0 if keep == 1.0 else 0.0, least, single=single)
            if metric.steers:
                return metric
        if rough:
            return Gram(grams, problem, None, 0.0, 1e-8)
        span = span_of(problem, stiffness)
    return Gram(plan.build(problem, curvature, 1.0, False, span.basis), problem, span, least_rcond=1e-15)
