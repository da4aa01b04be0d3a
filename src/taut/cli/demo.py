"""The demo command."""

from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Argument

from taut import demos
from taut.cli import console
from taut.cli.options import option


def demo(
    name: Annotated[str, Argument(metavar="NAME", help=f"One of {', '.join(demos.DEMOS)}.")],
    output: Annotated[
        str | None,
        option(
            "FILE", "The picture: .png, .svg or .pdf. Default: NAME.png, numbered if taken.", "--output", "-o"
        ),
    ] = None,
    size: Annotated[int | None, option("N", "Training rows; for temperature, classes.")] = None,
    noise: Annotated[float | None, option("X", "The spread of the noise in the data.")] = None,
    seed: Annotated[int, option("N", "The seed of the data. Default: 0.")] = 0,
) -> None:
    """Run a classic experiment: print its figures and draw its picture.

    \b
    Examples:
      taut demo polynomial
      taut demo double-descent --size 50 --noise 1 -o descent.png
    """
    result = demos.run(name, size, noise, seed)
    if output is None:
        choices = (f"{name}.png" if number == 1 else f"{name}-{number}.png" for number in count(1))
        output = next(choice for choice in choices if not Path(choice).exists())
    result.save(output)
    console.show(str(result))
    console.say("picture", [output])
