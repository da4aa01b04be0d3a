"""Values set aside in temporary files, whose arrays come back without being copied."""

import mmap
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import IO, Any

from taut.errors import DataError

_ALIGNMENT = 64


class Spool:
    """The first `room` bytes stay in memory. The files have no names, so not even a crash leaves them."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._files: dict[int, IO[bytes]] = {}  # One for each thread, so that writers never wait.
        weakref.finalize(self, _close, self._files)

    def put(self, value: Any) -> Callable[[], Any]:
        """Store a value, and return the function that loads it."""
        buffers: list[pickle.PickleBuffer] = []
        head = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        pieces = [memoryview(head), *(buffer.raw() for buffer in buffers)]
        self._room -= sum(map(len, pieces))
        if self._room >= 0:
            return lambda: value
        thread = threading.get_ident()
        try:
            if thread not in self._files:
                self._files[thread] = tempfile.TemporaryFile(prefix="taut-")  # noqa: SIM115
            start, spans = _append(self._files[thread], pieces)
        except OSError as error:
            raise DataError(
                f"The data could not be set aside in {tempfile.gettempdir()}: {error.strerror}. "
                "Free some space, or set TMPDIR to a folder on a larger disk."
            ) from None
        return lambda: self._load(thread, start, spans)

    def _load(self, thread: int, start: int, spans: list[slice]) -> Any:
        """Pages are read as they are touched, and leave the process with the last array that uses them."""
        file, size = self._files[thread], spans[-1].stop
        mapped = memoryview(mmap.mmap(file.fileno(), size, offset=start, access=mmap.ACCESS_READ))
        return pickle.loads(mapped[spans[0]], buffers=[mapped[span] for span in spans[1:]])


def _append(file: IO[bytes], pieces: list[memoryview]) -> tuple[int, list[slice]]:
    file.write(bytes(-file.tell() % mmap.ALLOCATIONGRANULARITY))
    start, spans = file.tell(), []
    for piece in pieces:
        file.write(bytes(-file.tell() % _ALIGNMENT))
        spans.append(slice(file.tell() - start, file.tell() - start + len(piece)))
        file.write(piece)
    file.flush()
    return start, spans


def _close(files: dict[int, IO[bytes]]) -> None:
    for file in files.values():
        file.raw.close()  # type: ignore[attr-defined]  # Closing the buffer would try a full disk again.
