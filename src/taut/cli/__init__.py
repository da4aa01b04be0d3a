"""The command: arguments in, text out. Nothing heavy is imported until a command runs."""

import atexit
import gc

from taut.cli.commands import app
from taut.cli.console import run

__all__ = ["main"]


def main() -> None:
    # Searching the libraries' objects for cycles, as they load and at exit, takes a tenth of a short run.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    run(lambda: app(prog_name="taut"))
