"""From whatever a user names or hands over to tables or arrays, whole or in batches."""

import csv
import gzip
import io
import json
import re
import shutil
import sys
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import count
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from taut.errors import DataError
from taut.forks import require_polars
from taut.tables.batches import BATCH_BYTES, Batch, passages
from taut.tables.delimited import delimited_batches
from taut.tables.matrices import Arrays, libsvm_batches, looks_like_libsvm, read_npz, read_sample
from taut.tables.options import Reading
from taut.tables.parquet import parquet_batches
from taut.tables.paths import find_files, is_path
from taut.tables.table import PandasTable, PolarsTable, Table, check_width
from taut.tables.workbook import read_workbook

_HEAD_BYTES = 1 << 20
_JSON_START = re.compile(r'(\[\s*|.{0,200}\n)?\{\s*"')


class _Mismatch(DataError):
    """No fault of the file that is open."""


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns") or hasattr(type(data), "collect_schema") or hasattr(data, "column_names")


def read(data: Any, reading: Reading, expected: Sequence[str] = ()) -> Table | Arrays:
    """All of `data`. The `expected` column names help to find a file's header."""
    return joined(list(read_batches(data, reading, expected)), data)


def joined(parts: Sequence[Table | Arrays], data: Any) -> Table | Arrays:
    """The `parts` of `data`, end to end."""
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


def read_batches(
    data: Any, reading: Reading, expected: Sequence[str] = (), size: int = BATCH_BYTES, put: Any = None
) -> Iterator[Table | Arrays]:
    """`data` in one or more batches. Those of a text or Parquet file take about `size` bytes.

    With `put`, which sets a value aside on disk, that holds for Parquet with large row groups as well.
    """
    if not is_path(data):
        yield _in_memory(data)
    elif str(data).startswith("sample:"):
        require_polars()
        yield PolarsTable(read_sample(str(data).removeprefix("sample:")))
    else:
        names: list[str] = []
        for path, columns in (find_files(data) or {"-": {}}).items():
            with opened(path) as stream:
                parts = (
                    with_columns(b.rows(), columns) for b in batches_of(stream, reading, expected, size, put)
                )
                first = next(parts)
                if isinstance(first, Table):
                    names = names or first.names
                    require_same_columns(names, first.names, path)
                yield first
                del first
                yield from parts


def require_same_columns(names: Sequence[str], others: Sequence[str], path: str) -> None:
    if odd := set(names).symmetric_difference(others):
        raise _Mismatch(f"{path} and the files before it do not all have column {min(odd)!r}.")


def with_columns(rows: Table | Arrays, values: Mapping[str, str | None]) -> Table | Arrays:
    """With a constant column for each of `values`, unless the table has its own."""
    if not values or not isinstance(rows, Table):
        return rows
    import polars as pl

    new = {name: pl.lit(value, pl.String) for name, value in values.items() if name not in rows.names}
    return replace(rows, frame=rows.frame.with_columns(**new))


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

    require_polars()
    try:
        data = data.collect() if isinstance(data, pl.LazyFrame) else data
        return PolarsTable(pl.DataFrame(data, strict=False, infer_schema_length=None))
    except (pl.exceptions.PolarsError, TypeError) as error:
        raise DataError(f"The rows do not form a table: {error}") from None


@contextmanager
def opened(path: str) -> Iterator[IO[bytes]]:
    """The file, or standard input for "-". Whatever goes wrong in reading it is said of it."""
    with explained(path), ExitStack() as stack:
        yield _open(path, stack)


@contextmanager
def explained(path: str) -> Iterator[None]:
    from polars.exceptions import PanicException, PolarsError

    try:
        yield
    except _Mismatch as error:
        raise DataError(str(error)) from None
    except UnicodeError as error:
        problem = f"It is not all in one encoding ({error}). Name the encoding, as in --encoding cp1252."
    except MemoryError:
        problem = "It needs more memory than there is, or is damaged."
    except OSError as error:
        problem = f"{error.strerror or error}."
    except (
        ValueError,
        EOFError,
        OverflowError,
        RuntimeError,
        PolarsError,
        PanicException,
        csv.Error,
        zlib.error,
        zipfile.BadZipFile,
    ) as error:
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


def batches_of(
    stream: IO[bytes], reading: Reading, expected: Sequence[str], size: int, put: Any = None
) -> Iterator[Batch]:
    """At least one. The content decides the format, since pipes have no name and names can be wrong."""
    head = _peek(stream, _HEAD_BYTES)
    if head.startswith(b"PK\x03\x04") and b".npy" in head[:200]:
        yield Batch(read_npz(stream))
        return
    require_polars()
    if head.startswith(b"PAR1"):
        yield from parquet_batches(stream, size, put)
    elif head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        yield Batch(read_workbook(stream.read(), reading, expected))
    else:
        encoding = reading.encoding or _encoding(head)
        start = head[:100_000].decode(encoding, errors="ignore").lstrip("\ufeff \r\n")
        encoding = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
        with io.TextIOWrapper(stream, encoding) as text:
            if _JSON_START.match(start):
                batches: Iterator[Batch] = map(Batch, _read_json(text, start[0] != "[", size))
            elif not reading.separator and looks_like_libsvm(start):
                batches = libsvm_batches(text, size)
            else:
                batches = delimited_batches(text, reading, expected, size)
            yield from (batch._replace(encoding=encoding) for batch in batches)


def _encoding(head: bytes) -> str:
    import chardet

    found = chardet.detect(head, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=_HEAD_BYTES)
    if not found["encoding"]:
        raise DataError("It is not CSV, Parquet, Excel, JSON Lines, LIBSVM or .npz, plain or gzipped.")
    return found["encoding"].replace("ascii", "utf-8")  # The rest of the file may go beyond ASCII.


def _read_json(stream: IO[str], lines: bool, size: int) -> Iterator[Table]:
    import polars as pl

    if not lines:
        yield _table_of(_flat(json.load(stream)))
        return
    seen, numbers = pl.DataFrame(), count(1)
    for text, *_ in passages(stream, size):
        numbered = zip(text.removesuffix("\n").split("\n"), numbers, strict=False)
        records = [_record(line, number) for line, number in numbered if line.strip()]
        # A key that a whole batch leaves out is still a column.
        frame = pl.concat([seen, _table_of(_flat(records)).frame], how="diagonal_relaxed")
        seen = frame.clear()
        yield PolarsTable(frame)


def _flat(records: list[Any]) -> list[dict[str, Any]]:
    """JSON's objects as rows. Lists and objects within them become text."""
    if not all(isinstance(record, dict) for record in records):
        raise DataError("Each row must be a JSON object, with a key for each column.")
    width = len(set().union(*records))
    check_width(width)
    if width * len(records) > max(10_000_000, 100 * sum(map(len, records))):
        raise DataError(f"Its objects share few of their {width:,} keys. Write such data as LIBSVM.")
    for record in records:
        if not {list, dict}.isdisjoint(map(type, record.values())):
            record.update({key: str(v) for key, v in record.items() if isinstance(v, list | dict)})
    return records


def _record(line: str, number: int) -> Any:
    """Python's parser, unlike that of polars, reads the NaN that Python writes."""
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise DataError(f"Line {number:,} is not JSON: {error.msg}.") from None


def _stack(parts: list[Arrays]) -> Arrays:
    labels = [part.y for part in parts if part.y is not None]
    y = np.concatenate(labels) if labels else None
    if not hasattr(parts[0].X, "tocsr"):
        return Arrays(np.concatenate([part.X for part in parts]), y)
    from scipy.sparse import vstack

    width = max(part.X.shape[1] for part in parts)
    for part in parts:
        part.X.resize(len(part), width)
    return Arrays(vstack([part.X for part in parts], format="csr"), y, parts[0].indexed)
