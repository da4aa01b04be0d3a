"""taut's threads: one pool, a fixed division of work, and BLAS held to one thread meanwhile.

Numba's own thread layers abort on concurrent calls or after a fork, and idle BLAS threads spin on the
cores that ours need. So kernels release the GIL and run here.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 256


class _Team(threading.local):
    """How many threads the current thread may use, and the flags that call its work off."""

    size = 1
    cancelled: tuple[threading.Event, ...] = ()


class _Shared:
    """State of the whole process. A forked child has none of the parent's threads, so it starts afresh."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="taut")
        self.lock = threading.Lock()
        self.running_fits = 0
        self.blas_threads: dict[Any, int] = {}

    def release_blas(self) -> None:
        while self.blas_threads:
            library, count = self.blas_threads.popitem()
            library.set_num_threads(count)


def _restart_after_fork() -> None:
    global _shared
    _shared.release_blas()
    _shared = _Shared()


_team = _Team()
_shared = _Shared()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_restart_after_fork)


@cache
def _blas_libraries() -> list[Any]:
    # SciPy brings a second BLAS, and only loaded libraries can be limited.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def using_threads(n_jobs: int | None) -> Iterator[None]:
    """Let `spread` use `n_jobs` threads.

    None means as many as BLAS had, which respects CPU affinity, OMP_NUM_THREADS and joblib's limits.
    Negative counts are scikit-learn's: -1 is every core.
    """
    shared, outer_size = _shared, _team.size
    with shared.lock:
        # The limit is process-wide, so the first fit sets it and the last one lifts it.
        if not shared.running_fits:
            for library in _blas_libraries():
                shared.blas_threads[library] = library.get_num_threads()
                library.set_num_threads(1)
        shared.running_fits += 1
    try:
        if n_jobs is None:
            n_jobs = min(shared.blas_threads.values(), default=-1)
        if n_jobs < 0:
            n_jobs += (os.cpu_count() or 1) + 1
        _team.size = min(max(n_jobs, 1), _MOST_THREADS)
        with np.errstate(all="ignore"):  # Solvers test their results for overflow themselves.
            yield
    finally:
        _team.size = outer_size
        with shared.lock:
            shared.running_fits -= 1
            if not shared.running_fits:
                shared.release_blas()


def thread_count() -> int:
    return _team.size


def stop_if_cancelled() -> None:
    """Ctrl-C reaches only the main thread; the others learn of it here."""
    for flag in _team.cancelled:
        if flag.is_set():
            raise CancelledError


def with_team(
    call: Callable[[], Result], abandoned: threading.Event, sharers: int = 1
) -> Callable[[], Result]:
    """`call`, to be made on any thread with a share of this one's threads, until it is `abandoned`."""
    size, flags = max(_team.size // sharers, 1), (*_team.cancelled, abandoned)

    def work() -> Result:
        outer = _team.size, _team.cancelled
        _team.size, _team.cancelled = size, flags
        try:
            with np.errstate(all="ignore"):
                return call()
        finally:
            _team.size, _team.cancelled = outer

    return work


def spread(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Run `task` on every item, each on one thread, and return the results in the items' order."""
    workers = min(_team.size, len(items))
    if workers <= 1:
        return [task(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(list(enumerate(items)))
    abandoned = threading.Event()

    def drain() -> None:
        for index, item in waiting:
            stop_if_cancelled()
            results[index] = task(item)

    work = with_team(drain, abandoned, workers)
    try:
        others = [_shared.pool.submit(work) for _ in range(workers - 1)]
        work()
        for other in others:
            other.result()
    finally:
        abandoned.set()
    return results


def spread_lazily(task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """`spread` for results too large to hold together: few are made ahead of the one that is wanted."""
    workers = min(_team.size, len(items))
    if workers <= 1:
        yield from map(task, items)
        return
    abandoned, pool = threading.Event(), ThreadPoolExecutor(workers, thread_name_prefix="taut")
    started: deque[Future[Result]] = deque()
    try:
        for item in items:
            started.append(pool.submit(with_team(partial(task, item), abandoned, workers)))
            if len(started) > workers + 1:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)


def interruptibly(call: Callable[[], Result], flops: float) -> Result:
    """Make a long LAPACK call on a thread of its own, so that Ctrl-C need not wait for it."""
    if flops < 1e9:
        return call()
    outcome: list[Any] = []

    def work() -> None:
        try:
            outcome.append(call())
        except Exception as error:
            outcome.append(error)

    # A daemon, unlike the pool's threads, does not hold up the interpreter's exit.
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)
        stop_if_cancelled()
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]
