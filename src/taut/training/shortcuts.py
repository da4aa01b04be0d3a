"""Cross-validation of least squares without refitting on the rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from taut.matrix import Block
from taut.objective.losses import SQUARED
from taut.partitions import together
from taut.solvers.moments import Moments
from taut.training.folds import Partition, Split
from taut.training.held_out import scoring_of
from taut.training.scattered import ScatteredTask
from taut.training.task import Task

_MOST_SPLITS = 30
_MOST_COLUMNS = 2000


def condensed(task: Task, splits: Sequence[Split]) -> tuple[Task, Sequence[Split]]:
    """The task on a few rows that give every fold the same moments, or the task itself if that would not pay.

    Least squares sees rows only through their weight, mean and covariance, in fitting and in scoring alike.
    """
    n_rows = task.matrix.n_rows
    if not _pays_to_condense(task, len(splits)):
        return task, splits
    cells = splits.folds if isinstance(splits, Partition) else _cells(splits, n_rows)
    if cells is None:
        return task, splits
    moments = {}
    for cell in range(cells.max() + 1):
        inside = (cells == cell) * (1.0 if task.weights is None else task.weights)
        if inside.any():
            moments[int(inside.argmax())] = _moments(replace(task, weights=inside))
    return _on_spokes(task, moments, splits)


def condensed_in_passes(task: ScatteredTask, splits: Sequence[Split]) -> tuple[Task, Sequence[Split]] | None:
    """`condensed` in one pass, for splits of the partitions' folds."""
    if not _pays_to_condense(task, len(splits)):
        return None
    folds = sorted({int(fold) for split in splits for side in split for fold in side})
    found = together(lambda fold: _moments(part) if (part := task.within([fold])) else None, folds)
    return _on_spokes(task, {fold: own for fold, own in zip(folds, found, strict=True) if own}, splits)


def _pays_to_condense(task: Task, n_splits: int) -> bool:
    suited = task.settings.loss == "squared" and scoring_of(task.settings) != "mae"
    return suited and n_splits <= _MOST_SPLITS and task.matrix.entries >= 4 * n_splits * task.matrix.width**2


def _moments(task: Task) -> tuple[Moments, float]:
    """Of all outputs together; and the rows' weight."""
    return Moments.of(task.rows_of(SQUARED, lambda targets: (targets, None), 1)), task.total_weight


def _on_spokes(
    task: Task, moments: dict[int, tuple[Moments, float]], splits: Sequence[Split]
) -> tuple[Task, Sequence[Split]]:
    """Each key of `moments` is a number that stands for its rows in `splits`."""
    blocks, weights, owners = [], [], []
    for owner, (own, total) in moments.items():
        spokes = own.rows * np.sqrt(len(own.rows) / total)
        blocks += [own.means + spokes, own.means - spokes]
        weights += [total / (2 * len(spokes))] * (2 * len(spokes))
        owners += [owner] * (2 * len(spokes))
    rows, matrix = np.vstack(blocks), task.matrix
    small = Task.of(rows[:, : matrix.n_columns], rows[:, matrix.width :], task.settings, weights, task.names)
    members = [[np.flatnonzero(np.isin(owners, side, kind="table")) for side in split] for split in splits]
    return small, [(training, held_out) for training, held_out in members]


def _cells(splits: Sequence[Split], n_rows: int) -> np.ndarray | None:
    """Number the groups of rows that every split treats alike. None if there are many, or a row repeats."""
    cells = np.zeros(n_rows, np.uint8)
    for split in splits:
        roles = np.zeros(n_rows, np.uint8)
        for role, side in enumerate(split, 1):
            roles[side] = role
        cells = 3 * cells + roles
        present = np.bincount(cells) > 0
        if np.count_nonzero(roles) != sum(map(len, split)) or present.sum() > len(splits) + 2:
            return None
        cells = (np.cumsum(present) - 1).astype(np.uint8)[cells]
    return cells


class LeftOut:
    """Ridge's leave-one-out residuals, each the ordinary one over 1 − leverage, under one scaling."""

    def __init__(self, task: Task) -> None:
        self._task = task
        problem = replace(task.parts()[0](1.0), unit=1.0)
        matrix, width = task.matrix, task.matrix.width
        raw = Moments.of(problem).raw
        # A basis that makes the Gram matrix and the penalty diagonal together.
        penalty = problem.l2 * task.total_weight * (1.0 - 1.0 / problem.live_rows)
        self._pivot = (
            float(np.median((raw.diagonal()[:width] / penalty)[penalty > 0.0]) if penalty.any() else 1.0)
            or 1.0
        )
        both = raw[:width, :width] + np.diag(self._pivot * penalty)
        scale = np.where(both.diagonal() > 0.0, both.diagonal(), np.inf) ** -0.5
        sizes, axes = np.linalg.eigh(both * scale * scale[:, None])
        whitener = (scale[:, None] * axes / np.sqrt(np.abs(sizes)))[:, sizes > 1e-13 * sizes[-1]]
        self._shares, turn = np.linalg.eigh(whitener.T * (self._pivot * penalty) @ whitener)
        self._basis = whitener @ turn
        self._pulls, self._problem, self._matrix = raw[width:, :width] @ self._basis, problem, matrix

    @staticmethod
    def suits(task: Task) -> bool:
        settings = task.settings
        ridge = settings.loss == "squared" and not settings.l1_ratio and settings.max_norm is None
        return (
            ridge and scoring_of(settings) in ("loss", "rmse", "mae") and task.matrix.width <= _MOST_COLUMNS
        )

    def scores(self, alphas: list[float]) -> np.ndarray:
        """Rows × alphas."""
        shares = np.clip(self._shares, 0.0, 1.0)[:, None]
        curvatures = 1.0 - shares + shares * np.array(alphas) / self._pivot
        inverse = np.where(curvatures > 1e-13, 1.0 / curvatures, 0.0)
        squared = scoring_of(self._task.settings) == "loss"
        scores = np.empty((self._matrix.n_rows, len(alphas)))

        def fill(block: Block) -> tuple:
            rows, weights = block.design() @ self._basis, self._problem.row_weights(block)[:, None]
            room = np.maximum(1.0 - weights * (rows**2 @ inverse), 1e-12)
            fitted = rows @ (self._pulls[:, :, None] * inverse)
            residuals = (self._task.targets[:, block.rows, None] - fitted) / room
            scores[block.rows] = (
                0.5 * (residuals**2).sum(axis=0) if squared else np.abs(residuals).mean(axis=0)
            )
            return ()

        self._matrix.reduce(fill, self._matrix.dense_rows())
        return scores
