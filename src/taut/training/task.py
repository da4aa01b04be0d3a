"""Checked data and settings, and the problems that they come down to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np

from taut.errors import DataError, UsageError
from taut.matrix import COMPILED_ENTRIES, Matrix, as_matrix
from taut.matrix.base import far_centres
from taut.objective.losses import SQUARED, Loss
from taut.objective.problem import Problem
from taut.training import inputs
from taut.training.catalog import LOSSES
from taut.training.settings import Settings

# A problem is built when its turn comes, since a pair of classes has its own copy of their rows.
Part = Callable[[float | None], Problem]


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
            if settings.fit_intercept:
                live = targets if weights is None else targets[:, weights > 0.0]
                centres = far_centres(live[:, :: live.shape[1] // 16 + 1].T, spreads=2.0)
                targets, centres = (targets - centres[:, None], centres) if centres.any() else (targets, None)
        # Large dense X is not read just for this: the first pass will tell.
        stored = X if isinstance(X, np.ndarray) else X.data
        if (stored is not X or X.size < COMPILED_ENTRIES) and not abs(
            stored.sum(dtype=np.float64)
        ) < inputs.LARGEST_VALUE:
            inputs.refuse_any_value(X, names)
        task = cls(X, None, targets, centres, classes, None, settings, names).weighted(weights)  # type: ignore[arg-type]
        outputs = len(classes) if classes is not None and len(classes) > 2 else 1
        task.matrix = as_matrix(X, bool(settings.fit_intercept), weights, outputs)
        return task

    def weighted(self, weights: np.ndarray | None) -> "Task":
        """The task under other weights, without the classes that they leave out."""
        classes, targets = self.classes, self.targets
        if classes is not None and weights is not None:
            present = np.bincount(targets, weights, len(classes)) > 0.0
            if not present.all():
                classes, targets = (
                    classes[present],
                    np.maximum(np.cumsum(present) - 1, 0).astype(targets.dtype)[targets],
                )
        if classes is not None and len(classes) < 2:
            held = f"only one class, {classes.tolist()[0]!r}," if len(classes) else "no class"
            raise DataError(f"y has {held} in the rows that count. A classifier needs at least two classes.")
        return replace(self, targets=targets, classes=classes, weights=weights)

    @property
    def multiclass(self) -> str:
        return self.settings.multiclass if self.classes is not None and len(self.classes) > 2 else "joint"

    @cached_property
    def total_weight(self) -> float:
        return float(self.matrix.n_rows if self.weights is None else self.weights.sum())

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The weighted mean of each shifted column, and its variance, exactly 0 if it is constant."""
        matrix, weights = self.matrix, self.weights

        def task(block: Any) -> tuple:
            row = np.ones((1, block.n_rows)) if weights is None else weights[None, block.rows]
            return block.pull(row), block.squares(row)

        means, squares = (total[0, : matrix.n_columns] / self.total_weight for total in matrix.reduce(task))
        if not np.isfinite(squares.sum()):
            inputs.refuse_values(self.X, self.names)
        variances = squares - means**2
        return means, np.where(variances > 1e-13 * squares, variances, 0.0)

    @cached_property
    def penalty_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's L1 and L2 weight at alpha = 1, before `l1_ratio` shares it out."""
        settings, n_features = self.settings, self.matrix.n_columns
        factors = np.zeros(self.matrix.width)
        factors[:n_features] = (
            1.0 if settings.penalty_factor is None else _factors(settings.penalty_factor, n_features)
        )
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
        probe = np.sort(self.targets[:, :: self.matrix.n_rows // 200 + 1], axis=None)
        middle, reach = (
            probe[len(probe) // 2],
            100.0 * (probe[-1 - len(probe) // 10] - probe[len(probe) // 10]),
        )
        if not reach or np.ptp(self.targets) <= reach:
            return 1.0
        distances = np.abs(self.targets - middle)
        return float(distances.sum() / np.minimum(distances, reach).sum())

    def parts(self) -> list[Part]:
        """The independent problems, in the order of the model's rows."""
        entry, targets = LOSSES[self.settings.loss], self.targets
        loss = entry.build(self.settings)
        if self.classes is None:
            # Least squares shares one Hessian among its outputs.
            groups = [targets] if loss is SQUARED and not self.settings.l1_ratio else list(targets[:, None])
            return [partial(self._problem, loss, group, len(group)) for group in groups]
        count = len(self.classes)
        if count == 2:
            return [partial(self._one_against, loss, 1, None)]
        if self.multiclass == "ovr":
            return [partial(self._one_against, loss, code, None) for code in range(count)]
        if self.multiclass == "ovo":
            return [
                partial(self._one_against, loss, second, first)
                for first, second in combinations(range(count), 2)
            ]
        assert entry.joint is not None
        return [partial(self._problem, entry.joint, targets[None], count)]

    def _one_against(self, loss: Loss, code: int, rival: int | None, alpha: float | None) -> Problem:
        """One class against a rival, or against all the rest."""
        is_own = self.targets == code
        rows = None if rival is None else np.flatnonzero(is_own | (self.targets == rival))
        return self._problem(loss, (2 * is_own.view(np.int8) - 1)[None], 1, alpha, rows)

    def _problem(
        self,
        loss: Loss,
        targets: np.ndarray,
        outputs: int,
        alpha: float | None,
        rows: np.ndarray | None = None,
    ) -> Problem:
        l1_weights, l2_weights = self.penalty_weights
        problem = Problem(self.matrix, loss, targets, self.weights, 1.0, outputs, l2_weights)
        if rows is not None:
            problem = problem.take(rows)
        if (
            self.settings.loss == "hard_margin"
        ):  # A constraint holds or not; its weight says only if it is there.
            return problem if problem.weights is None else replace(problem, weights=np.sign(problem.weights))
        unit = 1.0 / (self.total_weight if rows is None else problem.mass)
        alpha, share = unit if alpha is None else alpha, self.settings.l1_ratio
        l1 = alpha * share * l1_weights if alpha * share > 0.0 and l1_weights.any() else None
        l2 = alpha * (1.0 - share) * l2_weights
        return Problem(problem.matrix, loss, problem.targets, problem.weights, unit, outputs, l2, l1)


def _factors(penalty_factor: Any, n_features: int) -> np.ndarray:
    try:
        factors = np.asarray(penalty_factor, dtype=np.float64)
    except (TypeError, ValueError):
        factors = np.empty(0)
    if factors.shape != (n_features,) or not (np.isfinite(factors) & (factors >= 0.0)).all():
        raise UsageError(
            f"penalty_factor must be a list of {n_features} numbers from 0 up, one for each feature."
        )
    return factors
