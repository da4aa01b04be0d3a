"""Partitions in this process, visited by its threads."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

from taut.matrix.parallel import spread_lazily
from taut.partitions.base import Combine, Job, Partitions
from taut.partitions.spool import Spool


class Local(Partitions):
    """Each source is a function that loads a partition, and is called on every pass. `kept` goes to disk."""

    def _store(self, job: Job) -> list[Any]:
        spool = Spool(self.room // 4)
        return list(self._stream(lambda index, stored: spool.put(job(index, stored))))

    def _stream(self, job: Job) -> Iterator[Any]:
        def visit(index: int) -> Any:
            return job(index, [load() for load in self._sources[index]])

        return spread_lazily(visit, range(len(self)))

    def _fold(self, job: Job, combine: Combine) -> Any:
        return reduce(combine, self._stream(job))
