"""Results as plain text for a terminal."""

import textwrap
from typing import TYPE_CHECKING

from taut.encoding.cells import listed
from taut.evaluation import Results
from taut.model import Model
from taut.report import wording

if TYPE_CHECKING:
    import polars as pl


def describe_results(results: Results, summary: "pl.DataFrame | None" = None) -> str:
    """A `summary` of the coefficients takes the place of the largest effects."""
    model = results.model
    note, terms = ("", wording.effects(model)) if summary is None else wording.coefficients(summary)
    return _paragraphs(
        _wrapped(f"{wording.headline(model)}.", wording.method(results)),
        _wrapped(results.verdict.text, indent=0) if results.verdict else [],
        _aligned(wording.ranking(results)),
        _aligned(wording.scores(results)),
        _aligned(wording.confusion(results)),
        _specification(model, results),
        _columns(model),
        _aligned(terms) + _wrapped(note),
    )


def describe_model(model: Model) -> str:
    rows = f"Rows: {model.origin.n_rows:,} to train." * bool(model.origin.n_rows)
    return _paragraphs(
        _wrapped(f"{wording.headline(model)}.", rows),
        _specification(model, None),
        _columns(model),
        _aligned(wording.effects(model)),
    )


def _specification(model: Model, results: Results | None) -> list[str]:
    return _wrapped(
        f"Model: {wording.specification(model, results)}", f"Certificate: {wording.certificate(model)}"
    )


def _columns(model: Model) -> list[str]:
    by_role: dict[str, list[str]] = {}
    for name, role in model.origin.roles.items():
        why = model.origin.ignored.get(name)
        by_role.setdefault(role, []).append(f"{name} ({why})" if why else name)
    lines = _wrapped(*(f"  {role:<10}{listed(names)}" for role, names in by_role.items()), indent=12)
    return ["Columns", *lines] if lines else []


def _paragraphs(*paragraphs: list[str]) -> str:
    return wording.printable("\n\n".join("\n".join(lines) for lines in paragraphs if lines))


def _wrapped(*texts: str, indent: int = 2) -> list[str]:
    return [textwrap.fill(t, 100, subsequent_indent=" " * indent, break_on_hyphens=False) for t in texts if t]


def _aligned(table: wording.Table) -> list[str]:
    table = table[:1] + [[f"  {first}", *rest] for first, *rest in table[1:]]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in table]
