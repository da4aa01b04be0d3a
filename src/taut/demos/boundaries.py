"""Where classifiers draw their lines."""

from typing import Any

import numpy as np

import taut
from taut.demos.result import BLUE, COLOURS, GREEN, GREY, ORANGE, PURPLE, RED, Demo, label

_MARKERS = "o^sD"


def _plane(X: np.ndarray, count: int = 2) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A grid around the rows: its two coordinates, and its points as rows."""
    across, up = np.meshgrid(*np.linspace(X.min(axis=0) - 1.5, X.max(axis=0) + 0.7, count).T)
    return across, up, np.column_stack([across.ravel(), up.ravel()])


def _scatter(panel: Any, X: np.ndarray, y: np.ndarray, size: float = 4.0) -> None:
    for code in np.unique(y):
        panel.plot(*X[y == code].T, _MARKERS[code], color=COLOURS[code], markersize=size)


def _line(
    panel: Any, X: np.ndarray, model: Any, colour: str, name: str | None, margins: bool = False
) -> None:
    across, up, points = _plane(X)
    scores = model.decision_function(points).reshape(up.shape)
    levels, styles = ([-1.0, 0.0, 1.0], [":", "-", ":"]) if margins else ([0.0], ["-"])
    panel.contour(across, up, scores, levels, colors=colour, linestyles=styles, linewidths=1.3)
    panel.plot([], [], color=colour, label=name)


def margin(size: int, noise: float, rng: np.random.Generator) -> Demo:
    demo = Demo("Of all the lines that separate, the hard margin keeps furthest from the rows")
    many, support, swing, cycling, soft, slacks = demo.panels(2, 3)
    y = np.arange(size) % 2
    sides = 2.0 * y - 1.0
    X = np.column_stack([sides * (0.8 + np.abs(noise * rng.normal(size=size))), rng.uniform(-2.0, 2.0, size)])
    X = X @ [[0.8, 0.6], [-0.6, 0.8]]
    hard = taut.LinearClassifier("hard_margin").fit(X, y)
    perceptrons = [
        taut.Perceptron(random_state=int(seed)).fit(X, y) for seed in rng.integers(1 << 31, size=5)
    ]

    def clearance(model: Any) -> float:
        return float((sides * model.decision_function(X)).min() / np.linalg.norm(model.coef_))

    lines = {f"perceptron {n}": model for n, model in enumerate(perceptrons, 1)} | {"hard margin": hard}
    demo.tabulate(
        "Distance to the nearest row", ["line", "distance"], [(n, clearance(m)) for n, m in lines.items()]
    )
    for model in perceptrons:
        _line(many, X, model, GREY, "perceptrons" if model is perceptrons[0] else None)
    _line(many, X, hard, RED, "hard margin")
    _line(support, X, hard, RED, "hard margin", margins=True)
    support.plot(*hard.support_vectors_.T, "ko", fillstyle="none", markersize=11, label="support vectors")

    # A row of the second class close to the first, but on its own side of their separating line.
    stray = np.vstack([X, np.array([-0.7, 1.5]) @ [[0.8, 0.6], [-0.6, 0.8]]]), np.append(y, 1)
    swung, steady = (
        taut.LinearClassifier("hard_margin").fit(*stray),
        taut.LinearClassifier("hinge", 0.1).fit(*stray),
    )
    demo.tabulate(
        "One outlier",
        ["fit", "margin width", "support vectors"],
        [
            (n, m.margin_width_, len(m.support_))
            for n, m in {"before": hard, "after": swung, "soft": steady}.items()
        ],
    )
    for model, colour, name in (
        (hard, GREY, "before"),
        (swung, RED, "after"),
        (steady, GREEN, "soft margin, after"),
    ):
        _line(swing, X, model, colour, name)
    swing.plot(*stray[0][-1], "^", color=ORANGE, markeredgecolor="black", markersize=9, label="outlier")
    for panel, title in (
        (many, "Each order of the rows, another perceptron"),
        (support, "A few rows hold the margin up"),
        (swing, "One outlier swings it"),
    ):
        _scatter(panel, X, y)
        label(panel, title, "x₁", "x₂", aspect="equal")
        panel.get_legend().set_loc("lower left")

    # A row at the centre of the other class makes any data inseparable.
    mixed = np.vstack([X + rng.normal(scale=0.8, size=X.shape), np.zeros(2)]), np.append(y, 1)
    mixed[0][-1] = mixed[0][:-1][y == 0].mean(axis=0)
    runs: dict[str, Any] = {
        "separable": perceptrons[0],
        "inseparable": taut.Perceptron(max_passes=50).fit(*mixed),
    }
    demo.tabulate(
        "The perceptron",
        ["data", "epochs", "mistakes in the last"],
        [(name, model.n_passes_, model.mistakes_by_epoch_[-1]) for name, model in runs.items()],
    )
    for (name, model), colour in zip(runs.items(), (GREEN, PURPLE), strict=True):
        cycling.plot(np.arange(model.n_passes_) + 1, model.mistakes_by_epoch_, ".-", color=colour, label=name)
    label(cycling, "On inseparable data the perceptron cycles", "epoch", "mistakes")
    _soft_margins(demo, soft, slacks, *mixed)
    return demo


def _soft_margins(demo: Demo, soft: Any, slacks: Any, X: np.ndarray, y: np.ndarray) -> None:
    models = {
        alpha: taut.LinearClassifier("hinge", alpha).fit(X, y) for alpha in (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
    }
    table = demo.tabulate(
        "Soft margins",
        ["alpha", "margin width", "mean slack", "rows with slack"],
        [(a, m.margin_width_, m.slack_.mean(), np.count_nonzero(m.slack_ > 1e-6)) for a, m in models.items()],
    )
    shown = models[0.3]
    normal, short = shown.coef_[0] / np.sum(shown.coef_**2), shown.slack_ > 1e-6
    ends = X + ((2.0 * y - 1.0) * shown.slack_)[:, None] * normal
    soft.plot(*np.stack([X[short], ends[short]]).transpose(2, 0, 1), color=GREY, linewidth=0.8)
    soft.plot([], [], color=GREY, linewidth=0.8, label="slack")
    _line(soft, X, shown, GREEN, "soft margin", margins=True)
    _scatter(soft, X, y)
    label(soft, "Slack: how far a row falls short (alpha 0.3)", "x₁", "x₂", aspect="equal")
    slacks.plot(table["alpha"], table["margin width"], "o-", color=BLUE, label="margin width")
    slacks.plot(table["alpha"], table["mean slack"], "o-", color=ORANGE, label="mean slack")
    label(slacks, "A larger alpha buys width with slack", "alpha", "width, or slack", xscale="log", ylim=0)


def multiclass(size: int, noise: float, rng: np.random.Generator) -> Demo:
    """No line parts the middle class from the rest, which is one-vs-rest's weakness."""
    demo = Demo("Four ways from two classes to many")
    centres = np.array([[-3.0, -1.0], [0.0, 0.0], [3.0, -1.0], [0.0, 3.5]])
    y = np.arange(size + 2000) % len(centres)
    X = centres[y] + noise * rng.normal(size=(len(y), 2))
    models = {
        "one-vs-rest": taut.LinearClassifier("hinge", multiclass="ovr"),
        "one-vs-one": taut.LinearClassifier("hinge", multiclass="ovo"),
        "joint hinge": taut.LinearClassifier("hinge"),
        "softmax": taut.LinearClassifier("logistic"),
    }
    (across, up, points), rows = _plane(X[:size], 300), []
    for (name, model), panel in zip(models.items(), demo.panels(2, 2), strict=True):
        right = model.fit(X[:size], y[:size]).predict(X[size:]) == y[size:]
        rows.append((name, len(model.coef_), right.mean(), right[y[size:] == 1].mean()))
        regions = model.predict(points).reshape(up.shape)
        for code in range(len(centres)):
            panel.contourf(across, up, regions == code, [0.5, 1.5], colors=COLOURS[code], alpha=0.2)
        _scatter(panel, X[:size], y[:size], size=3.0)
        label(panel, f"{name}: {right.mean():.1%} right on new rows", "x₁", "x₂")
    demo.tabulate("Accuracy on new rows", ["method", "score functions", "all classes", "middle class"], rows)
    return demo
