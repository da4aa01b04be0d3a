"""Reading files and dataframes, and choosing their columns' roles."""

from taut.tables.options import Reading
from taut.tables.paths import expand_paths, is_path
from taut.tables.roles import learn_encoding
from taut.tables.sources import Arrays, is_frame, read, read_batches
from taut.tables.table import Table

__all__ = [
    "Arrays",
    "Reading",
    "Table",
    "expand_paths",
    "is_frame",
    "is_path",
    "learn_encoding",
    "read",
    "read_batches",
]
