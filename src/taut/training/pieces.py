"""One partition of a task: what is worked out once and stored beside its X, and the task that they make."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from taut.matrix import as_part
from taut.partitions.draws import draws, one_of_each_run
from taut.training import inputs
from taut.training.rows import Rows
from taut.training.settings import Settings
from taut.training.survey import checked
from taut.training.task import Task

NEVER_HELD_OUT = -1


class Labelled(NamedTuple):
    """`first` is the number of the first row among those of all partitions."""

    X: Any
    first: int
    targets: np.ndarray
    weights: np.ndarray | None
    folds: np.ndarray | None
    groups: np.ndarray | None = None

    def _counted(self, rows: np.ndarray) -> "Labelled":
        rows = rows if self.weights is None else rows[self.weights[rows] > 0.0]
        by_row: Any = (side if side is None else side[..., rows] for side in self[2:])
        return Labelled(self.X[rows], self.first, *by_row)

    def drawn(self, run: int) -> "Labelled":
        """A random row from each run of so many, if it counts. Sorted rows are thus fairly represented."""
        return self._counted(one_of_each_run(self.first, self.X.shape[0], run, 0))

    def drawn_by_class(self, shares: np.ndarray) -> "Labelled":
        luck = draws(self.first + np.arange(len(self.targets)), 0)
        return self._counted(np.flatnonzero(luck < shares[self.targets]))


def stacked(parts: Sequence[Labelled]) -> Labelled:
    X, _, targets, weights, *others = zip(*parts, strict=True)
    if isinstance(X[0], np.ndarray):
        whole = np.concatenate(X)
    else:
        from scipy.sparse import vstack

        whole = vstack(X, format="csr")
    if any(part is not None for part in weights):
        weights = tuple(np.ones(part.X.shape[0]) if part.weights is None else part.weights for part in parts)
    sides = (targets, weights, *others)
    by_row: Any = (None if side[0] is None else np.concatenate(side, axis=-1) for side in sides)
    return Labelled(whole, 0, *by_row)


@dataclass(frozen=True)
class Labelling:
    """How any partition's rows are coded, weighted and dealt into folds, whatever the partitioning."""

    classes: np.ndarray | None  # All that occur.
    factors: np.ndarray  # Their class weights.
    firsts: dict[int, int]  # The number of each partition's first row.
    ranks: dict[int, np.ndarray]  # How many rows of each class come before each partition.
    sizes: np.ndarray  # And in all.
    n_folds: int  # 0 if none are to be dealt.
    seed: int

    def apply(self, index: int, rows: Rows) -> Labelled | None:
        """X is left out, since it is stored already."""
        if index not in self.firsts:
            return None
        X, own_classes, targets, weights = checked(rows, self.classes is not None)
        codes, folds = np.broadcast_to(np.int8(0), X.shape[0]), rows.folds
        if self.classes is not None:
            codes = _recoded(targets, self.classes.searchsorted(own_classes), len(self.classes))
        if folds is None and self.n_folds:
            live = slice(None) if weights is None else weights > 0.0
            folds = np.zeros(len(codes), np.int32)
            folds[live] = self._deal(codes[live], self.ranks[index])
        if self.classes is not None:
            present = self.factors * self.sizes > 0.0
            targets = _recoded(codes, np.maximum(np.cumsum(present) - 1, 0), len(present))
            if (self.factors != 1.0).any():
                weights = self.factors[codes] * (1.0 if weights is None else weights)
        return Labelled(None, self.firsts[index], targets, weights, folds)

    def _deal(self, codes: np.ndarray, before: np.ndarray) -> np.ndarray:
        """Each run of a class's rows goes one to each fold, beginning with a random one."""
        order, counts = np.argsort(codes, kind="stable"), np.bincount(codes, minlength=len(before))
        ranks = np.empty(len(codes), np.int64)
        ranks[order] = np.arange(len(codes)) + np.repeat(before - np.cumsum(counts) + counts, counts)
        turns = draws(ranks // self.n_folds * len(before) + codes, self.seed + 1) * self.n_folds
        return np.where(
            self.sizes[codes] > 1, (ranks + turns.astype(np.int64)) % self.n_folds, NEVER_HELD_OUT
        )


def _recoded(codes: np.ndarray, table: np.ndarray, n_classes: int) -> np.ndarray:
    narrow = np.int8 if n_classes < 128 else np.int16
    same = np.array_equal(table, np.arange(len(table)))
    return codes.astype(narrow, copy=False) if same else table.astype(narrow)[codes]


def with_features(index: int, stored: tuple[Rows, Labelled | None]) -> Labelled | None:
    rows, labelled = stored
    return labelled and labelled._replace(X=inputs.checked_features(rows.X), groups=rows.groups)


class Subset(NamedTuple):
    """The rows of some folds (None is all), and of the classes that are marked present."""

    folds: tuple[int, ...] | None = None
    present: tuple[bool, ...] | None = None


@dataclass(eq=False)
class Piece:
    """A partition during one pass. Fits that share the pass share its subsets."""

    whole: Task
    rows: Labelled
    _subsets: dict[Subset, Task | None] = field(default_factory=dict)

    def within(self, subset: Subset) -> Task | None:
        """None if no row counts."""
        if subset not in self._subsets:
            task, weights = self.whole, self.whole.weights
            if subset.folds is not None:
                inside = np.isin(self.rows.folds, subset.folds)  # type: ignore[arg-type]
                present = None if subset.present is None else np.array(subset.present)
                inside &= True if present is None or present.all() else present[task.targets]
                weights = inside * (1.0 if weights is None else weights)
                task = task.of_classes(present, weights)
            self._subsets[subset] = task if weights is None or weights.any() else None
        return self._subsets[subset]


@dataclass(frozen=True)
class Frame:
    """What the tasks of all partitions have in common."""

    shift: np.ndarray
    centres: np.ndarray | None
    classes: np.ndarray | None
    settings: Settings
    names: Sequence[str] | None = None

    def piece(self, index: int, rows: Labelled | None) -> Piece | None:
        """Sparse X must be in its stored form."""
        if rows is None:
            return None
        matrix = as_part(rows.X, self.shift, bool(self.settings.fit_intercept))
        targets = rows.targets if self.centres is None else rows.targets - self.centres[:, None]
        own = (rows.X, matrix, targets, self.centres, self.classes, rows.weights)
        task = Task(*own, self.settings, self.names, rows.groups)
        return Piece(task, rows)

    def light(self) -> "Frame":
        """Without what no pass needs, since it travels with each."""
        return replace(
            self, names=None, settings=replace(self.settings, standardize=False, penalty_factor=None)
        )
