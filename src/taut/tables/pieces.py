"""Files as pieces, whose rows can be read in any order and in any process."""

import gzip
import io
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from taut.matrix.parallel import stop_if_cancelled
from taut.partitions.spool import Spool
from taut.tables.batches import Batch
from taut.tables.options import Reading
from taut.tables.sources import batches_of, explained, opened, with_columns


class Piece(NamedTuple):
    """`columns` are those that the file's folders give it."""

    path: str
    name: str
    columns: Mapping[str, str | None]
    load: Callable[[], Batch]

    def read(self) -> Any:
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

    What is hard to reach again, as in a gzipped file or a pipe, goes to `spool` if there is one.
    """
    loads: list[Callable[[], Batch]] = []
    with opened(path) as stream:
        direct = os.path.isfile(path) and not isinstance(stream, gzip.GzipFile)
        put = spool.put if spool and direct else None
        for number, batch in enumerate(batches_of(stream, reading, expected, size, put)):
            stop_if_cancelled()
            if batch.set_aside:
                loads.append(partial(Batch._make, batch))
            elif spool and not (direct and batch.fetch):
                loads.append(spool.put(batch if isinstance(batch.content, str) else Batch(batch.rows())))
            elif batch.fetch:
                loads.append(partial(_fetched, path, batch._replace(content=None)))
            else:
                loads.append(partial(_counted_to, path, reading, expected, size, number))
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


def _counted_to(path: str, reading: Reading, expected: Sequence[str], size: int, number: int) -> Batch:
    with opened(path) as stream:
        batches = enumerate(batches_of(stream, reading, expected, size))
        return next(batch for place, batch in batches if place == number)
