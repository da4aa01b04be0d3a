"""Where data too large to read whole is worked on: in this process, or on the workers of a Dask cluster."""

import logging
import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from taut.errors import DataError, UsageError
from taut.matrix.parallel import thread_count, using_threads
from taut.partitions import Local, Partitions
from taut.partitions.base import ROOM
from taut.partitions.collections import is_collection, partitioned
from taut.partitions.spool import Spool
from taut.tables.options import Reading
from taut.tables.paths import find_files, is_path, names_files
from taut.tables.pieces import Piece, Shelf, cut
from taut.tables.sources import read

# Smaller pieces would take many times as long, and save nothing beside what the libraries take.
SMALLEST_PIECE, _LARGEST_PIECE = 1 << 20, 64 << 20
_LEAST_ROOM = 16 << 20
# Each thread holds a piece in up to so many forms at once.
_COPIES = 4
_GROWTH = 16
CONNECT_SECONDS = 10


class Home:
    """`scheduler` is an address or a Dask client. Without one, only a Dask collection goes to a cluster.

    Pieces are cut smaller if they are to `grow`, as by the products of their columns.
    """

    def __init__(
        self, budget: int, scheduler: Any = None, n_jobs: int | None = None, grow: bool = False
    ) -> None:
        full = min(budget // 16, _LARGEST_PIECE)
        self.piece_bytes = max(full // _GROWTH if grow else full, SMALLEST_PIECE)
        self.room = min(max(budget // 8, _LEAST_ROOM), ROOM)
        self.client = None if scheduler is None else _connected(scheduler, self)
        with using_threads(n_jobs):
            self.n_jobs = min(thread_count(), max(budget // (_COPIES * max(full, SMALLEST_PIECE)), 1))

    @contextmanager
    def working(self) -> Iterator[None]:
        with using_threads(self.n_jobs):
            yield

    def open(
        self, data: Any, beside: Mapping[str, Any], reading: Reading, expected: Sequence[str]
    ) -> tuple[Partitions, list[str]]:
        """Partitions of (a table or arrays, its share of the values `beside` it), and their files."""
        if is_collection(data):
            return self._collection(data, beside, reading)
        if not (names_files(data) or (is_path(data) and data == "-")):
            whole = read(data, reading, expected), dict(beside)
            return self._partitions([lambda: whole], ["the data"]), ["the data"]
        for name in beside:
            raise UsageError(
                f"With streamed files, {name} must be the name of a column. Put its values in the files, "
                "or give a larger --memory so that they are read whole."
            )
        pieces = self.pieces(data, reading, expected)
        parts = self._partitions([piece.read for piece in pieces], [piece.name for piece in pieces], Shelf())
        return parts.viewed(lambda _, rows: (rows, {})), [piece.path for piece in pieces]

    def pieces(self, data: Any, reading: Reading, expected: Sequence[str]) -> list[Piece]:
        if self.client is None:
            files, spool = find_files(data) or {"-": {}}, Spool(0)
        else:
            files, spool = self._seen_by_workers(data), None
        cuts = [partial(cut, *file, reading, expected, self.piece_bytes, spool) for file in files.items()]
        found = self._partitions(cuts, list(files)).collect(lambda _, pieces: pieces)
        return [piece for pieces in found for piece in pieces]

    def _partitions(
        self, loaders: Sequence[Callable[..., Any]], names: Sequence[str], *shared: Any
    ) -> Partitions:
        if self.client is None:
            return Local([partial(load, *shared) for load in loaders], names, self.room)
        from taut.partitions.cluster import Cluster

        return Cluster.loading(self.client, loaders, names, self.room, *shared)

    def _collection(
        self, data: Any, beside: Mapping[str, Any], reading: Reading
    ) -> tuple[Partitions, list[str]]:
        parts = partitioned(data, beside, room=self.room, client=self.client)
        names = list(beside)
        parts = parts.viewed(lambda _, p: (read(p[0], reading), dict(zip(names, p[1:], strict=True))))
        return parts, list(parts.names)

    def _seen_by_workers(self, data: Any) -> dict[str, dict[str, str | None]]:
        """The files need not exist on this machine, but every worker must find the same ones."""
        if not names_files(data):
            raise UsageError("Workers cannot read standard input. Give a file, or leave out --scheduler.")
        assert self.client is not None
        path = os.path.abspath(os.path.expanduser(data))
        try:
            seen = self.client.run(find_files, path, False)
        except ImportError as error:
            raise UsageError(f"The workers need this version of taut installed ({error}).") from None
        files = max(seen.values(), key=len)
        for worker, own in seen.items():
            if not own or own.keys() != files.keys():
                raise DataError(
                    f"The worker {worker} cannot see {min(files.keys() ^ own.keys(), default=path)!r}. "
                    "Workers read the files themselves, so put them at the same path on every worker."
                )
        return files


def _connected(scheduler: Any, owner: Home) -> Any:
    """A client that is made here is no one's default, and is closed with its `owner`."""
    try:
        from distributed import Client
    except ImportError:
        raise UsageError('--scheduler needs Dask. In a clone of taut, run: pip install ".[dask]"') from None
    if isinstance(scheduler, Client):
        client = scheduler
    elif not isinstance(scheduler, str) or not scheduler.strip():  # Dask would start a cluster.
        raise UsageError(f"scheduler must be an address such as tcp://HOST:8786, or a Client: {scheduler!r}.")
    else:
        try:
            client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise UsageError(
                f"No Dask scheduler answers at {scheduler!r} ({error}). Start one with `dask scheduler`, "
                "and give the address that it prints."
            ) from None
        weakref.finalize(owner, _close, client)
    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except TimeoutError:
        raise UsageError(
            "The Dask scheduler has no workers. Start some with `dask worker ADDRESS`."
        ) from None
    return client


def _close(client: Any) -> None:
    """A client that has lost its scheduler would log a traceback, after the error that says so."""
    from distributed.utils import silence_logging_cmgr

    with silence_logging_cmgr(logging.CRITICAL):
        client.close()
