"""The sentences and tables that the terminal and the page share. A table's first row is its header."""

import re
from math import floor, inf, log10
from typing import TYPE_CHECKING, TypeAlias

from taut.encoding.cells import listed
from taut.evaluation import Results, largest_effects
from taut.metrics import Score
from taut.model import Model

if TYPE_CHECKING:
    import polars as pl

Table: TypeAlias = list[list[str]]
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_METRICS = {"rmse": "RMSE", "mae": "MAE", "r2": "R²", "auc": "AUC"}
_SPLITS = {
    "random": "at random",
    "group": "by whole groups",
    "time": "by time",
    "group and time": "by time and by whole groups",
}
_VALIDATIONS = {
    "cross-validation": "by cross-validation",
    "leave-one-out": "by leave-one-out",
    "given": "on the validation rows",
}
_MOST_CONFUSED = 10


def printable(text: str) -> str:
    """Spell out control characters, so that names from a file cannot command the terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric.replace("_", " "))


def headline(model: Model) -> str:
    target = f" of {model.origin.target.column}" if model.origin.target else ""
    if model.classes is None:
        return f"Regression{target}"
    return f"Classification{target} into {len(model.classes)} classes: {listed(model.classes.tolist())}"


def method(results: Results) -> str:
    """Which rows did what, and which model is kept."""
    rows, how = results.rows, results.method
    dropped = f", {rows['dropped']:,} left out" * bool(rows["dropped"])
    if how and how.test == "nested":
        return (
            f"Rows: {rows['train']:,}{dropped}, split {_SPLITS[how.split]}. Nested cross-validation scored "
            "the procedure, testing each row once. The model is fitted to all rows."
        )
    validation = f", {rows['validation']:,} to validate" if "validation" in rows else ""
    counts = f"Rows: {rows['train']:,} to train{validation}, {rows['test']:,} to test{dropped}"
    if how is None:
        return f"{counts}."
    kept = (
        "is the one that was scored" if how.saved == "scored" else "was refitted to all rows after the test"
    )
    return f"{counts}{f', split {_SPLITS[how.split]}' * (how.test == 'holdout')}. The model {kept}."


def specification(model: Model, results: Results | None = None) -> str:
    settings = {**model.origin.settings, **({"degree": model.degree} if model.degree > 1 else {})}
    shape = "".join(f", {k} {v:.4g}" if isinstance(v, float) else f", {k} {v}" for k, v in settings.items())
    tuned = (
        f" {_VALIDATIONS[results.method.validation]}" if results and results.method and results.tuning else ""
    )
    calibrated = ", calibrated" * (model.calibration is not None)
    size = f"{model.coef.shape[1]:,} features"
    return f"{model.loss} loss{shape}, {size}, alpha {model.alpha:.3g}{tuned}{calibrated}."


def certificate(model: Model) -> str:
    if (proof := model.certificate) is None:
        return "none."
    verdict = "converged" if proof.converged else "NOT converged"
    return f"{verdict}; objective {proof.objective:.7g}, relative gap at most {proof.gap:.1e}."


def scores(results: Results) -> Table:
    trivial = "the classes' shares" if results.task == "classification" else "a constant"
    return [
        ["On the test rows", "model [95% interval]", f"baseline: {trivial}" * bool(results.baseline)],
        *(
            [metric_name(k), _interval(s), _interval(results.baseline.get(k))]
            for k, s in results.test.items()
        ),
    ]


def ranking(results: Results) -> Table:
    if not results.ranking:
        return []
    table = [
        ["On validation", "alpha", metric_name(results.ranking[0].metric), "behind the best [95% interval]"]
    ]
    degrees = any(standing.degree > 1 for standing in results.ranking)
    for place, s in enumerate(results.ranking):
        chosen = (s.loss, s.degree) == (results.model.loss, results.model.degree)
        name = s.loss + f", degree {s.degree}" * degrees + " (chosen)" * chosen
        table.append([name, f"{s.alpha:.3g}", _number(s.score.value), _interval(s.behind) if place else ""])
    return table


def confusion(results: Results) -> Table:
    """The matrix, or with many classes its largest mistakes."""
    counts, classes = results.confusion, results.model.classes
    if counts is None or classes is None:
        return []
    labels = [str(label) for label in classes.tolist()]
    if len(labels) <= _MOST_CONFUSED:
        rows = ([label, *(f"{n:,}" for n in row)] for label, row in zip(labels, counts.tolist(), strict=True))
        return [["True ↓, predicted →", *labels], *rows]
    mistakes = sorted((-counts[i, j], i, j) for i, j in zip(*counts.nonzero(), strict=True) if i != j)
    rows = ([labels[i], labels[j], f"{-fewer:,}"] for fewer, i, j in mistakes[:5])
    return [["Most confused", "predicted as", "rows"], *rows] if mistakes else []


def effects(model: Model) -> Table:
    found = largest_effects(model)
    if not found:
        return [["Every coefficient is zero."]]
    several, scaled = len(model.coef) > 1, model.origin.spread is not None
    title = "Largest effects" + f", towards {found[0].label}" * (model.classes is not None and not several)
    return [
        [title, "per unit", *["per std. dev."] * scaled, *["towards"] * several],
        *(
            [
                e.feature,
                _number(e.per_unit, "+"),
                *[_number(e.per_deviation, "+")] * scaled,
                *[str(e.label)] * several,
            ]
            for e in found
        ),
    ]


def coefficients(summary: "pl.DataFrame") -> tuple[str, Table]:
    """The note that most terms share, and a table that gives only the others."""
    notes = summary["note"].filter(summary["note"] != "reference level")
    usual = notes.mode().min()
    titles = {
        "outcome": "outcome",
        "coef": "coef",
        "std_error": "std. error",
        "low": "95% from",
        "high": "to",
        "p_value": "p",
        "odds_ratio": "odds ratio",
    }
    names = [name for name in titles if name in summary.columns and summary[name].count()]
    table = [["Coefficients", *(titles[name] for name in names), ""]]
    for term, note, *values in summary.select("term", "note", *names).iter_rows():
        cells = [_number(value) if isinstance(value, float) else value or "" for value in values]
        table.append([term, *cells, "" if note == usual else note.rpartition("refit; ")[2]])
    return f"Note: {usual!s}.", table


def _number(value: float, sign: str = "") -> str:
    return f"{value:{sign},.0f}" if 1000 <= abs(value) < 1e9 else f"{value:{sign}.4g}"


def _interval(score: Score | None) -> str:
    if score is None:
        return ""
    # Two digits of the interval's width are all that mean anything.
    width = score.high - score.low
    decimals = max(0, 1 - floor(log10(width))) if 1e-4 * abs(score.value) < width < inf else 3
    style = f",.{decimals}f" if decimals <= 6 and abs(score.value) < 1e9 else ".3g"
    return f"{score.value:{style}} [{score.low:{style}}, {score.high:{style}}]"
