"""One convex problem as every solver sees it, and the pass that evaluates it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from taut.matrix import Block, Matrix
from taut.matrix.base import read_only
from taut.matrix.caching import cached_property
from taut.objective.losses import SQUARED, Loss, Softmax, term_of
from taut.partitions.base import Combine, add

SAMPLE_RATIO = 8
_UNSQUARABLE = 1e-150  # The root mean square of smaller entries is lost to underflow.
_FREAK, _FEW = 100.0, 50
_NO_WEIGHTS = read_only(np.empty(0))

Job = Callable[["Problem"], Any]


class Point(NamedTuple):
    """What one pass learns at θ."""

    theta: np.ndarray
    objective: float
    gradient: np.ndarray  # Of everything but the L1 penalty.
    bend: float  # The loss's mean curvature.
    force: float  # The mean square of its derivative.
    rows: tuple | None = None  # Each row's derivative and curvature, kept when one block holds them all.


@dataclass(eq=False)
class Problem:
    """Minimise unit·Σ sᵢ·loss(yᵢ, θaᵢ) + Σ l2·θ²/2 + Σ l1·|θ| + tilt·θ + constant over θ, outputs × width.

    The aᵢ are the rows of `matrix`, and the penalties have one weight a column. The tilt and the constant
    stand in for rows that were replaced by their tangents.
    """

    scattered: ClassVar[bool] = False

    matrix: Matrix
    loss: Loss
    targets: np.ndarray
    weights: np.ndarray | None
    unit: float
    outputs: int
    l2: np.ndarray
    l1: np.ndarray | None = None
    tilt: np.ndarray | None = None
    constant: float = 0.0

    def fold(self, job: Job, combine: Combine = add) -> Any:
        """Give `job` the rows as problems in memory, and combine its results.

        It may run on another machine, so it must not refer to this problem. Its argument has no penalty.
        """
        return job(self)

    def reduce(self, task: Callable[["Problem", Block], tuple], block_rows: int) -> tuple:
        """`fold`, a block at a time."""
        return self.fold(lambda part: part.matrix.reduce(lambda block: task(part, block), block_rows))

    def zeros(self) -> np.ndarray:
        return np.zeros((self.outputs, self.matrix.width))

    @property
    def quadratic(self) -> bool:
        return self.loss == SQUARED

    @property
    def fused(self) -> bool:
        """Whether one compiled loop makes the whole pass."""
        softmax = isinstance(self.loss, Softmax) and not self.matrix.sparse
        return self.matrix.compiled and (self.outputs == 1 or softmax)

    @cached_property
    def free(self) -> np.ndarray:
        """Which columns have no penalty."""
        return self.l2 == 0.0 if self.l1 is None else self.l2 + self.l1 == 0.0

    @cached_property
    def has_free_features(self) -> bool:
        return int(np.count_nonzero(self.free)) > self.matrix.intercept

    @cached_property
    def live_rows(self) -> int:
        return self.matrix.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    @cached_property
    def mass(self) -> float:
        """The rows' total weight in the objective."""
        return self.unit * (self.matrix.n_rows if self.weights is None else float(self.weights.sum()))

    @cached_property
    def lightest(self) -> float:
        """The least weight of a row that has any."""
        return self.fold(lambda part: 1.0 if (w := part.weights) is None else w[w > 0.0].min(), min)

    @cached_property
    def scales(self) -> np.ndarray:
        """Each column's root mean square."""
        return np.sqrt(self.fold(Problem._squares) / self.mass)

    def _squares(self) -> np.ndarray:
        matrix = self.matrix
        if self.weights is None:
            return self.mass * matrix.scales**2
        (squares,) = matrix.reduce(
            lambda block: (block.squares(self.row_weights(block)[None]),), matrix.sweep_rows(18)
        )
        return squares[0]

    @cached_property
    def typical_scales(self) -> np.ndarray:
        """`scales`, held down where a few freak entries set them.

        Rounding is judged by these. A fill value of 10²⁰ would otherwise pass its whole column off as noise.
        """
        return self.held_down(self.usual_sizes)

    @cached_property
    def reach(self) -> float:
        """About how far a unit of a row's multiplier moves its own score under the L2 penalty alone.

        The few columns that would add most are left out, since dual ascent holds them back.
        """
        shares = (self.scales**2 / self.l2)[self.l2 > 0.0]
        if len(shares) > 2 * _FEW:
            shares.partition(-_FEW)
            shares = shares[:-_FEW]
        return float(shares.sum()) * self.mass / self.live_rows

    @cached_property
    def uneven(self) -> bool:
        """Whether some column's largest entries dwarf its usual ones."""
        return bool((_FREAK * self.typical_scales < self.scales).any())

    @cached_property
    def target_scale(self) -> float:
        """The size of the scores that the loss asks for."""
        term = term_of(self.loss)
        if term is None or term.low == 0.0:
            return 1.0
        return self.fold(lambda part: float(max(part.targets.max(), -part.targets.min())), max)

    def held_down(self, usual_sizes: np.ndarray) -> np.ndarray:
        scales = np.where(usual_sizes < _UNSQUARABLE, np.maximum(self.scales, usual_sizes), self.scales)
        return np.minimum(scales, _FREAK * usual_sizes)

    @property
    def usual_sizes(self) -> np.ndarray:
        if self.weights is None or self.live_rows == self.matrix.n_rows:
            return self.matrix.usual_sizes_of_all
        return self.matrix.usual_sizes(np.flatnonzero(self.weights))

    def row_weights(self, block: Block) -> np.ndarray:
        return (
            np.full(block.n_rows, self.unit) if self.weights is None else self.unit * self.weights[block.rows]
        )

    def penalty(self, theta: np.ndarray) -> float:
        ridge = 0.5 * float(np.einsum("kj,kj->", theta, theta * self.l2))
        return ridge if self.l1 is None else ridge + float((np.abs(theta) @ self.l1).sum())

    def evaluate(self, theta: np.ndarray) -> Point:
        matrix, rows = self.matrix, None
        if not matrix.compiled and matrix.n_rows * self.outputs <= 1 << 16:
            *sums, rows = self._evaluate_block(matrix.block(slice(0, matrix.n_rows)), theta)
        else:
            sums = self.fold(lambda part: part._sums(theta))
        value, gradient, bend, force = sums
        objective = self.unit * float(value) + self.penalty(theta)
        gradient = self.unit * gradient + self.l2 * theta
        if self.tilt is not None:
            objective += self.constant + float(np.vdot(self.tilt, theta))
            gradient += self.tilt
        share = self.unit / self.mass
        return Point(theta, objective, gradient, share * float(bend), share * float(force), rows)

    def _sums(self, theta: np.ndarray) -> Any:
        if self.fused:
            return self._sweep(theta)
        block_rows = self.matrix.block_rows(4 * self.outputs)
        return self.matrix.reduce(lambda block: self._evaluate_block(block, theta)[:4], block_rows)

    def _evaluate_block(self, block: Block, theta: np.ndarray) -> Any:
        values, slopes, curvatures = self.loss.evaluate(self.targets[:, block.rows], block.scores(theta))
        if self.weights is None:
            weighted, value, bend = slopes, values.sum(), curvatures.sum()
        else:
            weights = self.weights[block.rows]
            weighted, value, bend = slopes * weights, (values @ weights).sum(), (curvatures @ weights).sum()
        return value, block.pull(weighted), bend, np.vdot(weighted, slopes), (slopes, curvatures)

    def _sweep(self, theta: np.ndarray) -> Any:
        from taut.objective.compiled import sweep, sweep_softmax

        matrix = self.matrix
        storage, targets = matrix.by_rows(), read_only(self.targets[0])
        weights = _NO_WEIGHTS if self.weights is None else read_only(self.weights)
        padded = np.zeros((self.outputs, matrix.n_columns + 1))
        padded[:, : matrix.width] = theta

        # A fit from zero will want the scales, which cost least while the rows are in cache.
        measures = self.outputs == 1 and not (matrix.sparse or "scales" in vars(self) or theta.any())

        def task(block: Block) -> tuple:
            rows, squares = block.rows, np.zeros(matrix.n_columns * measures)
            start, y, s, gradient = rows.start, targets[rows], weights[rows], np.zeros_like(padded)
            if self.outputs > 1:
                return *sweep_softmax(storage, start, y, s, padded, gradient), gradient, squares
            sums = sweep(storage, start, self.loss, y, s, padded[0], matrix.tile_rows, squares, gradient[0])
            return *sums, gradient, squares

        value, bend, force, gradient, squares = matrix.reduce(task, matrix.sweep_rows() // self.outputs + 1)
        if measures:
            self.scales = np.append(np.sqrt(squares * (self.unit / self.mass)), [1.0] * matrix.intercept)
        return value, gradient[:, : matrix.width], bend, force

    def derivatives(self, point: Point, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """The loss's derivative and curvature in the scores of some rows."""
        if point.rows is not None:
            return point.rows[0][:, block.rows], point.rows[1][:, block.rows]
        y, scores = self.targets[:, block.rows], block.scores(point.theta)
        if self.outputs > 1 or not self.matrix.compiled:
            return self.loss.evaluate(y, scores)[1:]
        from taut.objective.compiled import differentiate

        curvatures = np.empty_like(scores)
        differentiate(self.loss, read_only(y[0]), scores[0], curvatures[0])
        return scores, curvatures

    def has_rows_of(self, other: "Problem") -> bool:
        return self.matrix is other.matrix and self.weights is other.weights and self.loss == other.loss

    def has_penalty_like(self, other: "Problem") -> bool:
        """Whether one L2 penalty is a positive multiple of the other."""
        own, theirs = (l2 / (l2.max() or 1.0) for l2 in (self.l2, other.l2))
        return np.allclose(own, theirs, rtol=1e-12, atol=0.0)

    def repenalised(self, other: "Problem", point: Point) -> Point:
        """A point of a problem that differs only in its penalty, on this one. It takes no pass."""
        theta = point.theta
        objective = point.objective - other.penalty(theta) + self.penalty(theta)
        return point._replace(objective=objective, gradient=point.gradient + (self.l2 - other.l2) * theta)

    def take(self, rows: np.ndarray) -> "Problem":
        """The problem without its other rows."""
        weights = None if self.weights is None else self.weights[rows]
        return replace(
            self, matrix=self.matrix.take(rows), targets=self.targets.take(rows, axis=1), weights=weights
        )

    def followed_by(self, others: Sequence["Problem"]) -> "Problem":
        """The problem with the rows of others as well."""
        parts = (self, *others)
        weights = None
        if any(part.weights is not None for part in parts):
            weights = np.concatenate(
                [np.ones(p.matrix.n_rows) if p.weights is None else p.weights for p in parts]
            )
        matrix = self.matrix.followed_by([other.matrix for other in others])
        return replace(self, matrix=matrix, targets=np.hstack([p.targets for p in parts]), weights=weights)

    def take_columns(self, features: np.ndarray, taken: Matrix | None = None) -> tuple["Problem", np.ndarray]:
        """The problem with its other features held at zero, and the columns of θ that remain."""
        matrix = self.matrix
        columns = np.append(features, matrix.n_columns) if matrix.intercept else features
        l1 = None if self.l1 is None else self.l1[columns]
        tilt = None if self.tilt is None else self.tilt[:, columns]
        return replace(
            self, matrix=taken or matrix.take_columns(features), l2=self.l2[columns], l1=l1, tilt=tilt
        ), columns

    @property
    def sample_rows(self) -> int:
        return self.live_rows // SAMPLE_RATIO

    def sample(self) -> "Problem":
        """A likeness on one row from each run of SAMPLE_RATIO, so that sorted rows are fairly represented."""
        count = self.sample_rows
        rows = np.arange(0, count * SAMPLE_RATIO, SAMPLE_RATIO)
        rows += np.random.default_rng(0).integers(SAMPLE_RATIO, size=count, dtype=np.uint8)
        if self.weights is not None and self.live_rows < self.matrix.n_rows:
            rows = np.flatnonzero(self.weights)[rows]
        part = self.take(rows)
        return replace(part, unit=self.unit * self.mass / part.mass)

    def minorant(self, part: "Problem", point: Point) -> tuple["Problem", Point]:
        """The problem with rows outside `part` replaced by their tangents at `point`, and that point.

        Losses are convex, so a lower bound on the minorant is one on this problem.
        """
        bare = replace(part, unit=self.unit, tilt=None, constant=0.0)
        own = bare.evaluate(point.theta)
        tilt = point.gradient - own.gradient
        constant = point.objective - own.objective - float(np.vdot(tilt, point.theta))
        return replace(bare, tilt=tilt, constant=constant), own._replace(
            objective=point.objective, gradient=point.gradient
        )
