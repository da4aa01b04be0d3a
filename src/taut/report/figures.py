"""A study's plots, as Matplotlib figures that belong to no window."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from taut.evaluation import Forecast, LearningCurve, Results, largest_effects
from taut.model import Model
from taut.report.wording import metric_name, printable

BLUE, ORANGE, GREY = "#1f6fb2", "#d9730d", "#8a8f98"
# Labels come from the user's file: a dollar sign in one is no formula.
STYLE: Any = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_MOST_POINTS, _MOST_CURVES = 1000, 6


def draw(results: Results, curve: LearningCurve | None) -> dict[str, Figure]:
    """Those that apply, of effects, tuning, learning, residuals, roc, calibration and confusion."""
    model, forecast = results.model, results.forecast
    labels = [] if model.classes is None else [_short(label, 16) for label in model.classes.tolist()]
    plots: dict[str, tuple[Any, ...]] = {
        "effects": (model.coef.any(), _effects, model),
        "tuning": (results.tuning, _tuning, results.tuning, results.alpha),
        "learning": (curve and len(curve.rows), _learning, curve),
        "residuals": (not labels, _residuals, forecast),
        "roc": ("auc" in results.test, _roc, forecast, labels),
        "calibration": ("log_loss" in results.test, _calibration, forecast, labels),
        "confusion": (labels, _confusion, results.confusion, labels),
    }
    figures = {}
    with rc_context(STYLE):
        for name, (applies, plot, *arguments) in plots.items():
            if applies:
                figures[name] = Figure(figsize=(4.6, 3.5), layout="constrained")
                plot(figures[name].subplots(), *arguments)
    return figures


def _short(label: object, most: int) -> str:
    text = printable(" ".join(str(label).split()))
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _effects(axes: Axes, model: Model) -> None:
    effects = largest_effects(model)[::-1]
    names = [_short(e.feature, 28) + f" → {_short(e.label, 12)}" * (len(model.coef) > 1) for e in effects]
    sizes = [effect.per_deviation for effect in effects]
    axes.barh(range(len(sizes)), sizes, color=[BLUE if size > 0 else ORANGE for size in sizes])
    axes.set_yticks(range(len(names)), [textwrap.fill(name, 28) for name in names], fontsize=8)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.locator_params("x", nbins=4)
    axes.set_xlabel("effect of one std. dev.")


def _tuning(axes: Axes, tuning: Any, chosen: float) -> None:
    # On a linear axis, since the labels of a logarithmic one are formulas. An alpha of 0 goes below the rest.
    lowest = tuning.alphas[tuning.alphas > 0].min(initial=1.0) / 10
    places, scores = np.log10(np.maximum(tuning.alphas, lowest)), tuning.scores
    means, errors = scores.mean(axis=0), scores.std(axis=0) / np.sqrt(max(len(scores) - 1, 1))
    axes.fill_between(places, means - errors, means + errors, color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(places, means, ".-", color=BLUE)
    axes.axvline(np.log10(max(chosen, lowest)), color=ORANGE, label=f"chosen: {chosen:.3g}")
    axes.set(xlabel="log₁₀ of the penalty, alpha", ylabel="validation score (lower is better)")
    axes.legend()


def _learning(axes: Axes, curve: LearningCurve) -> None:
    axes.plot(curve.rows, curve.validation, "o-", color=BLUE, label="new rows")
    axes.plot(curve.rows, curve.training, "o--", color=ORANGE, label="training rows")
    axes.locator_params("x", nbins=5)
    axes.set(xlabel="rows used for training", ylabel=metric_name(curve.metric))
    axes.legend()


def _residuals(axes: Axes, forecast: Forecast) -> None:
    rows = np.random.default_rng(0).permutation(len(forecast.truth))[:_MOST_POINTS]
    predicted = forecast.predicted[rows]
    axes.plot(predicted, forecast.truth[rows] - predicted, ".", color=BLUE, alpha=0.4, markeredgewidth=0)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.locator_params("x", nbins=5)
    axes.set(xlabel="predicted", ylabel="actual − predicted")


def _roc(axes: Axes, forecast: Forecast, labels: list[str]) -> None:
    known, ranking = forecast.known, np.asarray(forecast.ranking)
    truth, weights, ranking = forecast.truth[known], forecast.weights[known], ranking[known]
    binary, sizes = len(labels) == 2, np.bincount(truth)
    shown = [1] if binary else np.argsort(-sizes, kind="stable")[: min(_MOST_CURVES, np.count_nonzero(sizes))]
    for k in shown:
        ranks = np.unique(-(ranking[:, k] - (ranking[:, 0] if binary else 0)), return_inverse=True)[1]
        false, true = (
            np.r_[0, np.bincount(ranks, weights * side).cumsum()] for side in (truth != k, truth == k)
        )
        axes.plot(false / false[-1], true / true[-1])
    axes.legend(axes.lines, [labels[k] for k in shown], loc="lower right")
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    axes.set(xlabel="share of the others wrongly flagged", ylabel="share of the class found")


def _calibration(axes: Axes, forecast: Forecast, labels: list[str]) -> None:
    chances, binary = np.exp(np.asarray(forecast.log_p)), len(labels) == 2
    claimed = chances[:, 1] if binary else chances.max(axis=1)
    happened = forecast.truth == (1 if binary else forecast.predicted)
    bins = np.array_split(np.argsort(claimed, kind="stable"), np.clip(len(claimed) // 20, 1, 10))
    points = [
        [np.average(v[rows], weights=forecast.weights[rows]) for rows in bins] for v in (claimed, happened)
    ]
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    axes.plot(*points, "o-", color=BLUE)
    subject = labels[1] if binary else "the predicted class"
    axes.set(xlabel=f"stated chance of {subject}", ylabel="how often it was so")


def _confusion(axes: Axes, counts: np.ndarray, labels: list[str]) -> None:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    places = range(0, len(labels), len(labels) // 30 + 1)
    names, size = [labels[k] for k in places], 9 if len(labels) <= 10 else 6
    axes.set_xticks(places, names, rotation=90 * (sum(map(len, names)) > 36), fontsize=size)
    axes.set_yticks(places, names, fontsize=size)
    for (i, j), count in np.ndenumerate(counts) if len(labels) <= 10 else ():
        colour = "white" if shares[i, j] > 0.5 else "black"
        axes.text(
            j, i, f"{count:,}", ha="center", va="center", color=colour, fontsize=9 if len(labels) < 6 else 6
        )
    axes.set(xlabel="predicted", ylabel="true")
