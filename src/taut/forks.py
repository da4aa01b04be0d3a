"""polars' threads do not survive a fork, and the child would wait on them for ever."""

import os
import sys

from taut.errors import UsageError

_started = _lost = False


def require_polars() -> None:
    """Call before any work in polars."""
    if _lost:
        raise UsageError(
            "This process was forked from one that had used polars, which cannot run in it. Start workers "
            "with multiprocessing's 'spawn' or 'forkserver', or joblib's default backend; or pass NumPy, "
            "SciPy or pandas data, which needs no polars."
        )


def _thread_name(thread: str) -> bytes:
    try:
        with open(f"/proc/self/task/{thread}/comm", "rb") as file:
            return file.read().strip()
    except OSError:  # It has just ended.
        return b""


def _before_fork() -> None:
    """Importing polars does no harm: its pool starts at the first use."""
    global _started
    if not _started and "polars" in sys.modules and os.path.isdir("/proc/self/task"):
        _started = b"polars-0" in map(_thread_name, os.listdir("/proc/self/task"))


def _in_child() -> None:
    global _lost
    _lost = _started


if sys.platform == "linux":
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
