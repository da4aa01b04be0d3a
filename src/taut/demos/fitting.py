"""Underfitting and overfitting."""

from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander

import taut
from taut.demos.result import BLUE, GREEN, GREY, ORANGE, RED, Demo, label, plot_columns

_GRID = np.linspace(0.0, 1.0, 401)


def _wave(x: np.ndarray) -> np.ndarray:
    return np.sin(2.0 * np.pi * x)


def _powers(x: np.ndarray, degree: int) -> np.ndarray:
    """A basis for the polynomials on [0, 1]. Its first column is constant."""
    return legvander(2.0 * x - 1.0, degree)


def _least_squares() -> Any:
    return taut.LinearRegressor(fit_intercept=False)


def polynomial(size: int, noise: float, rng: np.random.Generator) -> Demo:
    demo = Demo("Training error always falls with the degree; true risk does not")
    x = (np.arange(size) + rng.uniform(0.1, 0.9, size)) / size
    y = _wave(x) + noise * rng.normal(size=size)
    fits = [_least_squares().fit(_powers(x, degree), y) for degree in range(10)]
    curves = [fit.predict(_powers(_GRID, degree)) for degree, fit in enumerate(fits)]
    errors = demo.tabulate(
        "Mean squared error",
        ["degree", "training error", "true risk"],
        [
            (
                d,
                np.mean((fit.predict(_powers(x, d)) - y) ** 2),
                np.mean((curves[d] - _wave(_GRID)) ** 2) + noise**2,
            )
            for d, fit in enumerate(fits)
        ],
    )
    demo.figure.set_size_inches(13, 6.4)
    demo.figure.suptitle(demo.lesson, fontweight="bold")
    panels: Any = demo.figure.subplot_mosaic("01e;39e", width_ratios=[1, 1, 1.3])
    for degree in (0, 1, 3, 9):
        panel = panels[str(degree)]
        panel.plot(_GRID, _wave(_GRID), "--", color=GREY, label="true function")
        panel.plot(_GRID, curves[degree], color=RED, label="fit")
        panel.plot(x, y, "o", color=BLUE, markersize=4, label="training points")
        label(panel, f"Degree {degree}", "x", "y", ylim=np.array([-1.0, 1.0]) * (np.abs(y).max() + 0.7))
        panel.get_legend().set_visible(degree == 0)
    panels["e"].set_yscale("symlog", linthresh=0.1)
    plot_columns(panels["e"], errors)
    panels["e"].axhline(noise**2, linestyle=":", color=GREY, label="noise")
    label(panels["e"], "Error against degree", "degree", "mean squared error", ylim=-0.005)
    return demo


def _split(
    train: np.ndarray, test: np.ndarray, truth: tuple[np.ndarray, np.ndarray], noise: float, seed: int
) -> Any:
    """Bias and variance of least squares on `train` at `test`, where the function's values are `truth`."""
    return taut.bias_variance(
        _least_squares(),
        train,
        lambda rows: truth[1] if rows is test else truth[0],
        noise=noise,
        X_test=test,
        repeats=2 * len(train),
        random_state=seed,
    )


def bias_variance(size: int, noise: float, rng: np.random.Generator) -> Demo:
    demo = Demo("Expected error = bias² + variance + noise")
    by_degree, by_rows, by_feature, by_noise = demo.panels(2, 2)
    seed = int(rng.integers(1 << 31))

    def split(degree: int, rows: int = size, level: float = noise) -> Any:
        x = np.linspace(0.0, 1.0, rows)
        return _split(_powers(x, degree), _powers(_GRID, degree), (_wave(x), _wave(_GRID)), level, seed)

    def measured(degree: int, training: float = noise, testing: float = noise) -> float:
        """The error on fresh noisy targets. Each of 2,000 training sets is one output of a single fit."""
        x, draws = np.linspace(0.0, 1.0, size), np.random.default_rng(seed)
        fit = _least_squares().fit(
            _powers(x, degree), _wave(x)[:, None] + training * draws.normal(size=(size, 2000))
        )
        targets = _wave(_GRID[::4])[:, None] + testing * draws.normal(size=(len(_GRID[::4]), 2000))
        return float(np.mean((fit.predict(_powers(_GRID[::4], degree)) - targets) ** 2))

    table = demo.tabulate(
        "Against degree",
        ["degree", "bias²", "variance", "noise", "sum", "measured"],
        [(d, (s := split(d)).bias_squared, s.variance, s.noise, s.error, measured(d)) for d in range(10)],
    )
    plot_columns(by_degree, table, ["bias²", "variance", "noise", "sum"])
    by_degree.plot(table["degree"], table["measured"], "kx", markersize=8, label="measured error")
    label(by_degree, "The three terms add up", "degree", "mean squared error")

    table = demo.tabulate(
        "Against rows, at degree 3",
        ["rows", "bias²", "variance"],
        [(n, (s := split(3, n)).bias_squared, s.variance) for n in (size // 2, size, 2 * size, 4 * size)],
    )
    plot_columns(by_rows, table)
    label(
        by_rows, "More rows cut variance, not bias (degree 3)", "training rows", "mean squared error", ylim=0
    )

    train, test = np.linalg.qr(rng.normal(size=(size, 3)))[0] * np.sqrt(size), rng.normal(size=(2000, 3))
    truth = train[:, :2] @ [1.0, 0.3], test[:, :2] @ [1.0, 0.3]
    choices = {"one feature": [0], "+ a useful one": [0, 1], "+ a useless one": [0, 2]}
    splits = {
        name: _split(train[:, kept], test[:, kept], truth, noise, seed) for name, kept in choices.items()
    }
    table = demo.tabulate(
        "Adding a feature",
        ["features", "bias²", "variance", "noise"],
        [(name, s.bias_squared, s.variance, s.noise) for name, s in splits.items()],
    )
    _stack(by_feature, table)
    label(by_feature, "Any feature adds variance; a useful one cuts bias", "", "mean squared error")

    cases = {"neither": (0.0, 0.0), "training": (noise, 0.0), "testing": (0.0, noise), "both": (noise, noise)}
    table = demo.tabulate(
        "Where the noise is, at degree 7",
        ["noise in", "bias²", "variance", "noise", "measured"],
        [
            (
                name,
                (s := split(7, level=training)).bias_squared,
                s.variance,
                testing**2,
                measured(7, training, testing),
            )
            for name, (training, testing) in cases.items()
        ],
    )
    _stack(by_noise, table)
    by_noise.plot(table["noise in"], table["measured"], "kx", markersize=8, label="measured error")
    label(by_noise, "Training noise becomes variance (degree 7)", "noise in", "mean squared error")
    demo.figure.set_size_inches(10.5, 7.4)
    return demo


def _stack(panel: Any, table: dict[str, np.ndarray]) -> None:
    height = 0.0
    for name, colour in (("bias²", BLUE), ("variance", ORANGE), ("noise", GREEN)):
        panel.bar(next(iter(table.values())), table[name], 0.55, bottom=height, color=colour, label=name)
        height = height + table[name]
    panel.set_ylim(0.0, 1.55 * np.max(height) or 1.0)


def double_descent(size: int, noise: float, rng: np.random.Generator) -> Demo:
    """The signal has three hidden causes, and each feature is a noisy mixture of them."""
    demo = Demo("Past the interpolation threshold, the minimum-norm fit gets better again")
    counts = np.unique(np.round(size * np.geomspace(10**-1.3, 10.0, 24)).astype(int))
    trials = np.empty((15, len(counts), 3))
    for trial in trials:
        causes = rng.normal(size=(size + 300, 3))
        X = causes @ rng.normal(size=(3, counts[-1])) + 1.5 * rng.normal(size=(len(causes), counts[-1]))
        y = causes.sum(axis=1) + noise * rng.normal(size=len(causes))
        for figures, count in zip(trial, counts, strict=True):
            fit = _least_squares().fit(X[:size, :count], y[:size])
            squares = (fit.predict(X[:, :count]) - y) ** 2
            figures[:] = squares[:size].mean(), squares[size:].mean(), np.linalg.norm(fit.coef_)
    table = demo.tabulate(
        f"Medians of {len(trials)} trials",
        ["features", "training error", "test error", "norm"],
        zip(counts, *np.median(trials, axis=0).T, strict=True),
    )
    errors, norms = demo.panels(1, 2)
    errors.set_yscale("symlog", linthresh=3.0, linscale=2.0)
    plot_columns(errors, table, ["training error", "test error"])
    plot_columns(norms, table, ["norm"])
    for panel in (errors, norms):
        panel.axvline(size, linestyle=":", color=GREY, label="features = rows")
    label(
        errors,
        "Zero training error, yet a low test error",
        "features",
        "mean squared error",
        xscale="log",
        ylim=-0.1,
    )
    label(norms, "More features let the fit be smaller", "features", "‖w‖", xscale="log", yscale="log")
    return demo
