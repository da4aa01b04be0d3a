"""CSV and its relatives, read in batches with every cell as text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import IO, Any

from taut.errors import DataError
from taut.tables.batches import LONGEST_CELL, Batch, Passage, passages
from taut.tables.header import HEAD_ROWS, find_layout
from taut.tables.options import Reading
from taut.tables.table import PolarsTable
from taut.tables.totals import without_totals

_SEPARATORS = [",", ";", "\t", "|"]
_BLANK_LINE = re.compile(r"\n *\n")


def delimited_batches(
    stream: IO[str], reading: Reading, expected: Sequence[str], size: int
) -> Iterator[Batch]:
    rest = passages(stream, size, quoted=True)
    passage = next(rest, Passage("", 0, 0))
    text = passage.text
    declared = re.match(r"sep=(.)\n", text)
    separator = reading.separator or (declared[1] if declared else _separator(text))
    # A blank line in place of Excel's declaration keeps the line numbers true.
    skipped = 5 if declared else 0
    head = io.StringIO(text[skipped:])
    rows, ends = [], [0]
    for row in islice(_records(head, separator), max(HEAD_ROWS, reading.header or 0)):
        rows.append(row)
        ends.append(head.tell())
    layout = find_layout(rows, reading.header, expected)
    start, notes = skipped + ends[layout.first_data_row], layout.notes
    line = text.count("\n", 0, start)
    del head, text
    for number, following in enumerate(chain(rest, [None])):
        ends_of_file = number == 0, following is None
        yield Batch.of(passage, partial(_table, separator, layout.names, start, line, notes, *ends_of_file))
        if following:
            line += passage.text.count("\n", start)
            passage, start, notes = following, 0, []


def _table(
    separator: str,
    names: list[str],
    start: int,
    line: int,
    notes: list[str],
    first: bool,
    last: bool,
    text: str,
) -> PolarsTable:
    text, notes = text[start:], list(notes)
    frame = _without_headers(_parse(text.rstrip("\n") if last else text, separator, names, line))
    frame = without_totals(frame, notes, first, last)
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    return PolarsTable(frame, notes, None if separator == ";" else ".")


def _without_headers(frame: Any) -> Any:
    """Files that were joined end to end repeat their header."""
    import polars as pl

    named = [column for column in frame.get_columns() if not column.name.startswith("column_")]
    if len(named) < 2 or not (named[0] == named[0].name).any():
        return frame
    return frame.filter(~pl.all_horizontal(c.alias("").str.strip_chars().eq_missing(c.name) for c in named))


def _separator(text: str) -> str:
    sample = text[:6000].rpartition("\n")[0] or text[:6000]
    candidates = [separator for separator in _SEPARATORS if separator in sample] or [","]
    if len(candidates) == 1:  # Nothing to detect, and the detector takes long to import.
        return candidates[0]
    import clevercsv

    dialect = clevercsv.Detector().detect(sample, delimiters=candidates)
    return dialect.delimiter if dialect and dialect.delimiter in candidates else candidates[0]


def _records(lines: IO[str], separator: str) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_CELL))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _parse(text: str, separator: str, names: list[str], lines_before: int) -> Any:
    """polars where the text is regular, and otherwise Python's slower reader, which is forgiving."""
    import polars as pl

    schema = dict.fromkeys(names, pl.String)
    padded_quotes = '"' in text and f'{separator} "' in text
    if text[:1].strip() and separator != " " and not padded_quotes and not _BLANK_LINE.search(text):
        try:
            return pl.read_csv(text.encode(), has_header=False, schema=schema, separator=separator)
        except (pl.exceptions.PolarsError, ValueError):
            pass
    width, rows = len(names), []
    # A last line of our own shows whether a quotation mark was left open.
    records = _records(io.StringIO(text.removesuffix("\n") + "\n\0" if text else "\0"), separator)
    line = lines_before + 1
    for row in records:
        if any(cell.strip() for cell in row[width:]):
            raise DataError(
                f"Line {line:,} has {len(row)} cells, but the table has {width} columns. "
                f"Put quotation marks around cells that hold {separator!r}, or give --separator or --header."
            )
        if row and row != ["\0"] and row[-1].endswith("\n\0"):
            raise DataError(f"A quotation mark opens on line {line:,} and never closes. Close or remove it.")
        if width == 1 or len(row) > 1 or any(row):
            rows.append(row[:width] + [""] * (width - len(row)))
        line = lines_before + records.line_num + 1
    return pl.DataFrame(rows[:-1], schema=schema, orient="row")
