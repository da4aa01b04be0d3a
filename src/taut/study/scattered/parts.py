"""A study's rows in partitions, divided into those that are fitted, validate and test."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from taut.errors import DataError, UsageError
from taut.evaluation import FOLDS, Layout
from taut.evaluation.leaks import count_overlap, describe_overlap
from taut.partitions.collections import active_client, is_collection
from taut.study.examples import Asides, Examples, Expected
from taut.study.features import Features
from taut.study.parts import Parts
from taut.study.scattered.copies import with_copies_tied
from taut.study.scattered.division import divide
from taut.study.scattered.examples import ScatteredExamples
from taut.study.scattered.reading import scattered_examples
from taut.study.scattered.trial import ScatteredTrial
from taut.tables.home import Home
from taut.tables.targets import notes_on_strays


def refuse_unstreamable(
    losses: Sequence[str], options: Mapping[str, Any], asides: Asides, nested: bool | None
) -> None:
    from taut.training import Settings
    from taut.training.scattered import refuse_unscalable

    refusals = {
        "--nested": nested,
        "--cv loo": options.get("cv") == "loo",
        "--group together with --time": asides.group is not None and asides.time is not None,
    }
    remedy = "Files are read whole if --memory is large enough for them."
    for name, refused in refusals.items():
        if refused:
            raise UsageError(
                f"{name} needs all rows in memory, and this data is streamed. Leave it out. {remedy}"
            )
    settings = Settings(loss=losses[0] if losses else "squared", solver=options.get("solver", "auto"))
    try:
        refuse_unscalable(settings)
    except UsageError as error:
        raise UsageError(f"{error} {remedy}") from None


def refuse_divided(data: Any, joining: Mapping[str, Any], scheduler: Any) -> None:
    """Rows that a fit takes together with the data must be where it is. None goes to a cluster unasked."""
    for option, rows in joining.items():
        rows = rows[0] if isinstance(rows, tuple) and rows else rows
        if (
            rows is not None
            and is_collection(rows) != is_collection(data)
            and not scheduler
            and active_client()
        ):
            raise UsageError(
                f"With {option}, one fit would need rows from the cluster and rows from this machine. "
                "Give both as Dask collections, or pass scheduler=client to put both on the cluster."
            )


@dataclass(kw_only=True)
class ScatteredParts(Parts):
    """Its examples are `ScatteredExamples`. `folds` is the number of them in cross-validation."""

    trial = ScatteredTrial

    home: Home
    folds: int

    @property
    def candidate(self) -> Any:
        from taut.study.scattered.selection import ScatteredCandidate

        return ScatteredCandidate

    @property
    def is_small(self) -> bool:
        return False

    def working(self) -> AbstractContextManager[None]:
        return self.home.working()

    def read(self, data: Any, target: Any, task: str | None, tested: bool) -> str:
        from taut.study.choices import checked_target

        examples = scattered_examples(
            self.home,
            data,
            target,
            self.asides,
            self.reading,
            self.notes,
            task,
            apart=list(map(str, self.roles)),
        )
        found = examples.outcomes
        task, dtype, self.classes = checked_target(
            found.values, found.counts, found.n_rows, task, bool(examples.target), tested
        )
        self.notes += notes_on_strays(found.values, found.counts, task)
        self.everything = replace(
            examples,
            dtype=dtype,
            outcomes=replace(found, values=found.values.astype(dtype)),
            classifies=self.classes is not None,
        )
        if names := self._compared(self.everything.blank):
            self.everything, self.frequent, count = with_copies_tied(self.everything, names, self._identifies)
            self._note_copies(count, "about ")
        return task

    def read_like(self, data: Any, target: Any, asides: Asides, like: Expected) -> ScatteredExamples:
        task = "regression" if like.classes is None else "classification"
        return scattered_examples(self.home, data, target, asides, self.reading, self.notes, task, like)

    @cached_property
    def _seed(self) -> int:
        return int(np.random.default_rng().integers(1 << 31)) if self.seed is None else self.seed

    def _divided(self) -> tuple[Any, Any]:
        examples = self.everything
        is_last, placed = divide(examples, FOLDS, self._seed).is_last, self._placing(self._seed)

        def is_tested(part: Examples) -> np.ndarray:
            return placed(part.layout.copies, is_last(part))

        training = examples.where(lambda part: ~is_tested(part))
        if not training or not (held_out := examples.where(is_tested)):
            raise DataError("There are too few rows to hold out a fifth. Give --test, or a larger --memory.")
        return training, held_out

    def encode(self, examples: Any, notes: list[str] | None = None) -> Features:
        from taut.study.scattered.features import learn_scattered_features

        folds = divide(examples, self.folds + (examples.layout.times is not None), self._seed + 1)
        return learn_scattered_features(examples, self.reading, self.roles, self.classes, notes, folds)

    def _overlap(self, later: Any, name: str) -> list[str]:
        """Groups are compared for a sample of the later rows."""
        if not (self.training.layout and later.layout):
            return []
        suspects = None if later.layout.groups is None else np.unique(later.layout.groups)

        def reach(index: int, part: Examples) -> Layout:
            groups, times = part.layout.groups, part.layout.times
            shared = None if groups is None or suspects is None else np.intersect1d(groups, suspects)
            return Layout(shared, None if times is None else np.array([times.max(initial=-np.inf)]))

        def merged(left: Layout, right: Layout) -> Layout:
            both = left + right
            return Layout(*(None if part is None else np.unique(part) for part in (both.groups, both.times)))

        training = self.training.parts.fold(reach, merged)
        counts = later.parts.fold(lambda _, part: count_overlap(training, part.layout))
        sampled = suspects is not None and len(later.layout.groups) < later.n_rows
        return describe_overlap(counts[0], counts[1], name, "At least " * sampled)

    def _of_known_classes(self, part: Any) -> Any:
        classes = np.asarray(self.classes)
        return part.where(lambda examples: np.isin(examples.y, classes))
