"""The race as a picture: each input's ratio, and each row's geometric mean."""

from itertools import groupby
from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from benchmarks.report import Result

_TICKS = (0.5, 1, 2, 5, 10, 20, 50, 100)


def draw(results: list[Result], path: Path) -> None:
    rows = [
        (row.title, ratios)
        for row, group in groupby(results, key=lambda result: result.row)
        if (ratios := [result.ratio for result in group if result.ratio])
    ]
    rows.sort(key=lambda row: geometric_mean(row[1]))
    figure = Figure(figsize=(7.5, 1.2 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for height, (_, ratios) in enumerate(rows):
        inputs = axes.scatter(ratios, [height] * len(ratios), 18, "#6f9fce", zorder=2)
        means = axes.scatter(geometric_mean(ratios), height, 130, "#14365c", marker="|", zorder=3)
    axes.axvline(1, color="#555555", linewidth=1)
    axes.set(xscale="log", xlabel="the fastest peer's time over taut's")
    axes.set_xticks(_TICKS, [f"{tick:g}×" for tick in _TICKS])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(rows)), [title for title, _ in rows])
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend([inputs, means], ["one input", "geometric mean"], loc="lower right")
    figure.savefig(path, dpi=110)
