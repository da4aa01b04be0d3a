"""The standard errors of an unpenalised optimum, from a few folds over rows in memory or in partitions.

The work is done in a basis where the columns are orthonormal, since a Gram matrix of the columns themselves
would lose half the digits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special, stats

from taut.matrix import Block
from taut.partitions import add
from taut.partitions.draws import draws
from taut.solvers.span import span_of
from taut.training.group_sums import GroupSums, as_labels
from taut.training.task import Task

# Except for least squares the theory is asymptotic, and fails with fewer rows than this to a coefficient.
_ROWS_PER_COEFFICIENT = 5
# A direction with this share of the largest curvature is not held by the data.
_FLAT = 1e-8


class NoIntervals(Exception):
    """Its message says why."""


@dataclass
class Terms:
    """The coefficients of one score, intercept first. An error is NaN where its note says why."""

    label: Any
    coef: np.ndarray
    errors: np.ndarray
    notes: np.ndarray
    freedom: float = np.inf


class Limits(NamedTuple):
    group_cells: int  # The most groups × coefficients.
    residuals: float  # About the most residuals that are gathered for a quantile's bandwidth.


# Of a block's targets and scores: the loss's slopes (K × rows), its bends(j, k), and values to be summed
# with the weights or, if they are flags, to be counted.
Derivatives = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, Callable[[int, int], Any], list[Any]]]


class _Sums(NamedTuple):
    hessian: np.ndarray
    meat: np.ndarray | None  # The sum of the squared pulls of rows or of groups.
    rests_on_one: np.ndarray | None
    totals: np.ndarray


def _over_blocks(task: Task, job: Callable[[Task, Block, np.ndarray], Any], combine: Any = add) -> Any:
    """Fold job(part, block, the block's weights) over all rows."""

    def fold(part: Task) -> Any:
        def visit(block: Block) -> Any:
            return job(
                part, block, np.ones(block.n_rows) if part.weights is None else part.weights[block.rows]
            )

        return part.matrix.fold(visit, combine, part.matrix.dense_rows())

    return task.fold(fold, combine)


def _census(task: Task, most_groups: int) -> tuple[int, float, int, np.ndarray | None]:
    """The rows that count, their weight, how many weights are not whole, and the groups, to one too many."""

    def count(part: Task) -> tuple:
        weights = np.ones(part.matrix.n_rows) if part.weights is None else part.weights
        labels = None if part.groups is None else np.unique(as_labels(part.groups[weights > 0]))
        few = labels if labels is None else labels[: most_groups + 1]
        return np.count_nonzero(weights), weights.sum(), np.count_nonzero(weights % 1), few

    def combine(left: tuple, right: tuple) -> tuple:
        labels = None if left[3] is None else np.union1d(left[3], right[3])[: most_groups + 1]
        return *add(left[:3], right[:3]), labels

    return task.fold(count, combine)


class Design:
    """An orthonormal `basis` for the rows, and the `terms` as linear functions of coefficients in it.

    Whole weights count repeated rows. Any others are sampling weights, which call for a sandwich.
    """

    def __init__(self, task: Task, robust: bool, limits: Limits) -> None:
        self.task, self.settings, self.limits, matrix = task, task.settings, limits, task.matrix
        width = matrix.width * (1 if task.classes is None else len(task.classes) - 1)
        most_groups = limits.group_cells // width
        self.live_rows, self.mass, fractional, labels = _census(task, most_groups)
        self.repeated, self.n_rows = not fractional, self.live_rows if fractional else self.mass
        if matrix.width >= self.live_rows:
            raise NoIntervals("the data is wide, with no more rows than terms")
        if task.settings.loss != "squared" and self.n_rows < _ROWS_PER_COEFFICIENT * width:
            raise NoIntervals(
                f"the data is too wide: this loss needs {_ROWS_PER_COEFFICIENT} rows a coefficient"
            )
        self.n_groups = 0 if labels is None else len(labels)
        if self.n_groups == 1:
            raise NoIntervals("all rows are in one group")
        if self.n_groups > most_groups:
            raise NoIntervals(f"with this many terms the limit is {most_groups:,} groups; use larger groups")
        self.robust = robust or labels is not None or not self.repeated

        task.moments  # noqa: B018  # Names any value that is not finite.
        self.basis = span_of(task.parts()[0](0.0), 1.0).basis
        self.rank = self.basis.shape[1]
        terms = np.eye(matrix.width)
        if matrix.intercept:
            terms = np.vstack([np.r_[-matrix.shift, 1.0], terms[:-1]])
        self.terms = terms @ self.basis
        self.collinear = self._undetermined(terms) if self.rank < matrix.width else np.zeros(len(terms), bool)

    def _undetermined(self, terms: np.ndarray) -> np.ndarray:
        """A term is determined only if it lies in the span of the rows."""
        basis = self.basis

        def job(part: Task, block: Block, weights: np.ndarray) -> tuple:
            return block.pull(block.scores(basis.T) * weights), block.squares(np.array(weights[None]))[0]

        pulled, squares = _over_blocks(self.task, job)
        scales = np.sqrt(np.where(squares > 0, squares / self.mass, 1.0))
        span, wanted = np.linalg.qr((pulled / scales).T)[0], terms / scales
        outside = wanted - wanted @ span @ span.T
        return linalg.norm(outside, axis=1) > 1e-7 * linalg.norm(wanted, axis=1)

    def of_residuals(self, output: int, label: Any, coef: np.ndarray) -> list[Terms]:
        """For one output of a regression. `coef` is a row, with its intercept first."""
        settings, freedom, variance = self.settings, self.n_rows - self.rank, None
        theta = self._theta(coef, 0.0 if self.task.centres is None else self.task.centres[output])
        if settings.loss == "squared":
            sums = self._sums(theta, partial(_of_squares, output))
            variance = sums.totals[0] / freedom
        elif settings.loss == "huber":
            sums = self._sums(theta, partial(_of_huber, output, settings.beta), sandwich=True)
        else:
            level = settings.quantile if settings.loss == "quantile" else 0.5
            width, nothing = self._bandwidth(output, theta, level)
            kernel = partial(_of_quantile, output, level, width, nothing, self.robust)
            sums = self._sums(theta, kernel)
            # The fit passes through as many rows as it has terms. Many more are ties, which have no density.
            if sums.totals[1] > 2 * self.rank + self.n_rows / 20:
                raise NoIntervals("the rows near this quantile are too few or tied")
            variance = level * (1 - level) / (sums.totals[0] / self.mass) ** 2
        return self._terms([label], coef, sums, variance, freedom)

    def of_chances(self, codes: list[int], labels: list[Any], coef: np.ndarray) -> list[Terms]:
        """For the log odds of some classes, each over all that are not among them."""
        return self._terms(
            labels, coef, self._sums(self._theta(coef, 0.0), partial(_of_chances, codes)), 1.0, np.inf
        )

    def _theta(self, coef: np.ndarray, centre: float) -> np.ndarray:
        """Coefficients for the shifted columns and targets."""
        matrix = self.task.matrix
        if not matrix.intercept:
            return coef
        return np.column_stack([coef[:, 1:], coef[:, 0] - centre + coef[:, 1:] @ matrix.shift])

    def _bandwidth(self, output: int, theta: np.ndarray, level: float) -> tuple[float, float]:
        """That of Hall and Sheather, and the residual that is as good as none."""
        share = self.limits.residuals / self.live_rows

        def job(part: Task, block: Block, weights: np.ndarray) -> list[np.ndarray]:
            targets, chosen = part.targets[output, block.rows], weights > 0
            if share < 1:  # With the targets mixed in, small partitions do not all give the same rows.
                numbers = targets.view(np.int64) + np.arange(block.rows.start, block.rows.stop)
                chosen &= draws(numbers, 0) < share
            return [np.vstack([targets - block.scores(theta), weights])[:, chosen]]

        residuals, weights = np.hstack(_over_blocks(self.task, job))
        z = stats.norm.ppf(level)
        cube = 1.5 * stats.norm.isf(0.025) ** 2 * stats.norm.pdf(z) ** 2 / (2 * z**2 + 1) / self.n_rows
        quartiles = np.quantile(residuals, [0.25, 0.75], weights=weights, method="inverted_cdf")
        width = np.ptp(quartiles) / 1.34 * np.ptp(stats.norm.ppf(level + np.cbrt([-cube, cube])))
        if not width > 0:
            raise NoIntervals("the rows near this quantile are too few or tied")
        return width, 1e-7 * np.average(np.abs(residuals), weights=weights)

    def _sums(self, theta: np.ndarray, derivatives: Derivatives, sandwich: bool = False) -> _Sums:
        basis, terms, repeated, sandwich = self.basis, self.terms, self.repeated, sandwich or self.robust
        scores = range(len(theta))

        def job(part: Task, block: Block, weights: np.ndarray) -> tuple:
            Z = block.scores(basis.T)
            slopes, bends, values = derivatives(part.targets[..., block.rows], block.scores(theta))
            hessian = np.block([[Z * (weights * bends(j, k)) @ Z.T for k in scores] for j in scores])
            repeats = weights if repeated else np.sign(weights)
            totals = np.array([(repeats if value.dtype == bool else weights) @ value for value in values])
            if not sandwich:
                return np.zeros(0), hessian, totals
            pulls = np.vstack([Z * (weights * slope) for slope in slopes])
            shares = np.square(terms @ Z) * weights
            if part.groups is not None:
                rows = np.vstack([shares, pulls]).T[weights > 0]
                return (
                    np.zeros(0),
                    hessian,
                    totals,
                    GroupSums([(as_labels(part.groups[block.rows])[weights > 0], rows)]),
                )
            pulls /= np.sqrt(np.maximum(repeats, 1))
            return shares.max(axis=1), hessian, totals, shares.sum(axis=1), pulls @ pulls.T

        largest, hessian, totals, *others = _over_blocks(self.task, job, _largest_and_sums)
        if not sandwich:
            return _Sums(hessian, None, None, totals)
        if self.n_groups:
            shares, pulls = np.hsplit(others[0].merged()[1], [len(terms)])
            largest, others = shares.max(axis=0), [shares.sum(axis=0), pulls.T @ pulls]
        # The fit absorbs the error of a row or group that a term hangs on, so a sandwich cannot see it.
        return _Sums(hessian, others[1], largest > 0.75 * others[0], totals)

    def _terms(
        self, labels: list[Any], coef: np.ndarray, sums: _Sums, variance: float | None, freedom: float
    ) -> list[Terms]:
        """By a sandwich if the sums allow one, and otherwise from the `variance` of a row."""
        sizes, axes = np.linalg.eigh(sums.hessian)
        held = sizes > _FLAT * sizes[-1]
        loadings = np.kron(np.eye(len(coef)), self.terms) @ axes
        adrift = linalg.norm(loadings[:, ~held], axis=1) > 1e-4 * linalg.norm(loadings, axis=1)
        loadings, sizes, axes = loadings[:, held], sizes[held], axes[:, held]
        notes = np.full(coef.shape, "classical errors", dtype=object)
        if sums.meat is None:
            squares = variance * (loadings**2 / sizes).sum(axis=1)
        else:
            if self.n_groups:
                freedom, notes[:] = self.n_groups - 1, f"errors clustered in {self.n_groups:,} groups"
                inflation = self.n_groups / freedom * (self.n_rows - 1) / (self.n_rows - len(axes))
            else:
                notes[:], inflation = "robust errors", self.n_rows / freedom if freedom < np.inf else 1.0
            bread = axes / sizes @ loadings.T
            squares = inflation * np.maximum((bread * (sums.meat @ bread)).sum(axis=0), 0.0)
            notes[:, sums.rests_on_one] = "no interval: it rests on a single row or group"
        notes[adrift.reshape(coef.shape)] = "no interval: it diverges, since no rows hold it in place"
        notes[:, self.collinear] = "no interval: it is collinear with other terms"
        errors = np.where(
            np.char.startswith(notes.astype(str), "no "), np.nan, np.sqrt(squares).reshape(coef.shape)
        )
        return [Terms(*parts, freedom) for parts in zip(labels, coef, errors, notes, strict=True)]


def _largest_and_sums(left: tuple, right: tuple) -> tuple:
    return np.maximum(left[0], right[0]), *add(left[1:], right[1:])


def _of_squares(output: int, targets: np.ndarray, scores: np.ndarray) -> tuple:
    residuals = targets[output] - scores
    return residuals, lambda j, k: 1.0, [residuals[0] ** 2]


def _of_huber(output: int, beta: float, targets: np.ndarray, scores: np.ndarray) -> tuple:
    residuals = targets[output] - scores
    return np.clip(residuals, -beta, beta), lambda j, k: np.abs(residuals[0]) < beta, []


def _of_quantile(
    output: int,
    level: float,
    width: float,
    nothing: float,
    robust: bool,
    targets: np.ndarray,
    scores: np.ndarray,
) -> tuple:
    """The bends are each row's part of a kernel estimate of the density at zero."""
    (residuals,) = targets[output] - scores
    density = 0.75 * np.maximum(1 - (residuals / width) ** 2, 0) / width
    # The sign of a residual that is only rounding would depend on the order of the sums.
    slopes = level - (residuals[None] < -nothing)
    return slopes, lambda j, k: density if robust else 1.0, [density, np.abs(residuals) < nothing]


def _of_chances(codes: list[int], targets: np.ndarray, scores: np.ndarray) -> tuple:
    p = special.softmax(np.vstack([np.zeros(len(targets)), scores]), axis=0)[1:]
    return (targets == np.c_[codes]) - p, lambda j, k: p[j] * ((j == k) - p[k]), []
