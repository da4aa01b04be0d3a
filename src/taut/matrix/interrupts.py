"""Ctrl-C during compilation. LLVM calls back into Python, where an exception would be printed and lost."""

import signal
import threading
from typing import Any

from numba.core import event


class HoldInterrupts(event.Listener):
    """While one of taut's kernels compiles, an interrupt that lands in llvmlite waits until it is done."""

    def __init__(self) -> None:
        self._compiling: Any = None
        self._held = False

    def on_start(self, started: Any) -> None:
        dispatcher = started.data["dispatcher"]
        is_ours = (dispatcher.py_func.__module__ or "").startswith("taut.")
        if is_ours and _on_main_thread() and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            self._compiling, self._held = dispatcher, False
            signal.signal(signal.SIGINT, self._hold)

    def on_end(self, ended: Any) -> None:
        if not _on_main_thread() or self._compiling is None:
            return
        if ended.data["dispatcher"] is self._compiling:
            self._compiling = None
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._held:
            self._held = False
            raise KeyboardInterrupt

    def _hold(self, _: int, frame: Any) -> None:
        if not frame.f_globals.get("__name__", "").startswith("llvmlite.binding"):
            raise KeyboardInterrupt
        self._held = True


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
