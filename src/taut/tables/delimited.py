"""CSV and its relatives, read in batches with every cell as text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any

from taut.errors import DataError
from taut.tables.header import HEAD_ROWS, find_layout, is_total
from taut.tables.options import Reading
from taut.tables.table import PolarsTable

BATCH_CHARS = 1 << 23
_SEPARATORS = [",", ";", "\t", "|"]
_BLANK_LINE = re.compile(r"\n *\n")


def text_batches(stream: IO[str], quoted: bool = False) -> Iterator[str]:
    """Whole lines. If `quoted`, a batch does not end inside a quoted cell."""
    while batch := stream.read(BATCH_CHARS) + stream.readline():
        lines, inside, extra = [batch], quoted and batch.count('"') % 2, 0
        while inside and extra < BATCH_CHARS and (line := stream.readline()):
            lines.append(line)
            inside ^= line.count('"') % 2
            extra += len(line)
        yield "".join(lines).replace("\0", "")  # Fixed-width exports pad with NUL.


def read_delimited(stream: IO[str], reading: Reading, expected: Sequence[str]) -> Iterator[PolarsTable]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * BATCH_CHARS))
    batches = text_batches(stream, quoted=True)
    text = next(batches, "")
    declared = re.match(r"sep=(.)\n", text)
    separator = reading.separator or (declared[1] if declared else _separator(text))
    # A blank line in place of Excel's declaration keeps the line numbers true.
    head = io.StringIO(text[5:] if declared else text)
    rows, ends = [], [0]
    for row in islice(_records(head, separator), max(HEAD_ROWS, reading.header or 0)):
        rows.append(row)
        ends.append(head.tell())
    layout = find_layout(rows, reading.header, expected)
    text = head.getvalue()
    start = ends[layout.first_data_row]
    line = text.count("\n", 0, start)
    batch, notes = text[start:], layout.notes
    del head, text
    for following in chain(batches, [""]):
        frame = _parse(batch if following else batch.rstrip("\n"), separator, layout.names, line)
        frame = _without_headers(frame)
        if not following:
            frame = without_total(frame, notes)
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        yield PolarsTable(frame, notes, None if separator == ";" else ".")
        line += batch.count("\n")
        batch, notes = following, []


def without_total(frame: Any, notes: list[str]) -> Any:
    if len(frame) < 3 or not is_total(frame.row(-1)) or is_total(frame.row(-2)):
        return frame
    # A label that occurs higher up as well is an ordinary value.
    place, label = next((i, cell) for i, cell in enumerate(frame.row(-1)) if cell and str(cell).strip())
    if (frame.to_series(place) == label).sum() > 1:
        return frame
    notes.append("The last row is a total, and was left out.")
    return frame.head(-1)


def _without_headers(frame: Any) -> Any:
    """Files that were joined end to end repeat their header."""
    import polars as pl

    named = [column for column in frame.get_columns() if not column.name.startswith("column_")]
    if len(named) < 2 or not (named[0] == named[0].name).any():
        return frame
    return frame.filter(
        ~pl.all_horizontal(column.str.strip_chars().eq_missing(column.name) for column in named)
    )


def _separator(text: str) -> str:
    sample = text[:6000].rpartition("\n")[0] or text[:6000]
    candidates = [separator for separator in _SEPARATORS if separator in sample] or [","]
    if len(candidates) == 1:  # Nothing to detect, and the detector takes long to import.
        return candidates[0]
    import clevercsv

    dialect = clevercsv.Detector().detect(sample, delimiters=candidates)
    return dialect.delimiter if dialect and dialect.delimiter in candidates else candidates[0]


def _records(lines: IO[str], separator: str) -> Any:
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
