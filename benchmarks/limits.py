"""A limit on the time of a call in this process."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def time_limit(seconds: float, error: type[BaseException], processor: bool = False) -> Iterator[None]:
    """Raise `error` after so long by the clock; or in `processor` time, which other work does not inflate."""
    alarm, timer = (signal.SIGPROF, signal.ITIMER_PROF) if processor else (signal.SIGALRM, signal.ITIMER_REAL)

    def interrupt(*_: object) -> None:
        raise error

    signal.signal(alarm, interrupt)
    signal.setitimer(timer, seconds)
    try:
        yield
    finally:
        signal.setitimer(timer, 0)
