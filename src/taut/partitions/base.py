"""What every home of partitions offers."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, Self

from taut.errors import DataError, UsageError
from taut.partitions.sharing import shared_fold

# Of a partition's number and its value. On a cluster it is pickled, with all that it refers to.
Job = Callable[[int, Any], Any]
Combine = Callable[[Any, Any], Any]

# Bytes that a sample or a working set may take, unless memory is short.
ROOM = 128 << 20


def add(left: Any, right: Any) -> Any:
    """The sum of two results; of tuples, term by term."""
    return tuple(map(add, left, right)) if isinstance(left, tuple) else left + right


def join(combine: Combine, left: Any, right: Any) -> Any:
    """None is the result of a partition that has nothing to say."""
    return right if left is None else left if right is None else combine(left, right)


def unreadable(name: str, error: BaseException) -> DataError:
    return DataError(f"Cannot read {name} ({type(error).__name__}: {error}). Mend or remove it.")


@dataclass
class Traffic:
    """Passes so far; on a cluster, also the bytes of the jobs sent and the results received."""

    rounds: int = 0
    sent: int = 0
    received: int = 0


class Partitions(ABC):
    """Values that are visited in turn, and must never be modified. `names` stand for them in messages."""

    def __init__(self, sources: Sequence[Any], names: Sequence[str], room: int = ROOM) -> None:
        self.names, self.room, self.traffic = names, room, Traffic()
        self._sources = [(source,) for source in sources]
        self._view: Job = _only

    def __len__(self) -> int:
        return len(self._sources)

    def __reduce__(self) -> NoReturn:
        raise TypeError("A job must not refer to the partitions that it runs on.")

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def viewed(self, job: Job) -> Self:
        """The job's results, worked out again on every pass."""
        viewed = copy.copy(self)
        viewed._view = partial(_then, self._view, job)
        return viewed

    def kept(self, job: Job, beside: bool = False) -> Self:
        """The job's results, worked out once and stored. With `beside`, each is (old value, result)."""
        kept, stored = copy.copy(self), self._store(self._bound(job))
        if beside:
            kept._sources = [(*old, new) for old, new in zip(self._sources, stored, strict=True)]
            kept._view = partial(_paired, self._view)
        else:
            kept._sources, kept._view = [(new,) for new in stored], _only
        return kept

    def followed_by(self, other: Self) -> Self:
        """These partitions and then the other's, which must have the same home."""
        if type(other) is not type(self):
            raise UsageError("Some of the data is on a cluster and some is not. Give all of it in one way.")
        both = copy.copy(self)
        both.names, both._sources = [*self.names, *other.names], self._sources + other._sources
        both._view = partial(_either, len(self), self._view, other._view)
        return both

    def stream(self, job: Job) -> Iterator[Any]:
        """The job's results in order, few of which exist at a time."""
        self.traffic.rounds += 1
        return self._stream(self._bound(job))

    def collect(self, job: Job) -> list[Any]:
        """Every partition's result, which should be small."""
        return self.fold(lambda index, value: [job(index, value)]) or []

    def fold(self, job: Job, combine: Combine = add) -> Any:
        """The results that are not None, combined in a fixed order. Under `together`, folds share a pass."""
        return shared_fold(self, job, partial(join, combine))

    def fold_now(self, job: Job, combine: Combine) -> Any:
        self.traffic.rounds += 1
        return self._fold(self._bound(job), combine) if len(self) else None

    def _bound(self, job: Job) -> Job:
        """The job, on a partition's stored values."""
        return partial(_naming, self.names, partial(_then, self._view, job))

    @abstractmethod
    def _store(self, job: Job) -> list[Any]: ...

    @abstractmethod
    def _stream(self, job: Job) -> Iterator[Any]: ...

    @abstractmethod
    def _fold(self, job: Job, combine: Combine) -> Any: ...


def _only(index: int, stored: Sequence[Any]) -> Any:
    return stored[0]


def _then(first: Job, second: Job, index: int, stored: Sequence[Any]) -> Any:
    return second(index, first(index, stored))


def _either(count: int, first: Job, second: Job, index: int, stored: Sequence[Any]) -> Any:
    return first(index, stored) if index < count else second(index - count, stored)


def _paired(view: Job, index: int, stored: Sequence[Any]) -> tuple[Any, Any]:
    return view(index, stored[:-1]), stored[-1]


def _naming(names: Sequence[str], job: Job, index: int, stored: Sequence[Any]) -> Any:
    try:
        return job(index, stored)
    except DataError as error:
        raise DataError(f"In {names[index]}: {error}") from None
