"""From whatever a user names or hands over to tables or arrays, whole or in batches."""

import csv
import glob
import gzip
import io
import json
import os
import re
import shutil
import sys
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import count
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from taut.errors import DataError
from taut.tables.delimited import read_delimited, text_batches
from taut.tables.matrices import Arrays, looks_like_libsvm, read_libsvm, read_npz, read_sample
from taut.tables.options import Reading
from taut.tables.table import PandasTable, PolarsTable, Table
from taut.tables.workbook import read_workbook

_HEAD_BYTES = 1 << 20
_BATCH_CELLS = 1 << 21
_JSON_START = re.compile(r'(\[\s*|.{0,200}\n)?\{\s*"')


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns") or hasattr(type(data), "collect_schema") or hasattr(data, "column_names")


def expand_paths(data: Any) -> list[str]:
    """The files that a path or a glob names, in order. None for anything else."""
    if not is_path(data) or data == "-" or str(data).startswith("sample:"):
        return []
    path = os.path.expanduser(data)
    paths = [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True))
    if not paths:
        raise DataError(f"There is no file {path!r}.")
    return paths


def read(data: Any, reading: Reading, expected: Sequence[str] = ()) -> Table | Arrays:
    """All of `data`. The `expected` column names help to find a file's header."""
    parts = list(read_batches(data, reading, expected))
    first = parts[0]
    if len(parts) == 1:
        return first
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    tables = [part for part in parts if isinstance(part, Table)]
    matrices = [part for part in parts if isinstance(part, Arrays)]
    if isinstance(first, Table) and not matrices:
        import polars as pl

        frames = [table.frame for table in tables]
        return PolarsTable(pl.concat(frames, how="diagonal_relaxed"), notes, first.decimal)
    if tables or len({(part.indexed or part.X.shape[1:], part.y is None) for part in matrices}) > 1:
        raise DataError(f"The files of {str(data)!r} differ in format or in width. Convert them to one.")
    return _stack(matrices)


def read_batches(data: Any, reading: Reading, expected: Sequence[str] = ()) -> Iterator[Table | Arrays]:
    """`data` in one or more batches. Those of a text or Parquet file are of bounded size."""
    if not is_path(data):
        yield _in_memory(data)
    elif str(data).startswith("sample:"):
        yield PolarsTable(read_sample(str(data).removeprefix("sample:")))
    else:
        names = None
        for path in expand_paths(data) or ["-"]:
            for number, batch in enumerate(_read_file(path, reading, expected)):
                if isinstance(batch, Table) and number == 0:
                    names = names or set(batch.names)
                    if odd := names.symmetric_difference(batch.names):
                        raise DataError(
                            f"{path} and the files before it do not all have column {min(odd)!r}."
                        )
                yield batch


def _in_memory(data: Any) -> Table | Arrays:
    if isinstance(data, Table | Arrays):
        return data
    if hasattr(data, "iloc") and is_frame(data):
        return PandasTable(data)
    records = isinstance(data, list) and data and isinstance(data[0], Mapping)
    if not (records or isinstance(data, Mapping) or hasattr(data, "collect") or is_frame(data)):
        return Arrays(data)
    return _table_of(data)


def _table_of(data: Any) -> Table:
    import polars as pl

    try:
        data = data.collect() if isinstance(data, pl.LazyFrame) else data
        return PolarsTable(pl.DataFrame(data, strict=False, infer_schema_length=None))
    except (pl.exceptions.PolarsError, TypeError) as error:
        raise DataError(f"The rows do not form a table: {error}") from None


def _read_file(path: str, reading: Reading, expected: Sequence[str]) -> Iterator[Table | Arrays]:
    from polars.exceptions import PolarsError

    try:
        with ExitStack() as stack:
            yield from _read_stream(_open(path, stack), reading, expected)
    except UnicodeError as error:
        problem = f"It is not all in one encoding ({error}). Name the encoding, as in --encoding cp1252."
    except OSError as error:
        problem = f"{error.strerror or error}."
    except (ValueError, EOFError, PolarsError, csv.Error, zlib.error, zipfile.BadZipFile) as error:
        problem = str(error).partition("\n")[0]
    else:
        return
    raise DataError(f"Cannot read {'standard input' if path == '-' else path}. {problem}")


def _open(path: str, stack: ExitStack) -> IO[bytes]:
    """A stream that can be rewound, and is not compressed."""
    stream: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))  # noqa: SIM115
    if not stream.seekable():
        pipe, stream = stream, stack.enter_context(TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, stream)
        stream.seek(0)
    return gzip.GzipFile(fileobj=stream) if _peek(stream, 2) == b"\x1f\x8b" else stream  # type: ignore[return-value]


def _peek(stream: IO[bytes], size: int) -> bytes:
    head = stream.read(size)
    stream.seek(0)
    return head


def _read_stream(stream: IO[bytes], reading: Reading, expected: Sequence[str]) -> Iterator[Table | Arrays]:
    """The content decides the format, since pipes have no name and names can be wrong."""
    head = _peek(stream, _HEAD_BYTES)
    if head.startswith(b"PAR1"):
        yield from _read_parquet(stream)
    elif head.startswith(b"PK\x03\x04") and b".npy" in head[:200]:
        yield read_npz(stream)
    elif head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        yield read_workbook(stream.read(), reading, expected)
    else:
        encoding = reading.encoding or _encoding(head)
        start = head[:100_000].decode(encoding, errors="ignore").lstrip("\ufeff \r\n")
        text = io.TextIOWrapper(stream, "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding)
        with text:
            if _JSON_START.match(start):
                yield from _read_json(text, lines=start[0] != "[")
            elif not reading.separator and looks_like_libsvm(start):
                yield from read_libsvm(text)
            else:
                yield from read_delimited(text, reading, expected)


def _encoding(head: bytes) -> str:
    import chardet

    found = chardet.detect(head, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=_HEAD_BYTES)
    if not found["encoding"]:
        raise DataError("It is not CSV, Parquet, Excel, JSON Lines, LIBSVM or .npz, plain or gzipped.")
    return found["encoding"].replace("ascii", "utf-8")  # The rest of the file may go beyond ASCII.


def _read_parquet(stream: IO[bytes]) -> Iterator[Table]:
    import polars as pl

    scan = pl.scan_parquet(stream.read() if isinstance(stream, gzip.GzipFile) else stream)
    step = max(1000, _BATCH_CELLS // max(1, len(scan.collect_schema())))
    for start in range(0, max(1, scan.select(pl.len()).collect().item()), step):
        yield PolarsTable(scan.slice(start, step).collect())


def _read_json(stream: IO[str], lines: bool) -> Iterator[Table]:
    import polars as pl

    if not lines:
        yield _table_of(json.load(stream))
        return
    seen, numbers = pl.DataFrame(), count(1)
    for text in text_batches(stream):
        numbered = zip(text.removesuffix("\n").split("\n"), numbers, strict=False)
        records = [_record(line, number) for line, number in numbered if line.strip()]
        # A key that a whole batch leaves out is still a column.
        frame = pl.concat([seen, _table_of(records).frame], how="diagonal_relaxed")
        seen = frame.clear()
        yield PolarsTable(frame)


def _record(line: str, number: int) -> Any:
    """Python's parser, unlike that of polars, reads the NaN that Python writes."""
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise DataError(f"Line {number:,} is not JSON: {error.msg}.") from None


def _stack(parts: list[Arrays]) -> Arrays:
    labels = [part.y for part in parts if part.y is not None]
    y = np.concatenate(labels) if labels else None
    if not parts[0].indexed:
        return Arrays(np.concatenate([part.X for part in parts]), y)
    from scipy.sparse import vstack

    width = max(part.X.shape[1] for part in parts)
    for part in parts:
        part.X.resize(len(part), width)
    return Arrays(vstack([part.X for part in parts], format="csr"), y, indexed=True)
