"""How a column writes its numbers or dates, and which of its values stand for "no value"."""

import re
from collections import Counter
from collections.abc import Collection
from functools import cached_property
from itertools import takewhile
from math import isnan
from typing import Any

import numpy as np

from taut.encoding import Cells, Column, Date, Number
from taut.encoding.cells import GAPS, listed, spelling
from taut.encoding.measures import STAMPS
from taut.encoding.parsing import CLOCK, SHORT_MONTH, parse_date, parse_number
from taut.errors import DataError
from taut.tables.options import Reading
from taut.tables.table import PADDED_CODE, Table

# A style is judged on this many distinct values, and then has to hold for all.
_JUDGED_VALUES = 1500
_MOST_MARKERS = 3
_MINUTES_A_DAY = 1440
_STAND_IN = re.compile(r"-[19]|-?99+([78]|\.9+)?|-[1-9]00+|-(77+|88+)|-3276[78]|32767|65535")


class Styles:
    """Judges columns by the given `rows` of one table, each of which stands for `thinning` rows."""

    def __init__(self, table: Table, rows: np.ndarray, reading: Reading, thinning: float = 1.0) -> None:
        self.table, self.rows, self.reading, self.thinning = table, rows, reading, thinning
        self.missing = tuple(reading.missing)
        self._with_commas: set[str] = set()
        self._last: tuple[Cells, Counter[str]] | None = None

    def column(self, name: str) -> Column:
        """The rows of a column, as floats if that is certain to be what they mean."""
        table, written = self.table, self.table.holds_text(name)
        commas = written and (self.reading.decimal or self._file_decimal) == ","
        if commas and (numbers := table.numbers(name, ",")) is not None:
            self._with_commas.add(name)
        elif (numbers := table.numbers(name, ".")) is None or (
            written and self._may_group_thousands(name, numbers)
        ):
            return table.column(name, STAMPS)[self.rows]
        return numbers[self.rows]

    def number(self, name: str, column: Column, forced: bool = False) -> Number | None:
        """An encoder that can read the column, if it holds numbers and at most a few stray words."""
        if not isinstance(column, Cells):
            mark = "," if name in self._with_commas else "."
            return Number(column=name, decimal=mark, missing=self.missing) if column.dtype == float else None
        written = self._written(column)
        if not forced and any(re.match(PADDED_CODE, text) for text in written):
            return None
        marks = self.reading.decimal or ".,"
        if not any(isinstance(cell, str) for cell in column.values):
            marks = "."
        parsed = {mark: {text: parse_number(text, mark) for text in written} for mark in marks}
        read = {mark: {t: v for t, (v, _) in parsed[mark].items() if not isnan(v)} for mark in marks}
        mark = max(marks, key=lambda mark: len(read[mark]))
        units = Counter(parsed[mark][text][1] for text in read[mark] for _ in range(min(written[text], 9)))
        unit = max(filter(None, units), key=units.__getitem__, default="")
        unit = unit if units[unit] > units[""] / 2 or not unit.isalpha() else ""
        readable = {text for text in read[mark] if parsed[mark][text][1] in ("", unit)}
        strays = written.keys() - readable
        # A few words that recur among many numbers, such as "unknown" or "<0.5", mark gaps.
        markers = sorted(t for t in strays if written[t] > 2 and not is_number(t))
        markers = markers if len(markers) <= _MOST_MARKERS and len(readable) > 10 else []
        if not forced and not _mostly(readable, written, ignoring=markers):
            return None
        if len(marks) == 2 and len(read["."]) == len(read[","]):
            example = next((text for text, value in read["."].items() if read[","].get(text) != value), None)
            mark = self._file_decimal or ("" if example else ".")
            if not mark:
                raise DataError(
                    f"In column {name!r}, {example!r} could have a decimal mark or a thousands separator. "
                    "Give the decimal mark with --decimal . or --decimal ,"
                )
        return Number(column=name, decimal=mark, unit=unit, missing=(*self.missing, *markers))

    def date(self, name: str, column: Column, forced: bool = False) -> Date | None:
        """An encoder that can read the column, if it holds dates."""
        if not isinstance(column, Cells):
            return Date(column=name, missing=self.missing, order=self.reading.date_order)
        written = self._written(column)
        # Failing to read a date is slow, so a few values go first.
        if not forced and all(isnan(parse_date(t, o)) for t in list(written)[:12] for o in ("dmy", "mdy")):
            return None
        if not forced and _may_be_days(written):
            return None
        clear = {text for text in written if not isnan(parse_date(text, None))}
        unclear = written.keys() - clear
        read = {order: {t for t in unclear if not isnan(parse_date(t, order))} for order in ("dmy", "mdy")}
        if not forced and not _mostly(clear | read["dmy"] | read["mdy"], written):
            return None
        order = self.reading.date_order
        if order is None and read["dmy"] != read["mdy"]:
            order = max(read, key=lambda order: len(read[order]))
        elif order is None and read["dmy"] and len(self.rows) < len(self.table):
            # How a file spells its dates says nothing of the target, so any row may settle it.
            whole = Styles(self.table, np.arange(len(self.table)), self.reading)
            return whole.date(name, self.table.column(name), forced=True)
        elif order is None and read["dmy"]:
            raise DataError(
                f"In column {name!r}, {min(read['dmy'])!r} could have the day or the month first. "
                "Give --date-order dmy or --date-order mdy, or another --role if it is no date."
            )
        serial = forced and not any(clear | read["dmy"] | read["mdy"]) and any(map(is_number, written))
        return Date(column=name, missing=self.missing, order=order, serial=serial)

    def clock(self, name: str, column: Column, forced: bool) -> Date | None:
        """An encoder for times of day. Slots that each have many rows say more as a category."""
        if not isinstance(column, Cells):
            return None
        if not forced and len(column.values) <= min(len(column) * self.thinning / 10, _MINUTES_A_DAY + 1):
            return None
        clock = Date(column=name, missing=self.missing, seasons=["day"], clock=True)
        written = self._written(column)
        hours = {text: int(found[1]) for text in written if (found := CLOCK.match(text))}
        times = {text for text in hours if not isnan(clock.parse(text))}
        # Beyond 24:00 they are durations.
        return clock if _mostly(times, written) and max(hours.values()) <= 24 else None

    def refuse_spoilt_numbers(self, name: str, cells: Cells) -> None:
        """Mostly fractions, among too much else to be read, would pass for categories or identifiers."""
        written = self._written(cells)
        fractions = [t for t in written if any(parse_number(t, mark)[0] % 1 > 0 for mark in ".,")]
        if len(fractions) > max(10, len(written) / 2) and (number := self.number(name, cells, forced=True)):
            for text in written:
                if number.value(text) is None:
                    raise DataError(
                        f"Column {name!r} mixes numbers such as {min(fractions)!r} with many other values, "
                        f"such as {text!r}. Write them in one style and unit, name gaps with --missing, "
                        f"or give --role {name + '=category'!r}."
                    )

    def notes_on(self, number: Number) -> list[str]:
        """Which words were found to mark gaps."""
        words = [repr(word) for word in number.missing if word not in self.missing]
        return [f"Column {number.column!r}: read as no value: {listed(words)}."] * bool(words)

    def _written(self, cells: Cells) -> Counter[str]:
        """Rows by value, without the gaps, for the commonest values and an even sample of all."""
        if self._last and self._last[0] is cells:  # A column is tried as numbers, then as dates.
            return self._last[1]
        order = sorted(range(len(cells.values)), key=list(map(str, cells.values)).__getitem__)
        counts, written = cells.counts(), Counter[str]()
        commonest = [order[place] for place in np.argsort(-counts[order], kind="stable")[:_MOST_MARKERS]]
        for i in dict.fromkeys(order[:: len(order) // _JUDGED_VALUES + 1] + commonest):
            text = str(cells.values[i]).strip()
            text = text if text.endswith(".000") else spelling(cells.values[i])  # It may mean thousands.
            if text.casefold() not in GAPS and text not in self.missing:
                written[text] += int(counts[i])
        self._last = cells, written
        return written

    def _may_group_thousands(self, name: str, values: Any) -> bool:
        """Whether plain floats could be of the form 1.234, which a decimal comma reads as a thousand."""
        if self.reading.decimal:
            return self.reading.decimal == ","
        if self._file_decimal == ".":
            return False
        values = values[self.rows][np.isfinite(values[self.rows])]
        if not np.array_equal(values, values.round(3)):
            return False
        return bool(self._file_decimal or (values % 1).any()) or any("." in t for t in self._some(name))

    def _some(self, name: str) -> list[str]:
        cells = self.table.sample(name, self.rows[:: len(self.rows) // 100 + 1])
        return [str(cell).strip() for cell in cells]

    @cached_property
    def _file_decimal(self) -> str | None:
        """The mark that the table's unambiguous numbers use, or else the one usual in its format."""
        votes = Counter[str]()
        for name in filter(self.table.holds_text, self.table.names[:50]):
            for text in self._some(name):
                marks = [mark for mark in ".," if not isnan(parse_number(text, mark)[0])]
                votes.update(marks if len(marks) == 1 else [])
        return max(votes, key=votes.__getitem__, default=self.table.decimal)


def spelt_like_code(value: float, real: Collection[str]) -> bool:
    return bool(_STAND_IN.fullmatch(text := spelling(value))) and text not in real


def stand_ins(values: np.ndarray, real: Collection[str]) -> list[float]:
    """Repeated codes such as -999 or -200 that lie far from the other values, and are not known as `real`."""

    def is_code(value: float) -> bool:
        return spelt_like_code(value, real) and int(np.count_nonzero(values == value)) > 1

    values, codes = values[~np.isnan(values)], []
    for extreme, step in ((values.min(initial=np.inf), 1), (values.max(initial=-np.inf), -1)):
        if is_code(extreme):
            inwards = np.unique(values)[::step]
            # Several codes, such as -999 and -998, may lie together.
            for count in range(len(list(takewhile(is_code, inwards))), 0, -1):
                distances = np.abs(inwards[count : count + 5] - inwards[count - 1])
                if len(distances) > 1 and distances[0] > 3 * (distances[-1] - distances[0]):
                    codes += inwards[:count].tolist()
                    break
    return codes


def _may_be_days(texts: Collection[str]) -> bool:
    """Whether Mar-21 could be a day: every number suits one, and there are many of them to a month."""
    found = [match for match in map(SHORT_MONTH.fullmatch, texts) if match and "-" in match[0]]
    months, numbers = {match[1] for match in found}, {int(match[2]) for match in found}
    return numbers <= set(range(1, 32)) and len(numbers) > 2 * len(months)


def is_number(text: str) -> bool:
    """Under either decimal mark."""
    return any(not isnan(parse_number(text, decimal)[0]) for decimal in ".,")


def _mostly(readable: set[str], written: Counter[str], ignoring: list[str] | None = None) -> bool:
    """Whether the readable values leave only strays: a tenth of the rows, or a single one."""
    good = sum(written[text] for text in readable)
    strays = written.total() - good - sum(written[text] for text in ignoring or [])
    return good > strays and strays <= max(1, good / 9)
