"""The files that a path, a glob or a folder names."""

import glob
import os
from typing import Any
from urllib.parse import unquote

from taut.errors import DataError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def names_files(data: Any) -> bool:
    return is_path(data) and data != "-" and not str(data).startswith("sample:")


def expand_paths(data: Any, required: bool = True) -> list[str]:
    """The files that `data` names, in order. None if it is no path."""
    return list(find_files(data, required))


def find_files(data: Any, required: bool = True) -> dict[str, dict[str, str | None]]:
    """Each file, with the columns that folders such as year=2024 give it inside a named folder."""
    if not names_files(data):
        return {}
    path, files = os.path.expanduser(data), dict[str, dict[str, str | None]]()
    matches = [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True))
    for match in matches:
        if not os.path.isdir(match):
            files[match] = {}
    # A glob that finds files means those alone.
    for folder in [] if files else matches:
        files |= {file: _folder_columns(os.path.relpath(file, folder)) for file in _within(folder)}
    if required and not files:
        raise DataError(f"The folder {path!r} holds no files." if matches else f"There is no file {path!r}.")
    return files


def _within(folder: str) -> list[str]:
    """Spark and its kin start the names of their own records, such as _SUCCESS, with _ or a full stop."""
    files = []
    for name in sorted(os.listdir(folder)):
        if not name.startswith(".") and ("=" in name or not name.startswith("_")):
            path = os.path.join(folder, name)
            files += _within(path) if os.path.isdir(path) else [path]
    return files


def _folder_columns(relative: str) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in os.path.dirname(relative).split(os.sep) if "=" in part)
    return {unquote(name): None if value == _NO_VALUE else unquote(value) for name, value in pairs}
