"""A column as encoders see it, and what one cell says."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from taut.errors import DataError

# "NA" is not among these, since it is also a region and a country.
BLANKS = frozenset({"", "?", "n/a", "#n/a", "nan", "nat", "<na>", "null", "\\n"})
# Beside numbers and dates, these can mean nothing else either.
GAPS = BLANKS | {"na", "none", "missing", "-", "--", "–", "—", ".", ".."}

_FLAGS = BLANKS | {"na", "y", "n", "t", "f", "m"}
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+")


@dataclass(frozen=True)
class Cells:
    """A column whose row i holds `values[codes[i]]`, so that each distinct value is interpreted once."""

    values: Sequence[Any]
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray) -> "Cells":
        """These rows, without the values that only other rows hold."""
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.values)) > 0
        if np.count_nonzero(used) == len(used):
            return Cells(self.values, codes)
        renumbered = (np.cumsum(used, dtype=np.int32) - 1)[codes]
        return Cells([self.values[i] for i in np.flatnonzero(used).tolist()], renumbered)

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.values))


@dataclass(frozen=True)
class Unreadable:
    """The oddity of a cell that holds no value of its column's role. A tally keeps the first example."""

    role: str
    example: str = field(compare=False)

    def __str__(self) -> str:
        return "an unreadable value, taken as missing"


# An array holds float64 or datetime64, with NaN or NaT in its gaps.
Column: TypeAlias = Cells | np.ndarray
# (column, what is odd about a value) → rows. Tallies add up, so a stream reports once, at its end.
Tally: TypeAlias = Counter[tuple[str, str | Unreadable]]


class PartTally(Tally):
    """Of a part of the rows, which may all be unreadable. `require_readable` is for the sum of the parts."""


def too_many_unreadable(tally: Tally, n_rows: int) -> DataError | None:
    for (column, oddity), count in tally.items():
        if isinstance(oddity, Unreadable) and (count == n_rows or count > max(2, n_rows / 5)):
            text = oddity.example
            return DataError(
                f"Column {column!r} should hold {oddity.role}s, but {count:,} of {n_rows:,} rows hold "
                f"something else, such as {text!r}. Correct them, or fit with --missing {text!r}."
            )
    return None


def require_readable(tally: Tally, n_rows: int) -> None:
    if error := too_many_unreadable(tally, n_rows):
        raise error


def as_cells(column: Column) -> Cells:
    if isinstance(column, Cells):
        return column
    values, codes = np.unique(column, return_inverse=True)
    return Cells(values.tolist(), codes)


def spelling(cell: Any) -> str:
    """The cell as text, the same whether a file, a spreadsheet or a dataframe held it."""
    if cell is None:
        return ""
    text = str(cell)
    text = " ".join((text if text.isascii() else unicodedata.normalize("NFKC", text)).split())
    whole = text.endswith("0") and _WHOLE_WITH_POINT.fullmatch(text)
    return whole[1] if whole else text


def level_key(text: str) -> str:
    """What spellings of one level share. Case matters only in the shortest codes, such as Aa and AA."""
    folded = text.casefold()
    return "" if folded in BLANKS else folded if len(text) > 2 or folded == "no" else text


def level_keys(levels: Iterable[str]) -> Callable[[str], str]:
    """`level_key` for a column of these levels. Where all are flags such as Y and N, case never matters."""
    if all(level.casefold() in _FLAGS for level in levels):
        return _flag_key
    return level_key


def _flag_key(text: str) -> str:
    return level_key(text.upper())


def describe_tally(tally: Tally, rows: str = "Rows") -> list[str]:
    """One message for each kind of oddity, naming the columns that have most of it."""
    by_oddity: dict[str, list[str]] = {}
    for (column, oddity), count in (+tally).most_common():
        by_oddity.setdefault(str(oddity), []).append(f"{count:,} in {column!r}")
    return [f"{rows} with {oddity}: {listed(counts, 8)}." for oddity, counts in by_oddity.items()]


def listed(items: Sequence[object], most: int = 30) -> str:
    more = len(items) - most
    texts = (text if len(text) <= 200 else f"{text[:50]}…" for text in map(str, items[:most]))
    return ", ".join(texts) + f" and {more:,} more" * (more > 0)


def find_column(wanted: str, names: Iterable[str]) -> str:
    """The name that is `wanted`, or failing that the only one that differs in case and spacing alone."""
    names = list(names)
    if wanted in names:
        return wanted
    alike = [name for name in names if name_key(name) == name_key(wanted)]
    if len(alike) == 1:
        return alike[0]
    from difflib import get_close_matches

    nearest = alike or get_close_matches(wanted, names)
    quoted = listed([repr(name) for name in nearest or names])
    hint = f"Did you mean {quoted}?" if nearest else f"The columns are {quoted}."
    raise DataError(f"There is no column {wanted!r}. {hint}")


def name_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", spelling(name)).casefold()
