"""How to read a file where it does not speak for itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from taut.encoding.cells import spelling
from taut.errors import UsageError

MAX_COLUMNS = 50_000
MAX_CLASSES = 1_000
MAX_FEATURES = 5_000_000
MAX_COEFFICIENTS = 50_000_000


@dataclass(frozen=True, kw_only=True)
class Reading:
    """None leaves a choice to the reader.

    Attributes:
        separator: the character between cells.
        encoding: the text encoding, by Python's name for it.
        header: the row that holds the column names, counting from 1; 0 if there is none.
        sheet: the name of a workbook's sheet.
        decimal: the decimal mark, "." or ",".
        date_order: "dmy" or "mdy", for dates such as 03/04/2024.
        missing: further values that mean "no value".
        not_missing: values, such as -999 or NA, that mean what they say.
    """

    separator: str | None = None
    encoding: str | None = None
    header: int | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("missing", "not_missing"):
            given = getattr(self, name)
            values = [given] if isinstance(given, str | int | float) else given
            object.__setattr__(self, name, tuple(map(spelling, values)))
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise UsageError(f"The separator must be one character, not {self.separator!r}.")
        if self.header is not None and self.header < 0:
            raise UsageError("The header is a row number, counting from 1, or 0 for none.")
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise UsageError(f"The date order must be 'dmy' or 'mdy', not {self.date_order!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise UsageError(f"Unknown encoding {self.encoding!r}. Try utf-8, utf-16 or cp1252.") from None
