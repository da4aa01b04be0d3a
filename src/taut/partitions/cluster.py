"""Partitions on the workers of a Dask cluster. Importing this module needs the extra `dask`."""

import pickle
from collections import ChainMap, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any
from uuid import uuid4

import cloudpickle
from dask.task_spec import List, Task, TaskRef
from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from taut.errors import DataError
from taut.matrix.parallel import using_threads
from taut.partitions.base import ROOM, Combine, Job, Partitions, unreadable

_FAN_IN = 32
# The most partitions of one task, which cannot be cancelled once it runs.
_BATCH = 8
_LOADER = "taut-source"
# A larger job goes to each worker once, and not with each of its tasks.
_INLINE_BYTES = 1 << 16


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except KilledWorker:
        raise DataError(
            "The cluster could not finish: several workers died on the same task, most likely for want of "
            "memory. Give them more, or use smaller partitions or a smaller --memory."
        ) from None
    except (CancelledError, CommClosedError, ClosedClientError) as error:
        raise DataError(
            "The cluster could not finish: the scheduler was lost, or cancelled the work. See its log, "
            "and run this again."
        ) from error


class Cluster(Partitions):
    """Each source is a future. What a lost worker held, Dask works out again from its recipe."""

    def __init__(self, client: Client, sources: Sequence[Future], names: Sequence[str], room: int = ROOM):
        super().__init__(sources, names, room)
        self._client = client

    @classmethod
    def loading(
        cls,
        client: Client,
        loaders: Sequence[Callable[..., Any]],
        names: Sequence[str],
        room: int,
        *shared: Any,
    ) -> "Cluster":
        """As for `Local`, each partition is what a function returns; here a worker calls it, on each pass.

        Its arguments are that worker's copies of the `shared` values.
        """
        sources = client.map(_itself, [cloudpickle.dumps(load) for load in loaders], key=_LOADER)
        common = [client.submit(_itself, value, pure=False) for value in shared]
        cluster = cls.zipped(client, [(source, *common) for source in sources], names, room)
        return cluster.viewed(lambda index, stored: pickle.loads(stored[0])(*stored[1:]))

    @classmethod
    def zipped(cls, client: Client, sources: Sequence[tuple], names: Sequence[str], room: int) -> "Cluster":
        """Each partition is the values of several futures."""
        cluster = cls(client, [], names, room)
        cluster._sources, cluster._view = list(sources), lambda index, stored: stored
        return cluster

    def _recipe(self, job: Job) -> Any:
        recipe = cloudpickle.dumps(job, protocol=5)
        self.traffic.sent += len(recipe)
        return recipe if len(recipe) <= _INLINE_BYTES else self._client.submit(_itself, recipe, pure=False)

    @_explaining()
    def _start(self, recipe: Any, indices: Sequence[int]) -> list[Future]:
        stored = [list(self._sources[index]) for index in indices]
        return self._client.map(_visit, indices, stored, recipe=recipe, pure=False)

    def _store(self, job: Job) -> list[Any]:
        return self._start(self._recipe(job), range(len(self)))

    def _stream(self, job: Job) -> Iterator[Any]:
        recipe, ahead = self._recipe(job), 2 * sum(self._client.nthreads().values()) + 1
        started: deque[Future] = deque()
        for index in range(len(self)):
            started += self._start(recipe, [index])
            while len(started) > ahead or (started and index == len(self) - 1):
                yield self._result(started.popleft(), list(started))

    def _batches(self) -> list[list[int]]:
        """Partitions that one task can visit: they lie on one worker, and their results meet in one merge.

        A task costs the scheduler a tenth as long as a pass over 100 MB takes.
        """
        firsts = [source for source, *_ in self._sources]
        holders, threads = self._client.who_has(firsts), self._client.nthreads()
        neighbours = defaultdict(list)
        for index, source in enumerate(firsts):
            # Any worker can load a partition, so these are left for Dask to share out.
            workers = () if str(source.key).startswith(_LOADER) else holders.get(source.key, ())
            neighbours[index // _FAN_IN, min(workers, default=index)].append(index)
        batches = []
        for (_, worker), indices in neighbours.items():
            count = min(max(threads.get(worker, 1), -(-len(indices) // _BATCH)), len(indices))
            batches += [indices[first::count] for first in range(count)]
        return batches

    @_explaining()
    def _fold(self, job: Job, combine: Combine) -> Any:
        """Results are combined along a tree of the partitions' numbers, wherever those happen to lie."""
        recipe, merge = self._recipe(job), partial(_merge, cloudpickle.dumps(combine))
        token = uuid4().hex
        graph: dict[Any, Task] = {}

        def add(name: str, *call: Any) -> TaskRef:
            key = f"taut-{name}-{token}", len(graph)
            graph[key] = Task(key, *call)
            return TaskRef(key)

        level = [
            (
                batch[0],
                add("pass", partial(_visit_all, batch), recipe, *(List(*self._sources[i]) for i in batch)),
            )
            for batch in self._batches()
        ]
        while True:
            groups = defaultdict(list)
            for number, results in level:
                groups[number // _FAN_IN].append(results)
            level = [(n, add("merge", merge, n, len(groups) == 1, *group)) for n, group in groups.items()]
            if len(level) == 1:
                break
        answer = self._result(self._client.get(graph, level[0][1].key, sync=False), [])
        self.traffic.received += len(answer)
        return pickle.loads(answer)

    @_explaining()
    def _result(self, future: Future, others: list[Future]) -> Any:
        try:
            return future.result()
        except BaseException:
            self._client.cancel([*others, future])
            for name, (source, *_) in zip(self.names, self._sources, strict=True):
                if source.status == "error" and not isinstance(error := source.exception(), DataError):
                    raise unreadable(name, error) from error
            raise


def _itself(value: Any) -> Any:
    return value


def _visit(index: int, stored: list[Any], recipe: bytes) -> Any:
    with using_threads(1):  # Dask gives each task one thread.
        return pickle.loads(recipe)(index, stored)


def _visit_all(indices: list[int], recipe: bytes, *stored: list[Any]) -> dict[int, Any]:
    return {index: _visit(index, own, recipe) for index, own in zip(indices, stored, strict=True)}


def _merge(recipe: bytes, number: int, last: bool, *found: dict[int, Any]) -> Any:
    results = ChainMap(*found)
    with using_threads(1):
        total = reduce(pickle.loads(recipe), (results[index] for index in sorted(results)))
    return cloudpickle.dumps(total, protocol=5) if last else {number: total}
