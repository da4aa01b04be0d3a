"""Predictions as an Excel workbook, whose numbers and accents open rightly in any locale."""

from collections.abc import Iterator
from typing import IO, Any

from taut.errors import DataError

_MOST_ROWS, _MOST_COLUMNS = 1_048_575, 16_384
_OPTIONS = {
    "constant_memory": True,
    "nan_inf_to_errors": True,
    "remove_timezone": True,
    "default_date_format": "yyyy-mm-dd hh:mm:ss",
}


def write_workbook(frames: Iterator[Any], stream: IO[bytes]) -> None:
    from xlsxwriter import Workbook

    with Workbook(stream, _OPTIONS) as book:
        sheet, written = book.add_worksheet("predictions"), 0
        for kind in (str, list, dict, bytes):  # The writer's own way would take some text for formulas.
            sheet.add_write_handler(kind, _write_as_text)
        for number, frame in enumerate(frames):
            if written + frame.height > _MOST_ROWS or frame.width > _MOST_COLUMNS:
                raise DataError(
                    f"A sheet holds {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns, and there are more. "
                    "Write a .csv or .parquet file."
                )
            if number == 0:
                sheet.set_column(0, frame.width - 1, 19)
                sheet.write_row(0, 0, frame.columns)
            for row in frame.iter_rows():
                written += 1
                sheet.write_row(written, 0, row)


def _write_as_text(sheet: Any, row: int, column: int, cell: Any, *_: Any) -> int:
    sheet.write_string(row, column, str(cell))
    return 0  # An error, as for text cut to a cell's limit, would make the writer skip the rest of the row.
