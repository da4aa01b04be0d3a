"""Excel workbooks."""

import io
import logging
import re
import zipfile
from collections.abc import Sequence
from typing import Any

from taut.encoding.cells import listed, name_key
from taut.errors import DataError
from taut.tables.header import HEAD_ROWS, find_layout
from taut.tables.options import Reading
from taut.tables.table import PolarsTable, Table
from taut.tables.totals import without_totals

_MOST_CELLS = 50_000_000
_LAST_CELL = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]*><[vfi]')


def read_workbook(content: bytes, reading: Reading, expected: Sequence[str]) -> Table:
    import fastexcel

    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # It warns of every empty column.
    try:
        if content.startswith(b"PK"):
            _refuse_far_cells(content)
        return _read_sheet(fastexcel.read_excel(content), reading, expected)
    except (fastexcel.FastExcelError, OverflowError, zipfile.BadZipFile) as error:
        raise DataError(f"It is not a readable workbook: {error}") from None


def _refuse_far_cells(content: bytes) -> None:
    """The reader lays out the whole rectangle around a sheet's values, and aborts if memory runs out."""
    with zipfile.ZipFile(io.BytesIO(content)) as book:
        for part in (name for name in book.namelist() if name.startswith("xl/worksheets/")):
            with book.open(part) as sheet:
                head = sheet.read(4096)
                # The declared size is quick to read, but also counts cells that are merely formatted.
                if _area(_LAST_CELL.findall(head)) > _MOST_CELLS:
                    filled = _FILLED_CELL.findall(head + sheet.read())
                    if (area := _area(filled)) > max(_MOST_CELLS, 10 * len(filled)):
                        raise DataError(
                            f"A sheet's values are strewn over {area:,} cells. Delete those far from the "
                            f"table; the last is in {b''.join(filled[-1]).decode()}."
                        )


def _area(cells: list[tuple[bytes, bytes]]) -> int:
    """The cells from A1 to the last row and column of these, which are given as (letters, digits)."""
    columns = {letters for letters, _ in cells}
    widths = (sum((code - 64) * 26**place for place, code in enumerate(c[::-1])) for c in columns)
    return max(widths, default=0) * max((int(row) for _, row in cells), default=0)


def _read_sheet(book: Any, reading: Reading, expected: Sequence[str]) -> Table:
    """The sheet asked for, or else the first with the most `expected` names, or else the longest."""
    import polars as pl

    if reading.sheet and reading.sheet not in book.sheet_names:
        raise DataError(f"It has no sheet {reading.sheet!r}, only {listed(book.sheet_names)}.")
    wanted, n_rows = set(map(name_key, expected)), max(HEAD_ROWS, reading.header or 0)

    def load(name: str, skip_rows: int, **options: Any) -> Any:
        return book.load_sheet(name, header_row=None, skip_rows=skip_rows, **options).to_polars()

    def rank(name: str) -> tuple[int, int]:
        found = wanted.intersection(name_key(cell) for row in heads[name][:20] for cell in row)
        return len(found), 0 if found else len(heads[name])

    sheets = [reading.sheet] if reading.sheet else book.sheet_names
    heads = {name: load(name, 0, n_rows=n_rows, dtypes="string").fill_null("").rows() for name in sheets}
    name = max(heads, key=rank)
    layout = find_layout(heads[name], reading.header, expected)
    frame = pl.DataFrame(schema=dict.fromkeys(layout.names, pl.String))
    if layout.first_data_row < len(heads[name]):
        # Loaded again with its own types, since numbers as text keep only nine decimals.
        frame = load(name, layout.first_data_row, schema_sample_rows=None)
        frame.columns = layout.names
    notes = [f"Read sheet {name!r}; --sheet chooses another."] * (len(heads) > 1) + layout.notes
    return PolarsTable(without_totals(frame, notes), notes)
