"""Results as plain text for a terminal."""

import re
import textwrap
from math import floor, log10

from taut.encoding.cells import listed
from taut.evaluation import Results, largest_effects
from taut.metrics import Score
from taut.model import Model

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_METRICS = {"rmse": "RMSE", "mae": "MAE", "r2": "R²", "log_loss": "log loss", "auc": "AUC"}


def printable(text: str) -> str:
    """Spell out control characters, so that names from a file cannot command the terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def describe_results(results: Results) -> str:
    rows = results.rows
    counts = f"Rows: {rows['train']:,} to train, {rows['test']:,} to test"
    counts += f", {rows['dropped']:,} left out" * bool(rows["dropped"])
    tuned = ", by cross-validation" * (results.tuning is not None)
    return _describe(results.model, tuned, [f"{counts}.", ""], [*_scores(results), ""])


def describe_model(model: Model) -> str:
    return _describe(
        model, "", [f"Rows: {model.origin.n_rows:,} to train."] * bool(model.origin.n_rows) + [""], []
    )


def _describe(model: Model, tuned: str, rows: list[str], scores: list[str]) -> str:
    target = f" of {model.origin.target.column}" if model.origin.target else ""
    classes = (
        ""
        if model.classes is None
        else f" into {len(model.classes)} classes: {listed(model.classes.tolist())}"
    )
    settings = "".join(
        f", {name} {value:.4g}" if isinstance(value, float) else f", {name} {value}"
        for name, value in model.origin.settings.items()
    )
    penalty = f"alpha {model.alpha:.3g}{tuned}"
    lines = [
        _wrapped(f"{model.task.capitalize()}{target}{classes}."),
        *rows,
        *scores,
        f"Model: {model.loss} loss{settings}, {model.coef.shape[1]:,} features, {penalty}.",
        *_certificate(model),
        *_columns(model),
        *_effects(model),
    ]
    return printable("\n".join(lines))


def _scores(results: Results) -> list[str]:
    trivial = "the classes' shares" if results.task == "classification" else "a constant"
    table = [["On the test rows", "model [95% interval]", f"baseline: {trivial}" * bool(results.baseline)]]
    for name, score in results.test.items():
        table.append(
            [f"  {_METRICS.get(name, name)}", _interval(score), _interval(results.baseline.get(name))]
        )
    return _aligned(table)


def _interval(score: Score | None) -> str:
    if score is None:
        return ""
    # Two digits of the interval's width are all that mean anything.
    width = score.high - score.low
    decimals = max(0, 1 - floor(log10(width))) if width > 1e-4 * abs(score.value) else 3
    style = f",.{decimals}f" if decimals <= 6 and abs(score.value) < 1e9 else ".3g"
    return f"{score.value:{style}} [{score.low:{style}}, {score.high:{style}}]"


def _certificate(model: Model) -> list[str]:
    if (proof := model.certificate) is None:
        return []
    verdict = "converged" if proof.converged else "NOT converged"
    return [f"Certificate: {verdict}; objective {proof.objective:.7g}, relative gap at most {proof.gap:.1e}."]


def _columns(model: Model) -> list[str]:
    by_role: dict[str, list[str]] = {}
    for name, role in model.origin.roles.items():
        why = model.origin.ignored.get(name)
        by_role.setdefault(role, []).append(f"{name} ({why})" if why else name)
    lines = [_wrapped(f"  {role:<10}{listed(names)}", indent=12) for role, names in by_role.items()]
    return ["", "Columns", *lines] if lines else []


def _effects(model: Model) -> list[str]:
    effects = largest_effects(model)
    if not effects:
        return ["", "Every coefficient is zero."]
    several, scaled = len(model.coef) > 1, model.origin.spread is not None
    title = "Largest effects" + f", towards {effects[0].label}" * (model.classes is not None and not several)
    table = [[title, "per unit", "per std. dev." * scaled, "towards" * several]]
    table += [
        [f"  {e.feature}", f"{e.per_unit:+.4g}", f"{e.per_deviation:+.4g}" * scaled, str(e.label) * several]
        for e in effects
    ]
    return ["", *_aligned(table)]


def _wrapped(text: str, indent: int = 2) -> str:
    return textwrap.fill(text, 100, subsequent_indent=" " * indent, break_on_hyphens=False)


def _aligned(table: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in table]
