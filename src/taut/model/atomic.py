"""Writing a file so that a failure, or a mistaken name, loses nothing."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from taut.errors import UsageError


def check_output(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()) -> Path:
    """Refuse a path that cannot or must not be written, before any work is spent."""
    output = Path(path).expanduser()
    if output.is_dir():
        raise UsageError(f"The output {output} is a folder. Name a file.")
    if not output.parent.is_dir():
        raise UsageError(f"The folder {output.parent} does not exist. Create it, or choose another output.")
    if output.is_file() and any(
        os.path.exists(source) and os.path.samefile(output, source) for source in inputs
    ):
        raise UsageError(f"The output {output} is also an input. Choose another name.")
    return output


@contextmanager
def replacing(
    path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[IO[bytes]]:
    """A stream whose content replaces `path` in one step, if the block succeeds."""
    output = check_output(path, inputs)
    if output.exists() and not output.is_file():  # A pipe or a device is written to, never replaced.
        with output.open("wb") as stream:
            yield stream
        return
    output = output.resolve()
    draft = output.with_name(f".{output.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("xb") as stream:
            if output.exists():
                shutil.copymode(output, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(output)
    finally:
        draft.unlink(missing_ok=True)
