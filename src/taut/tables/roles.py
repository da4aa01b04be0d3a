"""Choosing each column's role, and learning its encoder, from the training rows alone."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import isnan, log
from typing import NamedTuple

import numpy as np

from taut.encoding import Category, Cells, Column, Date, Encoder, Encoding, Number, PartTally, Tally, Text
from taut.encoding.cells import as_cells, spelling
from taut.encoding.measures import YEAR
from taut.encoding.parsing import parse_date
from taut.errors import DataError, UsageError
from taut.tables.census import Census, Extent, census_of, count_levels, rows_by_value
from taut.tables.options import Reading
from taut.tables.styles import Styles, stand_ins
from taut.tables.table import Table

ROLES = ("number", "category", "date", "text", "ignored")
MAX_WORDS = 100_000
_JUDGED_ROWS = 5000
_LONG_NUMBER = 1e7
_IDENTIFIER = "an identifier"
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$|^(id[\W_]|(index|idx|rownames|unnamed: 0)$))|[a-z]I[dD]$")
# Weaker than an id: a Reynolds number measures something.
_SERIAL_NAME = re.compile(r"(?i:(^|[\W_])(no\.?|nr\.?|num|number|code|ref|serial)$)|[a-z](No|Nr|Number)$|#$")
# Weaker still: these name rows only with long numbers.
_ACCOUNT_NAME = re.compile(
    r"(?i)(account|acct|card|customer|client|invoice|order|phone|mobile|telefon|barcode|nummer)$"
    r"|(^|[\W_])(tel|ssn|ean|upc|isbn|sku)$"
)
_MEASURE_NAME = re.compile(
    r"(?i)(^|[\W_])(year|yr|quarter|month|week|day|hour|minute|second|date|time|timestamp|period|age"
    r"|dose|dosage|concentration|temperature|distance|depth|length|size|weight|price|population)s?($|[\W_])"
)
_DATE_NAME = re.compile(
    r"(?i)(?<!to[\W_])(?<![^\W_])(date|datum)$|^date[\W_]|^day$|(?-i:(?<=[a-z])(?<!To)Date$)"
)


@dataclass
class Learned:
    """`columns` holds the training rows of each column in use; `ignored` gives the others' reasons."""

    encoders: list[Encoder] = field(default_factory=list)
    columns: dict[str, Column] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.encoders)


class Draft(NamedTuple):
    """A column's role and style, as an `encoder` that has yet to count anything; or the reason to ignore it.

    `column` holds the rows that were judged, parsed if they measure something.
    """

    name: str
    encoder: Encoder | str
    column: Column
    forced: bool = False


def learn_encoding(
    table: Table, rows: np.ndarray, reading: Reading, roles: Mapping[str, str], reserved: list[str]
) -> Learned:
    """Encoders for all but the `reserved` columns, from the given `rows`. `roles` overrides the choice."""
    styles, tally = Styles(table, rows, reading), Tally()
    drafts = draft_encoders(styles, roles, reserved, tally)
    counted = ((d, None if isinstance(d.encoder, str) else census_of(d.encoder, d.column)) for d in drafts)
    return settle_encoders(counted, styles, tally)


def draft_encoders(
    styles: Styles, roles: Mapping[str, str], reserved: Collection[str], tally: Tally
) -> Iterator[Draft]:
    if unknown := set(roles.values()) - set(ROLES):
        raise UsageError(f"There is no role {unknown.pop()!r}. Choose from {', '.join(ROLES)}.")
    table = styles.table
    roles = {table.find(name): role for name, role in roles.items()}
    names = [name for name in table.names if name not in reserved]
    for name in names:
        yield _draft(name, roles.get(name), styles, len(names) == 1, tally)


def _draft(name: str, role: str | None, styles: Styles, alone: bool, tally: Tally) -> Draft:
    table, rows = styles.table, styles.rows
    role = role or ("category" if table.is_categorical(name) else None)
    if role == "ignored":
        return Draft(name, "on request", np.empty(0))
    column = styles.column(name) if role in (None, "number") else table.column(name)[rows]
    if role is None and (_is_compact_date(column) or _is_serial_date(name, column)):
        role, column = "date", table.column(name)[rows]
    return Draft(name, *_choose(name, column, role, styles, alone, tally), role is not None)


def is_identifier(name: str, table: Table, n_rows: int, reading: Reading, roles: Mapping[str, str]) -> bool:
    """Whether the column would be ignored as one. The table may be a sample of `n_rows`."""
    if name in map(table.find, roles):
        return False
    sample = table.take(np.arange(0, len(table), len(table) // _JUDGED_ROWS + 1))
    styles = Styles(sample, np.arange(len(sample)), reading, n_rows / len(sample))
    try:
        _, choice, column, forced = _draft(name, None, styles, False, PartTally())
    except DataError:  # It is for the training rows to raise.
        return False
    if isinstance(choice, Category):
        choice = _category(name, Census(rows_by_value(as_cells(column)), len(column)), styles.missing, forced)
    return choice == _IDENTIFIER


def settle_encoders(
    counted: Iterable[tuple[Draft, Extent | Census | None]], styles: Styles, tally: Tally
) -> Learned:
    """Complete each draft with what was counted in all the training rows."""
    learned = Learned(tally=tally)
    for (name, choice, column, forced), census in counted:
        if isinstance(choice, Number | Date) and isinstance(census, Extent):
            choice = _measure(choice, census)
        elif isinstance(census, Census):
            is_text = isinstance(choice, Text)
            choice = _text(name, census) if is_text else _category(name, census, styles.missing, forced)
            if isinstance(choice, Category) and (lost := census.n_rows - sum(choice.counts)):
                learned.notes.append(
                    f"Column {name!r} has too many levels to keep. {lost:,} rows have one that was left out."
                )
        if isinstance(choice, str):
            learned.ignored[name] = choice
            if choice == _IDENTIFIER and not (isinstance(column, Cells) or is_called_id(name, styles.table)):
                learned.notes.append(
                    f"Column {name!r} seems to number the rows, and is ignored. "
                    f"If it measures something, give --role {name + '=number'!r}."
                )
            continue
        learned.encoders.append(choice)
        learned.columns[name] = column
        learned.notes += _notes(choice, styles)
        long = isinstance(choice, Number) and choice.low >= _LONG_NUMBER
        if long and not forced and not _MEASURE_NAME.search(name) and _like_accounts(np.asarray(column)):
            learned.notes.append(
                f"Column {name!r} is used as a measurement, but looks like account or phone numbers. "
                "If it only names rows, --drop it."
            )
    if not learned.encoders:
        reasons = "".join(f" {name!r} is {why}." for name, why in list(learned.ignored.items())[:5])
        raise DataError(
            f"No column is left to predict from.{reasons} Check the separator, or use --role COLUMN=number."
        )
    return learned


def _choose(
    name: str, column: Column, role: str | None, styles: Styles, alone: bool, tally: Tally
) -> tuple[Encoder | str, Column]:
    forced = role is not None
    if role in (None, "number") and (number := styles.number(name, column, forced)):
        x = number.read(column, tally)
        if not forced and _identifies(name, x[~np.isnan(x)], styles, alone):
            return _IDENTIFIER, x
        if forced or not _ID_NAME.search(name) or (x % 1 > 0).any():
            codes = stand_ins(x, styles.reading.not_missing)
            return replace(number, codes=codes) if codes else number, x
    elif role == "number":
        raise DataError(f"Column {name!r} holds dates, not numbers. Give --role {name + '=date'!r}.")
    elif role in (None, "date") and (clock := styles.clock(name, column, forced)):
        return clock, clock.read(column, tally)
    elif role in (None, "date") and (date := styles.date(name, column, forced)):
        x = date.read(column, tally)
        return replace(date, seasons=_seasons(x[~np.isnan(x)])), x
    cells = as_cells(column)
    if role == "text" or (not forced and _is_prose(cells)):
        return Text(column=name, words=(), idf=()), cells
    if not forced and not _ID_NAME.search(name):
        styles.refuse_spoilt_numbers(name, cells)
    if not forced and styles.thinning > 1 and _distinct_share(len(cells.values), len(cells), styles) > 0.95:
        return _IDENTIFIER, cells  # Plain from a sample, and slow to count in full.
    return Category(column=name, levels=(), counts=()), cells


def _measure(encoder: Number | Date, extent: Extent) -> Number | Date | str:
    if not extent.known.count:
        return "empty"
    if extent.low == extent.high and not extent.gaps:
        return "constant"
    return replace(
        encoder, low=extent.low, mean=float(extent.known.mean), high=extent.high, gaps=bool(extent.gaps)
    )


def _distinct_share(distinct: int, count: int, styles: Styles) -> float:
    """Of all rows. In a sample, a row's chance of meeting its twin is smaller by the thinning."""
    return distinct / (distinct + (count - distinct) * styles.thinning)


def is_called_id(name: str, table: Table) -> bool:
    """pandas and R save their row labels as a first column without a name."""
    return bool(_ID_NAME.search(name)) or (name == "column_1" and table.names[1:2] != ["column_2"])


def _identifies(name: str, x: np.ndarray, styles: Styles, alone: bool) -> bool:
    """Whether numbers name rows: whole and distinct, and called an id or counting."""
    head = x[:2000]
    if len(x) < 2 or (head % 1).any() or len(np.unique(head)) < len(head) / 2:
        return False
    distinct = _distinct_share(len(np.unique(x)), len(x), styles)
    if is_called_id(name, styles.table):
        return distinct > 0.5
    if distinct < 0.95 or len(x) < 8 or alone or _MEASURE_NAME.search(name):
        return False
    # Years, and settings in round steps such as 10, 20, 50, rise through a file too.
    if not _SERIAL_NAME.search(name) and (1700 < x.min() <= x.max() <= 2100 or not (x % 5).any()):
        return False
    named = _SERIAL_NAME.search(name)
    serial = _counts_on(x) or (named and distinct == 1)
    serial = serial or ((named or _ACCOUNT_NAME.search(name)) and _like_accounts(x))
    return np.ptp(x) < 1.5 * len(styles.table) * styles.thinning or bool(serial and len(x) >= 20)


def _like_accounts(x: np.ndarray) -> bool:
    """Whether numbers are whole, nearly all distinct, and of one length of eight or more digits."""
    x = x[:_JUDGED_ROWS][~np.isnan(x[:_JUDGED_ROWS])]
    if len(x) < 20 or x.min() < _LONG_NUMBER or (x % 1).any():
        return False
    return len(str(int(x.min()))) == len(str(int(x.max()))) and len(np.unique(x)) >= 0.95 * len(x)


def _counts_on(x: np.ndarray) -> bool:
    """Whether numbers run through the file as a counter's do: mostly by ones and twos, or at an even pace.

    A measurement that the file is sorted by crowds around its usual values instead.
    """
    steps = np.diff(x) * np.sign(x[-1] - x[0])
    if not (steps > 0).all():
        return False
    unevenness = np.abs((x - x[0]) / (x[-1] - x[0]) - np.linspace(0, 1, len(x))).max()
    # 1.63 / √n is Kolmogorov's bound, at 99%, for numbers drawn evenly.
    return bool(np.median(steps) <= 2 or unevenness < max(0.1, 1.63 / len(x) ** 0.5))


def _is_compact_date(column: Column) -> bool:
    """Whether the numbers are dates such as 20240131."""
    if isinstance(column, Cells) or column.dtype != float or not 19e6 < np.fmin.reduce(column) < 21e6:
        return False
    return not any(isnan(parse_date(spelling(x), None)) for x in np.unique(column[~np.isnan(column)]))


def _is_serial_date(name: str, column: Column) -> bool:
    """Whether a column that is called a date holds a spreadsheet's counts of days, from 1927 to 2064."""
    if isinstance(column, Cells) or column.dtype != float or not _DATE_NAME.search(name):
        return False
    return bool(10_000 < np.fmin.reduce(column) <= np.fmax.reduce(column) < 60_000)


def _seasons(days: np.ndarray) -> list[str]:
    """The cycles that the dates go round, with enough different phases to fit one."""
    days = np.unique(days)
    span = np.ptp(days) if len(days) else 0.0
    phases = {
        "year": span > 0.9 * YEAR and len(np.unique(days % YEAR // 30.5)) >= 6,
        "week": span >= 14 and np.diff(np.unique(days // 1)).min() < 7,
        "day": span >= 2 and len(np.unique((days % 1 * 24).round())) >= 6,
    }
    return [season for season, present in phases.items() if present]


def _is_prose(cells: Cells) -> bool:
    """Whether the cells hold several words each, and are too varied to be categories."""
    if len(cells.values) < max(10, min(len(cells) / 4, 5000)):
        return False
    sample = cells.codes[:: len(cells) // 200 + 1].tolist()
    lengths = [n for code in sample if (n := len(spelling(cells.values[code]).split()))]
    return sum(lengths) >= 3 * len(lengths)


def _text(name: str, census: Census) -> Text | str:
    rows = census.rows
    repeated = sorted((word for word in rows if rows[word] > 1), key=lambda word: (-rows[word], word))
    words = sorted(repeated[:MAX_WORDS])
    idf = [1 + log((1 + census.n_rows) / (1 + rows[word])) for word in words]
    return Text(column=name, words=words, idf=idf) if words else "text with no repeated word"


def _category(name: str, census: Census, missing: tuple[str, ...], forced: bool) -> Category | str:
    rows = count_levels(census.rows, missing)
    filled = census.n_rows - rows.get("", 0)
    if len(rows) < 2:
        return "constant" if filled else "empty"
    if (
        not forced
        and filled >= 8
        and len(rows) - ("" in rows) > (0.5 if _ID_NAME.search(name) else 0.9) * filled
    ):
        return _IDENTIFIER
    enough = min(5, max(2, census.n_rows // 200))
    rare = {level: count for level, count in rows.items() if count < enough and level}
    if len(rare) < 2 or len(rare) == len(rows):
        rare = {}
    levels = [level for level in rows if level not in rare]
    counts = [rows[level] for level in levels] + [sum(rare.values())] * bool(rare)
    return Category(column=name, levels=levels, counts=counts, rare=list(rare), missing=missing)


def _notes(encoder: Encoder, styles: Styles) -> list[str]:
    if isinstance(encoder, Number):
        return styles.notes_on(encoder) + [
            f"Column {encoder.column!r}: {code:g} looks like a code for a missing value, and has its own "
            f"indicator. If it is a real value, give --not-missing={code:g}."
            for code in encoder.codes
        ]
    if isinstance(encoder, Date) and encoder.clock:
        return [f"Column {encoder.column!r}: read as times of day."]
    if isinstance(encoder, Date) and encoder.serial:
        return [f"Column {encoder.column!r}: numbers are read as a spreadsheet's dates."]
    if isinstance(encoder, Date) and encoder.order:
        first = "day" if encoder.order == "dmy" else "month"
        return [f"Column {encoder.column!r}: dates are read with the {first} first."]
    return []
