"""Files as pieces, whose rows can be read in any order and in any process."""

import gzip
import io
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from taut.matrix.parallel import stop_if_cancelled
from taut.partitions.spool import Spool
from taut.tables.batches import Batch
from taut.tables.options import Reading
from taut.tables.sources import batches_of, explained, opened, with_columns


class Shelf:
    """The last few files that a worker has set aside. A copy, as sent to another worker, starts empty."""

    def __init__(self) -> None:
        self._slot: Callable[[str], tuple[Any, list[Piece]]] = lru_cache(max(os.cpu_count() or 1, 4))(
            lambda path: (threading.Lock(), [])
        )

    def __reduce__(self) -> tuple:
        return Shelf, ()

    def pieces(self, path: str, recut: Callable[[Spool], list["Piece"]]) -> list["Piece"]:
        lock, pieces = self._slot(path)
        with lock:
            if not pieces:
                pieces += recut(Spool(0))
        return pieces


class Shelved(NamedTuple):
    """A piece that can be reached only through those before it, so that its file is set aside whole."""

    recut: Callable[[Spool], list["Piece"]]
    number: int


class Piece(NamedTuple):
    """`columns` are those that the file's folders give it."""

    path: str
    name: str
    columns: Mapping[str, str | None]
    load: Callable[[], Batch] | Shelved

    def read(self, shelf: Shelf | None = None) -> Any:
        if isinstance(self.load, Shelved):
            return (shelf or Shelf()).pieces(self.path, self.load.recut)[self.load.number].read()
        batch = self.load()
        with explained(self.path):
            return with_columns(batch.rows(), self.columns)


def cut(
    path: str,
    columns: Mapping[str, str | None],
    reading: Reading,
    expected: Sequence[str],
    size: int,
    spool: Spool | None,
) -> list[Piece]:
    """Find where the batches lie. Text is looked through for that, but is not parsed.

    What is hard to reach again, as in a gzipped file or a pipe, goes to `spool`, or without one is `Shelved`.
    """
    loads: list[Callable[[], Batch] | Shelved] = []
    with opened(path) as stream:
        direct = os.path.isfile(path) and not isinstance(stream, gzip.GzipFile)
        put = spool.put if spool and direct else None
        for number, batch in enumerate(batches_of(stream, reading, expected, size, put)):
            stop_if_cancelled()
            if batch.set_aside:
                loads.append(partial(Batch._make, batch))
            elif direct and batch.fetch:
                loads.append(partial(_fetched, path, batch._replace(content=None)))
            elif spool:
                loads.append(spool.put(batch if isinstance(batch.content, str) else Batch(batch.rows())))
            else:
                loads.append(Shelved(partial(cut, path, columns, reading, expected, size), number))
    name = "standard input" if path == "-" else path
    return [
        Piece(path, f"{name} (part {number} of {len(loads)})" if len(loads) > 1 else name, columns, load)
        for number, load in enumerate(loads, 1)
    ]


def _fetched(path: str, batch: Batch) -> Batch:
    assert batch.fetch is not None
    with opened(path) as stream:
        if batch.encoding is None:
            return Batch(batch.parse(batch.fetch(stream)))
        with io.TextIOWrapper(stream, batch.encoding) as text:
            return batch._replace(content=batch.fetch(text))
