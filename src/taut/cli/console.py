"""The standard streams and exit codes."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from taut.errors import DataError, UsageError


def run(command: Callable[[], Any]) -> None:
    """Turn a user's mistake into one message and an exit code."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        command()
    except (DataError, UsageError, OSError, MemoryError) as error:
        say(
            "error",
            ["There is not enough memory for this data." if isinstance(error, MemoryError) else str(error)],
        )
        sys.exit(2 if isinstance(error, UsageError) else 1)


def say(kind: str, messages: Iterable[str]) -> None:
    from taut.report import printable

    for message in dict.fromkeys(messages):
        print(f"{kind}: {printable(message)}", file=sys.stderr)


def show(text: str) -> None:
    print(text, flush=True)


def show_json(value: dict[str, Any]) -> None:
    show(json.dumps(value, indent=2))


def show_csv(parts: Iterable[str]) -> None:
    """UTF-8 for a pipe, whatever the locale; harmless text for a terminal."""
    from taut.report import printable

    for part in parts:
        if sys.stdout.isatty():
            print(printable(part), end="")
        else:
            sys.stdout.buffer.write(part.encode())
    sys.stdout.flush()


@contextmanager
def working(label: str, quiet: bool) -> Iterator[Callable[[str], None]]:
    """A moving bar and the time so far, on a terminal only. Yields a function that changes the label."""
    if quiet or not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        bar = progress.add_task(label, total=None)
        yield lambda stage: progress.update(bar, description=stage)
