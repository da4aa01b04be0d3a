"""A study's rows, divided into those that are fitted, validate and test."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from taut.evaluation import Layout, Method, find_overlap, hold_out
from taut.study.examples import Asides, Examples, Expected, testing_examples
from taut.tables import Reading

_SMALL_ROWS, _SMALL_GROUPS = 500, 25


@dataclass
class Parts:
    """`given` holds the "validation" and "test" rows that came beside the data."""

    training: Examples
    held_out: Examples | None
    dropped: int
    given: dict[str, Examples]

    @classmethod
    def of(cls, examples: Examples, codes: np.ndarray | None, hold: bool, seed: int | None) -> "Parts":
        """Test rows are held out if `hold`."""
        if not hold:
            return cls(examples, None, examples.dropped, {})
        kept, held_out = hold_out(len(examples.y), codes, examples.layout, seed)
        unused = len(examples.y) - len(kept) - len(held_out)
        return cls(examples[kept], examples[held_out].compact(), examples.dropped + unused, {})

    def give(
        self, name: str, source: Any, asides: Asides, reading: Reading, like: Expected, notes: list[str]
    ) -> None:
        """`source` is like the study's data, or (X, y), or (X, y, groups)."""
        data, target, group = (*source, None)[:3] if isinstance(source, tuple) else (source, None, None)
        asides = asides.named() if group is None else asides.named()._replace(group=group)
        self.given[name] = part = testing_examples(data, target, asides, reading, like, notes)
        self.dropped += part.dropped
        notes += find_overlap(self.training.layout, part.layout, name)

    @property
    def testing(self) -> Examples | None:
        """None where every row is to have a turn."""
        return self.given.get("test", self.held_out)

    def counts(self) -> dict[str, int]:
        counts = {"train": len(self.training.y), "test": len(self.held_out.y) if self.held_out else 0}
        return counts | {"dropped": self.dropped} | {name: len(part.y) for name, part in self.given.items()}

    def method(self, cv: Any, refit: bool) -> Method:
        layout, folds = self.training.layout, "leave-one-out" if cv == "loo" else "cross-validation"
        ties = ["group"] * (layout.groups is not None) + ["time"] * (layout.times is not None)
        return Method(
            test="holdout" if self.held_out else "given" if self.testing else "nested",
            validation="given" if "validation" in self.given else folds,
            split=" and ".join(ties) or "random",
            saved="scored" if self.testing and not refit else "refit",
        )


def is_small(n_rows: int, layout: Layout) -> bool:
    """Whether a fifth of the rows would say too little, so that each should take a turn as a test row."""
    few_groups = layout.groups is not None and layout.most_folds(n_rows)[0] < _SMALL_GROUPS
    return layout.times is None and (n_rows < _SMALL_ROWS or few_groups)
