"""Dask arrays and dataframes as partitions. Dask is imported only once one of its collections turns up."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from taut.errors import DataError
from taut.partitions.base import ROOM, Partitions, unreadable
from taut.partitions.blocks import as_column, as_features, joined, row_count
from taut.partitions.local import Local
from taut.partitions.spool import Spool


def is_collection(data: Any) -> bool:
    """Whether this is a Dask array, dataframe or series."""
    return hasattr(type(data), "to_delayed") and hasattr(type(data), "ndim")


def active_client() -> Any:
    """The Dask client that would compute a collection now, if any."""
    if "distributed" not in sys.modules:
        return None
    from dask.base import get_scheduler
    from distributed import Client

    client = getattr(get_scheduler(), "__self__", None)
    return client if isinstance(client, Client) else None


def layout_of(X: Any) -> list[Any] | int:
    """What each block of X must have: a dataframe's columns, or an array's width."""
    if X.ndim != 2:
        raise DataError(f"X must have two dimensions, rows and features, but it has {X.ndim}.")
    if hasattr(X, "columns"):
        return list(X.columns)
    if np.isnan(X.shape[1]):
        raise DataError("The number of X's columns is unknown. Call X.compute_chunk_sizes() first.")
    return int(X.shape[1])


def partitioned(
    X: Any,
    others: Mapping[str, Any],
    convert: Callable[[Any], Any] | None = None,
    room: int = ROOM,
    client: Any = None,
) -> Partitions:
    """Compute X once, and give each of its partitions that has rows as (block, *the same rows of `others`).

    A block is a NumPy array, a SciPy CSR matrix or a pandas dataframe, or what `convert` makes of that.
    `others` go by the names that messages use. Each is a collection, however it is cut, or is in memory,
    or is None or a number. Rows are matched by position. Without a `client`, given or active, all stays in
    this process.
    """
    collections = {"X": X} | {name: other for name, other in others.items() if is_collection(other)}
    graph, keys = _graph(collections)
    prepare = partial(as_features, layout_of(X), convert)
    # Chunks that need no work stay under their own keys, or a worker would count persisted ones twice.
    as_is = {name: _is_ready(c) and (name == "X" or c.ndim == 1) for name, c in collections.items()}
    as_is["X"] &= convert is None
    home = (
        _Here(graph, room) if (client := client or active_client()) is None else _There(graph, room, client)
    )
    blocks = [
        _Block(name, index, row, prepare if name == "X" else as_column, as_is[name])
        for name, rows in keys.items()
        for index, row in enumerate(rows)
    ]
    blocks = (client and all(as_is.values()) and _persisted(blocks, collections, client)) or home.store(
        blocks
    )
    stored = {name: [block for block in blocks if block.of == name] for name in keys}
    features = [block for block in stored["X"] if block.n_rows]
    if not features:
        raise DataError("X is empty: none of its partitions has a row.")
    columns = [_cut(name, stored.get(name, other), stored["X"]) for name, other in others.items()]
    partitions = home.pair(features, [[column[block.number] for column in columns] for block in features])
    return partitions.viewed(partial(_flat, prepare if as_is["X"] else _itself))


def mapped(X: Any, convert: Callable[[Any], np.ndarray], empty: np.ndarray) -> Any:
    """The lazy Dask array of what `convert` makes of each of X's blocks: rows like those of `empty`."""
    apply = partial(_converted, partial(as_features, layout_of(X), convert), empty)
    if hasattr(X, "columns"):
        return X.map_partitions(partial(_on_partition, apply), meta=empty, enforce_metadata=False)
    from dask.array import arange, blockwise

    numbers = arange(X.numblocks[0], chunks=1)
    axes, added = ("ik", {"k": empty.shape[1]}) if empty.ndim == 2 else ("i", None)
    return blockwise(
        partial(_on_chunks, apply),
        axes,
        X,
        "ij",
        numbers,
        "i",
        new_axes=added,
        meta=empty,
        align_arrays=False,
    )


def _converted(prepare: Callable[[Any], Any], empty: np.ndarray, number: int, chunks: list[Any]) -> Any:
    block = _Block("X", number, [], prepare, False)
    try:
        result = block.made(*chunks)
    except DataError as error:
        raise block.failure(error) from None
    return result if row_count(result) else empty


def _on_chunks(apply: Callable[..., Any], chunks: list[Any], number: np.ndarray) -> Any:
    return apply(int(number[0]), chunks)


def _on_partition(apply: Callable[..., Any], frame: Any, partition_info: Any = None) -> Any:
    return apply(partition_info["number"], [frame])


class _Block(NamedTuple):
    """One partition of a collection: how it is made and, once it is stored, its place and length."""

    of: str
    number: int
    keys: list[Any]
    prepare: Callable[[Any], Any]
    as_is: bool
    place: Any = None
    n_rows: int = 0

    @property
    def name(self) -> str:
        return f"partition {self.number} of {self.of}"

    def made(self, *chunks: Any) -> Any:
        return self.prepare(joined(chunks))

    def failure(self, error: BaseException) -> DataError:
        named = DataError(f"In {self.name}: {error}")
        return named if isinstance(error, DataError) else unreadable(self.name, error)


def _persisted(blocks: list[_Block], arrays: Mapping[str, Any], client: Any) -> list[_Block] | None:
    """The blocks in their places, if the workers hold them already and their lengths are known."""
    graphs, found = {name: array.__dask_graph__() for name, array in arrays.items()}, []
    for block in blocks:
        future, n_rows = graphs[block.of].get(block.keys[0]), arrays[block.of].chunks[0][block.number]
        if getattr(future, "client", None) is not client or future.status != "finished" or np.isnan(n_rows):
            return None
        found.append(block._replace(place=future, n_rows=n_rows))
    return found


def _is_ready(X: Any) -> bool:
    if not hasattr(X, "chunks") or X.numblocks[1:] > (1,) or X.dtype.kind not in "biuf":
        return False
    return type(X._meta) is np.ndarray or getattr(X._meta, "format", None) == "csr"


def _graph(collections: Mapping[str, Any]) -> tuple[dict[Any, Any], dict[str, list[list[Any]]]]:
    """One graph for all, so that a common source is read once; and the keys of each one's rows of chunks."""
    from dask.base import collections_to_expr
    from dask.core import flatten

    graph: dict[Any, Any] = {}
    keys = {}
    for arrays in (True, False):  # Dask cannot optimise arrays and dataframes together.
        if kind := {name: c for name, c in collections.items() if hasattr(c, "chunks") == arrays}:
            plan = collections_to_expr(list(kind.values())).optimize()
            graph.update(plan.__dask_graph__())
            for name, rows in zip(kind, plan.__dask_keys__(), strict=True):
                keys[name] = [list(flatten([row])) for row in (rows if kind[name].ndim else [rows])]
    return graph, keys


def _task(key: Any, call: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    from dask.task_spec import Task, TaskRef

    return Task(key, call, *map(TaskRef, inputs))


def _cut(name: str, other: Any, features: list[_Block]) -> list[Any]:
    """For each block of X, its rows of `other`: in memory already, or as a list of (place, slice)."""
    edges = np.cumsum([0, *(block.n_rows for block in features)]).tolist()
    spans = list(pairwise(edges))
    if not (isinstance(other, list) and other and isinstance(other[0], _Block)):
        if other is None or not (values := np.asarray(other)).ndim:
            return [other] * len(features)
        if len(values) != edges[-1]:
            raise DataError(f"{name} has {len(values):,} rows, but X has {edges[-1]:,}.")
        return [as_column(values[start:stop]) for start, stop in spans]
    own = np.cumsum([0, *(block.n_rows for block in other)])
    if own[-1] != edges[-1]:
        message = f"{name} has {own[-1]:,} rows, but X has {edges[-1]:,}."
        if len(other) == len(features):
            block, wanted = next(
                (a, b.n_rows) for a, b in zip(other, features, strict=True) if a.n_rows != b.n_rows
            )
            message += f" They first differ in {block.name}, which has {block.n_rows:,} for X's {wanted:,}."
        raise DataError(f"{message} Select the same rows of both.")
    return [
        [
            (other[k].place, slice(int(max(start - own[k], 0)), int(stop - own[k])))
            for k in range(own.searchsorted(start, "right") - 1, own.searchsorted(stop))
            if other[k].n_rows
        ]
        for start, stop in spans
    ]


def _gathered(columns: Sequence[Any], load: Callable[[Any], Any]) -> tuple:
    """The values that `_cut` points to."""

    def gather(pieces: list[tuple[Any, slice]]) -> np.ndarray:
        parts = [load(place)[rows] for place, rows in pieces]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    return tuple(gather(column) if isinstance(column, list) else column for column in columns)


def _flat(prepare: Callable[[Any], Any], index: int, pair: tuple[Any, tuple]) -> tuple:
    return prepare(pair[0]), *pair[1]


def _itself(value: Any) -> Any:
    return value


class _Here:
    """Dask's threads compute the blocks, and each goes to the spool as soon as it exists."""

    def __init__(self, graph: dict[Any, Any], room: int) -> None:
        self.graph, self.room = graph, room

    def store(self, blocks: list[_Block]) -> list[_Block]:
        from dask.core import istask
        from dask.threaded import get

        spool, stored, name = Spool(self.room // 4), {}, f"taut-spool-{uuid4().hex}"

        def put(number: int, *chunks: Any) -> None:
            block = blocks[number]
            value = block.made(*chunks)
            in_memory = block.as_is and not istask(self.graph[block.keys[0]])
            place = partial(_itself, value) if in_memory else spool.put(value)
            stored[number] = block._replace(place=place, n_rows=row_count(value))

        tasks = {(name, k): _task((name, k), partial(put, k), block.keys) for k, block in enumerate(blocks)}
        graph = self.graph | tasks
        try:
            get(graph, list(tasks))
        except Exception:
            # Dask does not say which task failed, so those that are left go one at a time.
            for number in sorted(set(range(len(blocks))) - set(stored)):
                try:
                    get(graph, (name, number))
                except Exception as error:
                    raise blocks[number].failure(error) from error
        return [stored[number] for number in range(len(blocks))]

    def pair(self, features: list[_Block], columns: list[list[Any]]) -> Partitions:
        def load(block: _Block, own: list[Any]) -> tuple[Any, tuple]:
            return block.place(), _gathered(own, lambda place: place())

        loaders = [partial(load, *both) for both in zip(features, columns, strict=True)]
        return Local(loaders, [block.name for block in features], self.room)


class _There:
    """The blocks stay on the workers, as futures that Dask can compute again."""

    def __init__(self, graph: dict[Any, Any], room: int, client: Any) -> None:
        self.graph, self.room, self.client = graph, room, client

    def store(self, blocks: list[_Block]) -> list[_Block]:
        token, places, counts = uuid4().hex, [], []
        for block in blocks:
            place = block.keys[0] if block.as_is else (f"taut-{block.of}-{token}", block.number)
            count = (f"taut-count-{block.of}-{token}", block.number)
            if not block.as_is:
                self.graph[place] = _task(place, block.made, block.keys)
            self.graph[count] = _task(count, partial(_count, block), [place])
            places.append(place)
            counts.append(count)
        places, counts = self.client.get(self.graph, [places, counts], sync=False)
        try:
            found = zip(blocks, places, self.client.gather(counts), strict=True)
            return [block._replace(place=place, n_rows=count) for block, place, count in found]
        except Exception:
            for block, count in zip(blocks, counts, strict=True):
                if count.status == "error":
                    raise block.failure(error := count.exception()) from error
            raise
        finally:
            # A traceback would keep the futures, and with them the work, alive.
            if sys.exception():
                for future in (*places, *counts):
                    future.release()

    def pair(self, features: list[_Block], columns: list[list[Any]]) -> Partitions:
        from taut.partitions.cluster import Cluster

        def sent(column: Any) -> Any:  # One by one, since Dask warns of a large graph.
            return (
                self.client.submit(_itself, column, pure=False) if isinstance(column, np.ndarray) else column
            )

        places = [block.place for block in features]
        names = [block.name for block in features]
        if all(own is None or (isinstance(own, list) and len(own) == 1) for row in columns for own in row):
            # Each is a slice of one block, which spares a task to cut it.
            rows = [[own and own[0][1] for own in row] for row in columns]
            sources = [
                (place, *(own[0][0] for own in row if own))
                for place, row in zip(places, columns, strict=True)
            ]
            return Cluster.zipped(self.client, sources, names, self.room).viewed(partial(_sliced, rows))
        beside = self.client.map(_beside, places, [list(map(sent, own)) for own in columns], pure=False)
        sources = list(zip(places, beside, strict=True))
        return Cluster.zipped(self.client, sources, names, self.room)


def _sliced(rows: list[list[slice | None]], index: int, stored: Sequence[Any]) -> tuple[Any, tuple]:
    blocks = iter(stored[1:])
    return stored[0], tuple(own and next(blocks)[own] for own in rows[index])


def _count(block: _Block, value: Any) -> int:
    return row_count(block.prepare(value) if block.as_is else value)


def _beside(features: Any, columns: Sequence[Any]) -> tuple:
    """Taking X's block as an argument makes Dask run this where that block is."""
    return _gathered(columns, _itself)
