"""A study's rows, divided into those that are fitted, validate and test."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from taut.evaluation import FOLDS, Folds, Layout, Method, find_overlap, hold_out
from taut.study.examples import Asides, Examples, Expected, testing_examples, training_examples
from taut.study.features import Features, learn_features
from taut.study.trial import Trial, nest
from taut.tables import Reading, Table
from taut.tables.copies import Frequent, find_copies
from taut.tables.remembered import Remembered
from taut.tables.roles import is_called_id, is_identifier
from taut.tables.targets import notes_on_strays

if TYPE_CHECKING:
    from taut.study.selection import Candidate, Search

_SMALL_ROWS, _SMALL_GROUPS = 500, 25
# Up to so many rows, it is the number of calls that makes parsing slow, and not the number of cells.
_REMEMBERED_ROWS = 5000


@dataclass
class Parts:
    """The steps of a study that handle rows, for rows in memory. What a user should know goes to `notes`.

    `given` holds the "validation" and "test" rows that came beside the data.
    """

    trial: ClassVar[type[Trial]] = Trial

    asides: Asides
    reading: Reading
    roles: Mapping[str, str] = field(default_factory=dict)
    seed: int | None = 0
    notes: list[str] = field(default_factory=list)
    classes: np.ndarray | None = None
    everything: Any = None
    training: Any = None
    held_out: Any = None
    dropped: int = 0
    frequent: Frequent | None = None
    given: dict[str, Any] = field(default_factory=dict)

    @property
    def candidate(self) -> type["Candidate"]:
        from taut.study.selection import Candidate

        return Candidate

    def working(self) -> AbstractContextManager[None]:
        return nullcontext()

    def read(self, data: Any, target: Any, task: str | None, tested: bool) -> str:
        """Returns the task."""
        from taut.study.choices import checked_target

        examples = training_examples(data, target, self.asides, self.reading, task, self.notes)
        values, counts = np.unique(examples.y, return_counts=True)
        task, dtype, self.classes = checked_target(
            values, counts, examples.n_rows, task, bool(examples.target), tested
        )
        self.notes += notes_on_strays(values, counts, task)
        if isinstance(examples.source, Table) and len(examples.source) <= _REMEMBERED_ROWS:
            examples = replace(examples, source=Remembered.of(examples.source))
        self.everything = replace(examples, y=examples.y.astype(dtype, copy=False))
        self._tie_copies()
        return task

    def _tie_copies(self) -> None:
        """A copy of a training row would flatter the test, and in a fold would favour too small an alpha."""
        examples = self.everything
        names = self._compared(examples)
        identifies = partial(self._identifies, examples.source, len(examples.source))
        if names and (found := find_copies(examples.source, examples.rows, examples.y, names, 0, identifies)):
            copies, frequent = found
            if count := np.count_nonzero(copies != np.arange(len(copies))):
                self.everything, self.frequent = replace(examples, layout=Layout(copies=copies)), frequent
                self._note_copies(int(count))

    def _compared(self, examples: Examples) -> list[str]:
        """The columns in which copies agree. Groups and times tie rows in their own way."""
        table = examples.source
        if examples.layout or not isinstance(table, Table):
            return []
        unused = examples.reserved + [table.find(n) for n, role in self.roles.items() if role == "ignored"]
        return [name for name in table.names if name not in unused and not is_called_id(name, table)]

    def _identifies(self, sample: Table, n_rows: int, name: str) -> bool:
        return is_identifier(name, sample, n_rows, self.reading, self.roles)

    def _note_copies(self, count: int, about: str = "") -> None:
        if count:
            self.notes.append(
                f"Rows that are copies of others, and stay with them in every split: {about}{count:,}."
            )

    def read_like(self, data: Any, target: Any, asides: Asides, like: Expected) -> Any:
        return testing_examples(data, target, asides, self.reading, like, self.notes)

    @property
    def is_small(self) -> bool:
        """Whether a fifth of the rows would say too little, so that each should take a turn as a test row."""
        n_rows, layout = self.everything.n_rows, self.everything.layout
        few_groups = layout.groups is not None and layout.most_folds(n_rows)[0] < _SMALL_GROUPS
        return layout.times is None and (n_rows < _SMALL_ROWS or few_groups)

    def split(self, hold: bool, cv: Any) -> None:
        """Test rows are held out if `hold`."""
        self.training, self.held_out = self._divided() if hold else (self.everything, None)
        unused = self.everything.n_rows - sum(p.n_rows for p in (self.training, self.held_out) if p)
        self.dropped = self.everything.dropped + unused
        if cv not in (None, "loo"):
            self.training.layout.require_folds(cv, self.training.n_rows)

    def _divided(self) -> tuple[Any, Any]:
        examples = self.everything
        kept, held_out = hold_out(examples.n_rows, self._codes(), examples.layout, self.seed)
        copies = examples.layout.copies
        # If only frequent rows were drawn, moving them could leave nothing to test.
        if self.frequent and not np.isin(copies[held_out], self.frequent.numbers).all():
            tested = self._placing(self.seed)(copies, np.isin(np.arange(examples.n_rows), held_out))
            kept, held_out = np.flatnonzero(~tested), np.flatnonzero(tested)
        return examples[kept], examples[held_out].compact()

    def _placing(self, seed: int | None) -> Callable[[Any, np.ndarray], np.ndarray]:
        """Corrects which rows are tested, for the frequent ones."""
        if not self.frequent or self.frequent.usual.all():
            return lambda copies, drawn: drawn
        fitted, tested = self.frequent.sides(seed)
        if share := self.frequent.untested_share(tested):
            self.notes.append(
                f"Copies of a very frequent row with a rare target fill {share:.0%} of the table. As it may "
                "have been oversampled, all are training rows, and the scores say nothing of such rows. "
                "If new data has them too, give some new data as --test."
            )
        return lambda copies, drawn: (drawn | np.isin(copies, tested)) & ~np.isin(copies, fitted)

    def _codes(self) -> np.ndarray | None:
        return None if self.classes is None else np.searchsorted(self.classes, self.everything.y)

    def encode(self, examples: Any, notes: list[str] | None = None) -> Features:
        return learn_features(examples, self.reading, self.roles, self.classes, notes)

    def give(self, name: str, source: Any, features: Features) -> None:
        """`source` is like the study's data, or (X, y), or (X, y, groups)."""
        data, target, group = (*source, None)[:3] if isinstance(source, tuple) else (source, None, None)
        asides = self.asides.named() if group is None else self.asides.named()._replace(group=group)
        like = Expected(self.everything.target, features.encoding, self.classes)
        self.given[name] = part = self.read_like(data, target, asides, like)
        self.dropped += part.dropped
        self.notes += self._overlap(part, name)

    def _overlap(self, later: Any, name: str) -> list[str]:
        return find_overlap(self.training.layout, later.layout, name)

    def nest(self, trial: Trial, search: "Search") -> None:
        examples = self.everything
        folds = Folds(examples.n_rows, FOLDS, self._codes(), examples.layout, self.seed)
        nest(trial, examples, folds, self.encode, search)

    def all_features(self) -> Features:
        """Of every row. A class that training lacked is not added."""
        features = self.encode(self.everything)
        for part in self.given.values():
            features = features.followed_by(part if self.classes is None else self._of_known_classes(part))
        return features

    def _of_known_classes(self, part: Any) -> Any:
        return part[np.isin(part.y, np.asarray(self.classes))].compact()

    @property
    def testing(self) -> Any:
        """None where every row is to have a turn."""
        return self.given.get("test", self.held_out)

    def counts(self) -> dict[str, int]:
        counts = {"train": self.training.n_rows, "test": self.held_out.n_rows if self.held_out else 0}
        return counts | {"dropped": self.dropped} | {name: part.n_rows for name, part in self.given.items()}

    def method(self, cv: Any, refit: bool) -> Method:
        layout, folds = self.training.layout, "leave-one-out" if cv == "loo" else "cross-validation"
        ties = ["group"] * (layout.groups is not None) + ["time"] * (layout.times is not None)
        return Method(
            test="holdout" if self.held_out else "given" if self.testing else "nested",
            validation="given" if "validation" in self.given else folds,
            split=" and ".join(ties) or "random",
            saved="scored" if self.testing and not refit else "refit",
        )
