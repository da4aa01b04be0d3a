"""A task whose rows are in partitions. Only a bounded sample of them is held here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from taut.errors import UsageError
from taut.matrix import as_matrix
from taut.matrix.caching import cached_property
from taut.matrix.outline import Outline
from taut.objective.losses import Loss
from taut.objective.problem import SAMPLE_RATIO, Job, Problem
from taut.objective.scattered import ScatteredProblem
from taut.partitions import Partitions, add, together
from taut.partitions.base import Combine
from taut.training import inputs
from taut.training.pieces import Frame, Labelled, Labelling, Piece, Subset, stacked, with_features
from taut.training.settings import Settings
from taut.training.survey import Census, by_class, count_by_code, survey
from taut.training.task import Pick, Task, centres_of

# Data of up to so many bytes is its own working set: it is gathered, and fitted in memory.
GATHERED_BYTES = 4 << 20
# Rows of the sample for each coefficient. A step on its Hessian then gains about three digits.
_ROWS_EACH, _FEWEST_ROWS = 1000, 200
# Beside so many columns, coding numeric labels afresh in each pass costs less than storing the codes.
_COLUMNS_PER_LABEL = 30
_SCORED_ROWS = 200_000


def refuse_unscalable(settings: Settings) -> None:
    refusals = {
        "A loss of your own": not isinstance(settings.loss, str),
        f"The solver {settings.solver!r}": settings.solver != "auto",
        "cv='loo'": settings.tunes and settings.cv == "loo",
    }
    for name, refused in refusals.items():
        if refused:
            raise UsageError(
                f"{name} needs all rows in memory, and these are in partitions. Use solver='auto' with a "
                "built-in loss and a number of folds, or load the rows."
            )


def task_of(
    partitions: Partitions, settings: Settings, names: Sequence[str] | None, found: list[Census]
) -> Task:
    """A task in memory if the rows are so few that a working set would hold them all."""
    n_rows, size = sum(census.n_rows for census in found), sum(census.size for census in found)
    wide = n_rows < 10 * found[0].n_columns and size <= partitions.room
    if size > GATHERED_BYTES and not wide:
        return ScatteredTask.of(partitions, settings, names, found)
    labelled, classes, _, _ = _label(partitions, settings, found, deal=False)

    def whole(index: int, rows: Labelled | None) -> list[Labelled] | None:
        if rows is not None:
            inputs.refuse_any_value(rows.X, names)
        return rows and [rows]

    rows = stacked(labelled.fold(whole))
    cv: Any = settings.cv
    if rows.folds is not None and not isinstance(cv, int | np.integer):
        cv = [tuple(np.flatnonzero(np.isin(rows.folds, side)) for side in split) for split in cv]
    y = rows.targets.T if classes is None else classes[rows.targets]
    task = Task.of(rows.X, y, replace(settings, cv=cv, class_weight=None), rows.weights, names)
    return replace(task, settings=replace(settings, cv=cv))


@dataclass(eq=False, kw_only=True)
class ScatteredTask(Task):
    """It has no X, targets or weights of its own, and its matrix is an outline.

    `counts` and `totals` are each class's rows and weight; for regression there is one of each.
    """

    pieces: Partitions
    frame: Frame
    drawn: Piece
    counts: np.ndarray
    totals: np.ndarray
    room: int  # The rows that a working set may hold.
    subset: Subset = Subset()  # noqa: RUF009

    each = staticmethod(together)

    @classmethod
    def of(  # type: ignore[override]
        cls,
        partitions: Partitions,
        settings: Settings,
        names: Sequence[str] | None,
        found: list[Census] | None = None,
    ) -> "ScatteredTask":
        found = found or survey(partitions, settings)
        labelled, classes, counts, totals = _label(partitions, settings, found, deal=settings.tunes)
        n_rows, live = sum(census.n_rows for census in found), counts.sum()
        room = max(int(partitions.room / (sum(census.size for census in found) / n_rows + 32)), _FEWEST_ROWS)
        outputs = len(counts) if len(counts) > 2 else 1
        wanted = min(live / SAMPLE_RATIO, _ROWS_EACH * outputs * max(found[0].n_columns, 30), room)
        run = max(int(live / max(wanted, _FEWEST_ROWS)), 1)
        sample = stacked(labelled.fold(lambda index, rows: rows and [rows.drawn(run)]))

        intercept = bool(settings.fit_intercept)
        centres = centres_of(sample.targets, None) if intercept and classes is None else None
        frame = Frame(as_matrix(sample.X, intercept).shift, centres, classes, settings, names)
        if not isinstance(sample.X, np.ndarray):
            convert = partial(_in_stored_form, frame.shift)
            sample = _converted(0, (sample, convert(0, sample)))  # type: ignore[assignment]
            labelled = labelled.kept(convert, beside=True).viewed(_converted)
        drawn, pieces = frame.piece(0, sample), labelled.viewed(frame.light().piece)
        assert drawn is not None
        own = (None, Outline(drawn.whole.matrix, n_rows), sample.targets[..., :0], centres, classes, None)
        parts: Any = {"pieces": pieces, "frame": frame, "drawn": drawn, "counts": counts, "totals": totals}
        return cls(*own, settings, names, room=room, **parts)

    def fold(self, job: Callable[[Task], Any], combine: Combine = add) -> Any:
        subset = self.subset
        return self.pieces.fold(
            lambda index, piece: piece and (part := piece.within(subset)) and job(part), combine
        )

    @property
    def sample(self) -> Task:
        return self.drawn.within(self.subset) or self.drawn.whole

    @cached_property
    def total_weight(self) -> float:
        return float(self.totals.sum())

    def within(self, folds: Sequence[int], present: np.ndarray | None = None) -> "ScatteredTask | None":
        """The task on some folds, with their classes or those marked `present`. None if too few."""
        some, size = replace(self, subset=Subset(tuple(folds))), len(self.counts)

        def count(part: Task) -> tuple[np.ndarray, np.ndarray]:
            codes = None if part.classes is None else part.targets
            return count_by_code(codes, part.weights, part.matrix.n_rows, size)

        counts, totals = some.fold(count) or (np.zeros(size), np.zeros(size))
        present = counts > 0 if present is None else present
        if not counts[present].any() or present.sum() < min(size, 2):
            return None
        subset = Subset(tuple(folds), None if self.classes is None else tuple(present.tolist()))
        classes = None if self.classes is None else self.classes[present]
        matrix = Outline(self.drawn.whole.matrix, self.matrix.n_rows)
        return replace(
            self,
            matrix=matrix,
            classes=classes,
            subset=subset,
            counts=counts[present],
            totals=totals[present],
        )

    def balanced_sample(self) -> Piece:
        """Rows for scores that are no sums. Rare classes have more than their share, at less weight."""
        if self.classes is None:
            return self.drawn
        shares = np.minimum(min(_SCORED_ROWS, self.room) / len(self.counts) / self.counts, 1.0)
        rows = stacked(self.pieces.fold(lambda index, piece: piece and [piece.rows.drawn_by_class(shares)]))
        weights = (1.0 if rows.weights is None else rows.weights) / shares[rows.targets]
        piece = self.frame.piece(0, rows._replace(weights=weights))
        assert piece is not None
        return piece

    def rows_of(self, loss: Loss, pick: Pick, outputs: int) -> Problem:
        def visit(job: Job, combine: Combine) -> Any:
            return self.fold(partial(_visit_rows, job, loss, pick, outputs), combine)

        counts, totals = self.counts, self.counts if self.settings.loss == "hard_margin" else self.totals
        if self.multiclass == "ovo":
            pair = pick(np.arange(len(counts)))[1]
            counts, totals = counts[pair], totals[pair]
        drawn = self.drawn.within(self.subset) or replace(
            self.sample, weights=np.zeros(self.sample.matrix.n_rows)
        )
        rows = drawn.rows_of(loss, pick, outputs)
        return ScatteredProblem(
            *(self.matrix, loss, rows.targets[:, :0], None, 1.0, outputs, rows.l2),
            visit=visit,
            drawn=rows,
            count=int(counts.sum()),
            total_weight=float(totals.sum()),
            room=self.room,
        )


def _visit_rows(job: Job, loss: Loss, pick: Pick, outputs: int, part: Task) -> Any:
    problem = part.rows_of(loss, pick, outputs)
    return job(problem) if part.multiclass != "ovo" or problem.live_rows else None


def _label(
    partitions: Partitions, settings: Settings, found: list[Census], deal: bool
) -> tuple[Partitions, np.ndarray | None, np.ndarray, np.ndarray]:
    """Partitions of `Labelled` rows; and the classes that have some weight, with their rows and weight."""
    classes, counts, totals = by_class(found)
    factors = np.ones(len(classes))
    if settings.class_weight is not None:
        factors = inputs.class_weights(settings.class_weight, classes, totals)
    present, indices = factors * totals > 0.0, [census.number for census in found]
    if settings.classifies:
        inputs.require_two_classes(classes[present])
    seed = settings.random_state
    labelling = Labelling(
        classes if settings.classifies else None,
        factors,
        dict(zip(indices, np.cumsum([0] + [census.n_rows for census in found]).tolist(), strict=False)),
        dict(zip(indices, np.cumsum(counts, axis=0) - counts, strict=True)),
        counts.sum(axis=0),
        int(settings.cv) if deal and isinstance(settings.cv, int | np.integer) else 0,
        int(np.random.default_rng().integers(1 << 31)) if seed is None else seed,
    )
    if labelling.n_folds or classes.dtype.kind not in "biuf" or found[0].n_columns < _COLUMNS_PER_LABEL:
        labelled = partitions.kept(labelling.apply, beside=True).viewed(with_features)
    else:
        labelled = partitions.viewed(
            lambda index, rows: with_features(index, (rows, labelling.apply(index, rows)))
        )
    kept = classes[present] if settings.classifies else None
    return labelled, kept, counts.sum(axis=0)[present], (factors * totals)[present]


def _in_stored_form(shift: np.ndarray, index: int, rows: Labelled | None) -> Any:
    """Sparse X as passes read it, or None if that is how it is."""
    from taut.matrix.sparse import stored_form

    if rows is None:
        return None
    values = stored_form(rows.X, shift)
    return None if rows.X.format == "csr" and np.may_share_memory(values.data, rows.X.data) else values


def _converted(index: int, stored: tuple[Labelled | None, Any]) -> Labelled | None:
    from scipy.sparse import csr_array

    rows, values = stored
    return rows and rows._replace(X=csr_array(rows.X) if values is None else values)
