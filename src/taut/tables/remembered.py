"""A table whose columns are parsed once, however many sets of its rows are read."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from taut.encoding import Column
from taut.tables.table import Table


@dataclass
class Remembered(Table):
    """Some `rows` of the table `frame`. It keeps what single cells say, so no row learns from another."""

    rows: np.ndarray = field(kw_only=True)
    answers: dict[tuple, Any] = field(default_factory=dict, kw_only=True)

    @classmethod
    def of(cls, table: Table) -> "Remembered":
        return cls(table, table.notes, table.decimal, rows=np.arange(len(table)))

    def __post_init__(self) -> None:
        self.names, self._places = self.frame.names, self.frame._places

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray) -> Table:
        return replace(self, rows=self.rows[rows])

    def holds_text(self, name: str) -> bool:
        return self._asked("holds_text", name)

    def is_categorical(self, name: str) -> bool:
        return self._asked("is_categorical", name)

    def sample(self, name: str, rows: np.ndarray) -> list[Any]:
        return self.frame.sample(name, self.rows[rows])

    def numbers(self, name: str, mark: str) -> np.ndarray | None:
        numbers = self._asked("numbers", name, mark)
        return None if numbers is None else numbers[self.rows]

    def _column(self, place: int) -> Column:
        return self._asked("_column", place)[self.rows]

    def _asked(self, *question: Any) -> Any:
        if question not in self.answers:
            self.answers[question] = getattr(self.frame, question[0])(*question[1:])
        return self.answers[question]
