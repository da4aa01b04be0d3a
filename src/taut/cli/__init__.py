"""The command: arguments in, text out. Nothing heavy is imported until a command runs."""

from taut.cli.commands import app
from taut.cli.console import run

__all__ = ["main"]


def main() -> None:
    run(lambda: app(prog_name="taut"))
