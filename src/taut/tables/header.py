"""Where a table starts in a sheet or a text file, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from taut.encoding.cells import GAPS, name_key
from taut.errors import DataError
from taut.tables.styles import is_number
from taut.tables.table import check_width, unique_names

HEAD_ROWS = 200
# Enough columns to tell a header from data.
_JUDGED_COLUMNS = 60


@dataclass(frozen=True)
class Layout:
    names: list[str]
    first_data_row: int
    notes: list[str]


def find_layout(head: Sequence[Sequence[str]], header: int | None, expected: Sequence[str]) -> Layout:
    """Judge a file by its first rows. A row that holds `expected` names is the likeliest header."""
    check_width(max(map(len, head), default=0))
    rows = [[cell.strip() for cell in row] for row in head]
    if not any(map(any, rows)):
        raise DataError("It holds no rows.")
    if header is None:
        at, start = _find_header(rows, {name_key(name) for name in expected})
    elif header > len(rows):
        raise DataError(f"The header cannot be row {header}: only {len(rows)} rows were searched.")
    else:
        at, start = header - 1 if header else None, header
    names = [] if at is None else rows[at]
    usual_width = Counter(len(row) for row in rows[start:] if any(row)).most_common(1)
    width = max(len(names), usual_width[0][0] if usual_width else 0)
    if at is not None and any(any(row[len(names) :]) for row in rows[start:] if len(row) == width):
        raise DataError(
            f"The header on row {at + 1} has {len(names)} names, but the rows have {width} cells. "
            "Name every column, or give --separator or --header."
        )
    notes = [f"The file has no header, so its columns are column_1 to column_{width}."] * (at is None)
    if at is not None and header is None and sum(map(any, rows[:start])) > 1:
        notes.append(f"The header is on row {at + 1}, and the data starts on row {start + 1}.")
    repeats = [name for name, count in Counter(filter(None, names)).items() if count > 1]
    notes += [f"Several columns are called {name!r}; the second is now '{name}_2'." for name in repeats]
    return Layout(unique_names(names + [""] * (width - len(names))), start, notes)


def _find_header(rows: list[list[str]], expected: set[str]) -> tuple[int | None, int]:
    """The header's row, if there is one, and the first row of data."""
    filled = [sum(map(bool, row)) for row in rows]
    # Most numbers can be passed over by their first digit, which counts in a table of thousands of columns.
    digits = set("0123456789") - {name[:1] for name in expected}
    names = [[c for c in row if c.lstrip("-")[:1] not in digits and not c.isdigit()] for row in rows[:20]]
    matches = [len(expected.intersection(map(name_key, row))) for row in names]
    # Titles and notes fill fewer cells than the table does.
    body = [row for row in rows if any(row)]
    body = body[len(body) // 2 :]
    used = len({place for row in body for place, cell in enumerate(row) if cell})
    usual_width = Counter(map(len, body)).most_common(1)[0][0]
    wide = [i for i, n in enumerate(filled) if n > used / 2 and len(rows[i]) >= min(used, usual_width - 1)]
    top = wide[0] if wide else filled.index(max(filled))
    numeric = [
        place
        for place in range(min(usual_width, _JUDGED_COLUMNS))
        if (cells := [row[place] for row in body if len(row) > place and row[place].casefold() not in GAPS])
        and sum(map(is_number, cells)) > len(cells) / 2
    ]

    def words_over_numbers(i: int) -> list[bool]:
        cells = [rows[i][place] for place in numeric if place < len(rows[i])]
        return [not is_number(cell) for cell in cells if cell.casefold() not in GAPS]

    def recurs(i: int) -> bool:
        below = rows[i + 1 :]
        return any(a and a == b for row in below for a, b in zip(rows[i], row, strict=False))

    def rank(i: int) -> tuple[int, int, int]:
        return matches[i] if i < len(matches) else 0, len(set(filter(None, rows[i]))), -i

    # Labels run on until the first row with a number in it: groups, names, units.
    start = top
    while start < len(rows) and (not filled[start] or all(words_over_numbers(start) or [False])):
        start += 1
    # Further down, an expected name may be a mere value.
    naming = [i for i in range(top + 1, len(matches)) if matches[i] and not recurs(i)]
    named = max([top, *naming], key=lambda i: (rank(i)[0], -i))
    if start > top and not (rank(named)[0] and named >= start):
        at = max(range(top, start), key=rank)
        # Words below the header are strays in a row of data if there is one alone, or the row is like others.
        while (
            start > at + 1
            and filled[last := start - 1]
            and (sum(words_over_numbers(last)) < 2 or recurs(last))
        ):
            start = last
        return at, start
    if rank(named)[0]:
        return named, named + 1
    if _counts_columns([rows[top][place] for place in numeric if place < len(rows[top])]):
        return top, top + 1
    by_position = expected and all(re.fullmatch(r"column\d+", name) for name in expected)
    words = words_over_numbers(top)
    if not by_position and not recurs(top) and (not numeric or any(words)):
        return top, top + 1
    return None, top


def _counts_columns(cells: list[str]) -> bool:
    """Whether numbers in a row label its columns: rising years, or a dataframe's 0, 1, 2…"""
    cells = list(filter(is_number, cells))
    years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells) and cells == sorted(set(cells))
    places = cells == [str(place) for place in range(len(cells))]
    return (years and len(cells) >= 2) or (places and len(cells) >= 3)
