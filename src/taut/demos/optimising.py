"""What is minimised, how, and when to stop."""

from typing import Any

import numpy as np
from scipy.special import expit

import taut
from taut.demos.result import BLUE, COLOURS, GREEN, GREY, ORANGE, RED, Demo, label
from taut.solvers import SGD, Annealing, Genetic, GradientDescent, Newton


def losses(size: int, noise: float, rng: np.random.Generator) -> Demo:
    demo = Demo("The loss decides what a fit cares about")
    fits, residuals, margins, steps = demo.panels(2, 2)
    x, outliers = np.linspace(0.0, 10.0, size), slice(size - size // 10, size)
    y = 1.0 + x + noise * rng.normal(size=size)
    y[outliers] -= 15.0
    names = {"squared": "squared", "absolute": "absolute", "smooth L1": "huber"}
    models = {name: taut.LinearRegressor(loss).fit(x[:, None], y) for name, loss in names.items()}
    demo.tabulate(
        "Fits to y = 1 + x, with a tenth of the rows far below",
        ["loss", "intercept", "slope"],
        [(name, model.intercept_, model.coef_[0]) for name, model in models.items()],
    )
    fits.plot(x, y, ".", color=GREY, label="rows")
    fits.plot(x[outliers], y[outliers], "x", color=RED, label="outliers")
    r = np.linspace(-3.0, 3.0, 601)
    shapes = r**2 / 2, np.abs(r), np.where(np.abs(r) < 1, r**2 / 2, np.abs(r) - 0.5)
    for (name, model), shape, colour, style in zip(
        models.items(), shapes, COLOURS, ("-", "-", "--"), strict=False
    ):
        fits.plot(x, model.predict(x[:, None]), style, color=colour, label=name)
        residuals.plot(r, shape, style, color=colour, label=name)
    label(fits, "Outliers drag the squared loss", "x", "y")
    label(residuals, "Regression losses", "residual", "loss")

    margins.plot(r, r <= 0, color="black", label="0-1")
    margins.plot(r, np.maximum(0.0, 1.0 - r), color=BLUE, label="hinge")
    margins.plot(r, np.logaddexp(0.0, -r) / np.log(2.0), color=ORANGE, label="logistic, in bits")
    label(margins, "Convex bounds on the 0-1 loss", "margin y·z", "loss")
    steps.plot(2 * r, r > 0, color="black", label="step")
    steps.plot(2 * r, expit(2 * r), color=GREEN, label="sigmoid")
    label(steps, "The sigmoid has a slope to follow", "score z", "probability of the second class")
    return demo


def optimizers(size: int, noise: float, rng: np.random.Generator) -> Demo:
    demo = Demo("Five methods, any start, one optimum")
    X = rng.normal(size=(size, 2)) @ [[1.0, 0.8], [0.0, 0.6]]
    y = X @ [2.0, -1.0] + noise * rng.logistic(size=size) > 0.0
    seed, alpha = int(rng.integers(1 << 31)), 0.02

    def fit(solver: Any, start: Any) -> Any:
        model = taut.LinearClassifier(alpha=alpha, fit_intercept=False, solver=solver, random_state=seed)
        return model.fit(X, y, coef_init=start)

    def follow(kind: Any, start: Any, **options: Any) -> tuple[Any, np.ndarray]:
        path = []
        return fit(kind(callback=lambda _, model: path.append(model.coef[0]), **options), start), np.array(
            path
        )

    best = fit("auto", None)
    optimum, lowest = best.coef_[0], best.certificate_.objective
    across, up = np.meshgrid(*(centre + np.linspace(-4.0, 4.0, 41) for centre in optimum))
    grid = np.column_stack([across.ravel(), up.ravel()])
    heights = np.logaddexp(0.0, -np.where(y, 1.0, -1.0) * (grid @ X.T)).mean(axis=1) + alpha / 2 * (
        grid**2
    ).sum(axis=1)
    paths, gaps, starts = demo.panels(1, 3)
    for panel in (paths, starts):
        levels = lowest + np.geomspace(0.01, 5.0, 10)
        panel.contour(across, up, heights.reshape(up.shape), levels, colors="#cccccc", linewidths=0.8)
        panel.plot(*optimum, "k*", markersize=12, zorder=5, label="optimum")

    methods: dict[str, Any] = {
        "gradient descent": (GradientDescent, {"learning_rate": 1.0, "steps": 400}),
        "SGD": (
            SGD,
            {"learning_rate": 0.5, "batch_size": size // 20, "schedule": "cosine", "check_every": 4},
        ),
        "Newton": (Newton, {}),
        "annealing": (Annealing, {"steps": 1500, "check_every": 5}),
        "genetic": (Genetic, {"generations": 40}),
    }
    rows = []
    for (name, (kind, options)), colour in zip(methods.items(), COLOURS, strict=True):
        model, path = follow(kind, optimum + np.array([-3.7, 0.5]), **options)
        _, passes, _, objectives, _ = zip(*model.history_, strict=True)
        paths.plot(*path.T, ".-", color=colour, markersize=4, linewidth=1.2, label=name)
        gaps.plot(
            passes[1:], np.maximum(1.0 - lowest / np.array(objectives[1:]), 1e-16), color=colour, label=name
        )
        rows.append((name, model.n_passes_, model.certificate_.objective, model.certificate_.gap))
    demo.tabulate("One logistic objective", ["method", "passes", "objective", "proven gap"], rows)
    label(paths, "Paths on the objective's contours", "w₁", "w₂")
    label(gaps, "Gap against passes", "passes over the data", "(P − P*) / P", xscale="log", yscale="log")

    rows = []
    for angle in np.linspace(0.3, 0.3 + 2.0 * np.pi, 6, endpoint=False):
        start = optimum + 3.6 * np.array([np.cos(angle), np.sin(angle)])
        model, path = follow(GradientDescent, start, learning_rate=1.0, steps=600)
        starts.plot(*path.T, ".-", color=BLUE, markersize=3, linewidth=1)
        starts.plot(*start, "o", color=ORANGE, label=None if rows else "start")
        rows.append((*start, *model.coef_[0]))
    demo.tabulate("Gradient descent from six starts", ["start w₁", "start w₂", "end w₁", "end w₂"], rows)
    label(starts, "Gradient descent from six starts", "w₁", "w₂")
    return demo


def checkpoint(size: int, noise: float, rng: np.random.Generator) -> Demo:
    """With nearly as many features as rows, the last directions that descent reaches hold mostly noise."""
    demo = Demo("Keep the best checkpoint, not the last")
    n_features = size - size // 6
    X = rng.normal(size=(size + 1000, n_features))
    y = X @ rng.normal(scale=1.5 * n_features**-0.5, size=n_features) + noise * rng.normal(size=len(X))
    model = taut.LinearRegressor(solver=GradientDescent(0.05, 2000, check_every=2))
    model.fit(X[:size], y[:size], validation=(X[size:], y[size:]))
    steps, _, _, training, validation = map(np.array, zip(*model.history_, strict=True))
    kept = int(np.searchsorted(steps, model.best_step_))
    demo.tabulate(
        "Mean loss",
        ["checkpoint", "step", "training", "validation"],
        [
            (name, steps[at], training[at], validation[at])
            for name, at in (("first", 0), ("kept", kept), ("last", -1))
        ],
    )
    (panel,) = demo.panels(1, 1)
    demo.figure.set_size_inches(7.5, 4.5)
    panel.plot(steps[1:], training[1:], color=BLUE, label="training")
    panel.plot(steps[1:], validation[1:], color=ORANGE, label="validation")
    panel.plot(steps[kept], validation[kept], "k*", markersize=12, label=f"kept: step {steps[kept]}")
    label(
        panel,
        f"Gradient descent on {size} rows of {n_features} features",
        "step",
        "mean loss",
        xscale="log",
        ylim=0,
    )
    return demo
