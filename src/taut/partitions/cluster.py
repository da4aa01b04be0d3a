"""Partitions on the workers of a Dask cluster. Importing this module needs the extra `dask`."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import cloudpickle
from distributed import Client, Future

from taut.errors import DataError
from taut.matrix.parallel import using_threads
from taut.partitions.base import ROOM, Combine, Job, Partitions, unreadable

_FAN_IN = 16
# A larger job goes to each worker once, and not with each of its tasks.
_INLINE_BYTES = 1 << 16


class Cluster(Partitions):
    """Each source is a future. What a lost worker held, Dask works out again from its recipe."""

    def __init__(self, client: Client, sources: Sequence[Future], names: Sequence[str], room: int = ROOM):
        super().__init__(sources, names, room)
        self._client = client

    @classmethod
    def loading(
        cls, client: Client, loaders: Sequence[Callable[[], Any]], names: Sequence[str], room: int = ROOM
    ) -> "Cluster":
        """As for `Local`, each partition is what a function returns; here a worker calls it, on each pass."""
        sources = client.map(_itself, [cloudpickle.dumps(load) for load in loaders], key="taut-source")
        return cls(client, sources, names, room).viewed(lambda index, load: pickle.loads(load)())

    @classmethod
    def zipped(cls, client: Client, sources: Sequence[tuple], names: Sequence[str], room: int) -> "Cluster":
        """Each partition is the values of several futures."""
        cluster = cls(client, [], names, room)
        cluster._sources, cluster._view = list(sources), lambda index, stored: stored
        return cluster

    def _submit(self, job: Job) -> Callable[[Sequence[int]], list[Future]]:
        """The function that starts the job on some partitions."""
        recipe: Any = cloudpickle.dumps(job, protocol=5)
        self.traffic.sent += len(recipe)
        if len(recipe) > _INLINE_BYTES:
            recipe = self._client.submit(_itself, recipe, pure=False)

        def start(indices: Sequence[int]) -> list[Future]:
            stored = [list(self._sources[index]) for index in indices]
            return self._client.map(_visit, indices, stored, recipe=recipe, pure=False)

        return start

    def _store(self, job: Job) -> list[Any]:
        return self._submit(job)(range(len(self)))

    def _stream(self, job: Job) -> Iterator[Any]:
        start, ahead = self._submit(job), 2 * sum(self._client.nthreads().values()) + 1
        started: deque[Future] = deque()
        for index in range(len(self)):
            started += start([index])
            while len(started) > ahead or (started and index == len(self) - 1):
                yield self._result(started.popleft(), list(started))

    def _fold(self, job: Job, combine: Combine) -> Any:
        level = self._submit(job)(range(len(self)))
        visits, recipe = level, cloudpickle.dumps(combine)
        while True:
            groups = [level[first : first + _FAN_IN] for first in range(0, len(level), _FAN_IN)]
            level = self._client.map(_merge, groups, recipe=recipe, last=len(groups) == 1, pure=False)
            if len(level) == 1:
                break
        answer = self._result(level[0], visits)
        self.traffic.received += len(answer)
        return pickle.loads(answer)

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


def _merge(results: list[Any], recipe: bytes, last: bool) -> Any:
    with using_threads(1):
        total = reduce(pickle.loads(recipe), results)
    return cloudpickle.dumps(total, protocol=5) if last else total
