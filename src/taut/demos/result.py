"""What an experiment gives: tables of figures, and a picture."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from taut.errors import UsageError
from taut.model.atomic import replacing

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = BLUE, ORANGE, GREEN, RED, PURPLE = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7"
GREY = "#777777"


@dataclass
class Demo:
    """`tables` maps each table's title to its columns, by name. `figure` is Matplotlib's."""

    lesson: str
    figure: Figure = field(default_factory=lambda: Figure(layout="constrained"))
    tables: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)

    def panels(self, rows: int, columns: int) -> list[Any]:
        self.figure.set_size_inches(4.3 * columns, 3.5 * rows + 0.4)
        self.figure.suptitle(self.lesson, fontweight="bold")
        return list(self.figure.subplots(rows, columns, squeeze=False).flat)

    def tabulate(
        self, title: str, names: Sequence[str], rows: Iterable[Sequence[Any]]
    ) -> dict[str, np.ndarray]:
        self.tables[title] = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
        return self.tables[title]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture, in the format that the file's suffix names."""
        kind = Path(path).suffix[1:].lower()
        if kind not in FigureCanvasAgg.get_supported_filetypes():
            raise UsageError(
                f"The picture's name must end in a format such as .png, .svg or .pdf, unlike {path}."
            )
        with replacing(path) as stream:
            self.figure.savefig(stream, format=kind, dpi=100)

    def __str__(self) -> str:
        lines = [self.lesson]
        for title, table in self.tables.items():
            columns = [
                [name, *(f"{v:.4g}" if isinstance(v, float) else str(v) for v in table[name])]
                for name in table
            ]
            columns = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
            lines += ["", title, *("  " + "   ".join(row) for row in zip(*columns, strict=True))]
        return "\n".join(lines)


def label(panel: Any, title: str, x: str, y: str, **options: Any) -> None:
    """Name a panel and its axes, and give it a legend if anything in it has a label."""
    panel.set(xlabel=x, ylabel=y, **options)
    panel.set_title(title, fontsize=11)
    panel.spines[["top", "right"]].set_visible(False)
    if panel.get_legend_handles_labels()[0]:
        panel.legend(fontsize=8, framealpha=0.85)


def plot_columns(
    panel: Any, table: dict[str, np.ndarray], names: Sequence[str] = (), style: str = "o-"
) -> None:
    """Draw a table's columns, or some of them, against its first."""
    across, *others = table
    for name, colour in zip(names or others, COLOURS, strict=False):
        panel.plot(table[across], table[name], style, color=colour, markersize=4, label=name)
