"""Checked data and settings, and the problems that they come down to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any, NoReturn

import numpy as np

from taut.errors import DataError
from taut.matrix import COMPILED_ENTRIES, Matrix, as_matrix
from taut.matrix.base import far_centres
from taut.matrix.caching import cached_property
from taut.matrix.parallel import spread
from taut.objective.losses import SQUARED, Loss
from taut.objective.problem import Problem
from taut.partitions.base import Combine, add
from taut.training import inputs
from taut.training.catalog import LOSSES
from taut.training.settings import Settings

# A problem is built when its turn comes, since a pair of classes has its own copy of their rows.
Part = Callable[[float | None], Problem]
# From a task's targets, a problem's; and its rows, unless it has them all.
Pick = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | None]]


@dataclass(eq=False)
class Task:
    """`targets` are class codes, or outputs × rows less `centres`. Every class has some weight."""

    X: Any
    matrix: Matrix
    targets: np.ndarray
    centres: np.ndarray | None
    classes: np.ndarray | None
    weights: np.ndarray | None
    settings: Settings
    names: Sequence[str] | None
    groups: np.ndarray | None = None  # A partition's clusters, for standard errors.

    @classmethod
    def of(
        cls, X: Any, y: Any, settings: Settings, sample_weight: Any, names: Sequence[str] | None
    ) -> "Task":
        X = inputs.checked_features(X)
        n_rows, centres, classes = X.shape[0], None, None
        weights = inputs.checked_weights(sample_weight, n_rows)
        if settings.classifies:
            classes, targets = inputs.checked_labels(y, n_rows)
            weights = inputs.with_class_weights(weights, settings.class_weight, classes, targets)
        else:
            targets = inputs.checked_values(y, n_rows)
            if settings.fit_intercept and (centres := centres_of(targets, weights)) is not None:
                targets = targets - centres[:, None]
        # Large X is not read just for this: the first pass will tell.
        stored = X if isinstance(X, np.ndarray) else X.data
        if stored.size < COMPILED_ENTRIES and not abs(stored.sum(dtype=np.float64)) < inputs.LARGEST_VALUE:
            inputs.refuse_any_value(X, names)
        elif stored is X and weights is not None:
            inputs.check_skipped_rows(X, weights, names)
        task = cls(X, None, targets, centres, classes, None, settings, names).weighted(weights)  # type: ignore[arg-type]
        outputs = len(classes) if classes is not None and len(classes) > 2 else 1
        task.matrix = as_matrix(X, bool(settings.fit_intercept), weights, outputs, settings.l1_ratio > 0.0)
        return task

    def weighted(self, weights: np.ndarray | None) -> "Task":
        """The task under other weights, without the classes that they leave out."""
        present = None
        if self.classes is not None and weights is not None:
            present = np.bincount(self.targets, weights, len(self.classes)) > 0.0
        return self.of_classes(present, weights)

    def of_classes(self, present: np.ndarray | None, weights: np.ndarray | None) -> "Task":
        classes, targets = self.classes, self.targets
        if classes is not None and present is not None and not present.all():
            codes = np.maximum(np.cumsum(present) - 1, 0).astype(targets.dtype)
            classes, targets = classes[present], codes[targets]
        if classes is not None:
            inputs.require_two_classes(classes)
        return replace(self, targets=targets, classes=classes, weights=weights)

    def fold(self, job: Callable[["Task"], Any], combine: Combine = add) -> Any:
        """Give `job` the rows as tasks in memory, and combine its results. See `Problem.fold`."""
        return job(self)

    each = staticmethod(spread)  # How independent fits on these rows run.

    @property
    def sample(self) -> "Task":
        """Rows in memory that stand for all."""
        return self

    def check_values(self) -> None:
        names = self.names
        self.fold(lambda part: inputs.refuse_any_value(part.X, names))

    def refuse_values(self) -> NoReturn:
        """Say what made a pass overflow."""
        self.check_values()
        raise DataError("The fit overflows: X, y or the weights are too large together. Rescale them.")

    @property
    def multiclass(self) -> str:
        return self.settings.multiclass if self.classes is not None and len(self.classes) > 2 else "joint"

    @cached_property
    def total_weight(self) -> float:
        return float(self.matrix.n_rows if self.weights is None else self.weights.sum())

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The weighted mean of each shifted column, and its variance, exactly 0 if it is constant."""
        means, squares = (total[0, : self.matrix.n_columns] / self.total_weight for total in self.fold(_sums))
        if not np.isfinite(squares.sum()):
            self.refuse_values()
        variances = squares - means**2
        # A column far from zero that was not shifted, as none is without an intercept, has lost digits.
        if len(far := np.flatnonzero(variances < 1e-5 * squares)):
            drift, squares[far] = (
                total / self.total_weight for total in self.fold(partial(_sums_about, far, means[far]))
            )
            variances[far] = squares[far] - drift**2
        return means, np.where(variances > 1e-13 * squares, variances, 0.0)

    @cached_property
    def penalty_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's L1 and L2 weight at alpha = 1, before `l1_ratio` shares it out."""
        settings, n_features = self.settings, self.matrix.n_columns
        factors = np.zeros(self.matrix.width)
        factors[:n_features] = inputs.checked_factors(settings.penalty_factor, n_features)
        if settings.standardize is False or not np.any(settings.standardize):
            return factors, factors
        variances = np.ones(self.matrix.width)
        variances[:n_features] = np.where(
            settings.standardize & (self.moments[1] > 0.0), self.moments[1], 1.0
        )
        return factors * np.sqrt(variances), factors * variances

    @cached_property
    def inflation(self) -> float:
        """How many times wild targets multiply a robust loss, and with it the slack that `tol` allows."""
        if self.classes is not None or self.settings.loss == "squared":
            return 1.0
        targets = self.sample.targets
        probe = np.sort(targets[:, :: targets.shape[1] // 200 + 1], axis=None)
        middle = probe[len(probe) // 2]
        reach = 100.0 * (probe[-1 - len(probe) // 10] - probe[len(probe) // 10])
        if not reach or not self.fold(
            lambda part: int(max(np.ptp(part.targets), abs(part.targets[0, 0] - middle)) > reach)
        ):
            return 1.0

        def totals(part: Task) -> tuple[float, float]:
            distances = np.abs(part.targets - middle)
            return distances.sum(), np.minimum(distances, reach).sum()

        whole, capped = self.fold(totals)
        return float(whole / capped)

    def parts(self) -> list[Part]:
        """The independent problems, in the order of the model's rows."""
        entry = LOSSES[self.settings.loss]
        loss = entry.build(self.settings)
        if self.classes is None:
            count = len(self.targets)
            if loss is SQUARED and not self.settings.l1_ratio:  # Its outputs share one Hessian.
                return [partial(self._problem, loss, partial(_outputs, slice(None)), count)]
            return [partial(self._problem, loss, partial(_outputs, slice(k, k + 1)), 1) for k in range(count)]
        count = len(self.classes)
        if count > 2 and self.multiclass == "joint":
            assert entry.joint is not None
            return [partial(self._problem, entry.joint, partial(_outputs, None), count)]
        pairs: Any = [(None, 1)] if count == 2 else [(None, code) for code in range(count)]
        pairs = combinations(range(count), 2) if self.multiclass == "ovo" else pairs
        return [partial(self._problem, loss, partial(_against, rival, code), 1) for rival, code in pairs]

    def rows_of(self, loss: Loss, pick: Pick, outputs: int) -> Problem:
        """A problem without its unit and its penalty."""
        (targets, rows), weights = pick(self.targets), self.weights
        if weights is not None and self.settings.loss == "hard_margin":
            weights = np.sign(weights)  # A constraint holds or not; its weight says only if it is there.
        problem = Problem(self.matrix, loss, targets, weights, 1.0, outputs, np.zeros(self.matrix.width))
        return problem if rows is None else problem.take(rows)

    def _problem(self, loss: Loss, pick: Pick, outputs: int, alpha: float | None) -> Problem:
        problem, (l1_weights, l2_weights) = self.rows_of(loss, pick, outputs), self.penalty_weights
        if self.settings.loss == "hard_margin":
            return replace(problem, l2=l2_weights)
        unit = 1.0 / (problem.mass if self.multiclass == "ovo" else self.total_weight)
        alpha, share = unit if alpha is None else alpha, self.settings.l1_ratio
        l1 = alpha * share * l1_weights if alpha * share > 0.0 and l1_weights.any() else None
        return replace(problem, unit=unit, l2=alpha * (1.0 - share) * l2_weights, l1=l1)


def centres_of(targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
    """What to take from each output, if any is far from zero."""
    live = targets if weights is None else targets[:, weights > 0.0]
    centres = far_centres(live[:, :: live.shape[1] // 16 + 1].T, spreads=2.0)
    return centres if centres.any() else None


def _outputs(which: slice | None, targets: np.ndarray) -> tuple[np.ndarray, None]:
    return targets[which], None


def _against(rival: int | None, code: int, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """One class against a rival, or against all the rest."""
    is_own = targets == code
    rows = None if rival is None else np.flatnonzero(is_own | (targets == rival))
    return (2 * is_own.view(np.int8) - 1)[None], rows


def _sums(task: Task) -> tuple:
    """The weighted sum of each shifted column, and of its squares."""

    def of_block(block: Any) -> tuple:
        row = np.ones((1, block.n_rows)) if task.weights is None else task.weights[None, block.rows]
        return block.pull(row), block.squares(row)

    return task.matrix.reduce(of_block, task.matrix.sweep_rows(15))


def _sums_about(columns: np.ndarray, centres: np.ndarray, task: Task) -> tuple:
    def of_block(block: Any) -> tuple:
        row = np.ones(block.n_rows) if task.weights is None else task.weights[block.rows]
        centred = block.design()[:, : len(columns)] - centres
        return row @ centred, row @ centred**2

    return task.matrix.take_columns(columns).reduce(of_block)
