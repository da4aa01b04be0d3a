"""Columns → features, by the same code in fitting and in predicting, on NumPy alone."""

from taut.encoding.cells import Cells, Column, PartTally, Tally, describe_tally, require_readable
from taut.encoding.levels import Category, Text
from taut.encoding.measures import Date, Number
from taut.encoding.polynomial import Polynomial
from taut.encoding.table import Encoder, Encoding
from taut.encoding.target import Target

__all__ = [
    "Category",
    "Cells",
    "Column",
    "Date",
    "Encoder",
    "Encoding",
    "Number",
    "PartTally",
    "Polynomial",
    "Tally",
    "Target",
    "Text",
    "describe_tally",
    "require_readable",
]
