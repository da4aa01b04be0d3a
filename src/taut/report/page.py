"""Results as HTML: a whole page that needs no other file, or a fragment for a notebook."""

import io
import warnings
from base64 import b64encode
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

import taut
from taut.encoding import Category, Date, Encoder, Number
from taut.evaluation import Results
from taut.model import Model
from taut.report import wording

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

_MOST_ROWS = 200
_TEMPLATES = Environment(
    loader=PackageLoader("taut.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"wording": wording, "most_rows": _MOST_ROWS}


def page(results: Results, figures: dict[str, "Figure"], summary: "pl.DataFrame | None", command: str) -> str:
    return _render(
        "page.html",
        results,
        images={name: _image(figure) for name, figure in figures.items()},
        coefficients=None if summary is None else wording.coefficients(summary),
        columns=_columns(results.model),
        command=command,
        version=taut.__version__,
    )


def fragment(results: Results) -> str:
    return _render("notebook.html", results)


def _render(template: str, results: Results, **parts: Any) -> str:
    return wording.printable(
        _TEMPLATES.get_template(template).render(results=results, model=results.model, **parts)
    )


def _image(figure: "Figure") -> str:
    """As the source of an <img>. The browser sets the text, so it needs no glyph of Matplotlib's."""
    from matplotlib import rc_context

    drawing = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "taut"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(drawing.getvalue()).decode()}"


def _columns(model: Model) -> wording.Table:
    done = {e.column: _treatment(e) for e in model.encoding.encoders} if model.encoding else {}
    done |= {name: f"Not used: {why}." for name, why in model.origin.ignored.items()}
    rows = [[name, done[name]] for name in model.origin.roles]
    return [["Column", "what was done"], *rows] if rows else []


def _treatment(encoder: Encoder) -> str:
    if isinstance(encoder, Number):
        gaps = ["gaps"] * encoder.gaps + [f"the code {code:g}" for code in encoder.codes]
        filled = f" For {' and '.join(gaps)}: the mean, {encoder.mean:.4g}, and a flag." * bool(gaps)
        return f"A number, from {encoder.low:.6g} to {encoder.high:.6g}.{filled}"
    if isinstance(encoder, Date) and encoder.clock:
        return "A time of day: a cycle over the day."
    if isinstance(encoder, Date):
        return "A date: a trend" + "".join(f", a cycle over the {season}" for season in encoder.seasons) + "."
    if isinstance(encoder, Category):
        pooled = f", and one for {len(encoder.rare):,} rare ones together" * bool(encoder.rare)
        return f"A category: an effect for each of {len(encoder.levels):,} levels{pooled}."
    return f"Text: an effect for each of {len(encoder.words):,} words, weighted by rarity."
