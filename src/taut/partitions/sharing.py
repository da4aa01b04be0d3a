"""Several fits on one pass over the data.

Each runs unchanged on a thread of its own, and only one at a time. When all have asked for a pass, a single
one serves them.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any, NamedTuple, TypeVar

from taut.matrix.parallel import with_team

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_AT_ONCE = 64


class _Request(NamedTuple):
    partitions: Any
    job: Callable[[int, Any], Any]
    combine: Callable[[Any, Any], Any]


class _Current(threading.local):
    runner: "_Runner | None" = None


_current = _Current()


class _Runner:
    """A call that stops at each request for a pass, until it is resumed with the answer."""

    def __init__(self, call: Callable[[], Any], abandoned: threading.Event) -> None:
        self.request: _Request | None = None
        self.value: Any = None  # The last answer, and in the end the call's result.
        self._error: BaseException | None = None
        self._abandoned, self._go, self._stopped = abandoned, threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=partial(self._run, with_team(call, abandoned)), daemon=True).start()

    def _run(self, call: Callable[[], Any]) -> None:
        _current.runner = self
        try:
            self._wait()
            self.value = call()
        except BaseException as error:
            self._error = error
        self._stopped.release()

    def _wait(self) -> None:
        self._go.acquire()
        if self._abandoned.is_set():
            raise CancelledError

    def ask(self, request: _Request) -> Any:
        self.request = request
        self._stopped.release()
        self._wait()
        return self.value

    def resume(self, answer: Any) -> None:
        self.request, self.value = None, answer
        self.wake()
        self._stopped.acquire()
        if self._error is not None:
            raise self._error

    def wake(self) -> None:
        self._go.release()


def shared_fold(partitions: Any, job: Callable[[int, Any], Any], combine: Callable[[Any, Any], Any]) -> Any:
    runner = _current.runner
    return runner.ask(_Request(partitions, job, combine)) if runner else partitions.fold_now(job, combine)


def together(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Run `task` on every item, and let their folds over the same partitions share passes."""
    if len(items) == 1:
        return [task(items[0])]
    groups = (items[first : first + _MOST_AT_ONCE] for first in range(0, len(items), _MOST_AT_ONCE))
    return [result for group in groups for result in _in_step([partial(task, item) for item in group])]


def _in_step(calls: list[Callable[[], Any]]) -> list[Any]:
    abandoned = threading.Event()
    runners = [_Runner(call, abandoned) for call in calls]
    try:
        for runner in runners:
            runner.resume(None)
        while waiting := [(runner, runner.request) for runner in runners if runner.request]:
            partitions = waiting[0][1].partitions
            served = [(runner, request) for runner, request in waiting if request.partitions is partitions]
            jobs, combines = [r.job for _, r in served], [r.combine for _, r in served]
            answers = shared_fold(partitions, partial(_run_all, jobs), partial(_combine_all, combines))
            for (runner, _), answer in zip(served, answers, strict=True):
                runner.resume(answer)
        return [runner.value for runner in runners]
    finally:
        abandoned.set()
        for runner in runners:
            runner.wake()


def _run_all(jobs: list[Any], index: int, value: Any) -> list[Any]:
    return [job(index, value) for job in jobs]


def _combine_all(combines: list[Any], left: list[Any], right: list[Any]) -> list[Any]:
    return [combine(a, b) for combine, a, b in zip(combines, left, right, strict=True)]
